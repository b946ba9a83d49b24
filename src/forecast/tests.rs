//! What a single real drain cannot show: rolls, surges, balance and assumptions.

use serde_json::{Value, json};

use super::*;
use crate::testing::{inventory, policy};

/// Nodes `n0`, `n1`... of 4 cores.
pub(super) fn nodes(count: usize) -> Vec<Value> {
    let node = |index| {
        let name = format!("n{index}");
        json!({
            "apiVersion": "v1", "kind": "Node", "status": {"allocatable": {"cpu": 4, "pods": 110}},
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        })
    };
    (0..count).map(node).collect()
}

/// A controller and its ready pods, of `cores` each, on the nodes with these indexes.
pub(super) fn workload(
    kind: &str,
    name: &str,
    on: &[usize],
    cores: u32,
    extra: Value,
) -> Vec<Value> {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
    let pods = on.iter().enumerate().map(|(index, node)| {
        let mut spec = json!({"nodeName": format!("n{node}"), "containers": [{"resources": {"requests": {"cpu": cores}}}]});
        json_patch::merge(&mut spec, &extra);
        json!({
            "apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": format!("{name}-{index}"), "labels": {"app": name}, "ownerReferences": [owner]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    });
    let controller = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {"replicas": on.len(), "podManagementPolicy": "Parallel"}});
    [controller].into_iter().chain(pods).collect()
}

pub(super) fn web(on: &[usize], cores: u32) -> Vec<Value> {
    workload("StatefulSet", "web", on, cores, json!({}))
}

pub(super) fn budget(name: &str, max_unavailable: u32) -> Vec<Value> {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {}});
    vec![
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}),
    ]
}

pub(super) fn ask(objects: &[Vec<Value>], question: &Question) -> Forecast {
    let text: String = objects.concat().iter().map(Value::to_string).collect();
    forecast(&inventory(&text), &policy(""), question, &|_, _, _| {}).unwrap()
}

pub(super) fn roll(size: usize, surge: usize) -> Question {
    Question {
        mode: Mode::Roll(NodeCount::Nodes(size)),
        surge: NodeCount::Nodes(surge),
        ..Question::default()
    }
}

pub(super) fn first_node() -> Question {
    Question { names: vec!["n0".into()], ..Question::default() }
}

pub(super) fn codes(forecast: &Forecast) -> Vec<Code> {
    forecast.nodes.iter().flat_map(|node| &node.reasons).map(|reason| reason.code).collect()
}

#[test]
fn alone_each_node_starts_from_the_present() {
    let objects = [nodes(4), web(&[0, 1, 2], 3), budget("web", 1)];
    let alone = ask(&objects, &Question::default());
    assert_eq!(codes(&alone), []);
    assert!(
        alone
            .nodes
            .iter()
            .flat_map(|node| &node.moves)
            .map(|moved| moved.to.as_deref())
            .eq([Some("n3"); 3])
    );

    let names = ["n0", "n1", "n2"].map(String::from).into();
    let together = ask(&objects, &Question { names, mode: Mode::Together, ..Question::default() });
    let verdicts: Vec<_> =
        together.nodes.iter().map(|node| (&*node.name, node.verdict())).collect();
    assert_eq!(
        verdicts,
        [("n2", Verdict::Blocked), ("n1", Verdict::Disruptive), ("n0", Verdict::Clean)]
    );
    assert!(
        together.nodes[0].reasons[0].message.ends_with("0 of 4 nodes: 3 cordoned, 1 lacks cpu")
    );
}

#[test]
fn a_roll_finds_the_spare_capacity_from_any_starting_size() {
    // Twelve cores of pods need three of the six nodes.
    let objects = [nodes(6), web(&[0, 1, 2, 3, 4, 5], 2), budget("web", 1)];
    for size in [1, 3, 4, 9] {
        let forecast = ask(&objects, &roll(size, 0));
        assert_eq!(forecast.nodes.len(), 6);
        assert_eq!(forecast.nodes.iter().all(NodeForecast::loses_no_replica), size <= 3);
        assert_eq!(forecast.roll.unwrap().largest_batch, 3, "from {size}");
    }
}

#[test]
fn a_surge_adds_exactly_that_much_room() {
    let full = [nodes(4), web(&[0, 1, 2, 3], 3), budget("web", 1)];
    for surge in 0..=2 {
        assert_eq!(ask(&full, &roll(1, surge)).roll.unwrap().largest_batch, surge);
    }
    let forecast = ask(&full, &Question { surge: NodeCount::Nodes(1), ..Question::default() });
    assert_eq!(forecast.nodes[3].moves[0].to.as_deref(), Some("n3-surge-1"));
}

