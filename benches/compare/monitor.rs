//! The monitor's memory and time, against a stand-in API server that serves a snapshot.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tempfile::TempDir;

use crate::support::api::plural;
use crate::support::process::{Daemon, drainable};
use crate::support::server::logged;
use crate::support::wait_for;
use crate::{inputs, megabytes, table_head};

const ROUNDS: usize = 3;

pub fn sizes() -> Result<()> {
    table_head(&["Nodes", "Pods", "Peak memory (MB)", "Seconds for a round"]);
    for nodes in [100, 1000, 5000] {
        let directory = TempDir::new()?;
        let path = |name| directory.path().join(name);
        inputs::write_snapshot(&path("snapshot"), nodes)?;
        let (lists, listener) = (lists_of(&path("snapshot"))?, TcpListener::bind("127.0.0.1:0")?);
        let config = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
        });
        std::fs::write(path("kubeconfig"), config.to_string())?;
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(answer(client, &lists)))
        });

        let mut command = drainable([
            "monitor",
            "--interval=1s",
            "--admin-listen=127.0.0.1:0",
            "--report-listen=127.0.0.1:0",
        ]);
        let monitor = Daemon::start(command.env("KUBECONFIG", path("kubeconfig")), &path("log"));
        let last =
            wait_for("the rounds", || logged(&monitor, "forecast").into_iter().nth(ROUNDS - 1));
        let seconds = last["seconds"].as_f64().context("the round was not timed")?;
        println!(
            "| {nodes} | {} | {:.0} | {seconds:.1} |",
            nodes * 30,
            megabytes(monitor.memory("VmHWM"))
        );
    }
    Ok(())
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

/// Any list is one page. Discovery finds no add-on.
fn answer(mut client: TcpStream, lists: &HashMap<String, String>) -> std::io::Result<()> {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(|line| line.ok().filter(|line| !line.is_empty()))
        .collect();
    let Some((path, _)) = head.first().and_then(|line| line.split_once('?')) else {
        return write!(
            client,
            "HTTP/1.0 404 Not Found\r\n\r\n{}",
            json!({"kind": "Status", "code": 404})
        );
    };
    let items =
        path.rsplit('/').next().and_then(|resource| lists.get(resource)).map_or("", String::as_str);
    write!(
        client,
        "HTTP/1.0 200 OK\r\n\r\n{{\"metadata\": {{\"resourceVersion\": \"1\"}}, \"items\": [{items}]}}"
    )
}
