//! Each rule of each drainer. Neither autoscaler is run: the expectations come from their source.

use serde_json::{Value, json};

use crate::forecast::Code::{self, *};
use crate::forecast::tests::{ask, budget, first_node, nodes, web, workload};
use crate::forecast::{Drainer, Forecast, Question, Verdict};
use crate::model::Annotations;
use crate::testing::merged;

/// `objects`, with `change` merged into the one at `index`.
fn changed(mut objects: Vec<Value>, index: usize, change: Value) -> Vec<Value> {
    objects[index] = merged(objects[index].take(), change);
    objects
}

/// A workload with a pod on `n0`, into which `change` is merged, and one on `n1`.
fn with_pod(kind: &str, change: Value) -> Vec<Value> {
    changed(workload(kind, "web", &[0, 1], 1, json!({})), 1, change)
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn drain(drainer: Drainer, objects: &[Vec<Value>]) -> Forecast {
    ask(objects, &Question { drainer, ..first_node() })
}

fn blockers(drainer: Drainer, objects: &[Vec<Value>]) -> Vec<Code> {
    let reasons = drain(drainer, objects).nodes.remove(0).reasons;
    reasons
        .iter()
        .filter(|reason| reason.verdict == Verdict::Blocked)
        .map(|reason| reason.code)
        .collect()
}

fn unready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
}

fn always_allowing() -> Vec<Value> {
    changed(budget("web", 1), 0, json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}))
}

fn tolerating_all() -> Value {
    json!({"spec": {"tolerations": [{"operator": "Exists"}]}})
}

#[test]
fn karpenters_gates_on_pods() {
    let opting_out = |kind, value| with_pod(kind, annotated(Annotations::DO_NOT_DISRUPT, value));
    let cases: [(Vec<Value>, Vec<Value>, &[Code]); 12] = [
        (opting_out("ReplicaSet", "true"), vec![], &[OptedOut]),
        (opting_out("ReplicaSet", "4h"), vec![], &[OptedOut]),
        (opting_out("DaemonSet", "true"), vec![], &[OptedOut]),
        (opting_out("ReplicaSet", "0s"), vec![], &[]),
        (opting_out("ReplicaSet", "yes"), vec![], &[]),
        (with_pod("ReplicaSet", annotated(Annotations::SAFE_TO_EVICT, "false")), vec![], &[]),
        (web(&[0, 1], 1), budget("web", 0), &[BudgetTooTight]),
        (web(&[0, 1], 1), [budget("a", 1), budget("b", 1)].concat(), &[BudgetOverlap]),
        (web(&[0, 0, 0], 1), budget("web", 1), &[]),
        (with_pod("ReplicaSet", unready()), budget("web", 1), &[BudgetNotMet]),
        (with_pod("ReplicaSet", unready()), always_allowing(), &[]),
        (with_pod("ReplicaSet", tolerating_all()), budget("web", 0), &[]),
    ];
    for (index, (pods, budgets, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            blockers(Drainer::Karpenter, &[nodes(3), pods, budgets]),
            expected,
            "case {index}"
        );
    }
}

#[test]
fn karpenters_gates_on_nodes_and_the_hint_that_leads_to_it() {
    let labelled = |initialized| json!({"metadata": {"labels": {"karpenter.sh/nodepool": "a", "karpenter.sh/initialized": initialized}}});
    let managed = || changed(nodes(2), 0, labelled("true"));
    for (nodes, expected) in [
        (managed(), &[][..]),
        (changed(nodes(2), 0, labelled("false")), &[NodeHeld]),
        (changed(nodes(2), 1, labelled("true")), &[NodeHeld]),
        (changed(managed(), 0, annotated(Annotations::DO_NOT_DISRUPT, "true")), &[NodeHeld]),
    ] {
        assert_eq!(blockers(Drainer::Karpenter, &[nodes, web(&[0, 1], 1)]), expected);
    }
    let hints = |objects: &[Vec<Value>], flag| {
        drain(Drainer::Force, objects).assumptions.iter().any(|text| text.ends_with(flag))
    };
    assert!(
        hints(&[managed()], "--drainer karpenter") && !hints(&[nodes(2)], "--drainer karpenter")
    );
    let autoscaler = workload("ReplicaSet", "cluster-autoscaler", &[1], 1, json!({}));
    assert!(hints(&[nodes(2), autoscaler], "--drainer cluster-autoscaler"));
}

#[test]
fn only_karpenter_adds_a_node() {
    let full = [nodes(2), web(&[0, 1], 3)];
    assert_eq!(blockers(Drainer::Karpenter, &full), []);
    assert_eq!(blockers(Drainer::ClusterAutoscaler, &full), [Unschedulable]);
}

#[test]
fn each_autoscaler_keeps_pods_off_with_its_own_taint() {
    let cordon = json!({"spec": {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}});
    let codes = |drainer, change: &Value| {
        let others = workload("ReplicaSet", "other", &[1], 2, json!({}));
        crate::forecast::tests::codes(&drain(
            drainer,
            &[nodes(2), with_pod("StatefulSet", change.clone()), others],
        ))
    };
    assert_eq!(codes(Drainer::Force, &cordon), [ReturnsToNode]);
    assert_eq!(codes(Drainer::Karpenter, &cordon), []);
    assert_eq!(codes(Drainer::ClusterAutoscaler, &cordon), []);
    assert_eq!(codes(Drainer::Karpenter, &tolerating_all()), [KilledWithNode]);
    assert_eq!(codes(Drainer::ClusterAutoscaler, &tolerating_all()), [ReturnsToNode]);
}