#[test]
fn a_surge_node_has_its_own_hostname_and_the_daemons_of_its_original() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let surge = |nodes| Question { surge: NodeCount::Nodes(nodes), ..first_node() };
    let one_per_node = [nodes(2), workload("StatefulSet", "web", &[0, 0, 1], 0, apart)];
    assert_eq!(codes(&ask(&one_per_node, &surge(1))), [Code::Unschedulable]);
    assert_eq!(codes(&ask(&one_per_node, &surge(2))), []);

    let overcommitted =
        [nodes(2), web(&[0, 1], 3), workload("DaemonSet", "agent", &[0, 1], 2, json!({}))];
    assert_eq!(codes(&ask(&overcommitted, &surge(1))), [Code::Unschedulable]);
}

#[test]
fn a_roll_leaves_replicas_bunched() {
    let forecast = ask(&[nodes(2), web(&[0, 1], 1)], &roll(1, 0));
    assert!(forecast.bunched.is_empty());
    let [after] = &forecast.roll.unwrap().bunched_after[..] else { panic!("not bunched") };
    assert_eq!((&*after.node, after.on_node, after.replicas), ("n0", 2, 2));
    assert!(ask(&[nodes(2), web(&[0, 0, 1], 1)], &first_node()).bunched.is_empty());
}

#[test]
fn a_budget_that_its_operator_lifts_is_marked() {
    for (name, code) in
        [("instance-manager-a", Code::OperatorBudget), ("web", Code::BudgetTooTight)]
    {
        assert_eq!(codes(&ask(&[nodes(2), web(&[0], 1), budget(name, 0)], &first_node())), [code]);
    }
}

#[test]
fn a_finished_jobs_pod_fails_a_budget_until_its_own_node_is_drained() {
    for (node, expected) in [(0, &[][..]), (1, &[Code::BudgetUnscalable])] {
        let mut job = workload("Job", "done", &[node], 0, json!({}));
        job[1]["status"] = json!({"phase": "Succeeded"});
        assert_eq!(
            codes(&ask(&[nodes(2), web(&[0, 1], 1), job, budget("web", 1)], &first_node())),
            expected
        );
    }
}

#[test]
fn a_job_without_retries_loses_its_pod() {
    let mut job = workload("Job", "once", &[0], 0, json!({"restartPolicy": "Never"}));
    job[0]["spec"]["backoffLimit"] = 0.into();
    let on_eviction = |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    for (policy, code) in [
        (Value::Null, Code::PodLost),
        (on_eviction("FailJob"), Code::PodLost),
        (on_eviction("Ignore"), Code::Outage),
    ] {
        job[0]["spec"]["podFailurePolicy"] = policy;
        assert_eq!(codes(&ask(&[nodes(2), job.clone()], &first_node())), [code]);
    }
}

#[test]
fn preemption_spares_pods_under_a_spent_budget_where_it_can() {
    let mut guarded = budget("db", 0);
    guarded[0]["spec"]["selector"] = json!({"matchLabels": {"app": "db"}});
    let at = |name, node, priority| {
        workload("StatefulSet", name, &[node], 3, json!({"priority": priority}))
    };
    let objects = [nodes(3), at("web", 0, 9), at("db", 1, 1), at("cache", 2, 5), guarded];
    let forecast = ask(&objects, &first_node());
    let preempted = forecast.nodes[0].reasons.iter().find(|reason| reason.code == Code::Preempted);
    assert_eq!(preempted.unwrap().pod, "default/cache-0");
}

#[test]
fn the_only_fitting_node_of_a_large_cluster_is_found() {
    let full: Vec<usize> = (0..300).filter(|&node| node != 217).collect();
    let forecast = ask(&[nodes(300), web(&full, 3)], &first_node());
    assert_eq!(forecast.nodes[0].moves[0].to.as_deref(), Some("n217"));
}

#[test]
fn what_is_not_modelled_is_said_only_where_it_applies() {
    let spec = json!({
        "schedulerName": "volcano", "resourceClaims": [{"name": "gpu"}],
        "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
    });
    let assumptions = |node| {
        let pods = workload("StatefulSet", "odd", &[node], 0, spec.clone()).split_off(1);
        ask(&[nodes(2), pods], &first_node()).assumptions.join("\n")
    };
    for topic in [
        "another scheduler",
        "resource claims",
        "volumes that were not found",
        "controllers that were not found",
    ] {
        assert!(assumptions(0).contains(topic) && !assumptions(1).contains(topic), "{topic}");
    }
}

