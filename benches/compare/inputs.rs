//! Inputs of realistic size, grown from recorded objects.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::support::objects::{autoscaler, budget, merged, object};

pub const POD_REVIEW: &str = include_str!("../../tests/recorded/reviews/pod-create.json");
pub const DEPLOYMENT_REVIEW: &str =
    include_str!("../../tests/recorded/reviews/deployment-create.json");
const SNAPSHOT: &str = include_str!("../../tests/recorded/drains/budget-refills.json");

pub struct App {
    pub deployment: Value,
    pub budget: Value,
}

/// Three replicas under a budget. As in a Helm chart, the selector includes a label that all apps
/// share.
pub fn app(namespace: &str, index: usize) -> Result<App> {
    let name = format!("app-{index}");
    let labels = json!({"app": name, "app.kubernetes.io/component": "server"});
    let mut deployment =
        serde_json::from_str::<Value>(DEPLOYMENT_REVIEW)?["request"]["object"].take();
    deployment["metadata"] = json!({"name": name, "namespace": namespace, "labels": labels});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let budget =
        budget(&name, &name, json!({"minAvailable": 2, "selector": {"matchLabels": labels}}));
    Ok(App {
        deployment: merged(deployment, json!({"spec": spec})),
        budget: in_namespace(budget, namespace),
    })
}

fn in_namespace(object: Value, namespace: &str) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

/// A Deployment, budget, autoscaler and Service for each app. One budget in a hundred is too tight.
pub fn write_manifests(path: &Path, objects: usize, apps_per_namespace: usize) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    for index in 0..objects / 4 {
        let (namespace, name) =
            (format!("team-{}", index / apps_per_namespace), format!("app-{index}"));
        let App { deployment, budget } = app(&namespace, index)?;
        let autoscaler = autoscaler(&name, &name, if index % 100 == 0 { 2 } else { 3 });
        let service = object(
            "v1",
            "Service",
            &name,
            json!({"selector": {"app": name}, "ports": [{"port": 80}]}),
        );
        for object in [deployment, budget, autoscaler, service] {
            write!(out, "---\n{}", serde_saphyr::to_string(&in_namespace(object, &namespace))?)?;
        }
    }
    Ok(out.flush()?)
}

/// 30 pods on each node, in Deployments of 10 with a budget and required anti-affinity. Every
/// second Deployment is also spread over zones. One budget in a thousand allows no disruption.
pub fn write_snapshot(path: &Path, nodes: usize) -> Result<()> {
    let recorded: Value = serde_json::from_str(SNAPSHOT)?;
    let items = recorded["items"].as_array().context("no items")?;
    let model = |kind: &str| {
        items.iter().find(|item| item["kind"] == kind).cloned().context("no such kind")
    };
    let mut out = BufWriter::new(File::create(path)?);
    let mut separator = r#"{"apiVersion":"v1","items":["#;
    let mut write = |kind: &str, patch: Value| {
        write!(out, "{}{}", std::mem::replace(&mut separator, ","), merged(model(kind)?, patch))?;
        anyhow::Ok(())
    };
    for index in 0..nodes {
        let name = format!("node-{index}");
        let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{}", index % 3)});
        write(
            "Node",
            json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": {"cpu": "16", "memory": "64Gi"}}}),
        )?;
    }
    for index in 0..nodes * 3 {
        let (name, namespace) = (format!("app-{}", index % 30), format!("team-{}", index / 30));
        let metadata = |object_name: &str, owner: Option<(&str, &str)>| {
            let owners = owner.map(|(kind, name)| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]));
            json!({"name": object_name, "namespace": namespace, "labels": {"app": name}, "ownerReferences": owners})
        };
        let selector = json!({"matchLabels": {"app": name}});
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
        let spread = json!([{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
        let spec = json!({
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
            "topologySpreadConstraints": (index % 2 == 0).then_some(spread),
            "containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "400m", "memory": "1Gi"}}}],
        });
        let controller = json!({"replicas": 10, "selector": selector, "template": {"metadata": {"labels": {"app": name}}, "spec": spec}});
        let set = format!("{name}-1");
        write("Deployment", json!({"metadata": metadata(&name, None), "spec": controller}))?;
        write(
            "ReplicaSet",
            json!({"metadata": metadata(&set, Some(("Deployment", &name))), "spec": controller}),
        )?;
        let limit = json!({"selector": selector, "minAvailable": null, "maxUnavailable": u8::from(index % 1000 != 0)});
        write("PodDisruptionBudget", json!({"metadata": metadata(&name, None), "spec": limit}))?;
        for replica in 0..10 {
            let spec = merged(
                spec.clone(),
                json!({"nodeName": format!("node-{}", (index * 10 + replica) % nodes)}),
            );
            write(
                "Pod",
                json!({"metadata": metadata(&format!("{set}-{replica}"), Some(("ReplicaSet", &set))), "spec": spec}),
            )?;
        }
    }
    write!(out, r#"],"kind":"List"}}"#)?;
    Ok(out.flush()?)
}
