//! The budget rules against real dry-run evictions, on seeded random mixes.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::api::{is_ready, name, object_path, pod_path};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{merged, object, workload};
use crate::support::{in_parallel, wait_until};

const NODES: usize = 2;
const MIXES: u64 = 80;

struct Mix {
    workloads: Vec<Value>,
    pods: usize,
    /// Each budget, with its selector in kubectl's syntax.
    budgets: Vec<(Value, String)>,
}

fn mix(rng: &mut Rng) -> Mix {
    let kinds = [
        "Deployment",
        "Deployment",
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
        "DaemonSet",
        "Pod",
    ];
    let mut mix = Mix { workloads: Vec::new(), pods: 0, budgets: Vec::new() };
    for index in 0..rng.usize(1..=3) {
        let kind = rng.choice(kinds).unwrap();
        let replicas = match kind {
            "Pod" => 1,
            "DaemonSet" => NODES,
            "Job" => rng.usize(1..=2),
            _ => rng.usize(0..=4),
        };
        let labels = json!({"app": rng.choice(["a", "a", "b"]), "tier": rng.choice([Some("x"), Some("y"), None]).unwrap()});
        mix.workloads.push(workload(
            kind,
            &format!("w{index}"),
            replicas,
            merged(json!({}), labels),
            json!({}),
        ));
        mix.pods += replicas;
    }
    let has_ownerless = mix.workloads.iter().any(|workload| workload["kind"] == "Pod");
    for index in 0..rng.choice([1, 1, 2]).unwrap() {
        let expression = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let selectors = [
            (json!({}), ""),
            (json!({"matchLabels": {"app": "a"}}), "app=a"),
            (json!({"matchLabels": {"app": "a", "tier": "x"}}), "app=a,tier=x"),
            (expression("app", "In", &["a", "b"]), "app in (a,b)"),
            (expression("tier", "NotIn", &["x"]), "tier notin (x)"),
            (expression("tier", "Exists", &[]), "tier"),
            (expression("job-name", "DoesNotExist", &[]), "!job-name"),
            (
                expression("apps.kubernetes.io/pod-index", "NotIn", &["0"]),
                "apps.kubernetes.io/pod-index notin (0)",
            ),
        ];
        let (selector, query) = rng.choice(selectors).unwrap();
        // Kubernetes counts an ownerless pod as healthy but not as expected. Even a shut budget
        // then allows one eviction. The pod never comes back, so the rule is right to report the
        // budget.
        let shut = [json!({"maxUnavailable": 0}), json!({"minAvailable": "100%"}), json!({})];
        let limit = match rng.usize(usize::from(has_ownerless)..8) {
            0 => rng.choice(shut).unwrap(),
            1..=3 => json!({"minAvailable": rng.usize(0..=5)}),
            4 | 5 => json!({"minAvailable": format!("{}%", rng.usize(0..100))}),
            6 => json!({"maxUnavailable": rng.usize(1..=2)}),
            _ => json!({"maxUnavailable": format!("{}%", rng.usize(1..=100))}),
        };
        let spec = merged(json!({"selector": selector}), limit);
        mix.budgets.push((
            object("policy/v1", "PodDisruptionBudget", &format!("b{index}"), spec),
            query.to_owned(),
        ));
    }
    mix
}

/// Returns the rules that fired.
fn compare(plane: &ControlPlane, seed: u64) -> Vec<String> {
    let (mix, namespace, api) = (mix(&mut Rng::with_seed(seed)), format!("mix-{seed}"), &plane.api);
    plane.add_namespace(&namespace);
    mix.workloads.iter().for_each(|workload| drop(api.create(&namespace, workload)));
    let pods = plane.wait_for_ready_pods(&namespace, mix.pods);
    let selected = |query: &str| {
        let query =
            percent_encoding::utf8_percent_encode(query, percent_encoding::NON_ALPHANUMERIC);
        api.list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={query}"))
    };
    let wait_for_budgets = || {
        for (budget, query) in &mix.budgets {
            let path = object_path(&namespace, budget);
            let ready = selected(query).iter().filter(|pod| is_ready(pod)).count();
            wait_until("the budget's status", || {
                // A change to a pod makes the disruption controller sync only one of the pod's
                // budgets.
                let status = &api.nudge(&path)["status"];
                (status["observedGeneration"] == 1 && status["currentHealthy"] == ready)
                    || status["conditions"][0]["reason"] == "SyncFailed"
            });
        }
    };
    mix.budgets.iter().for_each(|(budget, _)| drop(api.create(&namespace, budget)));
    wait_for_budgets();

    // A DaemonSet's manifest does not tell its size; the stored object does.
    let manifest = |object: &Value| {
        merged(object.clone(), json!({"status": {"desiredNumberScheduled": NODES}})).to_string()
    };
    let manifests: String = mix
        .workloads
        .iter()
        .chain(mix.budgets.iter().map(|(budget, _)| budget))
        .map(manifest)
        .collect();
    let report = plane.run("drainable", "check -o json -", &manifests).json();
    let findings: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["level"] != "note")
        .collect();
    let evictable = |pod: &&Value| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet";
    let names = |pods: &[Value]| -> BTreeSet<String> {
        pods.iter().filter(evictable).map(|pod| name(pod).to_owned()).collect()
    };
    let under: Vec<_> = mix.budgets.iter().map(|(_, query)| names(&selected(query))).collect();

    // The findings must cover both times: while the Jobs run, and after they have ended.
    let refused_now = || {
        let is_refused =
            |pod: &&Value| matches!(api.evict(pod, "?dryRun=All"), Err((429 | 500, _)));
        names(&pods.iter().filter(is_refused).cloned().collect::<Vec<_>>())
    };
    let mut refused = refused_now();
    let of_jobs: Vec<Value> = pods
        .iter()
        .filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "Job")
        .cloned()
        .collect();
    for pod in &of_jobs {
        let ended = json!({"status": {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}});
        api.call("PATCH", &format!("{}/status", pod_path(pod)), &ended).unwrap();
    }
    wait_for_budgets();
    refused.extend(refused_now());

    let mut predicted = BTreeSet::new();
    for finding in &findings {
        let covered = &under[usize::from(finding["object"]["name"] == "b1")];
        let held =
            if finding["rule"] == "pdb-overlap" { &under[0] & &under[1] } else { covered.clone() };
        let is_idle = held.is_empty() && finding["rule"] == "pdb-allows-no-disruption";
        assert!(
            is_idle || !held.is_disjoint(&refused),
            "seed {seed}: false alarm {finding} on {manifests}"
        );
        predicted.extend(held);
    }
    // If a budget shuts only after a Job has ended, it never blocks that Job's own pods.
    let expected = &predicted - &(&names(&of_jobs) - &refused);
    assert_eq!(expected, refused, "seed {seed}: {manifests}\n{findings:#?}");
    findings.iter().map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_rules_name_exactly_the_pods_that_cannot_be_evicted() {
    let plane = ControlPlane::with_nodes(0);
    let roomy = json!({"status": {"allocatable": {"pods": "1000"}, "capacity": {"pods": "1000"}}});
    plane.add_nodes(
        &["a", "b"].map(|name| merged(crate::support::objects::node(name), roomy.clone())),
    );
    let fired = in_parallel(&(0..MIXES).collect::<Vec<_>>(), 4, |&seed| compare(&plane, seed));
    assert!(fired.iter().filter(|rules| rules.is_empty()).count() >= 20, "too few healthy mixes");
    assert_eq!(
        fired.into_iter().flatten().collect::<BTreeSet<_>>().len(),
        4,
        "a budget rule never fired"
    );
}
