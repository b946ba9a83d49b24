//! The objects that a rehearsal sends.

use json_patch::merge;
use serde_json::{Map, Value, json};

use crate::forecast::Sample;
use crate::model::ObjectId;

/// `model` is the sample's template holder, or else the pod itself. The name is generated, since
/// the API server returns no pod for one that is taken.
pub fn replacement(sample: &Sample, model: Value) -> Value {
    let mut pod = match &sample.template_holder {
        Some(holder) => from_template(sample, holder, &model),
        None => copy_of(sample, model),
    };
    let prefix = sample.pod.meta.controller().map_or("pod", |owner| &owner.name);
    let metadata =
        json!({"generateName": format!("{prefix}-"), "namespace": sample.pod.meta.id.namespace});
    merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    pod
}

fn from_template(sample: &Sample, id: &ObjectId, holder: &Value) -> Value {
    let path = id.kind.shape().and_then(|shape| shape.template_path).unwrap_or_default();
    let template = path.split('.').fold(holder, |value, key| &value[key]);
    let generated = id.kind.shape().map_or(&[][..], |shape| shape.generated_labels);
    let labels = sample.pod.pod_labels().iter().filter(|(key, _)| generated.contains(key));
    let labels: Map<_, _> = labels.map(|(key, value)| (key.to_owned(), json!(value))).collect();
    let owner = json!({
        "apiVersion": holder["apiVersion"], "kind": holder["kind"],
        "name": id.name, "uid": holder["metadata"]["uid"], "controller": true,
    });
    let mut pod = json!({"metadata": {"labels": labels, "ownerReferences": [owner]}});
    merge(&mut pod, &json!({"spec": template["spec"]}));
    for field in ["labels", "annotations", "finalizers"] {
        if let Some(value) = template["metadata"].get(field) {
            merge(&mut pod, &json!({"metadata": {field: value}}));
        }
    }
    let claim_templates = holder["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    let names: Vec<_> =
        claim_templates.filter_map(|claim| claim["metadata"]["name"].as_str()).collect();
    let claims = names.iter().map(|name| {
        let claim = format!("{name}-{}", sample.pod.meta.id.name);
        json!({"name": name, "persistentVolumeClaim": {"claimName": claim}})
    });
    let others = template["spec"]["volumes"].as_array().into_iter().flatten();
    let others = others.filter(|volume| names.iter().all(|name| volume["name"] != *name));
    let volumes: Vec<_> = claims.chain(others.cloned()).collect();
    merge(&mut pod, &json!({"spec": {"volumes": volumes}}));
    if sample.pod.meta.is_replaced_by_name() {
        let identity = json!({"hostname": sample.pod.meta.id.name, "subdomain": holder["spec"]["serviceName"]});
        merge(&mut pod, &json!({"spec": identity}));
    }
    pod
}

/// Without the fields that the API server or the scheduler fills in.
fn copy_of(sample: &Sample, running: Value) -> Value {
    let metadata = &running["metadata"];
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten().map(|owner| {
        // Setting this takes a permission on the owner.
        let mut owner = owner.clone();
        merge(&mut owner, &json!({"blockOwnerDeletion": null}));
        owner
    });
    let metadata = json!({
        "labels": metadata["labels"], "annotations": metadata["annotations"],
        "ownerReferences": owners.collect::<Vec<_>>(),
    });
    let mut pod = json!({"metadata": metadata, "spec": running["spec"]});
    let filled_in = json!({"priority": null, "preemptionPolicy": null, "overhead": null, "ephemeralContainers": null});
    merge(&mut pod, &json!({"spec": filled_in}));
    unmerge_label_keys(&mut pod["spec"]);
    if sample.pod.meta.manages_node_name != Some(true) {
        merge(&mut pod, &json!({"spec": {"nodeName": null}}));
    }
    pod
}

/// The API server merges `matchLabelKeys` into the selector beside them, and refuses a pod that has a key
/// in both.
fn unmerge_label_keys(value: &mut Value) {
    let lists = ["matchLabelKeys", "mismatchLabelKeys"]
        .map(|field| value.get(field).and_then(Value::as_array));
    let keys: Vec<Value> = lists.into_iter().flatten().flatten().cloned().collect();
    if let Some(Value::Array(terms)) = value.pointer_mut("/labelSelector/matchExpressions") {
        terms.retain(|term| !keys.contains(&term["key"]));
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(unmerge_label_keys),
        Value::Array(items) => items.iter_mut().for_each(unmerge_label_keys),
        _ => {}
    }
}

pub fn access_review(namespace: &str, subresource: &str) -> Value {
    let attributes = json!({"verb": "create", "resource": "pods", "subresource": subresource, "namespace": namespace});
    json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    })
}
