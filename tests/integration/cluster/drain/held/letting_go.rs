//! The webhook is never worse than not being there.

use std::time::{Duration, Instant};

use serde_json::json;

use super::installed::{Installed, NAME};
use super::{Answer, opted_in, with_webhook};
use crate::cluster::drain::run::{annotated, is_released, on_stage_of, sole_replica};
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{Scenario, mounting};
use crate::support::api::name;
use crate::support::foreign_webhook::ForeignWebhook;
use crate::support::objects::{object, tolerating_cordon};
use crate::support::{in_parallel, wait_until};

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn what_cannot_be_handed_over_is_evicted_at_the_first_request() {
    let installed = Installed::shared();
    let agreed = |scenario: Scenario| scenario.patched(annotated("true"));
    let recreated = opted_in().patched(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let with_disk = agreed(sole_replica(mounting(WEB))).volume(WEB, "ReadWriteOnce", json!({}));
    let quota = object("v1", "ResourceQuota", "one", json!({"hard": {"pods": "1"}}));
    // The name, the scenario, and the Event that says why.
    let cases = [
        ("not-asked", sole_replica(json!({})), None),
        (
            "stateful",
            agreed(Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0], json!({}))),
            None,
        ),
        ("would-return", agreed(sole_replica(tolerating_cordon())), None),
        ("recreated", recreated, Some(("HandOverRefused", "Recreate"))),
        ("mistyped", opted_in().patched(annotated("yes")), Some(("HandOverRefused", "yes"))),
        ("own-disk", with_disk, Some(("HandOverRefused", "two nodes at once"))),
        (
            "no-room",
            agreed(Scenario::of(1).deployment(WEB, &[0], json!({}))),
            Some(("HandOverAbandoned", "has no node")),
        ),
        ("no-quota", opted_in().then(Change::Create(quota)), Some(("HandOverAbandoned", "quota"))),
    ];
    in_parallel(&cases, 4, |(name, scenario, event)| {
        on_stage_of(&installed.plane, name, scenario.clone(), |stage| {
            stage.hold_starts(true);
            stage.kubectl("cordon @-0");
            assert_eq!(stage.evict(&stage.pods()[0]), Answer::Evicted, "{name}");
            event.inspect(|(reason, words)| stage.wait_for_event(reason, words));
        });
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_pod_on_a_node_that_stays_is_not_held() {
    with_webhook("staying", opted_in(), |stage| {
        stage.kubectl("taint node @-0 example.com/soon:PreferNoSchedule");
        assert_eq!(stage.evict(&stage.pods()[0]), Answer::Evicted);
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn the_cluster_autoscaler_is_held_for_less_than_its_patience() {
    with_webhook("scale-down", opted_in(), |stage| {
        let pod = stage.start_hand_over();
        stage.backdate_hold(&pod, 100);
        assert_eq!(stage.evict(&pod), Answer::Held);
        stage.kubectl("taint node @-0 ToBeDeletedByClusterAutoscaler=1:NoSchedule");
        assert_eq!(stage.evict(&pod), Answer::Evicted);
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn it_lets_go_at_its_deadline_on_an_error_and_when_it_is_down() {
    let installed = Installed::start(",handOver.timeout=6s", &[]);
    on_stage_of(&installed.plane, "deadline", opted_in(), |stage| {
        let (started, pod) = (Instant::now(), stage.start_hand_over());
        wait_until("the hold to show", || {
            stage.evict(&pod) == Answer::Held && installed.metric("longest_hold_seconds", "") > 0.0
        });
        wait_until("the deadline", || stage.evict(&pod) == Answer::Evicted);
        assert!(started.elapsed() > Duration::from_secs(5));
        stage.wait_for_event("HandOverAbandoned", "gave up after 6s");
    });
    on_stage_of(&installed.plane, "forbidden", opted_in(), |stage| {
        stage.kubectl(&format!("delete clusterrolebinding {NAME}"));
        let may_patch =
            format!("auth can-i patch pods --as=system:serviceaccount:drainable:{NAME}");
        wait_until("the rights to go", || stage.plane.kubectl(&may_patch).status != 0);
        stage.kubectl("cordon @-0");
        assert_eq!(stage.evict(&stage.pods()[0]), Answer::Evicted);
        assert_eq!(installed.metric("evictions_total", "failed"), 1.0);
    });
    installed.replicas.lock().clear();
    on_stage_of(&installed.plane, "down", opted_in(), |stage| {
        stage.start_kubectl_drain("down-0").ends_with(0);
        assert!(!stage.pods().iter().any(is_released));
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_review_that_runs_out_of_time_holds_the_pod_for_a_tenth_of_the_limit() {
    let installed = Installed::start(",handOver.timeout=1m", &[]);
    on_stage_of(&installed.plane, "slow", opted_in(), |stage| {
        let (api, pod) = (&stage.plane.api, stage.pods().remove(0));
        let stalling =
            json!({"timeoutSeconds": 30, "clientConfig": {"service": {"path": "/stall"}}});
        let webhook = ForeignWebhook::start(api, stage.name, ("UPDATE", "pods"), stalling);
        wait_until("writes to stall", || {
            let write = format!(
                "-n slow label pod {} a=b --dry-run=server --request-timeout=1s",
                name(&pod)
            );
            stage.plane.kubectl(&write);
            !webhook.requests.lock().is_empty()
        });
        stage.kubectl("cordon @-0");
        assert_eq!(stage.evict(&pod), Answer::Held);
        // Each of the two replicas keeps its own time.
        assert!((0..2).any(|_| stage.evict(&pod) == Answer::Evicted));
    });
}
