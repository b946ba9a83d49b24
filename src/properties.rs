//! What must hold across the rules and the forecast, on seeded random namespaces.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::engine::{Engine, Finding};
use crate::fix::Fix;
use crate::forecast::{Code, Question, Reason, forecast};
use crate::inventory::Inventory;
use crate::model::toleration::{CORDON, NOT_READY, UNREACHABLE};
use crate::policy::{Level, Policy, RuleId};
use crate::testing::{apply, inventory, policy};

const SEEDS: u64 = 500;
/// Each kind, and the kind that it puts between itself and its pods.
const KINDS: [(&str, &str, Option<&str>); 7] = [
    ("apps/v1", "Deployment", Some("ReplicaSet")),
    ("apps/v1", "StatefulSet", None),
    ("argoproj.io/v1alpha1", "Rollout", Some("ReplicaSet")),
    ("apps.kruise.io/v1alpha1", "CloneSet", None),
    ("monitoring.coreos.com/v1", "Alertmanager", Some("StatefulSet")),
    ("apps/v1", "DaemonSet", None),
    ("apps.kruise.io/v1alpha1", "DaemonSet", None),
];

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Workloads, some with autoscalers, and up to two budgets. `pod_spec` makes each workload's pods.
fn manifests(rng: &mut Rng, pod_spec: fn(&mut Rng) -> Value) -> Vec<Value> {
    let mut objects = Vec::new();
    for index in 0..rng.usize(1..=3) {
        let most = if rng.u8(..6) == 0 { KINDS.len() } else { KINDS.len() - 2 };
        let (name, (api_version, kind, _)) = (format!("w{index}"), KINDS[rng.usize(..most)]);
        let metadata = json!({"labels": {"app": rng.choice(["a", "a", "b"])}});
        let mut spec = match kind {
            "Alertmanager" => {
                json!({"podMetadata": metadata, "tolerations": pod_spec(rng)["tolerations"]})
            }
            _ => json!({"template": {"metadata": metadata, "spec": pod_spec(rng)}}),
        };
        spec["replicas"] = rng.u32(0..=4).into();
        let mut workload = object(api_version, kind, &name, spec);
        if kind == "DaemonSet" {
            workload["status"] = json!({"desiredNumberScheduled": 1});
        } else if rng.u8(..3) == 0 {
            let (target, least) =
                (json!({"apiVersion": api_version, "kind": kind, "name": name}), rng.u32(1..=3));
            let spec = json!({"scaleTargetRef": target, "minReplicas": least, "maxReplicas": least + rng.u32(..2)});
            objects.push(object("autoscaling/v2", "HorizontalPodAutoscaler", &name, spec));
        }
        objects.push(workload);
    }
    for index in 0..rng.choice([1, 1, 1, 2]).unwrap() {
        let selectors = [
            json!({}),
            json!({"matchLabels": {"app": "a"}}),
            json!({"matchLabels": {"app": "b"}}),
            json!({"matchLabels": {"role": "primary"}}),
            json!({"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}),
        ];
        let limits = [
            ("minAvailable", json!(rng.u32(0..=4))),
            ("minAvailable", json!(format!("{}%", rng.u32(0..=10) * 10))),
            ("maxUnavailable", json!(rng.u32(0..=2))),
            ("maxUnavailable", json!(format!("{}%", rng.u32(0..=4) * 25))),
        ];
        let (field, amount) = rng.choice(limits).unwrap();
        let spec = json!({"selector": rng.choice(selectors), field: amount});
        objects.push(object("policy/v1", "PodDisruptionBudget", &format!("b{index}"), spec));
    }
    objects
}

fn faulty_pod_spec(rng: &mut Rng) -> Value {
    let tolerations = [
        json!({"operator": "Exists"}),
        json!({"key": CORDON, "operator": "Exists"}),
        json!({"key": NOT_READY, "operator": "Exists"}),
        json!({"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}),
        json!({"key": UNREACHABLE, "value": "a", "effect": "NoExecute", "tolerationSeconds": 5}),
        json!({"key": "node.alpha.kubernetes.io/notReady", "value": "a", "effect": "NoExecute", "tolerationSeconds": 5}),
        json!({"key": "node.alpha.kubernetes.io/unreachable", "operator": "Exists"}),
        json!({"key": "diskPressure", "operator": "Exists"}),
    ];
    json!({
        "tolerations": rng.choose_multiple(tolerations, 2),
        "terminationGracePeriodSeconds": rng.choice([0, 30, 3600]),
        "topologySpreadConstraints": vec![json!({"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}); rng.usize(..3)],
    })
}

/// The cluster that the manifests become, with every autoscaler at its minimum. Each pod has a node
/// to itself, and each workload's first pod gets `role: primary` at run time.
fn running(manifests: &[Value]) -> Inventory {
    let node = |name: &str| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"pods": 99}}});
    let owned_by = |owner: &Value, mut child: Value| {
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true});
        child["metadata"]["ownerReferences"] = json!([reference]);
        child
    };
    let mut objects = vec![node("spare")];
    for mut manifest in manifests.iter().cloned() {
        let is_its_kind =
            |row: &&(&str, &str, _)| manifest["apiVersion"] == row.0 && manifest["kind"] == row.1;
        let Some(&(_, kind, between)) = KINDS.iter().find(is_its_kind) else {
            objects.push(manifest);
            continue;
        };
        let name = manifest["metadata"]["name"].as_str().unwrap().to_owned();
        let spec = &mut manifest["spec"];
        let autoscaler =
            manifests.iter().find(|other| other["spec"]["scaleTargetRef"]["name"] == name);
        if let Some(autoscaler) = autoscaler.filter(|_| spec["replicas"] != 0) {
            spec["replicas"] = autoscaler["spec"]["minReplicas"].clone();
        }
        let replicas = if kind == "DaemonSet" { 1 } else { spec["replicas"].as_u64().unwrap() };
        let metadata = spec.get("podMetadata").unwrap_or(&spec["template"]["metadata"]).clone();
        let child_spec = json!({"replicas": replicas, "template": {"metadata": metadata}});
        let child = between.map(|kind| {
            owned_by(&manifest, object("apps/v1", kind, &format!("{name}-set"), child_spec))
        });
        for index in 0..replicas {
            let name = format!("{name}-{index}");
            let mut pod = object("v1", "Pod", &name, json!({"nodeName": name}));
            pod["metadata"]["labels"] = metadata["labels"].clone();
            if index == 0 {
                pod["metadata"]["labels"]["role"] = "primary".into();
            }
            pod["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            objects.extend([node(&name), owned_by(child.as_ref().unwrap_or(&manifest), pod)]);
        }
        objects.extend(child.into_iter().chain([manifest]));
    }
    as_inventory(&objects)
}

fn as_inventory(objects: &[Value]) -> Inventory {
    inventory(&objects.iter().map(Value::to_string).collect::<String>())
}

fn findings(inventory: &Inventory, policy: &Policy) -> Vec<Finding> {
    Engine { policy, floor: Level::Note }.judge_set(inventory)
}

fn budget_reasons(inventory: &Inventory, policy: &Policy) -> Vec<Reason> {
    let nodes = forecast(inventory, policy, &Question::default(), &|_, _, _| {}).unwrap().nodes;
    nodes
        .into_iter()
        .flat_map(|node| node.reasons)
        .filter(|reason| reason.budget.is_some())
        .collect()
}

/// The manifests after each of the fix's patches.
fn each_patched(fix: &Fix, manifests: &[Value]) -> impl Iterator<Item = Vec<Value>> {
    fix.patches().map(|patch| {
        let mut patched = manifests.to_vec();
        apply(&patch, &mut patched);
        patched
    })
}

#[test]
fn every_patch_removes_its_finding() {
    let policy = policy("");
    let mut patched_rules = BTreeSet::new();
    for seed in 0..SEEDS {
        let manifests = manifests(&mut Rng::with_seed(seed), faulty_pod_spec);
        let deploy = if seed % 4 == 0 { running } else { as_inventory };
        let before = findings(&deploy(&manifests), &policy);
        for finding in &before {
            let alike = |all: &[Finding]| {
                all.iter()
                    .filter(|other| {
                        other.rule == finding.rule && other.object.id() == finding.object.id()
                    })
                    .count()
            };
            // Removing a toleration can uncover the same fault in the one after it.
            let is_same_fault = |other: &Finding| {
                other.rule == finding.rule
                    && other.object.id() == finding.object.id()
                    && other.problem.path == finding.problem.path
            };
            for patched in each_patched(&finding.problem.fix, &manifests) {
                let after = findings(&deploy(&patched), &policy);
                let is_gone = alike(&after) < alike(&before) || !after.iter().any(is_same_fault);
                assert!(is_gone, "seed {seed}: {} after {}", finding.rule, finding.problem.fix);
                // A budget that is opened must not be shut in another way.
                let shuts = |other: &&Finding| {
                    other.object.id() == finding.object.id()
                        && other.rule.blocks_evictions()
                        && other.rule != RuleId::PdbOverlap
                };
                let opens =
                    finding.rule.blocks_evictions() || finding.rule == RuleId::PdbProtectsNothing;
                assert!(
                    !opens || !after.iter().any(|other| shuts(&other)),
                    "seed {seed}: shut after {}",
                    finding.problem.fix
                );
                patched_rules.insert(finding.rule);
            }
        }
    }
    assert_eq!(patched_rules.len(), 13, "{patched_rules:?}");
}

#[test]
fn check_and_forecast_agree_on_every_budget_at_its_lowest_size() {
    let policy = policy("");
    let (mut codes, mut open) = (BTreeSet::new(), 0);
    for seed in 0..SEEDS {
        let manifests = manifests(&mut Rng::with_seed(seed), |_| json!({}));
        let cluster = running(&manifests);
        let reasons = budget_reasons(&cluster, &policy);
        let by_forecast: BTreeSet<_> =
            reasons.iter().map(|reason| (reason.budget.clone().unwrap(), reason.code)).collect();
        let by_check = findings(&cluster, &policy).into_iter().filter_map(|finding| {
            let code = match finding.rule {
                RuleId::PdbTooTight | RuleId::PdbAllowsNoDisruption => Code::BudgetTooTight,
                RuleId::PdbUnscalablePods => Code::BudgetUnscalable,
                RuleId::PdbOverlap => Code::BudgetOverlap,
                _ => return None,
            };
            Some((finding.object.id().clone(), code, finding.rule))
        });
        let by_check: Vec<_> = by_check.collect();
        for (budget, code) in &by_forecast {
            assert!(
                by_check.iter().any(|found| (&found.0, &found.1) == (budget, code)),
                "seed {seed}: check misses {code} on {budget} in {}",
                json!(manifests)
            );
        }
        // An eviction fails on the overlap first, and so may never meet a budget's other fault.
        let has_overlap = by_forecast.iter().any(|&(_, code)| code == Code::BudgetOverlap);
        for (budget, code, rule) in by_check {
            // This rule reads the budget alone, and fires before there is any pod to hold.
            let holds_no_pod =
                rule == RuleId::PdbAllowsNoDisruption && !holds_a_pod(&cluster, &budget);
            assert!(
                has_overlap || holds_no_pod || by_forecast.contains(&(budget.clone(), code)),
                "seed {seed}: the forecast misses {code} on {budget} in {}",
                json!(manifests)
            );
        }
        for reason in &reasons {
            for patched in each_patched(&reason.fix, &manifests) {
                let is_still_shut = |after: &Reason| {
                    after.budget == reason.budget && after.code != Code::BudgetOverlap
                };
                assert!(
                    !budget_reasons(&running(&patched), &policy).iter().any(is_still_shut),
                    "seed {seed}: shut after {}",
                    reason.fix
                );
            }
        }
        codes.extend(reasons.iter().map(|reason| reason.code));
        open += u64::from(reasons.is_empty());
    }
    assert!(codes.into_iter().eq([
        Code::BudgetTooTight,
        Code::BudgetOverlap,
        Code::BudgetUnscalable
    ]));
    assert!(open > SEEDS / 4, "too few healthy clusters: {open}");
}

fn holds_a_pod(cluster: &Inventory, budget: &crate::model::ObjectId) -> bool {
    let selector = cluster.get(budget).unwrap().as_budget().unwrap().selector.as_ref().unwrap();
    let workloads = cluster.view(&budget.namespace).workloads_matching(selector);
    workloads.iter().any(|workload| workload.is_pod() && !workload.meta.is_skipped_by_drains())
}
