//! What a single drain cannot show: rolls, surges and balance.

use super::*;

#[test]
fn a_roll_finds_the_spare_capacity_from_any_starting_size() {
    // Twelve cores of pods need three of the six nodes.
    let objects = [nodes(6), web(&[0, 1, 2, 3, 4, 5], 2), budget("web", 1)];
    for size in [1, 3, 4, 9] {
        let forecast = ask(&objects, &roll(size, 0));
        assert_eq!(forecast.nodes.len(), 6);
        assert_eq!(forecast.nodes.iter().all(NodeForecast::loses_no_replica), size <= 3);
        assert_eq!(forecast.roll.unwrap().largest_batch.unwrap(), 3, "from {size}");
    }
}

#[test]
fn a_surge_adds_exactly_that_much_room() {
    let full = [nodes(4), web(&[0, 1, 2, 3], 3), budget("web", 1)];
    for surge in 0..=2 {
        assert_eq!(ask(&full, &roll(1, surge)).roll.unwrap().largest_batch.unwrap(), surge);
    }
    let forecast =
        ask(&full, &Question { surge: Some(NodeCount::Nodes(1)), ..Question::default() });
    assert_eq!(forecast.nodes[3].moves[0].to.as_deref(), Some("n3-surge-1"));
}

#[test]
fn a_surge_node_has_its_own_hostname_and_the_daemons_of_its_original() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let surge = |nodes| Question { surge: Some(NodeCount::Nodes(nodes)), ..first_node() };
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
        codes(&ask(&[named, pods], &Question { surge: Some(NodeCount::Nodes(1)), ..first_node() }))
            .contains(&Code::Unschedulable)
    );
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
        .filter(|reason| reason.workload.name == "agent");
    assert!(of_daemon.map(|reason| reason.code).eq([Code::Preempted]));
}

#[test]
fn threads_change_no_answer() {
    let on: Vec<usize> = (0..900).map(|pod| pod * 7 % 450).collect();
    let objects = [nodes(450), workload("ReplicaSet", "web", &on, 1, json!({})), budget("web", 1)];
    let answer = |question: Question| {
        let forecast = ask(&objects, &question);
        (format!("{:?}", forecast.nodes), forecast.roll.and_then(|roll| roll.largest_batch))
    };
    // Batches of 100 have room, and those of 400 do not.
    for mode in [Mode::Alone, roll(100, 0).mode, roll(400, 0).mode] {
        let [one, two] = [1, 2].map(|threads| answer(Question { mode, threads, ..roll(1, 0) }));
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
    let at_risk = |objects: &[Vec<Value>]| {
        let workloads = ask(objects, &roll(1, 0)).roll.unwrap().at_risk;
        Vec::from_iter(workloads.iter().map(ToString::to_string))
    };
    assert_eq!(at_risk(&[nodes(3), web(&[0, 1], 1)]), ["StatefulSet default/web"]);
    assert_eq!(at_risk(&[nodes(3), web(&[0, 1], 1), budget("web", 1)]), [""; 0]);
}

#[test]
fn no_batch_works_if_a_controller_cannot_make_pods() {
    for (is_failing, largest) in [("True", 0), ("False", 1)] {
        let mut set = workload("ReplicaSet", "web", &[0, 1], 1, json!({}));
        let condition = json!({"type": "ReplicaFailure", "status": is_failing, "reason": "FailedCreate", "message": "no"});
        set[0]["status"] = json!({"conditions": [condition]});
        assert_eq!(
            ask(&[nodes(2), set], &roll(1, 0)).roll.unwrap().largest_batch.unwrap(),
            largest
        );
    }
}

#[test]
fn a_pod_that_is_pending_takes_the_surge_node_first() {
    let mut waiting = workload("ReplicaSet", "waiting", &[0], 3, json!({"nodeName": null}));
    waiting[1]["status"] = json!({"phase": "Pending"});
    let surge = |nodes| Question { surge: Some(NodeCount::Nodes(nodes)), ..first_node() };
    let objects = [nodes(2), web(&[0, 1], 3), waiting];
    assert_eq!(codes(&ask(&objects, &surge(1))), [Code::Unschedulable]);
    assert_eq!(codes(&ask(&objects, &surge(2))), []);
}

#[test]
fn a_surge_node_has_no_removal_taint() {
    let mut leaving = nodes(1);
    leaving[0]["spec"] =
        json!({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]});
    let question = Question { surge: Some(NodeCount::Nodes(1)), ..first_node() };
    assert_eq!(codes(&ask(&[leaving, web(&[0, 0], 1), budget("web", 1)], &question)), []);
}