#[test]
fn every_batch_of_a_roll_gets_surge_nodes_like_its_own() {
    let mut pools = nodes(2);
    pools[0]["spec"] = json!({"unschedulable": true});
    pools[1]["metadata"]["labels"]["pool"] = "b".into();
    let pods = workload("StatefulSet", "web", &[1, 1], 1, json!({"nodeSelector": {"pool": "b"}}));
    assert_eq!(codes(&ask(&[pools, pods, budget("web", 1)], &roll(1, 1))), []);
}

#[test]
fn a_surge_node_has_no_label_that_names_its_original() {
    let mut named = nodes(1);
    named[0]["metadata"]["labels"]["storage.example.com/node"] = "n0".into();
    let pods = workload(
        "StatefulSet",
        "db",
        &[0],
        1,
        json!({"nodeSelector": {"storage.example.com/node": "n0"}}),
    );
    assert!(
        codes(&ask(&[named, pods], &Question { surge: NodeCount::Nodes(1), ..first_node() }))
            .contains(&Code::Unschedulable)
    );
}

#[test]
fn a_terminating_pod_is_replaced_and_a_missing_one_is_no_fault_of_the_budget() {
    let mut pods = web(&[0, 1, 1], 1);
    pods[3]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(codes(&ask(&[nodes(2), pods.clone(), budget("web", 1)], &first_node())), []);
    pods.pop();
    assert_eq!(
        codes(&ask(&[nodes(2), pods, budget("web", 1)], &first_node())),
        [Code::BudgetNotMet]
    );
}

#[test]
fn a_fix_does_not_count_on_a_jobs_pod() {
    let job = workload("Job", "once", &[1], 0, json!({"restartPolicy": "Never"}));
    let forecast = ask(&[nodes(2), web(&[0, 1], 1), job, budget("web", 1)], &first_node());
    let patch = forecast.nodes[0].reasons[0].fix.patches().next().unwrap().operations;
    assert_eq!(json!(patch)[1], json!({"op": "add", "path": "/spec/minAvailable", "value": 1}));
}

#[test]
fn a_preempted_daemon_is_no_outage_and_returns_with_its_node() {
    let urgent = workload("StatefulSet", "web", &[0], 3, json!({"priority": 9}));
    let objects = [nodes(2), urgent, workload("DaemonSet", "agent", &[1], 2, json!({}))];
    let forecast = ask(&objects, &roll(1, 0));
    let of_daemon = forecast
        .nodes
        .iter()
        .flat_map(|node| &node.reasons)
        .filter(|reason| reason.workload.contains("agent"));
    assert!(of_daemon.map(|reason| reason.code).eq([Code::Preempted]));
}

#[test]
fn an_evicted_pod_holds_its_room_unless_its_controller_waits() {
    for (kind, lands_on) in [("ReplicaSet", "n1"), ("StatefulSet", "n0"), ("Job", "n0")] {
        let tolerant =
            workload(kind, "app", &[0], 2, json!({"tolerations": [{"operator": "Exists"}]}));
        let forecast = ask(&[nodes(2), tolerant, web(&[1], 1)], &first_node());
        assert_eq!(forecast.nodes[0].moves[0].to.as_deref(), Some(lands_on), "{kind}");
    }
}

#[test]
fn threads_change_no_answer() {
    let on: Vec<usize> = (0..900).map(|pod| pod * 7 % 450).collect();
    let objects = [nodes(450), workload("ReplicaSet", "web", &on, 1, json!({})), budget("web", 1)];
    let answer = |question: Question| {
        let forecast = ask(&objects, &question);
        (format!("{:?}", forecast.nodes), forecast.roll.map(|roll| roll.largest_batch))
    };
    // Batches of 100 have room, and those of 400 do not.
    for mode in [Mode::Alone, roll(100, 0).mode, roll(400, 0).mode] {
        let [one, two] =
            [1, 2].map(|threads| answer(Question { mode, threads, ..Question::default() }));
        assert_eq!(one, two);
        assert!(one.1.is_none_or(|largest| (100..400).contains(&largest)), "{:?}", one.1);
    }
}

