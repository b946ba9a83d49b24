//! What forecasts say of hand-overs. Real drains test what `drainable drain` then does.

use std::time::Duration;

use serde_json::{Value, json};

use crate::forecast::tests::{ask, budget, codes, first_node, nodes, workload};
use crate::forecast::{Action, Code, DrainFlags, Drainer, Forecast, Mode, Question};
use crate::model::{Kind, ObjectId};
use crate::testing::merged;

/// The Deployment, its ReplicaSet and their pods.
fn deployment(on: &[usize], cores: u32) -> Vec<Value> {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true});
    let mut objects = workload("ReplicaSet", "web-abc", on, cores, json!({}));
    objects[0]["metadata"]["ownerReferences"] = json!([owner]);
    for pod in &mut objects[1..] {
        pod["metadata"]["labels"]["pod-template-hash"] = "abc".into();
    }
    let top = merged(
        objects[0].clone(),
        json!({"kind": "Deployment", "metadata": {"name": "web", "ownerReferences": null}}),
    );
    [vec![top], objects].concat()
}

fn keeping(pods: usize) -> Vec<Value> {
    let spec = json!({"maxUnavailable": null, "minAvailable": pods, "selector": {"matchLabels": {"app": "web-abc"}}});
    vec![merged(budget("web", 0).remove(0), json!({"spec": spec}))]
}

fn with_drainable(objects: &[Vec<Value>]) -> Forecast {
    ask(objects, &Question { drainer: Drainer::Drainable, ..first_node() })
}

/// Each pod's action, or the code for why it is left alone.
fn actions(forecast: &Forecast) -> Vec<&'static str> {
    let pods = forecast.nodes.iter().flat_map(|node| &node.plan);
    pods.map(|pod| pod.left_alone.as_ref().map_or(pod.action.into(), Into::into)).collect()
}

fn sole_replica_with(spec: Value) -> Vec<Value> {
    let mut objects = deployment(&[0], 1);
    json_patch::merge(&mut objects[2]["spec"], &spec);
    objects
}

fn other(api_version: &str, kind: &str, spec: Value) -> Vec<Value> {
    vec![
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "other"}, "spec": spec}),
    ]
}

#[test]
fn other_forecasts_mention_it_only_where_the_replacement_fits_beside_the_pod() {
    for (budgets, code) in [(keeping(1), Code::BudgetTooTight), (Vec::new(), Code::Outage)] {
        for (others_cores, is_mentioned) in [(1, true), (2, false)] {
            let other = workload("DaemonSet", "agent", &[1], others_cores, json!({}));
            let forecast =
                ask(&[nodes(2), deployment(&[0], 3), other, budgets.clone()], &first_node());
            let reason = &forecast.nodes[0].reasons[0];
            assert_eq!(
                (reason.code, reason.fix.to_string().contains("drainable drain")),
                (code, is_mentioned)
            );
        }
    }
}

#[test]
fn each_hand_over_takes_room_and_time() {
    let fitting = with_drainable(&[nodes(2), deployment(&[0, 0], 2), keeping(2)]);
    assert_eq!((actions(&fitting), codes(&fitting)), (vec!["hand-over"; 2], vec![]));
    // Two starts of 30 s, one after the other.
    assert_eq!(fitting.total_time.settled.expected, 65);

    let other = workload("DaemonSet", "agent", &[1], 1, json!({}));
    let short = with_drainable(&[nodes(2), deployment(&[0, 0], 2), keeping(2), other]);
    assert_eq!(actions(&short), ["hand-over", "no-room"]);
    assert_eq!(codes(&short), [Code::BudgetTooTight]);
}

#[test]
fn a_last_pod_that_is_left_alone_is_still_an_outage() {
    let mut recreated = deployment(&[0], 1);
    recreated[0]["spec"]["strategy"] = json!({"type": "Recreate"});
    let forecast = with_drainable(&[nodes(2), recreated]);
    assert_eq!(actions(&forecast), ["no-surge"]);
    assert_eq!(codes(&forecast), [Code::Outage]);
}

