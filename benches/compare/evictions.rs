//! What the hand-over webhook costs an eviction that it does not hold, and its memory.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::api::{Api, pod_path};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::objects::{deployment, merged, object, pod};
use crate::support::server::Server;
use crate::support::wait_until;
use crate::{median, megabytes, stand_in, table_head};

const EVICTIONS: usize = 300;
const NAMESPACES: [&str; 3] = ["unreviewed", "not-opted-in", "opted-in"];

pub fn latency_and_memory() -> Result<()> {
    latency()?;
    println!();
    table_head(&["Nodes", "Pods", "Peak memory (MB)"]);
    for nodes in [1000, 5000] {
        let directory = TempDir::new()?;
        let kubeconfig = stand_in::serve(directory.path(), nodes)?;
        let server = start(directory.path(), &kubeconfig);
        println!("| {nodes} | {} | {:.0} |", nodes * 30, megabytes(server.process.memory("VmHWM")));
    }
    Ok(())
}

fn start(home: &Path, kubeconfig: &Path) -> Server {
    let server =
        Server::start(home, &["--hand-over", &format!("--kubeconfig={}", kubeconfig.display())]);
    wait_until("the watches", || server.is_ready());
    server
}

/// Each Deployment has one pod on the cordoned node, and one on the other.
fn latency() -> Result<()> {
    let plane = ControlPlane::start(&Options::default());
    let (api, server) = (&plane.api, start(plane.path(), &plane.kubeconfig()));
    for (name, is_cordoned) in [("leaving", true), ("staying", false)] {
        api.create("", &object("v1", "Node", name, json!({"unschedulable": is_cordoned})));
        // It is born with the taint not-ready, which no controller takes off here.
        call(api, "PATCH", &format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": null}}))?;
    }
    for namespace in NAMESPACES {
        plane.add_namespace(namespace);
        let annotations =
            (namespace == "opted-in").then(|| json!({"drainable.io/hand-over": "true"}));
        let web = merged(
            deployment("web", 2, json!({})),
            json!({"metadata": {"annotations": annotations}}),
        );
        api.create(namespace, &web);
        ready_pod(api, namespace, "staying")?;
    }
    register(api, &server);
    let reviews = || server.metric("hand_over_evictions_total", &[("outcome", "allowed")]);
    wait_until("the API server to call", || evict(api, NAMESPACES[1]).is_ok() && reviews() > 0.0);

    let (before, mut times) = (reviews(), NAMESPACES.map(|_| Vec::new()));
    for _ in 0..EVICTIONS {
        for (namespace, samples) in NAMESPACES.into_iter().zip(&mut times) {
            samples.push(evict(api, namespace)?);
        }
    }
    ensure!(reviews() - before == 2.0 * EVICTIONS as f64, "not every eviction was reviewed");
    let [without, others @ ..] = times.map(median);
    table_head(&["The pod's Deployment", "Without the webhook (ms)", "With it", "Added"]);
    for (name, with) in NAMESPACES[1..].iter().zip(others) {
        println!("| {name} | {without:.2} | {with:.2} | {:.2} |", with - without);
    }
    Ok(())
}

fn register(api: &Api, server: &Server) {
    let reviewed = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [NAMESPACES[0]]});
    let webhook = json!({
        "name": "hand-over.drainable.io", "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
        "clientConfig": {"url": format!("https://{}/evict", server.address), "caBundle": BASE64_STANDARD.encode(&server.ca)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchExpressions": [reviewed]},
    });
    api.create("", &json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hand-over"}, "webhooks": [webhook],
    }));
}

/// Returns the milliseconds that the eviction of a new pod takes.
fn evict(api: &Api, namespace: &str) -> Result<f64> {
    let pod = ready_pod(api, namespace, "leaving")?;
    let started = Instant::now();
    api.evict(&pod, "").map_err(|failure| anyhow!("{failure:?}"))?;
    let took = started.elapsed();
    call(api, "DELETE", &format!("{}?gracePeriodSeconds=0", pod_path(&pod)), &Value::Null)?;
    Ok(took.as_secs_f64() * 1e3)
}

fn ready_pod(api: &Api, namespace: &str, node: &str) -> Result<Value> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "uid": "1", "controller": true});
    let metadata = json!({"labels": {"app": "web", "workload": "web", "pod-template-hash": "abc"}, "ownerReferences": [owner]});
    let name = format!("web-abc-{}", fastrand::u32(..));
    let stored = api.create(
        namespace,
        &merged(pod(&name, json!({"nodeName": node})), json!({"metadata": metadata})),
    );
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    call(api, "PATCH", &format!("{}/status", pod_path(&stored)), &json!({"status": status}))
}

fn call(api: &Api, method: &str, path: &str, body: &Value) -> Result<Value> {
    api.call(method, path, body).map_err(|failure| anyhow!("{method} {path}: {failure:?}"))
}
