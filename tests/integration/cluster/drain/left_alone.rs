//! Each condition of a hand-over, broken.

use serde_json::{Value, json};

use super::run::{annotated, kept, sole_replica};
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{Scenario, ZONE, cpu, mounting, pod_term, required};
use crate::cluster::forecast::stage::Stage;
use crate::cluster::forecast::{AT_ONCE, control_plane};
use crate::support::in_parallel;
use crate::support::objects::{object, tolerating_cordon};

fn cases() -> Vec<(&'static str, Scenario, &'static str)> {
    let sole = || sole_replica(json!({}));
    let strategy = |strategy: Value| kept(sole().patched(json!({"spec": {"strategy": strategy}})));
    let in_one_zone = |spec| kept(Scenario::in_zones(&[0, 0]).deployment(WEB, &[0], spec));
    let with_volume = |mode| kept(sole_replica(mounting(WEB))).volume(WEB, mode, json!({}));
    let full =
        Change::Create(object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": "1"}})));
    let has_hash =
        json!({"matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}]});
    let only_itself = Scenario::of(1).deployment(WEB, &[0], tolerating_cordon());
    let small = Scenario::of(2).room(1, json!({"cpu": "1"})).deployment(WEB, &[0], cpu(2));
    vec![
        (
            "stateful",
            kept(Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0], json!({}))),
            "not-a-deployment",
        ),
        ("recreate", strategy(json!({"type": "Recreate"})), "no-surge"),
        (
            "surge-0",
            strategy(json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})),
            "no-surge",
        ),
        (
            "surge-0-percent",
            strategy(json!({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 1}})),
            "no-surge",
        ),
        ("no-cpu", kept(small), "no-room"),
        (
            "own-anti-affinity",
            in_one_zone(required("podAntiAffinity", pod_term(WEB, ZONE))),
            "no-room",
        ),
        ("one-node-volume", with_volume("ReadWriteOnce"), "volume-in-use"),
        ("one-pod-volume", with_volume("ReadWriteOncePod"), "volume-in-use"),
        ("quota", kept(sole()).then(Change::ToAdmission(vec![full])), "quota-full"),
        (
            "gate",
            kept(sole_replica(json!({"schedulingGates": [{"name": "example.com/gate"}]}))),
            "replacement-refused",
        ),
        ("unready", kept(sole().never_ready()), "unready"),
        ("returns", kept(only_itself), "returns-to-node"),
        ("service", kept(sole()), "selected-by-hash"),
        (
            "budget",
            sole().budget(WEB, json!({"minAvailable": 1, "selector": has_hash})),
            "selected-by-hash",
        ),
        (
            "opted-out",
            kept(sole().patched(annotated("false")))
                .then(Change::PatchNamespace(annotated("true"))),
            "opted-out",
        ),
        (
            "namespace-opted-out",
            kept(sole()).then(Change::PatchNamespace(annotated("false"))),
            "opted-out",
        ),
        ("max-0", sole().budget(WEB, json!({"maxUnavailable": 0})), "ask-first"),
        ("min-100-percent", sole().budget(WEB, json!({"minAvailable": "100%"})), "ask-first"),
        ("min-2", sole().budget(WEB, json!({"minAvailable": 2})), "budget-stays-shut"),
    ]
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_that_may_not_be_handed_over_is_left_alone_with_its_reason() {
    let plane = control_plane();
    in_parallel(&cases(), AT_ONCE, |(name, scenario, code)| {
        let stage = Stage::build(&plane, name, scenario);
        let before = stage.pods();
        if *name == "service" {
            let spec =
                json!({"selector": before[0]["metadata"]["labels"], "ports": [{"port": 80}]});
            stage.create(&object("v1", "Service", WEB, spec));
        }
        let run = stage.start_drain("").stops("nothing was changed");
        assert_eq!(run.plan()["plan"][0]["leftAlone"]["code"], *code, "{}", run.0.log());
        assert_eq!((stage.pods(), stage.is_cordoned()), (before, false), "{name}");

        let forecast = |flags: &str| {
            let args = format!("forecast {name}-0 -o json --rehearse{flags}");
            plane.run("drainable", &args, "").json()["nodes"][0].take()
        };
        assert_eq!(forecast(" --drainer=drainable")["plan"][0]["leftAlone"]["code"], *code);
        assert!(!forecast("").to_string().contains("drainable drain"), "{name}");
    });
}
