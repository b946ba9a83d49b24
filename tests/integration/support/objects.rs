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

/// Its pods have `labels`, and one that tells them from any other workload's.
pub fn workload(kind: &str, name: &str, replicas: usize, labels: Value, extra: Value) -> Value {
    let own = json!({"workload": name});
    let metadata = json!({"labels": merged(labels, own.clone())});
    let template = json!({"metadata": metadata, "spec": pod_spec(extra.clone())});
    let job = json!({"parallelism": replicas, "template": merged(template.clone(), json!({"spec": {"restartPolicy": "Never"}}))});
    let selector = json!({"matchLabels": own});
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
            json!({"replicas": replicas, "selector": own, "template": template}),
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

pub fn tolerating_cordon() -> Value {
    json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]})
}