#[test]
fn a_released_pod_counts_for_its_budget_and_gets_no_second_replacement() {
    let mut objects = deployment(&[0, 1], 4);
    objects[..2].iter_mut().for_each(|controller| controller["spec"]["replicas"] = 1.into());
    let owners = objects[1]["metadata"]["ownerReferences"].clone();
    let labels = json!({"pod-template-hash": null, "drainable.io/released": "true"});
    json_patch::merge(
        &mut objects[2],
        &json!({"metadata": {"labels": labels, "ownerReferences": owners}}),
    );
    for budgets in [keeping(1), budget("web", 0)] {
        let forecast = ask(&[nodes(2), objects.clone(), budgets], &first_node());
        assert_eq!((codes(&forecast), forecast.nodes[0].moves.len()), (vec![], 0));
    }
}

#[test]
fn only_what_is_safe_to_share_or_to_lose_is_handed_over() {
    let volume = |source| json!({"volumes": [merged(json!({"name": "data"}), source)]});
    let claim = || volume(json!({"persistentVolumeClaim": {"claimName": "other"}}));
    for (spec, modes, expected) in [
        (volume(json!({"iscsi": {"lun": 0}})), json!([]), "volume-in-use"),
        (volume(json!({"futureDisk": {}})), json!([]), "volume-in-use"),
        (volume(json!({"csi": {"driver": "disk"}})), json!([]), "volume-in-use"),
        (volume(json!({"csi": {"driver": "secrets", "readOnly": true}})), json!([]), "hand-over"),
        (volume(json!({"nfs": {"server": "nas"}})), json!([]), "hand-over"),
        (volume(json!({"configMap": {}})), json!([]), "hand-over"),
        (volume(json!({"hostPath": {"path": "/var/log"}})), json!([]), "hand-over"),
        (claim(), json!(["ReadWriteOnce", "ReadOnlyMany"]), "volume-in-use"),
        (claim(), json!(["ReadOnlyMany"]), "hand-over"),
        (claim(), json!(["ReadWriteOnce", "ReadWriteMany"]), "hand-over"),
        (
            json!({"resourceClaims": [{"resourceClaimName": "gpu"}]}),
            json!([]),
            "resource-claim-in-use",
        ),
        (
            json!({"resourceClaims": [{"source": {"resourceClaimName": "gpu"}}]}),
            json!([]),
            "resource-claim-in-use",
        ),
        (json!({"resourceClaims": [{"resourceClaimTemplateName": "gpu"}]}), json!([]), "hand-over"),
    ] {
        let claim = other("v1", "PersistentVolumeClaim", json!({"accessModes": modes}));
        let forecast = with_drainable(&[nodes(2), sole_replica_with(spec.clone()), claim]);
        assert_eq!(actions(&forecast), [expected], "{spec}");
    }
}

#[test]
fn whatever_selects_the_pod_must_not_notice_its_release() {
    let (by_hash, by_app) = (json!({"pod-template-hash": "abc"}), json!({"app": "web-abc"}));
    let policy = |spec| other("networking.k8s.io/v1", "NetworkPolicy", spec);
    let elsewhere = |peer: Value| {
        let mut policy = policy(json!({"ingress": [{"from": [peer]}]}));
        policy[0]["metadata"]["namespace"] = "elsewhere".into();
        policy
    };
    let peer = json!({"podSelector": {"matchLabels": by_hash}});
    for (other, expected) in [
        (policy(peer.clone()), "selected-by-hash"),
        (policy(json!({"podSelector": {"matchLabels": by_app}})), "hand-over"),
        (policy(json!({"egress": [{"to": [peer]}]})), "selected-by-hash"),
        (elsewhere(peer.clone()), "hand-over"),
        (elsewhere(merged(peer.clone(), json!({"namespaceSelector": {}}))), "selected-by-hash"),
        (
            other("apps/v1", "ReplicaSet", json!({"selector": {"matchLabels": by_app}})),
            "would-be-adopted",
        ),
        (other("v1", "ReplicationController", json!({"selector": by_app})), "would-be-adopted"),
        (
            other("apps/v1", "ReplicaSet", json!({"selector": {"matchLabels": by_hash}})),
            "hand-over",
        ),
    ] {
        let forecast = with_drainable(&[nodes(2), deployment(&[0], 1), other.clone()]);
        assert_eq!(actions(&forecast), [expected], "{other:?}");
    }
}