#[test]
fn blocked_nodes_leave_no_surge_node_behind() {
    let full = |name: &str, node| {
        let mut shut = budget(name, 0);
        shut[0]["spec"]["selector"] = json!({"matchLabels": {"app": name}});
        [workload("StatefulSet", name, &[node], 4, json!({})), shut].concat()
    };
    let forecast = ask(&[nodes(3), full("a", 0), full("b", 1), web(&[2, 2], 3)], &roll(1, 1));
    let last = forecast.nodes.iter().find(|node| node.name == "n2").unwrap();
    assert!(last.moves.iter().map(|moved| moved.to.as_deref()).eq([Some("n2-surge-1"), None]));
}

#[test]
fn a_roll_names_the_workloads_that_only_its_waiting_protects() {
    let at_risk = |objects: &[Vec<Value>]| ask(objects, &roll(1, 0)).roll.unwrap().at_risk;
    assert_eq!(at_risk(&[nodes(3), web(&[0, 1], 1)]), ["StatefulSet default/web"]);
    assert_eq!(at_risk(&[nodes(3), web(&[0, 1], 1), budget("web", 1)]), [""; 0]);
}

#[test]
fn a_hard_spread_is_mended_by_the_patch_that_is_offered() {
    let spread = |policy| {
        let constraint = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}}, "nodeTaintsPolicy": policy,
        });
        let spec = json!({"topologySpreadConstraints": [constraint]});
        let mut objects = workload("StatefulSet", "web", &[0, 1], 1, spec.clone());
        objects[0]["spec"]["template"] = json!({"spec": spec});
        ask(&[nodes(2), objects], &first_node())
    };
    let stuck = spread("Ignore");
    let patch = stuck.nodes[0].reasons[0].fix.patches().next().unwrap().operations;
    let path = "/spec/template/spec/topologySpreadConstraints/0/nodeTaintsPolicy";
    assert_eq!(json!(patch), json!([{"op": "add", "path": path, "value": "Honor"}]));
    assert_eq!(codes(&spread("Honor")), []);
}

#[test]
fn a_partition_keeps_old_pods_at_the_old_size() {
    for (partition, expected) in [(0, &[Code::Unschedulable][..]), (1, &[])] {
        let mut set = web(&[0, 1], 1);
        let newer = json!({
            "spec": {
                "updateStrategy": {"rollingUpdate": {"partition": partition}},
                "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": 5}}}]}},
            },
            "status": {"currentRevision": "old", "updateRevision": "new"},
        });
        json_patch::merge(&mut set[0], &newer);
        set[1]["metadata"]["labels"]["controller-revision-hash"] = "old".into();
        assert_eq!(codes(&ask(&[nodes(2), set], &first_node())), expected);
    }
}

#[test]
fn a_quota_refuses_only_what_the_evicted_pod_does_not_free() {
    let pod = crate::testing::object(&web(&[0], 1)[1].to_string());
    for (amounts, has_room) in [
        ("requested: pods=1, used: pods=3, limited: pods=3", true),
        ("requested: pods=1, used: pods=3, limited: pods=2", false),
        (
            "requested: pods=1,requests.cpu=1, used: pods=3,requests.cpu=3, limited: pods=3,requests.cpu=3500m",
            true,
        ),
        ("requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=3500m", false),
        ("in other words", false),
    ] {
        let message = format!("pods \"web\" is forbidden: exceeded quota: q, {amounts}");
        assert_eq!(
            quota::has_room_after_eviction(&message, pod.as_workload().unwrap()),
            has_room,
            "{amounts}"
        );
    }
}

#[test]
fn only_a_drainer_that_waits_hangs_on_an_unreachable_node() {
    let mut lost = nodes(2);
    lost[0]["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown"}]);
    let pods = workload("ReplicaSet", "web", &[0, 1], 1, json!({}));
    let codes_with = |nodes: &Vec<Value>, drainer| {
        codes(&ask(&[nodes.clone(), pods.clone()], &Question { drainer, ..first_node() }))
    };
    assert_eq!(codes_with(&lost, Drainer::Force), [Code::NodeUnreachable]);
    assert_eq!(codes_with(&lost, Drainer::Relist), []);
    lost[0]["spec"] =
        json!({"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]});
    assert_eq!(codes_with(&lost, Drainer::Force), []);
}

#[test]
fn a_race_for_the_last_room_is_an_assumption() {
    for (cores, is_race) in [(1, false), (2, true)] {
        let forecast = ask(&[nodes(2), web(&[0, 0, 1], cores)], &first_node());
        assert_eq!(forecast.assumptions.iter().any(|text| text.contains("race for room")), is_race);
    }
}
