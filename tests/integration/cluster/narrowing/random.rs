//! Random policies, and random valid objects that lie on both sides of each match condition.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::objects::{controlled_by, merged, pod, workload};

/// An ordinary one, the one that overrides match, and a ClusterOperator's.
pub const NAMESPACES: [&str; 3] = ["default", "prod", "openshift-widgets"];

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const CORDON: &str = "node.kubernetes.io/unschedulable";

const CONTROLLERS: [(&str, &str); 4] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("v1", "ReplicationController"),
];
const OTHER_OWNERS: [(&str, &str); 7] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps.kruise.io/v1beta1", "StatefulSet"),
    ("batch.volcano.sh/v1alpha1", "Job"),
    ("example.com/v1", "ReplicationController"),
    ("extensions/v1beta1", "ReplicaSet"),
    ("postgresql.cnpg.io/v1", "Cluster"),
];

fn one_in(rng: &mut Rng, chances: u8) -> bool {
    rng.u8(..chances) == 0
}

pub fn policy(rng: &mut Rng) -> Value {
    let overridden = merged(settings(rng), json!({"match": {"namespaces": ["prod"]}}));
    let profile = rng.choice(["default", "audit", "strict"]);
    merged(settings(rng), json!({"extends": profile, "overrides": [overridden]}))
}

/// What the top level of a policy and an override have in common.
fn settings(rng: &mut Rng) -> Value {
    let mut settings = json!({});
    if one_in(rng, 3) {
        let key = rng.choice(["notReadySeconds", "unreachableSeconds"]).unwrap();
        settings["tolerations"][key] = json!(rng.choice([0, 60, 300]));
    }
    if one_in(rng, 3) {
        settings["tolerations"]["templates"] = json!(!one_in(rng, 3));
    }
    if one_in(rng, 4) {
        let rules =
            ["abrupt-shutdown", "local-storage", "unbounded-toleration", "eviction-opt-out"];
        settings["rules"][rng.choice(rules).unwrap()] = json!("deny");
    }
    if one_in(rng, 2) {
        let rules = ["tolerates-cordon", "operator-tolerates-cordon", "pdb-allows-no-disruption"];
        settings["rules"][rng.choice(rules).unwrap()] = json!(rng.choice(["deny", "deny", "warn"]));
    }
    settings
}

pub fn object(rng: &mut Rng) -> Value {
    let spec = pod_spec(rng);
    if one_in(rng, 8) {
        let kind = rng.choice(["Deployment", "StatefulSet"]).unwrap();
        return workload(kind, "random", 2, json!({}), spec);
    }
    let mut pod = pod("random", spec);
    if one_in(rng, 4) {
        pod["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    }
    if one_in(rng, 10) {
        return pod;
    }
    let owners = if one_in(rng, 4) { &OTHER_OWNERS[..] } else { &CONTROLLERS };
    let (api_version, kind) = rng.choice(owners).unwrap();
    let mut pod = controlled_by(api_version, kind, pod);
    let references = pod["metadata"]["ownerReferences"].as_array_mut().unwrap();
    if one_in(rng, 8) {
        references[0]["controller"] = json!(rng.choice([Some(false), None]).unwrap());
    }
    if one_in(rng, 4) {
        let plain_owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "other", "uid": "2"});
        references.insert(0, plain_owner);
    }
    pod
}

fn pod_spec(rng: &mut Rng) -> Value {
    // The token's volume would get a random name.
    let mut spec = json!({"automountServiceAccountToken": false});
    let mut tolerations: Vec<Value> = (0..rng.usize(..3)).map(|_| toleration(rng)).collect();
    for key in [NOT_READY, UNREACHABLE] {
        if one_in(rng, 2) {
            tolerations.push(json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        }
    }
    rng.shuffle(&mut tolerations);
    spec["tolerations"] = json!(tolerations);
    if one_in(rng, 3) {
        spec["terminationGracePeriodSeconds"] = json!(0);
    }
    if one_in(rng, 3) {
        spec["volumes"] = json!([{"name": "data", "hostPath": {"path": "/data"}}]);
    }
    if one_in(rng, 10) {
        spec["nodeSelector"] = json!({"kubernetes.io/hostname": "node-1"});
    }
    spec
}

/// Any spelling that the API server accepts.
fn toleration(rng: &mut Rng) -> Value {
    let key = rng.choice(["", CORDON, NOT_READY, UNREACHABLE, "dedicated"]).unwrap();
    let effect = rng.choice(["", "NoSchedule", "PreferNoSchedule", "NoExecute"]).unwrap();
    let mut toleration = json!({"key": key, "effect": effect});
    if key.is_empty() || one_in(rng, 2) {
        toleration["operator"] = json!("Exists");
    } else {
        toleration["operator"] = json!(rng.choice(["", "Equal"]));
        toleration["value"] = json!(rng.choice(["", "true"]));
    }
    if effect == "NoExecute" && one_in(rng, 2) {
        toleration["tolerationSeconds"] = json!(rng.choice([0, 120, 300]));
    }
    toleration
}
