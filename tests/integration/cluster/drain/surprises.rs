//! The cluster is not as the plan had it.

use serde_json::{Value, json};

use super::run::{holdable, is_released, kept, on_stage, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{Scenario, cpu, node_term, preferred};
use crate::cluster::forecast::stage::Stage;
use crate::support::api::{is_ready, pod_path};
use crate::support::objects::{merged, object, tolerating_cordon};
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replacement_that_never_starts_ends_any_wait() {
    let scenario = holdable(Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0, 0], json!({})));
    on_stage("never-starts", kept(scenario), |stage| {
        stage.hold_starts(true);
        let flags = " --ready-timeout=3s --accept timeout";
        stage.start_drain(flags).stops("gave up on StatefulSet");
        stage.start_drain(flags).stops("would not finish");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replacement_has_to_stay_ready_for_its_min_ready_seconds() {
    let scenario = kept(sole_replica(json!({})).patched(json!({"spec": {"minReadySeconds": 30}})));
    on_stage("min-ready", scenario, |stage| {
        let (witness, original) =
            (Witness::start(&stage.plane.api, stage.name), stage.pods().remove(0));
        let long_ago = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = json!({"status": {"conditions": [long_ago]}});
        stage.plane.api.call("PATCH", &format!("{}/status", pod_path(&original)), &status).unwrap();
        let run = stage.start_drain("").waiting("replacement", "minReadySeconds");
        stage.set_ready(&stage.pod_off_the_node(is_ready), false);
        let run = run.waiting("replacement", "is not ready yet");
        run.0.signal("INT");
        assert!(run.stops("interrupted").events("evicted").is_empty());
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (1, 1));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_sole_pod_that_turns_ready_after_the_cordon_is_handed_over() {
    on_stage("flap", sole_replica(json!({})), |stage| {
        let pod = stage.pods().remove(0);
        stage.set_ready(&pod, false);
        let run = stage.start_drain("").waiting("eviction", "ready again");
        stage.set_ready(&pod, true);
        let witness = Witness::start(&stage.plane.api, stage.name);
        assert_eq!(
            (run.ends_with(0).workloads("released"), witness.fewest_ready()[WEB]),
            (vec![WEB.into()], 1)
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_orphaned_replica_set_is_not_taken_for_empty() {
    on_stage("orphan-before", sole_replica(json!({})), |stage| {
        stage.kubectl("delete deployment web --cascade=orphan");
        stage.start_drain("").stops("--accept outage=orphan-before/web-");
        stage.hold_starts(true);
        let run = stage.start_drain(" --accept outage").waiting("replacement", "0 of 1");
        stage.hold_starts(false);
        run.ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replica_set_that_is_orphaned_during_a_hand_over_is_waited_for() {
    on_stage("orphan-during", sole_replica(json!({})), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        stage.kubectl("delete deployment web --cascade=orphan");
        let waits_so_far = run.events("waiting").len();
        wait_until("another wait", || run.events("waiting").len() > waits_so_far);
        assert!(
            stage.pods().iter().any(|pod| is_released(pod) && is_ready(pod)),
            "{}",
            run.0.log()
        );
        stage.hold_starts(false);
        run.ends_with(0);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn consent_and_readiness_are_read_again_before_each_step() {
    let scenario = holdable(Scenario::of(2).deployment(WEB, &[0, 0], json!({})));
    on_stage("consent", scenario.budget(WEB, json!({"minAvailable": 2})), |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        stage.kubectl("annotate deployment web drainable.io/hand-over=false");
        stage.hold_starts(false);
        let run = run.waiting("eviction", "disruption budget");
        assert_eq!([run.events("left-alone").len(), run.events("released").len()], [1, 1]);

        // Without the budget it could go, were it not the last ready pod.
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.set_ready(&stage.pod_off_the_node(is_ready), false);
        stage.kubectl("delete poddisruptionbudgets --all");
        let waits_so_far = run.events("waiting").len();
        wait_until("two more waits", || run.events("waiting").len() > waits_so_far + 1);
        assert_eq!(witness.fewest_ready()[WEB], 1);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_workload_that_arrives_after_the_plan_gets_a_plan_too() {
    on_stage("late", sole_replica(json!({})), |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        stage.create(&crate::support::objects::pod("late", json!({"nodeName": "@-0"})));
        wait_until("the drain to notice", || !run.events("outdated").is_empty());
        stage.hold_starts(false);
        assert!(run.stops("add --force").events("evicted").is_empty());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_return_that_was_not_forecast_is_a_failure() {
    let second_node = preferred("nodeAffinity", &[(100, node_term("index", "In", &["1"]))]);
    let spec = merged(merged(cpu(1), tolerating_cordon()), second_node);
    let scenario =
        holdable(Scenario::of(2).room(1, json!({"cpu": "2"})).deployment(WEB, &[0, 0], spec));
    on_stage("return", scenario.budget(WEB, json!({"maxUnavailable": 1})), |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        stage.pod_off_the_node(|_| true);
        stage.create(&object("v1", "Pod", "filler", merged(cpu(1), json!({"nodeName": "@-1"}))));
        stage.hold_starts(false);
        assert_eq!(run.stops("came back to the node").events("returned").len(), 1);
    });
}

/// An admission policy refuses every change to a pod.
fn frozen(name: &str, scenario: Scenario, test: fn(&Stage)) {
    const API: &str = "admissionregistration.k8s.io/v1";
    let constraints = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "@"}},
        "resourceRules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
    });
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": "pods are frozen"}]});
    let binding = json!({"policyName": "@", "validationActions": ["Deny"]});
    let scenario = scenario
        .then(Change::Create(object(API, "ValidatingAdmissionPolicy", "@", policy)))
        .then(Change::Create(object(API, "ValidatingAdmissionPolicyBinding", "@", binding)));
    on_stage(name, scenario, |stage| {
        let path = format!("{}?dryRun=All", pod_path(&stage.pods()[0]));
        let change: Value = json!({"metadata": {"labels": {"a": "b"}}});
        wait_until("the policy", || stage.plane.api.call("PATCH", &path, &change).is_err());
        test(stage);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_refused_release_is_found_before_the_cordon() {
    frozen("frozen", kept(sole_replica(json!({}))), |stage| {
        stage.start_drain("").stops("pods are frozen");
        assert!(!stage.is_cordoned());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn pods_that_cannot_be_claimed_are_still_evicted() {
    frozen(
        "frozen-pair",
        Scenario::of(3).deployment(WEB, &[0, 0], json!({})).starting_in(2),
        |stage| {
            let witness = Witness::start(&stage.plane.api, stage.name);
            stage.start_drain("").ends_with(0);
            assert_eq!((stage.settles_at(2).len(), witness.fewest_ready()[WEB]), (0, 1));
        },
    );
}
