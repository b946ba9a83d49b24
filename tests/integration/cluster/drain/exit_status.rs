//! Exit status 0 means that the nodes are empty, and that what was moved is available.

use serde_json::json;

use super::run::{holdable, on_stage, sole_replica};
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::{Scenario, node_term, preferred};
use crate::support::api::is_ready;
use crate::support::objects::{merged, tolerating_cordon};
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_new_run_deletes_no_further_pod_while_a_replacement_is_missing() {
    let scenario = holdable(Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0; 3], json!({})));
    on_stage("still-owed", scenario.budget(WEB, json!({"minAvailable": 3})), |stage| {
        stage.hold_starts(true);
        let flags = " --override-budget @/budget-0 --ready-timeout 4s";
        assert_eq!(stage.start_drain(flags).stops("gave up").events("deleted").len(), 1);
        for again in [flags.to_owned(), format!("{flags} --dry-run")] {
            let run = stage.start_drain(&again).stops("add --accept timeout=still-owed/web");
            assert!(run.events("deleted").is_empty());
        }
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replacement_that_fails_while_others_move_is_waited_for() {
    let scenario = holdable(Scenario::of(2).deployment("cart", &[0], json!({})).deployment(
        WEB,
        &[0],
        json!({}),
    ));
    on_stage("relapse", scenario, |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain("");
        wait_until("the cart's move", || run.workloads("replaced") == ["cart"]);
        let cart = stage.pod_off_the_node(is_ready);
        stage.set_ready(&cart, false);
        stage.hold_starts(false);
        wait_until("the other move", || run.workloads("replaced").len() == 2);
        let since = run.workloads("waiting").len();
        wait_until("a wait for the cart", || {
            run.workloads("waiting")[since.saturating_sub(1)..].contains(&"cart".into())
        });
        assert!(run.events("drained").is_empty());
        stage.set_ready(&cart, true);
        run.ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_move_to_a_node_that_was_drained_before_needs_consent() {
    let first_node = preferred("nodeAffinity", &[(100, node_term("index", "In", &["0"]))]);
    let spec = merged(tolerating_cordon(), first_node);
    on_stage("goes-back", Scenario::of(3).workload("StatefulSet", WEB, WEB, &[1], spec), |stage| {
        let drain = "drain @-0 @-1 --yes -o json --accept outage";
        stage.start(drain).stops("--accept returns-to-node=goes-back/web");
        let run = stage.start(&format!("{drain},returns-to-node")).ends_with(0);
        assert_eq!(run.workloads("returned"), [WEB]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_drained_node_that_is_uncordoned_meanwhile_fails_the_run() {
    on_stage("reopened", holdable(Scenario::of(3).deployment(WEB, &[1], json!({}))), |stage| {
        stage.hold_starts(true);
        let run = stage.start("drain @-0 @-1 --yes -o json").awaiting_replacement();
        stage.pod_off_the_node(|_| true);
        stage.kubectl("uncordon @-0");
        stage.hold_starts(false);
        run.stops("someone has uncordoned the node");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_node_that_leaves_the_cluster_holds_up_no_other() {
    on_stage("vanishes", sole_replica(json!({})), |stage| {
        stage.hold_starts(true);
        let run = stage.start("drain @-0 @-1 --yes -o json").awaiting_replacement();
        stage.kubectl("delete node @-1");
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).events("drained")[1]["message"], "it has left the cluster");
        stage.start("drain --undo @-0 @-1").ends_with(0);
        assert!(!stage.is_cordoned());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_shared_budget_counts_only_the_available_pods_of_other_workloads() {
    let scenario = Scenario::of(2)
        .workload("StatefulSet", "a", WEB, &[1, 1], json!({}))
        .workload("StatefulSet", "b", WEB, &[0, 1], json!({}))
        .budget(WEB, json!({"minAvailable": 3}));
    on_stage("shared-budget", scenario, |stage| {
        stage.kubectl(r#"patch statefulset a -p {"spec":{"minReadySeconds":500}}"#);
        stage.set_ready(&stage.pods()[0], true);
        let run = stage.start_drain("").waiting("replacement", "minReadySeconds");
        assert!(run.events("evicted").is_empty());
    });
}