#[test]
fn karpenter_evicts_critical_pods_last() {
    let slow = json!({"containers": [{"lifecycle": {"preStop": {"sleep": {"seconds": 19}}}}]});
    let critical = merged(slow.clone(), json!({"priority": 2_000_000_000}));
    let objects = [
        nodes(2),
        workload("ReplicaSet", "web", &[0], 1, slow),
        workload("ReplicaSet", "dns", &[0], 1, critical),
    ];
    let seconds = |drainer| drain(drainer, &objects).nodes.remove(0).time.unwrap().settled.expected;
    // A pod stops in 20 s, and its replacement starts in 30 s.
    assert_eq!([Drainer::Force, Drainer::Karpenter].map(seconds), [30, 20 + 30]);
}

#[test]
fn the_cluster_autoscalers_gates_in_their_order() {
    let safe = |value| annotated(Annotations::SAFE_TO_EVICT, value);
    let volume =
        |source: Value| json!({"spec": {"volumes": [merged(source, json!({"name": "data"}))]}});
    let empty_dir = || volume(json!({"emptyDir": {}}));
    let in_system = json!({"metadata": {"namespace": "kube-system"}});
    let pod = |change| with_pod("ReplicaSet", change);
    let cases: [(Vec<Value>, Vec<Value>, &[Code]); 16] = [
        (pod(safe("false")), vec![], &[OptedOut]),
        (pod(safe("on-completion")), vec![], &[OptedOut]),
        (pod(merged(safe("false"), json!({"spec": {"priority": -11}}))), vec![], &[]),
        (with_pod("DaemonSet", safe("false")), vec![], &[]),
        (pod(merged(empty_dir(), annotated(Annotations::DAEMON_SET_POD, "true"))), vec![], &[]),
        (pod(merged(empty_dir(), safe("true"))), vec![], &[]),
        (pod(json!({"metadata": {"ownerReferences": null}})), vec![], &[OwnerlessPod]),
        (with_pod("CloneSet", json!({})), vec![], &[UnknownController]),
        (pod(merged(empty_dir(), in_system)), vec![], &[]),
        (pod(empty_dir()), vec![], &[LocalStorage]),
        (pod(volume(json!({"hostPath": {"path": "/etc/localtime"}}))), vec![], &[LocalStorage]),
        (pod(volume(json!({"emptyDir": {"medium": "Memory"}}))), vec![], &[]),
        (
            pod(merged(empty_dir(), annotated(Annotations::SAFE_LOCAL_VOLUMES, "a,data"))),
            vec![],
            &[],
        ),
        (pod(unready()), always_allowing(), &[BudgetNotMet]),
        // These two pass the gate, and their eviction fails.
        (pod(safe("true")), budget("web", 0), &[BudgetTooTight]),
        (web(&[0, 1], 1), [budget("a", 1), budget("b", 1)].concat(), &[BudgetOverlap]),
    ];
    for (index, (pods, budgets, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            blockers(Drainer::ClusterAutoscaler, &[nodes(3), pods, budgets]),
            expected,
            "case {index}"
        );
    }
    let disabled = changed(nodes(2), 0, annotated(Annotations::SCALE_DOWN_DISABLED, "true"));
    assert_eq!(blockers(Drainer::ClusterAutoscaler, &[disabled]), [NodeHeld]);
}

#[test]
fn the_cluster_autoscaler_cuts_grace_short_and_gives_up_after_two_minutes() {
    let day_long =
        with_pod("ReplicaSet", json!({"spec": {"terminationGracePeriodSeconds": 86_400}}));
    let time =
        drain(Drainer::ClusterAutoscaler, &[nodes(2), day_long]).nodes.remove(0).time.unwrap();
    // The replacement may then take a minute to start.
    assert_eq!(time.settled.longest, 603 + 60);
    // Each round takes 40 s.
    for (pods, expected) in [(4, &[][..]), (5, &[Timeout])] {
        assert_eq!(
            blockers(
                Drainer::ClusterAutoscaler,
                &[nodes(3), web(&vec![0; pods], 0), budget("web", 1)]
            ),
            expected
        );
    }
}

#[test]
fn only_cluster_api_reads_its_label() {
    let labelled = |value| {
        [
            nodes(2),
            with_pod(
                "ReplicaSet",
                json!({"metadata": {"labels": {"cluster.x-k8s.io/drain": value}}}),
            ),
            budget("web", 0),
        ]
    };
    assert_eq!(blockers(Drainer::Relist, &labelled("skip")), []);
    assert_eq!(blockers(Drainer::Relist, &labelled("wait-completed")), [OptedOut]);
    assert_eq!(blockers(Drainer::Force, &labelled("skip")), [BudgetTooTight]);
}

#[test]
fn what_each_drainer_does_not_wait_for() {
    let held = json!({"metadata": {"finalizers": ["a.io/b"], "deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0}});
    let labelled = |value| json!({"metadata": {"labels": {"cluster.x-k8s.io/drain": value}}});
    let large = |priority| json!({"spec": {"priority": priority, "containers": [{"resources": {"requests": {"cpu": 4}}}]}});
    let cases: [(Drainer, Value, &[Code]); 6] = [
        (Drainer::Force, held.clone(), &[StuckTerminating]),
        (Drainer::Karpenter, held, &[]),
        (Drainer::Relist, labelled("WaitCompleted"), &[OptedOut]),
        (Drainer::Relist, merged(labelled("Skip"), large(0)), &[]),
        (Drainer::ClusterAutoscaler, large(-10), &[Unschedulable]),
        (Drainer::ClusterAutoscaler, large(-11), &[]),
    ];
    for (drainer, change, expected) in cases {
        let forecast = drain(drainer, &[nodes(2), with_pod("ReplicaSet", change.clone())]);
        assert_eq!(crate::forecast::tests::codes(&forecast), expected, "{drainer} {change}");
    }
}
