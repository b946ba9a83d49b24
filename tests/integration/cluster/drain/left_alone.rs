//! Each condition of a hand-over, broken.

use serde_json::{Value, json};

use super::run::{annotated, kept, on_stage, sole_replica};
use crate::cluster::forecast::AT_ONCE;
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{
    Scenario, ZONE, cpu, mounting, pod_term, required, spread,
};
use crate::cluster::forecast::stage::Stage;
use crate::support::in_parallel;
use crate::support::objects::{object, tolerating_cordon};

fn cases() -> Vec<(&'static str, Scenario, &'static str)> {
    let sole = || sole_replica(json!({}));
    let strategy = |strategy: Value| kept(sole().patched(json!({"spec": {"strategy": strategy}})));
    let in_one_zone = |spec| kept(Scenario::in_zones(&[0, 0]).deployment(WEB, &[0], spec));
    let with_volume = |mode| kept(sole_replica(mounting(WEB))).volume(WEB, mode, json!({}));
    let full =
        Change::Create(object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": "1"}})));
    let unreleased =
        json!({"key": "pod-template-hash", "operator": "NotIn", "values": ["released"]});
    let has_hash = json!({"matchExpressions": [unreleased]});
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
    in_parallel(&cases(), AT_ONCE, |(name, scenario, code)| {
        on_stage(name, scenario.clone(), |stage| {
            if *name == "service" {
                let labels = stage.pods()[0]["metadata"]["labels"].take();
                stage.create(&object(
                    "v1",
                    "Service",
                    WEB,
                    json!({"selector": labels, "ports": [{"port": 80}]}),
                ));
            }
            is_left_alone(stage, code);
        });
    });
}

fn is_left_alone(stage: &Stage, code: &str) {
    let before = stage.pods();
    let run = stage.start_drain("").stops("nothing was changed");
    assert_eq!(run.plan()["plan"][0]["leftAlone"]["code"], code, "{}", run.0.log());
    assert_eq!((stage.pods(), stage.is_cordoned()), (before, false), "{}", stage.name);

    let forecast = |flags: &str| {
        let args = format!("forecast {} -o json --rehearse{flags}", stage.drained[0]);
        stage.plane.run("drainable", &args, "").json()["nodes"][0].take()
    };
    assert_eq!(forecast(" --drainer=drainable")["plan"][0]["leftAlone"]["code"], code);
    assert!(!forecast("").to_string().contains("drainable drain"), "{}", stage.name);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_inline_disk_is_never_shared() {
    let iscsi =
        json!({"targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:disk", "lun": 0});
    let scenario = sole_replica(json!({"volumes": [{"name": "data", "iscsi": iscsi}]}));
    on_stage("iscsi", scenario, |stage| is_left_alone(stage, "volume-in-use"));
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_named_resource_claim_is_left_alone() {
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    on_stage("device", sole_replica(claims), |stage| is_left_alone(stage, "resource-claim-in-use"));
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_network_policy_keeps_its_pod() {
    on_stage("network-policy", sole_replica(json!({})), |stage| {
        let selector = json!({"matchLabels": stage.pods()[0]["metadata"]["labels"]});
        stage.create(&object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            WEB,
            json!({"podSelector": selector}),
        ));
        is_left_alone(stage, "selected-by-hash");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_spread_by_hash_stops_counting_the_released_pod() {
    let pair = |keys: &[&str]| {
        let spec = spread(WEB, ZONE, json!({"matchLabelKeys": keys}));
        Scenario::of(2).deployment(WEB, &[0, 1], spec).budget(WEB, json!({"minAvailable": 2}))
    };
    on_stage("spread-by-hash", pair(&["pod-template-hash"]), |stage| {
        is_left_alone(stage, "no-room")
    });
    on_stage("spread-by-app", pair(&[]), |stage| drop(stage.start_drain("").ends_with(0)));
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn no_pod_is_released_that_another_controller_selects() {
    let selector = json!({"matchLabels": {"app": WEB}});
    let scenario = sole_replica(json!({})).workload("ReplicaSet", "greedy", WEB, &[], json!({}));
    let scenario = scenario
        .patched(json!({"spec": {"selector": null}}))
        .patched(json!({"spec": {"selector": selector}}));
    on_stage("adopter", scenario, |stage| is_left_alone(stage, "would-be-adopted"));
}
