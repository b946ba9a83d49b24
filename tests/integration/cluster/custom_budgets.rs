//! Budgets over custom resources, against the real disruption controller.
//!
//! No operator runs here, so the tests make the pods that it would.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::custom_admission::{custom, define, made_by};
use crate::support::api::{name, object_path};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{budget, custom_resource_definition, deployment, merged, pod};
use crate::support::process::{Outcome, run};
use crate::support::{policy, wait_until};

const EXAMPLE: &str = "example.com/v1";
const ARGO: &str = "argoproj.io/v1alpha1";

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn custom_workloads_are_judged_as_the_disruption_controller_treats_them() {
    let plane = ControlPlane::with_nodes(2);
    define(&plane, EXAMPLE, "Scalable");
    define(&plane, ARGO, "Rollout");
    plane.apply("default", &custom_resource_definition(EXAMPLE, "Rigid", json!({}))).succeeds();
    plane.kubectl("wait crd --all --for=condition=Established").succeeds();

    with_and_without_scale(&plane);
    printed_patches_open_the_budget(&plane);
    the_first_releases_permissions_are_enough(&plane);
}

fn loud_rules(outcome: &Outcome) -> BTreeSet<String> {
    let report = outcome.json();
    let findings = report["findings"].as_array().unwrap().iter();
    let loud = findings.filter(|finding| finding["level"] != "note");
    loud.map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
}

/// Returns the manifests and one of the pods, once the disruption controller has had its say.
fn deploy(
    plane: &ControlPlane,
    namespace: &str,
    workload: &Value,
    limit: Value,
) -> (String, Value) {
    plane.add_namespace(namespace);
    let owner = plane.api.create(namespace, workload);
    let replicas = workload["spec"]["replicas"].as_u64().unwrap() as usize;
    if workload["kind"] != "Deployment" {
        for index in 0..replicas {
            let replica = pod(&format!("web-{index}"), json!({}));
            let replica = merged(replica, workload["spec"]["template"].clone());
            plane.api.create(namespace, &made_by(&owner, replica));
        }
    }
    let pods = plane.wait_for_ready_pods(namespace, replicas);
    let budget = budget("web", "web", limit);
    plane.api.create(namespace, &budget);
    let has_scale = workload["kind"] != "Rigid";
    wait_until("the budget's status", || {
        // The controller fails at first on a kind that it has not discovered yet.
        let stored = plane.api.nudge(&object_path(namespace, &budget));
        let failure = stored["status"]["conditions"][0]["message"].as_str().unwrap_or_default();
        stored["status"]["currentHealthy"] == replicas
            || (!has_scale && failure.contains("does not implement the scale subresource"))
    });
    (format!("{workload}{budget}"), pods[0].clone())
}

fn with_and_without_scale(plane: &ControlPlane) {
    let declared = plane.path().join("declared.yaml");
    let paths = "group: example.com, size: spec.replicas, template: spec.template";
    let workloads =
        format!("workloads: [{{kind: Scalable, {paths}}}, {{kind: Rigid, scale: false, {paths}}}]");
    std::fs::write(&declared, policy(&workloads)).unwrap();

    let (too_tight, unscalable) = (
        Some(("pdb-too-tight", "budget-too-tight")),
        Some(("pdb-unscalable-pods", "budget-unscalable")),
    );
    let cases = [
        ("Scalable", json!({"maxUnavailable": 1}), None),
        ("Scalable", json!({"minAvailable": "50%"}), None),
        ("Scalable", json!({"minAvailable": "70%"}), too_tight),
        ("Rigid", json!({"maxUnavailable": 1}), unscalable),
        ("Rigid", json!({"minAvailable": "50%"}), unscalable),
        ("Rigid", json!({"minAvailable": 2}), None),
        ("Rigid", json!({"minAvailable": 3}), too_tight),
    ];
    for (index, (kind, limit, fault)) in cases.into_iter().enumerate() {
        let (namespace, case) = (format!("case-{index}"), format!("{kind} under {limit}"));
        let (manifests, pod) =
            deploy(plane, &namespace, &custom(EXAMPLE, kind, "web", 3, json!({})), limit);
        assert_eq!(plane.api.evict(&pod, "?dryRun=All").is_err(), fault.is_some(), "{case}");

        let rules: BTreeSet<String> = fault.iter().map(|(rule, _)| rule.to_string()).collect();
        let check = |args: String, input: &str| {
            loud_rules(&plane.run("drainable", &format!("check -o json {args}"), input))
        };
        assert_eq!(
            check(format!("--policy {} -", declared.display()), &manifests),
            rules,
            "{case}"
        );
        // The default policy does not know these kinds.
        for policy in [declared.to_str().unwrap(), "default"] {
            assert_eq!(
                check(format!("--policy {policy} --cluster -n {namespace}"), ""),
                rules,
                "{case}, {policy}"
            );
            let node = pod["spec"]["nodeName"].as_str().unwrap();
            let forecast = plane
                .run("drainable", &format!("forecast -o json --policy {policy} {node}"), "")
                .json();
            let reasons = forecast["nodes"][0]["reasons"].as_array().unwrap().iter();
            let blocking: Vec<_> =
                reasons.filter(|reason| reason["budget"]["namespace"] == namespace).collect();
            let codes: Vec<_> =
                blocking.iter().map(|reason| reason["code"].as_str().unwrap()).collect();
            assert_eq!(codes, Vec::from_iter(fault.map(|(_, code)| code)), "{case}, {policy}");
            assert!(blocking.iter().all(|reason| reason["owner"]["kind"] == kind), "{forecast}");
        }
    }
}

