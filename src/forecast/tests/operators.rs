//! What operators' own objects say about a drain. No operator runs: the shapes are from their sources.

use super::*;
use Code::*;
use Verdict::{Blocked, Disruptive, Unknown};

/// One pod on each of the nodes, which `owner` controls.
fn owned_by(api_version: &str, kind: &str, on: &[usize], labels: Value) -> Vec<Value> {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "own", "controller": true});
    with_pods(
        web(on, 1).split_off(1),
        json!({"metadata": {"ownerReferences": [owner], "labels": labels}}),
    )
}

fn keeping(name: &str, pods: u32, rest: Value) -> Vec<Value> {
    let spec = json!({"spec": {"minAvailable": pods, "selector": {}}});
    named("policy/v1", "PodDisruptionBudget", name, merged(spec, rest))
}

#[test]
fn longhorn_opens_its_budget_unless_the_node_has_a_last_replica() {
    const API: &str = "longhorn.io/v1beta2";
    let manager = owned_by(
        API,
        "InstanceManager",
        &[0],
        json!({"longhorn.io/component": "instance-manager"}),
    );
    let replica = |node: &str, failed_at: &str| {
        let spec = json!({"nodeID": node, "volumeName": "data", "healthyAt": "2026", "failedAt": failed_at});
        named(API, "Replica", node, json!({"spec": spec}))
    };
    let running = |node: &str| {
        let status = json!({"status": {"currentState": "running"}});
        Vec::from_iter(replica(node, "").into_iter().map(|it| merged(it, status.clone())))
    };
    let setting = |value: &str| named(API, "Setting", "node-drain-policy", json!({"value": value}));
    let stuck = vec![(OperatorStuck, Blocked)];
    let both =
        Question { names: vec!["n0".into(), "n1".into()], mode: Mode::Together, ..first_node() };
    for (state, question, expected) in [
        (vec![], first_node(), vec![(OperatorBudget, Unknown)]),
        (vec![replica("n0", "")], first_node(), stuck.clone()),
        (vec![replica("n0", ""), replica("n1", "")], first_node(), vec![]),
        (vec![replica("n0", ""), replica("n1", "")], both, stuck.clone()),
        (vec![replica("n0", ""), replica("n1", "2026")], first_node(), stuck.clone()),
        (vec![replica("n0", ""), setting("block-if-contains-last-replica")], first_node(), stuck),
        (
            vec![replica("n0", ""), setting("block-for-eviction-if-contains-last-replica")],
            first_node(),
            vec![],
        ),
        (
            vec![replica("n0", ""), setting("block-for-eviction")],
            first_node(),
            vec![(OperatorStuck, Unknown)],
        ),
        (vec![running("n0"), setting("always-allow")], first_node(), vec![(Outage, Disruptive)]),
        (vec![running("n0"), running("n1"), setting("always-allow")], first_node(), vec![]),
    ] {
        let objects = [
            nodes(3),
            manager.clone(),
            keeping("instance-manager-a", 1, json!({})),
            state.concat(),
        ];
        assert_eq!(verdicts(&ask(&objects, &question)), expected, "{state:?}");
    }
}

#[test]
fn our_drain_waits_for_an_able_operator_with_a_limit_and_not_for_the_pod_that_it_keeps() {
    const API: &str = "longhorn.io/v1beta2";
    let manager = owned_by(
        API,
        "InstanceManager",
        &[0],
        json!({"longhorn.io/component": "instance-manager"}),
    );
    let replica = named(API, "Replica", "a", json!({"spec": {"nodeID": "n1"}}));
    let objects = [nodes(2), manager, keeping("instance-manager-a", 1, json!({})), replica];
    let node =
        ask(&objects, &Question { drainer: Drainer::Drainable, ..first_node() }).nodes.remove(0);
    let plan = node.workloads.values().next().unwrap();
    assert_eq!((node.verdict(), plan.awaits_operator, plan.stranded), (Verdict::Clean, true, 1));
}

