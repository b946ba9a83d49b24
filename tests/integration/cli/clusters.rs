//! Clusters for `forecast --snapshot`.

use serde_json::{Value, json};

use super::cli;
use crate::support::objects::{autoscaler, budget, merged, namespace, node, object, workload};
use crate::support::process::Outcome;

/// A StatefulSet in the namespace, and its pods, each of which took `start` seconds to get ready.
pub fn running(namespace: &str, name: &str, on: &[usize], start: u64, spec: Value) -> Vec<Value> {
    let set = workload("StatefulSet", name, on.len(), json!({"app": name}), spec);
    let pods = on.iter().enumerate().map(|(ordinal, node)| {
        let since = |kind, seconds: u64| json!({"type": kind, "status": "True", "lastTransitionTime": format!("2026-01-01T00:{:02}:{:02}Z", seconds / 60, seconds % 60)});
        let pod = json!({
            "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "controller": true}]},
            "spec": {"nodeName": format!("node-{node}")},
            "status": {"phase": "Running", "conditions": [since("PodScheduled", 0), since("Ready", start)]},
        });
        merged(merged(object("v1", "Pod", &format!("{name}-{ordinal}"), json!({})), set["spec"]["template"].clone()), pod)
    });
    pods.chain([set.clone()]).map(|object| within(namespace, object)).collect()
}

pub fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

pub fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

pub fn nodes(count: usize) -> Vec<Value> {
    let labelled = |index: usize| {
        let labels = json!({"cloud.google.com/gke-nodepool": if index < 4 { "web" } else { "data" }, "topology.kubernetes.io/zone": format!("eu-{}", index % 2)});
        merged(node(&format!("node-{index}")), json!({"metadata": {"labels": labels}}))
    };
    (0..count).map(labelled).collect()
}

/// Six nodes. `node-4` is blocked, `node-5` has a sole replica, and `node-0` is slow.
pub fn cluster() -> Vec<Value> {
    let team =
        |name, team| merged(namespace(name), json!({"metadata": {"labels": {"team": team}}}));
    let mut ledger = running("billing", "ledger", &[4], 20, requesting("2"));
    ledger[1]["metadata"]["labels"] = json!({"team": "payments"});
    let others = vec![
        team("shop", "storefront"),
        team("billing", "finance"),
        within("shop", budget("web", "web", json!({"minAvailable": 4}))),
        within(
            "shop",
            merged(
                autoscaler("web", "web", 4),
                json!({"spec": {"scaleTargetRef": {"kind": "StatefulSet"}}}),
            ),
        ),
        within("billing", budget("ledger", "ledger", json!({"minAvailable": 1}))),
    ];
    let cart = running("shop", "cart", &[5], 5, requesting("1"));
    [nodes(6), running("shop", "web", &[0, 0, 0, 1, 2], 90, requesting("1")), ledger, cart, others]
        .concat()
}

pub fn forecast(objects: &[Value], flags: &str) -> Outcome {
    cli(
        &format!("forecast --snapshot - {flags}"),
        objects.iter().map(Value::to_string).collect::<String>(),
    )
}

pub const HOSTILE: &str = "`</b><img src=x>[a](http://a) @all |\n# b";

/// The name of a workload that has an outage, and of its node's pool.
pub fn hostile_cluster() -> Vec<Value> {
    let mut objects = [nodes(2), running("shop", HOSTILE, &[0], 1, json!({}))].concat();
    objects[0]["metadata"]["labels"]["cloud.google.com/gke-nodepool"] = HOSTILE.into();
    objects
}

