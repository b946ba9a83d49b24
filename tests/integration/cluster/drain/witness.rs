//! Watches a scenario's pods, and records how few of each workload were ever ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{AsyncBufReadExt, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::support::api::{Api, RUNTIME, is_ready};
use crate::support::wait_until;

pub struct Witness {
    api: Api,
    path: String,
    record: Arc<Mutex<Record>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Record {
    /// By uid.
    pods: BTreeMap<String, Value>,
    /// By the `workload` label, for those that had a ready pod at the start.
    fewest_ready: BTreeMap<String, usize>,
    version: String,
    history: Vec<Sighting>,
}

/// One version of a pod.
#[derive(Clone)]
pub struct Sighting {
    pub at: SystemTime,
    pub pod: Value,
    pub is_gone: bool,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn by_uid(list: &Value) -> BTreeMap<String, Value> {
    let pods = list["items"].as_array().unwrap().iter();
    pods.map(|pod| (text(&pod["metadata"]["uid"]), pod.clone())).collect()
}

impl Record {
    fn ready_workloads(&self) -> Vec<String> {
        let ready = self.pods.values().filter(|pod| is_ready(pod));
        ready.map(|pod| text(&pod["metadata"]["labels"]["workload"])).collect()
    }

    fn count(&mut self) {
        let ready = self.ready_workloads();
        for (workload, fewest) in &mut self.fewest_ready {
            *fewest = ready.iter().filter(|name| *name == workload).count().min(*fewest);
        }
    }

    fn start_from(&mut self, list: &Value) {
        (self.pods, self.version) = (by_uid(list), text(&list["metadata"]["resourceVersion"]));
        let sighting =
            |pod: &Value| Sighting { at: SystemTime::now(), pod: pod.clone(), is_gone: false };
        self.history.extend(self.pods.values().map(sighting));
        self.count();
    }

    fn apply(&mut self, event: &Value) {
        let metadata = &event["object"]["metadata"];
        self.version = text(&metadata["resourceVersion"]);
        let is_gone = event["type"] == "DELETED";
        self.history.push(Sighting {
            at: SystemTime::now(),
            pod: event["object"].clone(),
            is_gone,
        });
        if is_gone {
            self.pods.remove(&text(&metadata["uid"]));
        } else {
            self.pods.insert(text(&metadata["uid"]), event["object"].clone());
        }
        self.count();
    }
}

impl Witness {
    pub fn start(api: &Api, namespace: &str) -> Self {
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let mut record = Record::default();
        record.start_from(&api.get(&path));
        record.fewest_ready =
            record.ready_workloads().into_iter().map(|name| (name, usize::MAX)).collect();
        record.count();
        let record = Arc::new(Mutex::new(record));
        let task = RUNTIME.spawn(follow(api.clone(), path.clone(), record.clone()));
        Self { api: api.clone(), path, record, _task: AbortOnDropHandle::new(task) }
    }

    /// Up to this moment.
    pub fn fewest_ready(&self) -> BTreeMap<String, usize> {
        self.catch_up();
        self.record.lock().fewest_ready.clone()
    }

    /// Up to this moment, in the order in which the API server stored them.
    pub fn history(&self) -> Vec<Sighting> {
        self.catch_up();
        self.record.lock().history.clone()
    }

    fn catch_up(&self) {
        let versions = |pods: &BTreeMap<String, Value>| {
            Vec::from_iter(pods.values().map(|pod| text(&pod["metadata"]["resourceVersion"])))
        };
        wait_until("the watch to catch up", || {
            let now = by_uid(&self.api.get(&self.path));
            versions(&now) == versions(&self.record.lock().pods)
        });
    }
}

/// Only an API server's restart makes it list again, and so miss events.
async fn follow(api: Api, path: String, record: Arc<Mutex<Record>>) {
    loop {
        let url = format!("{path}?watch=1&resourceVersion={}", record.lock().version);
        if let Ok(stream) =
            api.0.request_stream(hyper::Request::get(url).body(Vec::new()).unwrap()).await
        {
            let mut lines = std::pin::pin!(stream.lines());
            while let Some(Ok(line)) = lines.next().await {
                let event: Value = serde_json::from_str(&line).unwrap_or_default();
                if event["object"]["kind"] == "Pod" {
                    record.lock().apply(&event);
                } else if let Ok(list) = api.send("GET", &path, &Value::Null).await {
                    record.lock().start_from(&list);
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