#[test]
fn a_virtual_machine_migrates_stops_or_refuses() {
    const API: &str = "kubevirt.io/v1";
    let machine = |strategy: &str, can_migrate: &str| {
        let conditions =
            [json!({"type": "Ready"}), json!({"type": "LiveMigratable", "status": can_migrate})];
        let rest =
            json!({"spec": {"evictionStrategy": strategy}, "status": {"conditions": conditions}});
        named(API, "VirtualMachineInstance", "own", rest)
    };
    for (state, node_count, expected) in [
        (machine("LiveMigrate", "True"), 2, None),
        (machine("LiveMigrate", "True"), 1, Some((Unschedulable, Blocked))),
        (machine("LiveMigrate", "False"), 2, Some((OperatorStuck, Blocked))),
        (machine("LiveMigrateIfPossible", "False"), 2, Some((Outage, Disruptive))),
        (machine("External", "True"), 2, Some((OperatorStuck, Unknown))),
        (vec![], 2, Some((UntriedEviction, Unknown))),
    ] {
        let objects =
            [nodes(node_count), owned_by(API, "VirtualMachineInstance", &[0], json!({})), state];
        assert_eq!(
            verdicts(&ask(&objects, &first_node())).first().copied(),
            expected,
            "{:?}",
            objects[2]
        );
    }
}

#[test]
fn the_drain_cleaner_fails_only_the_drainers_that_do_not_ask_again() {
    let brokers = owned_by(
        "core.strimzi.io/v1",
        "StrimziPodSet",
        &[0, 1, 2],
        json!({"strimzi.io/name": "bus-kafka"}),
    );
    let cleaner = webhook("strimzi-drain-cleaner.strimzi.io", "pods/eviction", json!({}));
    let of_strimzi = json!({"metadata": {"labels": {"strimzi.io/cluster": "bus"}}});
    for (kept, hook, drainer, expected) in [
        (2, &cleaner, Drainer::Kubectl, Some((EvictionRefused, Blocked))),
        (2, &cleaner, Drainer::Gke, Some((EvictionRefused, Unknown))),
        (2, &cleaner, Drainer::Drainable, None),
        (3, &cleaner, Drainer::Drainable, None),
        (
            3,
            &webhook("other", "secrets", json!({})),
            Drainer::Drainable,
            Some((OperatorStuck, Blocked)),
        ),
        (3, &vec![], Drainer::Drainable, Some((OperatorBudget, Unknown))),
    ] {
        let objects =
            [nodes(3), brokers.clone(), keeping("bus", kept, of_strimzi.clone()), hook.clone()];
        let forecast = ask(&objects, &Question { drainer, ..first_node() });
        assert_eq!(verdicts(&forecast), Vec::from_iter(expected), "{kept} {drainer}");
    }
}

#[test]
fn a_policy_can_describe_another_operator() {
    let policy = policy(
        "overrides: [{match: {names: [own]}, rules: {pdb-too-tight: note}, reason: It opens.}]
operatorStates:
- {pods: {}, group: example.com, kind: Queue, when: {status.lag: ['?*']}, effect: keepsBudgetShut, cause: '{name} lags by {status.lag}'}",
    );
    for (status, expected) in
        [(json!({"lag": 7}), Some("because own lags by 7")), (json!({}), None)]
    {
        let queue = named("example.com/v1", "Queue", "own", json!({"status": status}));
        let objects = [
            nodes(2),
            owned_by("example.com/v1", "Queue", &[0, 1], json!({})),
            keeping("own", 2, json!({})),
            queue,
        ];
        let mut manifests = crate::manifest::Manifests::new(policy.kinds.for_forecast(), "default");
        manifests.add_bytes(
            "test",
            objects.concat().iter().map(Value::to_string).collect::<String>().into(),
        );
        let forecast = forecast(
            &manifests.objects.into_iter().collect(),
            &policy,
            &first_node(),
            &|_, _, _| {},
        );
        let reasons = forecast.unwrap().nodes.remove(0).reasons;
        assert_eq!(reasons.first().map(|it| it.message.split_once(", ").unwrap().1), expected);
    }
}

#[test]
fn a_migration_needs_quota_for_both_pods() {
    const API: &str = "kubevirt.io/v1";
    let state = json!({"spec": {"evictionStrategy": "LiveMigrate"}, "status": {"conditions": [{"type": "LiveMigratable", "status": "True"}]}});
    for (pods, expected) in [(1, vec![(AdmissionRefused, Blocked)]), (2, vec![])] {
        let objects = [
            nodes(2),
            owned_by(API, "VirtualMachineInstance", &[0], json!({})),
            named(API, "VirtualMachineInstance", "own", state.clone()),
            named("v1", "ResourceQuota", "q", json!({"spec": {"hard": {"pods": pods}}})),
        ];
        assert_eq!(verdicts(&ask(&objects, &first_node())), expected);
    }
}