/// Pastes each line that `check` prints into a shell, on a workload of its own.
fn printed_patches_open_the_budget(plane: &ControlPlane) {
    let awkward_path = plane.path().join("it's $(here).kubeconfig");
    std::fs::copy(plane.kubeconfig(), &awkward_path).unwrap();
    for alternative in 0..2 {
        let namespace = format!("patch-{alternative}");
        let (_, pod) =
            deploy(plane, &namespace, &deployment("web", 1, json!({})), json!({"minAvailable": 1}));
        assert!(matches!(plane.api.evict(&pod, "?dryRun=All"), Err((429, _))));

        let mut check =
            plane.command("drainable", &format!("check --cluster -n {namespace} --kubeconfig"));
        let report = run(check.arg(&awkward_path), "").stdout;
        let lines: Vec<_> =
            report.lines().filter_map(|line| Some(&line[line.find("kubectl ")?..])).collect();
        assert_eq!(lines.len(), 2, "{report}");
        let mut shell = plane.command("sh", "-c");
        run(shell.arg(lines[alternative]).env("KUBECONFIG", "/nonexistent"), "").succeeds();
        wait_until(&format!("{} to be let go", name(&pod)), || {
            plane.api.evict(&pod, "?dryRun=All").is_ok()
        });
    }
}

fn the_first_releases_permissions_are_enough(plane: &ControlPlane) {
    let resources = "namespaces,nodes,pods,services,persistentvolumeclaims,persistentvolumes,\
        replicationcontrollers,deployments,statefulsets,replicasets,daemonsets,jobs,cronjobs,\
        poddisruptionbudgets,horizontalpodautoscalers";
    plane
        .kubectl(&format!("create clusterrole reader --verb=list --resource={resources}"))
        .succeeds();
    plane.kubectl("create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:default").succeeds();
    let may_list = "auth can-i list nodes --as system:serviceaccount:default:default";
    wait_until("the permission", || plane.kubectl(may_list).stdout == "yes\n");
    let kubeconfig = plane.service_account_kubeconfig("default", "default");
    let as_reader = |args: &str| {
        plane.run("drainable", &format!("{args} --kubeconfig {}", kubeconfig.display()), "")
    };

    let report = as_reader("check --cluster -n default -o json").succeeds().json();
    assert_eq!(report["unjudged"][0]["kind"], "Rollout", "{report}");
    let text = as_reader("check --cluster -n default").succeeds().stdout;
    assert!(text.contains("not judged: rollouts.argoproj.io"), "{text}");
    let forecast = as_reader("forecast --fail-on never").succeeds().stdout;
    assert!(forecast.starts_with("No: 2 of 2 nodes would not drain."), "{forecast}");
    assert!(forecast.contains("rollouts.argoproj.io"), "{forecast}");

    // Its pods still tell.
    deploy(
        plane,
        "canary",
        &custom(ARGO, "Rollout", "web", 1, json!({})),
        json!({"minAvailable": 1}),
    );
    let rules = loud_rules(&as_reader("check --cluster -n canary -o json"));
    assert_eq!(rules, ["pdb-too-tight".to_owned()].into());
}
