//! What forecasts say of hand-overs. Real drains test what `drainable drain` then does.

use serde_json::{Value, json};

use crate::forecast::tests::{ask, budget, codes, first_node, nodes, workload};
use crate::forecast::{Action, Code, Drainer, Forecast, LeftAlone, Question};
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

fn actions(forecast: &Forecast) -> Vec<&Action> {
    forecast.nodes[0].plan.iter().map(|step| &step.action).collect()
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
    assert_eq!((actions(&fitting), codes(&fitting)), (vec![&Action::HandOver; 2], vec![]));
    // Two starts of 30 s, one after the other.
    assert_eq!(fitting.total_time.settled.expected, 65);

    let other = workload("DaemonSet", "agent", &[1], 1, json!({}));
    let short = with_drainable(&[nodes(2), deployment(&[0, 0], 2), keeping(2), other]);
    assert!(matches!(
        actions(&short)[..],
        [Action::HandOver, Action::EvictOnly(Some(LeftAlone::NoRoom(_)))]
    ));
    assert_eq!(codes(&short), [Code::BudgetTooTight]);
}

#[test]
fn a_last_pod_that_is_left_alone_is_still_an_outage() {
    let mut recreated = deployment(&[0], 1);
    recreated[0]["spec"]["strategy"] = json!({"type": "Recreate"});
    let forecast = with_drainable(&[nodes(2), recreated]);
    assert!(matches!(actions(&forecast)[..], [Action::EvictOnly(Some(LeftAlone::NoSurge(_)))]));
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
