//! Minimal valid objects. `extra` is merged into the spec of the pods, or of the object.

use serde_json::{Value, json};

pub fn merged(mut base: Value, extra: Value) -> Value {
    json_patch::merge(&mut base, &extra);
    base
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub fn node(name: &str) -> Value {
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod_spec(extra: Value) -> Value {
    merged(json!({"containers": [{"name": "app", "image": "app:1"}]}), extra)
}

pub fn pod(name: &str, extra: Value) -> Value {
    object("v1", "Pod", name, pod_spec(extra))
}

/// It has more tolerations than the chart's match conditions search, so both routes get it.
pub fn always_reviewed_pod() -> Value {
    pod("probe", unrelated_tolerations(101))
}

/// Gives `object` a controller, which need not exist.
pub fn controlled_by(api_version: &str, kind: &str, object: Value) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "1", "controller": true});
    merged(object, json!({"metadata": {"ownerReferences": [owner]}}))
}

/// Its pods have `labels`, and one that tells them from any other workload's.
pub fn workload(kind: &str, name: &str, replicas: usize, labels: Value, extra: Value) -> Value {
    let identity = json!({"workload": name});
    let metadata = json!({"labels": merged(labels, identity.clone())});
    let template = json!({"metadata": metadata, "spec": pod_spec(extra.clone())});
    let job = json!({"parallelism": replicas, "template": merged(template.clone(), json!({"spec": {"restartPolicy": "Never"}}))});
    let selector = json!({"matchLabels": identity});
    match kind {
        "Pod" => merged(pod(name, extra), json!({"metadata": metadata})),
        "Job" => object("batch/v1", kind, name, job),
        "CronJob" => object(
            "batch/v1",
            kind,
            name,
            json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}}),
        ),
        "DaemonSet" => {
            object("apps/v1", kind, name, json!({"selector": selector, "template": template}))
        }
        "ReplicationController" => object(
            "v1",
            kind,
            name,
            json!({"replicas": replicas, "selector": identity, "template": template}),
        ),
        _ => {
            let mut spec =
                json!({"replicas": replicas, "selector": selector, "template": template});
            if kind == "StatefulSet" {
                spec["podManagementPolicy"] = "Parallel".into();
            }
            object("apps/v1", kind, name, spec)
        }
    }
}

pub fn deployment(name: &str, replicas: usize, extra: Value) -> Value {
    workload("Deployment", name, replicas, json!({"app": name}), extra)
}

pub fn budget(name: &str, app: &str, extra: Value) -> Value {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), extra);
    object("policy/v1", "PodDisruptionBudget", name, spec)
}

pub fn autoscaler(name: &str, target: &str, minimum: usize) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
    let spec = json!({"scaleTargetRef": target, "minReplicas": minimum, "maxReplicas": 10});
    object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec)
}

/// An AdmissionReview of an UPDATE, or without `old` of a CREATE.
pub fn review(namespace: &str, object: &Value, old: Option<&Value>) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "u", "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": namespace, "object": object, "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}

/// `extra` is merged into its one version.
pub fn custom_resource_definition(api_version: &str, kind: &str, extra: Value) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = super::api::plural(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        merged(json!({"name": version, "served": true, "storage": true, "schema": schema}), extra);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        spec,
    )
}

pub fn tolerating_cordon() -> Value {
    json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]})
}

pub fn unrelated_tolerations(count: usize) -> Value {
    let toleration = |index| json!({"key": format!("taint-{index}")});
    json!({"tolerations": (0..count).map(toleration).collect::<Vec<_>>()})
}
