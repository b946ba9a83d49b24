//! Stands in for every node's kubelet: no container runs, but bound pods start and stop.

use std::time::{Duration, SystemTime};

use futures_util::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};

use super::api::{Api, Failure, has_condition, name, pod_path};

/// A pod with this annotation crashes, and never turns Ready.
pub const NEVER_READY: &str = "test.drainable.io/never-ready";
/// A pod with this annotation takes that many seconds to turn Ready.
pub const START_SECONDS: &str = "test.drainable.io/start-seconds";
/// A pod with this annotation does not start while its Namespace has it too.
pub const HOLD: &str = "test.drainable.io/hold";
/// On a node with this annotation, a pod starts only once Kubernetes has attached its volumes.
pub const ATTACHES_VOLUMES: &str = "volumes.kubernetes.io/controller-managed-attach-detach";

pub const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
/// How long a container takes to stop. Controllers need a moment to see that a pod is terminating.
const SHUTDOWN: Duration = Duration::from_secs(1);

pub async fn run(api: Api) {
    loop {
        // Without a version, the API server first waits for its cache to catch up with etcd. In a
        // quiet cluster with an old etcd, it never does.
        let watch = hyper::Request::get(
            "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!%3D",
        );
        if let Ok(stream) = api.0.request_stream(watch.body(Vec::new()).unwrap()).await {
            let mut lines = std::pin::pin!(stream.lines());
            while let Some(Ok(line)) = lines.next().await {
                let mut event: Value = serde_json::from_str(&line).unwrap_or_default();
                if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                    // A failure means that the pod is gone already.
                    tokio::spawn(settle(api.clone(), event["object"].take()));
                }
            }
        }
        // The API server is restarting.
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn get(api: &Api, path: &str) -> Result<Value, Failure> {
    api.send("GET", path, &Value::Null).await
}

/// Tries again for as long as a webhook is down.
async fn write(api: &Api, method: &str, path: &str, body: &Value) -> Result<Value, Failure> {
    loop {
        match api.send(method, path, body).await {
            Err((_, message)) if message.contains("failed calling webhook") => {}
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn settle(api: Api, pod: Value) -> Result<(), Failure> {
    let (meta, path) = (&pod["metadata"], pod_path(&pod));
    let node_path = format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].as_str().unwrap());
    let is_lost = async || {
        get(&api, &node_path).await.is_ok_and(|node| has_condition(&node, "Ready", "Unknown"))
    };
    if !meta["deletionTimestamp"].is_null() {
        if !is_lost().await {
            let spec = &pod["spec"];
            let sleep = spec["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
                .as_u64()
                .unwrap_or(0);
            tokio::time::sleep(SHUTDOWN + Duration::from_secs(sleep)).await;
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
            write(&api, "DELETE", &path, &options).await?;
        }
    } else if pod["status"]["phase"] == "Pending" && !is_lost().await {
        while is_held(&api, &pod).await
            || !has_its_volumes(&api, &pod, &node_path).await.unwrap_or(true)
        {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Err(gone @ (404, _)) = get(&api, &path).await {
                return Err(gone);
            }
        }
        let start = meta["annotations"][START_SECONDS]
            .as_str()
            .map_or(0, |seconds| seconds.parse().unwrap());
        tokio::time::sleep(Duration::from_secs(start)).await;
        if start > 0 && get(&api, &path).await?["status"]["phase"] != "Pending" {
            return Ok(());
        }
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        // A merge patch replaces the whole list.
        let mut conditions = pod["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] == "PodScheduled");
        let ready = if meta["annotations"][NEVER_READY].is_null() { "True" } else { "False" };
        conditions.insert(0, json!({"type": "Ready", "status": ready, "lastTransitionTime": now}));
        let mut status = json!({"phase": "Running", "conditions": conditions});
        if ready == "False" {
            let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            status["containerStatuses"] = json!([{"name": "app", "state": state}]);
        }
        let patch = json!({"metadata": {"uid": meta["uid"]}, "status": status});
        write(&api, "PATCH", &format!("{path}/status"), &patch).await?;
    }
    Ok(())
}

async fn is_held(api: &Api, pod: &Value) -> bool {
    let has_hold = |object: &Value| !object["metadata"]["annotations"][HOLD].is_null();
    let path = format!("/api/v1/namespaces/{}", pod["metadata"]["namespace"].as_str().unwrap());
    has_hold(pod) && get(api, &path).await.ok().is_none_or(|namespace| has_hold(&namespace))
}

/// Also stands in for the CSI driver, which attaches whatever the attach-detach controller asks for.
async fn has_its_volumes(api: &Api, pod: &Value, node_path: &str) -> Result<bool, Failure> {
    let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    for claim in volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
    {
        if get(api, node_path).await?["metadata"]["annotations"][ATTACHES_VOLUMES].is_null() {
            return Ok(true);
        }
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let claim =
            get(api, &format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}"))
                .await?;
        let attachments = get(api, ATTACHMENTS).await?;
        let asked_for = attachments["items"].as_array().unwrap().iter().find(|attachment| {
            attachment["spec"]["nodeName"] == pod["spec"]["nodeName"]
                && attachment["spec"]["source"]["persistentVolumeName"]
                    == claim["spec"]["volumeName"]
        });
        let Some(attachment) = asked_for else { return Ok(false) };
        let path = format!("{ATTACHMENTS}/{}/status", name(attachment));
        api.send("PATCH", &path, &json!({"status": {"attached": true}})).await?;
    }
    Ok(true)
}