#[test]
fn a_replacement_is_placed_beside_a_pod_that_has_lost_its_hash() {
    let mut one_zone = nodes(2);
    one_zone.iter_mut().for_each(|node| node["metadata"]["labels"]["zone"] = "a".into());
    let term = json!({"labelSelector": {}, "topologyKey": "zone", "mismatchLabelKeys": ["pod-template-hash"]});
    let apart =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let web = sole_replica_with(json!({"affinity": apart}));
    assert_eq!(actions(&with_drainable(&[one_zone, web])), ["no-room"]);

    // The cordoned node's domain then counts no pod, and holds the other to one.
    for (keys, expected) in [(json!([]), "hand-over"), (json!(["pod-template-hash"]), "no-room")] {
        let spread = json!([{
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "matchLabelKeys": keys,
            "labelSelector": {"matchLabels": {"app": "web-abc"}},
        }]);
        let mut web = deployment(&[0, 1], 1);
        web[2..]
            .iter_mut()
            .for_each(|pod| pod["spec"]["topologySpreadConstraints"] = spread.clone());
        assert_eq!(actions(&with_drainable(&[nodes(2), web, keeping(2)])), [expected]);
    }
}

#[test]
fn every_kind_of_workload_keeps_its_last_pod_until_a_sibling_is_back() {
    let objects = [nodes(2), workload("StatefulSet", "db", &[0, 0], 1, json!({}))];
    assert_eq!(codes(&ask(&objects, &first_node())), [Code::Outage]);
    let forecast = with_drainable(&objects);
    assert_eq!((codes(&forecast), forecast.total_time.settled.expected), (vec![], 62));
}

#[test]
fn a_pinned_pod_needs_no_consent_while_its_siblings_serve() {
    let needs_consent = |on: &[usize], cores, spec: Value| {
        let mut db = workload("StatefulSet", "db", on, cores, json!({}));
        json_patch::merge(&mut db[1]["spec"], &spec);
        with_drainable(&[nodes(2), db]).nodes[0].reasons.iter().map(|it| it.needs_consent).min()
    };
    let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": "n0"}});
    assert_eq!(needs_consent(&[0, 1], 1, pinned.clone()), Some(false));
    assert_eq!(needs_consent(&[0], 1, pinned), Some(true));
    assert_eq!(needs_consent(&[0, 1], 3, json!({})), Some(true));
}

#[test]
fn a_plan_runs_into_the_ready_timeout_where_the_drain_would() {
    let mut objects = deployment(&[0], 1);
    objects[0]["spec"]["minReadySeconds"] = 120.into();
    objects[2]["status"]["conditions"] = json!([
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"},
        {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:09:00Z"},
    ]);
    for (minutes, expected) in [(10, &[Code::Timeout][..]), (12, &[])] {
        let flags = DrainFlags {
            ready_timeout: Duration::from_secs(60 * minutes),
            ..DrainFlags::default()
        };
        let question = Question { drainer: Drainer::Drainable, flags, ..first_node() };
        assert_eq!(codes(&ask(&[nodes(2), objects.clone()], &question)), expected);
    }
}

#[test]
fn an_override_deletes_only_its_budgets_pods_and_shows_the_outage() {
    let objects = [nodes(2), workload("StatefulSet", "db", &[0], 1, json!({})), budget("db", 0)];
    for (name, action, code) in
        [("db", Action::Delete, Code::Outage), ("other", Action::Evict, Code::BudgetTooTight)]
    {
        let overridden_budgets = vec![ObjectId::new(Kind::BUDGET, "default", name)];
        let flags = DrainFlags { overridden_budgets, ..DrainFlags::default() };
        let forecast =
            ask(&objects, &Question { drainer: Drainer::Drainable, flags, ..first_node() });
        assert_eq!((forecast.nodes[0].plan[0].action, codes(&forecast)), (action, vec![code]));
    }
}

#[test]
fn no_pod_moves_to_a_node_that_goes_next() {
    let names = ["n0", "n1"].map(String::from).into();
    let question =
        Question { names, mode: Mode::InTurn, drainer: Drainer::Drainable, ..Question::default() };
    let forecast = ask(&[nodes(3), deployment(&[0], 1)], &question);
    let moves = forecast.nodes.iter().flat_map(|node| &node.moves);
    assert_eq!(Vec::from_iter(moves.map(|moved| moved.to.as_deref())), [Some("n2")]);
}
