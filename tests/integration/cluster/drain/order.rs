//! What moves when: several nodes, scarce room, and webhooks.

use std::time::{Duration, Instant};

use serde_json::json;

use super::run::{holdable, kept, on_stage};
use super::witness::Witness;
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{HOST, Scenario, cpu, node_term, pod_term, required};
use crate::cluster::forecast::traps::{Setting, dead_node};
use crate::support::api::{is_ready, name};
use crate::support::foreign_webhook::{HOOK, RETRY_AFTER_SECONDS};
use crate::support::objects::merged;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_set_of_nodes_is_cordoned_first_so_that_each_pod_moves_once() {
    let is_old = json!({"metadata": {"labels": {"age.@/old": "true"}}});
    let old_pool =
        (0..5).fold(Scenario::of(6), |scenario, node| scenario.node(node, is_old.clone()));
    let scenario = old_pool.workload("StatefulSet", WEB, WEB, &[0], json!({})).deployment(
        "cart",
        &[1],
        json!({}),
    );
    on_stage("pool", scenario, |stage| {
        let run =
            stage.start("drain -l age.@/old --yes -o json --accept outage=@/web").ends_with(0);
        assert_eq!(
            (run.workloads("evicted"), run.events("drained").len()),
            (vec![WEB.into(), "cart".into()], 5)
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_set_with_a_blocked_node_is_not_begun() {
    let scenario = Scenario::of(4).deployment("cart", &[0], json!({}));
    let scenario = scenario.workload("StatefulSet", WEB, WEB, &[1, 2], json!({}));
    on_stage("blocked-set", scenario.budget(WEB, json!({"minAvailable": 2})), |stage| {
        for flag in ["--dry-run", "--yes"] {
            let run = stage
                .start(&format!("drain @-0 @-1 @-2 -o json {flag}"))
                .stops("would not finish, here and on blocked-set-2");
            assert_eq!(
                (&run.events("stopped")[0]["node"], stage.is_cordoned()),
                (&json!("blocked-set-1"), false)
            );
        }
        stage
            .plane
            .run("drainable", "drain blocked-set-7 --yes", "")
            .could_not_run("there is no node");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_sibling_that_is_starting_is_waited_for_before_the_plan() {
    let pair = holdable(Scenario::of(3).workload("StatefulSet", WEB, WEB, &[0, 1], json!({})));
    for (name, scenario) in [("starting", pair.clone()), ("starting-kept", kept(pair))] {
        on_stage(name, scenario, |stage| {
            let witness = Witness::start(&stage.plane.api, name);
            stage.hold_starts(true);
            stage.kubectl("cordon @-0");
            stage.kubectl("drain @-1");
            let run = stage.start_drain("").waiting("start-up", "");
            stage.hold_starts(false);
            assert_eq!(
                (&run.ends_with(0).plan()["verdict"], witness.fewest_ready()[WEB]),
                (&json!("clean"), 1)
            );
        });
    }
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn scarce_room_goes_where_the_plan_put_it() {
    let scenario = Scenario::of(2).room(1, json!({"cpu": "1"})).deployment("cart", &[0], cpu(1));
    on_stage("scarce", kept(scenario.deployment(WEB, &[0], cpu(1))), |stage| {
        let run = stage.start_drain(" --accept all").ends_with(0);
        let ready = Vec::from_iter(stage.pods().into_iter().filter(is_ready));
        assert!(ready.len() == 1 && name(&ready[0]).starts_with(WEB), "{}", run.0.log());
        assert_eq!(run.workloads("stranded"), ["cart"]);
    });
}

/// Of the two `cart` pods, the plan finds room for one.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn only_the_pods_without_room_go_last() {
    let apart = required("podAntiAffinity", pod_term("cart", HOST));
    let scenario =
        Scenario::of(3).deployment("cart", &[0, 0, 2], apart).deployment(WEB, &[0, 0], json!({}));
    on_stage("part-stranded", holdable(scenario), |stage| {
        // A scheduler's late report says nothing of a pod that has a node.
        let late = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let patch = json!({"status": {"conditions": [late]}});
        for pod in stage.pods() {
            stage.kubectl(&format!("patch pod {} --subresource=status -p {patch}", name(&pod)));
        }
        stage.hold_starts(true);
        let run = stage
            .start_drain(" --accept unschedulable")
            .waiting("eviction", "no room")
            .awaiting_replacement();
        let carts = |evicted: Vec<String>| evicted.iter().filter(|name| *name == "cart").count();
        assert_eq!(carts(run.workloads("evicted")), 1, "{}", run.0.log());
        stage.hold_starts(false);
        assert_eq!(carts(run.ends_with(0).workloads("evicted")), 2);
    });
}

/// The `cart` pod of the drained node finds room. The other one loses its own to `web`.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_that_is_preempted_for_good_is_not_waited_for() {
    let choosy = required("nodeAffinity", node_term("index", "NotIn", &["2"]));
    let important = merged(merged(cpu(2), choosy), json!({"priorityClassName": "@-high"}));
    let scenario = Scenario::of(3)
        .priority("high", 100, "PreemptLowerPriority")
        .room(1, json!({"cpu": "2"}))
        .room(2, json!({"cpu": "2"}))
        .deployment("cart", &[0, 1], cpu(2))
        .deployment(WEB, &[0], important);
    on_stage("preempted", scenario, |stage| {
        let run = stage.start_drain(" --accept all --ready-timeout=60s").ends_with(0);
        assert_eq!(run.workloads("stranded"), ["cart"]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replacement_on_a_dead_node_is_not_waited_for() {
    let scenario = dead_node(Setting { scenario: Scenario::of(3), on: vec![0], bites: true });
    on_stage("dead-node", scenario, |stage| {
        let run = stage.start_drain(" --accept all --ready-timeout=60s").ends_with(0);
        assert_eq!(run.workloads("stranded"), [WEB]);
    });
}

/// Its pod cannot start elsewhere, and its going would end all evictions.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_webhook_stays_up_until_the_others_have_moved() {
    // Nothing but the webhook would keep it from going together with another stranded workload.
    let scenario =
        holdable(Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0, 0, 0, 1], cpu(1)))
            .budget(WEB, json!({"maxUnavailable": 1}))
            .room(1, json!({"cpu": "3"}))
            .deployment(HOOK, &[0], json!({"nodeSelector": {"index": "0"}}))
            .then(Change::RegisterWebhook(("CREATE", "pods/eviction"), json!({})));
    on_stage("webhook-last", scenario, |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain(" --accept all").awaiting_replacement();
        assert_eq!(run.workloads("evicted"), [WEB], "{}", run.0.log());
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).workloads("evicted"), [WEB, WEB, WEB, HOOK]);
    });
}

fn a_webhooks_refusal_is_quoted_and_retried(code: u16) {
    let path = json!({"clientConfig": {"service": {"path": format!("/delay/{code}")}}});
    let scenario =
        Scenario::of(2).deployment(WEB, &[0, 1], json!({})).deployment(HOOK, &[1], json!({}));
    let scenario = scenario.then(Change::RegisterWebhook(("CREATE", "pods/eviction"), path));
    on_stage(&format!("delay-{code}"), scenario, |stage| {
        let run = stage.start_drain("").waiting("eviction", "a backup is running");
        let refused = Instant::now();
        let run = run.ends_with(0);
        // The test may have read the wait late.
        assert!(
            refused.elapsed() > Duration::from_secs(RETRY_AFTER_SECONDS - 1),
            "{}",
            run.0.log()
        );
        assert!(run.events("plan")[0].to_string().contains("a backup is running"));
        assert!(run.events("waiting").iter().all(|wait| wait["for"] != "api-server"));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_eviction_webhook_may_answer_429() {
    a_webhooks_refusal_is_quoted_and_retried(429);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_eviction_webhook_may_answer_500() {
    a_webhooks_refusal_is_quoted_and_retried(500);
}
