//! Stands in for every node's kubelet: no container runs, but bound pods start and stop.

use std::time::Duration;

use futures_util::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};

use super::api::{Api, pod_path};

/// A pod with this annotation runs but never turns Ready.
pub const NEVER_READY: &str = "test.drainable.io/never-ready";

pub async fn run(api: Api) {
    loop {
        let watch = hyper::Request::get("/api/v1/pods?watch=1&fieldSelector=spec.nodeName!%3D");
        if let Ok(stream) = api.0.request_stream(watch.body(Vec::new()).unwrap()).await {
            let mut lines = std::pin::pin!(stream.lines());
            while let Some(Ok(line)) = lines.next().await {
                let event: Value = serde_json::from_str(&line).unwrap_or_default();
                if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                    settle(&api, &event["object"]).await;
                }
            }
        }
        // The API server is restarting.
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Failures mean that the pod is gone already.
async fn settle(api: &Api, pod: &Value) {
    let (meta, path) = (&pod["metadata"], pod_path(pod));
    if !meta["deletionTimestamp"].is_null() {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
        let _ = api.send("DELETE", &path, &options).await;
    } else if pod["status"]["phase"] == "Pending" {
        let ready = if meta["annotations"][NEVER_READY].is_null() { "True" } else { "False" };
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        let _ = api.send("PATCH", &format!("{path}/status"), &json!({"status": status})).await;
    }
}
