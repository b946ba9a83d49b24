//! A stand-in API server, which serves a snapshot.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::inputs;
use crate::support::api::plural;

/// Serves a cluster of this many nodes until the benchmark ends. Returns its kubeconfig.
pub fn serve(directory: &Path, nodes: usize) -> Result<PathBuf> {
    let [snapshot, kubeconfig] = ["snapshot", "kubeconfig"].map(|name| directory.join(name));
    inputs::write_snapshot(&snapshot, nodes)?;
    let (lists, listener) = (lists_of(&snapshot)?, TcpListener::bind("127.0.0.1:0")?);
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
    });
    std::fs::write(&kubeconfig, config.to_string())?;
    std::thread::spawn(move || {
        let clients = listener.incoming().flatten();
        let watches = clients.filter_map(|client| answer(client, &lists).ok().flatten());
        drop(Vec::from_iter(watches));
    });
    Ok(kubeconfig)
}

/// The items of each resource, with commas between them.
fn lists_of(snapshot: &Path) -> Result<HashMap<String, String>> {
    #[derive(Deserialize)]
    struct Object<'a> {
        kind: &'a str,
        #[serde(borrow, default)]
        items: Vec<&'a RawValue>,
    }
    let text = std::fs::read_to_string(snapshot)?;
    let mut lists: HashMap<String, Vec<&str>> = HashMap::new();
    for item in serde_json::from_str::<Object>(&text)?.items {
        lists.entry(plural(Object::deserialize(item)?.kind)).or_default().push(item.get());
    }
    Ok(lists.into_iter().map(|(resource, items)| (resource, items.join(","))).collect())
}

/// Any list is one page, and a selector matches nothing. Discovery finds no add-on. Returns the
/// connection of a watch, which has to stay open.
fn answer(mut client: TcpStream, lists: &HashMap<String, String>) -> Result<Option<TcpStream>> {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(|line| line.ok().filter(|line| !line.is_empty()))
        .collect();
    let Some((path, query)) = head.first().and_then(|line| line.split_once('?')) else {
        write!(client, "HTTP/1.0 200 OK\r\n\r\n{}", json!({"groups": []}))?;
        return Ok(None);
    };
    write!(client, "HTTP/1.0 200 OK\r\n\r\n")?;
    if query.contains("watch=true") {
        return Ok(Some(client));
    }
    let resource = path.rsplit('/').next().filter(|_| !query.contains("Selector="));
    let items = resource.and_then(|resource| lists.get(resource)).map_or("", String::as_str);
    write!(client, "{{\"metadata\": {{\"resourceVersion\": \"1\"}}, \"items\": [{items}]}}")?;
    Ok(None)
}
