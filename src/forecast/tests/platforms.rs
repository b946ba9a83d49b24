//! The managed upgrades. None is run: the expectations come from their documents.

use super::*;

/// Each of `zones` is that of one node. Later nodes are older.
fn pool(label: &str, zones: &[&str]) -> Vec<Value> {
    let in_zone = |(index, (node, zone))| {
        let labels = json!({label: "a", "topology.kubernetes.io/zone": zone});
        let created = format!("{}-01-01T00:00:00Z", 2026 - index);
        merged(node, json!({"metadata": {"labels": labels, "creationTimestamp": created}}))
    };
    nodes(zones.len()).into_iter().zip(zones).enumerate().map(in_zone).collect()
}

fn by(drainer: Drainer) -> Question {
    Question { drainer, surge: None, ..roll(1, 0) }
}

fn starting_in(minutes: u32, objects: Vec<Value>) -> Vec<Value> {
    let since = |name, minute: u32| json!({"type": name, "status": "True", "lastTransitionTime": format!("2026-01-01T00:{minute:02}:00Z")});
    with_pods(
        objects,
        json!({"status": {"conditions": [since("PodScheduled", 0), since("Ready", minutes)]}}),
    )
}

#[test]
fn the_nodes_labels_pick_the_platform() {
    for (label, drainer) in [
        ("eks.amazonaws.com/nodegroup", Drainer::Eks),
        ("cloud.google.com/gke-nodepool", Drainer::Gke),
        ("kubernetes.azure.com/agentpool", Drainer::Aks),
        ("pool", Drainer::Force),
    ] {
        let forecast = ask(
            &[pool(label, &["a"]), web(&[0], 1)],
            &Question { picks_platform: true, ..by(Drainer::Force) },
        );
        assert_eq!((forecast.drainer, forecast.nodes[0].pool.as_deref()), (drainer, Some("a")));
        assert_eq!(forecast.assumptions[0].contains("labels suggest"), drainer != Drainer::Force);
    }
}

#[test]
fn each_has_its_order() {
    for (drainer, order) in
        [(Drainer::Aks, "n0 n1 n2"), (Drainer::Gke, "n1 n0 n2"), (Drainer::OpenShift, "n1 n2 n0")]
    {
        let batches = ask(&[pool("pool", &["b", "a", "b"])], &by(drainer)).roll.unwrap().batches;
        assert_eq!(Vec::from_iter(batches.iter().map(|it| &*it.nodes[0])).join(" "), order);
    }
}

#[test]
fn each_has_its_surge_unless_a_flag_says_otherwise() {
    let full = [pool("pool", &["a", "a"]), web(&[0, 1], 3), budget("web", 1)];
    for (drainer, has_room) in
        [(Drainer::Eks, true), (Drainer::Gke, true), (Drainer::OpenShift, false)]
    {
        assert_eq!(codes(&ask(&full, &by(drainer))).is_empty(), has_room, "{drainer}");
        assert!(
            codes(&ask(&full, &Question { drainer, ..roll(1, 0) })).contains(&Code::Unschedulable)
        );
    }
}

#[test]
fn eks_moves_pods_only_to_new_nodes() {
    let forecast = ask(&[pool("pool", &["a", "a", "a"]), web(&[0, 1], 1)], &by(Drainer::Eks));
    assert!(forecast.nodes[0].moves[0].to.as_ref().unwrap().contains("surge"));
    assert_eq!(forecast.nodes.iter().map(|node| node.moves.len()).sum::<usize>(), 2);
}

#[test]
fn only_a_budget_makes_a_platform_wait_and_only_until_its_limit() {
    for (drainer, minutes, guard, expected) in [
        (Drainer::Aks, 1, vec![], vec![]),
        (Drainer::Aks, 20, vec![], vec![(Code::Outage, Verdict::Disruptive)]),
        (Drainer::Aks, 20, budget("web", 1), vec![]),
        (Drainer::Eks, 20, budget("web", 1), vec![(Code::Timeout, Verdict::Blocked)]),
    ] {
        let objects = [pool("pool", &["a", "a"]), starting_in(minutes, web(&[0, 1], 1)), guard];
        assert_eq!(verdicts(&ask(&objects, &by(drainer))), expected, "{drainer} {minutes}");
    }
}

#[test]
fn a_pod_on_local_disks_does_not_come_back_to_a_new_machine() {
    let mut pods = web(&[0, 1, 2], 1);
    for (index, pod) in pods[1..].iter_mut().enumerate() {
        pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": format!("n{index}")});
    }
    let objects = [nodes(3), pods, budget("web", 1)];
    for (drainer, blocked) in [(Drainer::OpenShift, 0), (Drainer::Aks, 2), (Drainer::Eks, 2)] {
        let question =
            Question { drainer, mode: Mode::Roll(NodeCount::Nodes(1)), ..Question::default() };
        let nodes = ask(&objects, &question).nodes;
        assert_eq!(
            nodes.iter().filter(|it| it.verdict() == Verdict::Blocked).count(),
            blocked,
            "{drainer}"
        );
    }
}