/// As `running`, for a Deployment.
fn deployed(namespace: &str, name: &str, on: &[usize], start: u64, spec: Value) -> Vec<Value> {
    let owned_by = |kind, name| json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]});
    let (mut objects, set_name) =
        (running(namespace, name, on, start, spec), format!("{name}-5d8f"));
    let deployment = merged(
        objects.pop().unwrap(),
        json!({"kind": "Deployment", "spec": {"podManagementPolicy": null}}),
    );
    let of_pod = merged(
        owned_by("ReplicaSet", &*set_name),
        json!({"labels": {"pod-template-hash": "5d8f"}}),
    );
    objects.iter_mut().for_each(|pod| json_patch::merge(&mut pod["metadata"], &of_pod));
    let of_set = merged(owned_by("Deployment", name), json!({"name": set_name}));
    objects.extend([
        merged(deployment.clone(), json!({"kind": "ReplicaSet", "metadata": of_set, "spec": {"selector": {"matchLabels": {"pod-template-hash": "5d8f"}}}})),
        deployment,
    ]);
    objects
}

/// A database whose volumes are disks of these nodes.
fn on_local_disks(namespace: &str, name: &str, on: &[usize]) -> Vec<Value> {
    let mut objects = running(namespace, name, on, 40, requesting("1"));
    for (ordinal, node) in on.iter().enumerate() {
        let claim = format!("data-{name}-{ordinal}");
        objects[ordinal]["spec"]["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [format!("node-{node}")]}]});
        let disk = json!({"local": {"path": "/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
        objects.push(object("v1", "PersistentVolume", &claim, disk));
        objects.push(within(
            namespace,
            object("v1", "PersistentVolumeClaim", &claim, json!({"volumeName": claim})),
        ));
    }
    objects
}

/// Twelve nodes without pools, with three blockers, 22 sole replicas and a database on local disks.
pub fn realistic_cluster() -> Vec<Value> {
    let limit = |namespace, app, limit| vec![within(namespace, budget(app, app, limit))];
    let slow = merged(requesting("500m"), json!({"terminationGracePeriodSeconds": 3600}));
    let mut parts = vec![
        (1..=12).map(|index| node(&format!("node-{index}"))).collect(),
        ["shop", "billing", "data", "tools"].map(namespace).into(),
        deployed("shop", "web", &Vec::from_iter(1..=12), 12, requesting("500m")),
        limit("shop", "web", json!({"maxUnavailable": "25%"})),
        deployed("shop", "search", &[3, 10], 45, requesting("500m")),
        limit("shop", "search", json!({"minAvailable": 2})),
        deployed("billing", "ledger", &[2], 20, requesting("500m")),
        limit("billing", "ledger", json!({"minAvailable": 1})),
        deployed("billing", "api", &[5, 11], 8, requesting("250m")),
        limit("billing", "api", json!({"maxUnavailable": 0})),
        deployed("data", "exporter", &[6, 7], 5, slow),
        on_local_disks("data", "postgres", &[1, 4, 8]),
        limit("data", "postgres", json!({"maxUnavailable": 1})),
    ];
    parts.extend((0..22).map(|tool| {
        deployed("tools", &format!("tool-{tool}"), &[tool % 12 + 1], 5, requesting("100m"))
    }));
    parts.concat()
}

/// 1,000 nodes that are too full for any of their 10,000 pods to move. Only `node-777` is blocked.
pub fn crowded_cluster() -> Vec<Value> {
    let team = |index: usize| format!("team-{}", index % 50);
    let labelled = |index| {
        merged(namespace(&team(index)), json!({"metadata": {"labels": {"team": team(index)}}}))
    };
    let app = |index| {
        running(&team(index), &format!("app-{index}"), &[index % 1000], 5, requesting("390m"))
    };
    let ledger = running("team-7", "ledger", &[777], 20, json!({}));
    let idle = running("team-8", "harmless", &[1, 2], 20, json!({}));
    let shut = within("team-7", budget("ledger", "ledger", json!({"minAvailable": 1})));
    [
        nodes(1000),
        (0..50).map(labelled).collect(),
        (0..10_000).flat_map(app).collect(),
        ledger,
        idle,
        vec![shut],
    ]
    .concat()
}
