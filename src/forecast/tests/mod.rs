//! Small clusters to forecast, and tests of their budgets and evictions.

mod doubts;
mod drainers;
mod hand_overs;
mod held;
mod operators;
mod outages;
mod patches;
mod platforms;
mod races;
mod replacements;
mod revisions;
mod rolls;
mod sizes;

use serde_json::{Value, json};

use super::*;
use crate::testing::{inventory, merged, object, policy};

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

fn inventory_of(objects: &[Vec<Value>]) -> Inventory {
    inventory(&objects.concat().iter().map(Value::to_string).collect::<String>())
}

pub(super) fn ask(objects: &[Vec<Value>], question: &Question) -> Forecast {
    forecast(&inventory_of(objects), &policy(""), question, &|_, _, _| {}).unwrap()
}

pub(super) fn roll(size: usize, surge: usize) -> Question {
    Question {
        mode: Mode::Roll(NodeCount::Nodes(size)),
        surge: Some(NodeCount::Nodes(surge)),
        finds_largest_batch: true,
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

/// Each code with its verdict.
pub(super) fn verdicts(forecast: &Forecast) -> Vec<(Code, Verdict)> {
    let reasons = forecast.nodes.iter().flat_map(|node| &node.reasons);
    reasons.map(|reason| (reason.code, reason.verdict)).collect()
}

/// One object, with `rest` merged in.
pub(super) fn named(api_version: &str, kind: &str, name: &str, rest: Value) -> Vec<Value> {
    vec![merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)]
}

/// `objects`, with `change` merged into each pod.
pub(super) fn with_pods(mut objects: Vec<Value>, change: Value) -> Vec<Value> {
    let pods = objects.iter_mut().filter(|object| object["kind"] == "Pod");
    pods.for_each(|pod| json_patch::merge(pod, &change));
    objects
}

/// A webhook on the creation of `resource`, with `rest` merged into its entry.
pub(super) fn webhook(name: &str, resource: &str, rest: Value) -> Vec<Value> {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "resources": [resource]});
    let webhooks = json!({"webhooks": [merged(json!({"name": name, "rules": [rule]}), rest)]});
    named("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, webhooks)
}

#[test]
fn each_stage_imports_only_those_before_it() {
    let stages = ["question", "cluster", "simulation", "verdicts", "what_if"];
    for (index, stage) in stages.iter().enumerate().take(4) {
        let folder = format!("{}/src/forecast/{stage}", env!("CARGO_MANIFEST_DIR"));
        let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
        for file in entries.filter(|entry| entry.file_type().is_file()) {
            let text = std::fs::read_to_string(file.path()).unwrap();
            for import in text.lines().filter(|line| line.starts_with("use ")) {
                // What the top of the module exports comes from every stage.
                let from_top = import.strip_prefix("use crate::forecast::");
                let is_earlier =
                    |path: &str| stages[..=index].iter().any(|it| path.starts_with(it));
                let is_later =
                    stages[index + 1..].iter().any(|it| import.contains(&format!("::{it}")));
                assert!(from_top.is_none_or(is_earlier) && !is_later, "{file:?}: {import}");
            }
        }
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
fn a_budget_that_is_used_up_names_the_unready_pod() {
    let mut pods = web(&[0, 1, 1], 1);
    pods[3]["status"]["conditions"] = json!([{"type": "Ready", "status": "False"}]);
    let name = pods[3]["metadata"]["name"].as_str().unwrap().to_owned();
    let forecast = ask(&[nodes(2), pods, budget("web", 1)], &first_node());
    let message = &forecast.nodes[0].reasons[0].message;
    assert!(message.ends_with(&format!("so none is spare. Not ready: {name}")), "{message}");
}

#[test]
fn a_fix_does_not_count_on_a_jobs_pod() {
    let job = workload("Job", "once", &[1], 0, json!({"restartPolicy": "Never"}));
    let forecast = ask(&[nodes(2), web(&[0, 1], 1), job, budget("web", 1)], &first_node());
    let patch = forecast.nodes[0].reasons[0].fix.patches().next().unwrap().operations;
    assert_eq!(json!(patch)[1], json!({"op": "add", "path": "/spec/minAvailable", "value": 1}));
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
