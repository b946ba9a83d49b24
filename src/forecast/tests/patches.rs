//! Which patches are offered, and in which order.

use foldhash::HashSet;

use super::*;
use crate::forecast::what_if::WhatIf;
use crate::manifest::Manifests;
use crate::model::ObjectId;

/// The kinds that the first cause's patches change, and its whole fix.
fn offered(objects: &[Vec<Value>]) -> (Vec<String>, String) {
    let policy = policy("");
    let mut manifests = Manifests::new(policy.kinds.for_forecast(), "default");
    manifests.add_bytes(
        "test",
        objects.concat().iter().map(Value::to_string).collect::<String>().into(),
    );
    let what_if = WhatIf {
        inventory: &inventory_of(objects),
        source: &|ids: HashSet<&ObjectId>| Ok(manifests.as_json(&ids)),
        policy: &policy,
        question: &first_node(),
        at_minimum: false,
        progress: &|_, _, _| {},
    };
    let fix =
        what_if.forecast(Default::default(), None).unwrap().nodes.remove(0).reasons.remove(0).fix;
    (fix.patches().map(|patch| patch.object.kind.to_string()).collect(), fix.to_string())
}

#[test]
fn more_replicas_come_first_unless_they_would_not_help_or_would_split_data() {
    let sole = |kind, spec: Value| {
        let mut objects = workload(kind, "web", &[0], 1, spec);
        let mut template =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": objects[1]["spec"]});
        template["spec"]["nodeName"].take();
        objects[0]["spec"]["template"] = template;
        objects
    };
    let kept = json!({"spec": {"minAvailable": 1, "selector": {}}});
    let kept = named("policy/v1", "PodDisruptionBudget", "web", kept);
    let redis = json!({"containers": [{"image": "redis:7"}]});
    let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": "n0"}});
    for (workload, expected) in [
        (sole("ReplicaSet", json!({})), &["ReplicaSet", "PodDisruptionBudget"][..]),
        (sole("ReplicaSet", pinned), &["PodDisruptionBudget"]),
        (
            [
                sole("ReplicaSet", json!({})),
                named("v1", "ResourceQuota", "q", json!({"spec": {"hard": {"pods": 1}}})),
            ]
            .concat(),
            &["PodDisruptionBudget"],
        ),
        (sole("ReplicaSet", redis), &["PodDisruptionBudget"]),
        (sole("StatefulSet", json!({})), &["PodDisruptionBudget"]),
    ] {
        let (kinds, fix) = offered(&[nodes(2), workload, kept.clone()]);
        assert_eq!(kinds, expected, "{fix}");
        assert!(fix.contains("short outage"), "{fix}");
    }
}
