//! The list and watch loop, against a server that fails when it is told to. A real one cannot be
//! made to.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::model::{Kind, ObjectType};
use crate::testing::kinds;

const KIND: Kind = Kind::BUDGET;

struct Watched {
    listener: TcpListener,
    cache: Arc<Cache>,
    _task: AbortOnDropHandle<()>,
}

impl Watched {
    /// Returns once `first` has been listed, at version 1.
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let cache = Arc::<Cache>::default();
        let task = tokio::spawn(keep_current(
            client_of(&listener),
            cache.clone(),
            ObjectType::new(kinds(), KIND),
        ));
        let watched = Self { listener, cache, _task: AbortOnDropHandle::new(task) };
        watched.answer("limit=250", 200, list_of("1", "first")).await;
        watched
    }

    async fn answer(&self, expected_query: &str, status: u16, body: Value) -> BufReader<TcpStream> {
        answer(&self.listener, expected_query, status, body).await
    }

    async fn wait_for(&self, state: SyncState) {
        let poll = async {
            while self.cache.sync(KIND).state != state {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap();
    }

    fn names(&self) -> Vec<String> {
        self.cache
            .snapshot("shop")
            .inventory
            .objects()
            .map(|object| object.id().name.clone())
            .collect()
    }
}

fn client_of(listener: &TcpListener) -> kube::Client {
    let mut config =
        kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    config.default_retry = false;
    config.try_into().unwrap()
}

/// The connection stays open until it is dropped.
async fn answer(
    listener: &TcpListener,
    expected_query: &str,
    status: u16,
    body: Value,
) -> BufReader<TcpStream> {
    let mut connection = BufReader::new(listener.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(connection.read_line(&mut head).await.unwrap(), 0);
    }
    assert!(head.contains(expected_query), "{expected_query} in {head}");
    let answer = format!("HTTP/1.1 {status} Any\r\nConnection: close\r\n\r\n{body}\n");
    connection.write_all(answer.as_bytes()).await.unwrap();
    connection
}

fn budget(version: &str, name: &str) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": version}})
}

fn list_of(version: &str, name: &str) -> Value {
    json!({"items": [budget(version, name)], "metadata": {"resourceVersion": version}})
}

fn event(kind: &str, object: Value) -> Value {
    json!({"type": kind, "object": object})
}

fn failure(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"})
}

#[tokio::test]
async fn a_lost_watch_resumes_from_the_last_version() {
    let watched = Watched::start().await;
    watched.answer("resourceVersion=1", 200, event("ADDED", budget("2", "second"))).await;
    watched.answer("resourceVersion=2", 429, failure(429)).await;
    assert_ne!(watched.cache.sync(KIND).state, SyncState::Current);
    let _open =
        watched.answer("resourceVersion=2", 200, event("DELETED", budget("3", "first"))).await;
    watched.wait_for(SyncState::Current).await;
    assert_eq!(watched.names(), ["second"]);
}

#[tokio::test]
async fn an_expired_version_calls_for_a_list() {
    for (status, body) in
        [(200, event("ERROR", failure(410))), (410, failure(410)), (200, json!("no event"))]
    {
        let watched = Watched::start().await;
        watched.answer("resourceVersion=1", status, body).await;
        watched.answer("limit=250", 200, list_of("9", "other")).await;
        let _open =
            watched.answer("resourceVersion=9", 200, event("BOOKMARK", budget("10", ""))).await;
        watched.wait_for(SyncState::Current).await;
        assert_eq!(watched.names(), ["other"]);
    }
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_given_up() {
    let watched = Watched::start().await;
    let bookmark = || event("BOOKMARK", budget("1", ""));
    let _silent = watched.answer("resourceVersion=1", 200, bookmark()).await;
    watched.wait_for(SyncState::Current).await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(75)).await;
    tokio::time::resume();
    watched.wait_for(SyncState::Stale).await;
    let _open = watched.answer("resourceVersion=1", 200, bookmark()).await;
    watched.wait_for(SyncState::Current).await;
}

#[tokio::test]
async fn a_list_waits_for_a_busy_server_and_starts_again_when_its_token_expires() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = client_of(&listener);
    let collection =
        Collection::find(&client, ObjectType::new(kinds(), KIND)).await.unwrap().unwrap();
    let serve = async {
        let mut first_page = list_of("1", "deleted-meanwhile");
        first_page["metadata"]["continue"] = "next".into();
        answer(&listener, "limit=250 ", 429, failure(429)).await;
        answer(&listener, "limit=250 ", 200, first_page).await;
        answer(&listener, "continue=next", 410, failure(410)).await;
        answer(&listener, "limit=250 ", 200, list_of("9", "current")).await;
    };
    let (objects, ()) = tokio::join!(collection.list_whole(&client, None, || {}), serve);
    assert!(objects.unwrap().iter().map(|object| &object.id().name).eq(["current"]));
}
