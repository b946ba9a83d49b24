//! Mutation and one-object validation, through kubectl.

use serde_json::{Value, json};

use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::Installation;
use crate::support::objects::{budget, deployment, merged, pod, tolerating_cordon, workload};
use crate::support::{policy, wait_until};

const SIXTY_IN_PROD: &str = "overrides:
  - match: {namespaces: ['prod-*']}
    tolerations: {unreachableSeconds: 60, templates: true}";

/// The seconds of the not-ready and unreachable tolerations, in order, and of nothing else.
fn seconds(spec: &Value) -> Vec<u64> {
    let entries = spec["tolerations"].as_array().into_iter().flatten();
    let keys =
        ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].into_iter().cycle();
    entries
        .zip(keys)
        .inspect(|(entry, key)| assert_eq!(entry["key"], *key))
        .map(|(toleration, _)| toleration["tolerationSeconds"].as_u64().unwrap())
        .collect()
}

fn assert_pods_get_their_tolerations(plane: &ControlPlane) {
    plane.add_namespace("prod-eu");
    for (namespace, expected) in [("default", [300, 300]), ("prod-eu", [300, 60])] {
        let returned = plane.dry_run(namespace, &pod("web", json!({}))).passes_silently().json();
        assert_eq!(seconds(&returned["spec"]), expected, "{namespace}");
        assert!(plane.api.pods(namespace).is_empty());
    }
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_webhook_adds_tolerations_where_the_api_server_does_not() {
    let flags = &["--disable-admission-plugins=DefaultTolerationSeconds"];
    let plane = ControlPlane::start(&Options { api_server_flags: flags, ..Options::default() });
    assert!(seconds(&plane.dry_run("default", &pod("web", json!({}))).json()["spec"]).is_empty());
    let _webhook = Installation::running(&plane, SIXTY_IN_PROD);
    assert_pods_get_their_tolerations(&plane);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_webhook_adds_no_duplicates_and_starts_no_rollout() {
    let plane = ControlPlane::start(&Options::default());
    plane.add_namespace("prod-eu");
    plane.apply("prod-eu", &deployment("old", 2, json!({}))).succeeds();
    let _webhook = Installation::running(&plane, SIXTY_IN_PROD);
    assert_pods_get_their_tolerations(&plane);

    let template_seconds = |namespace, object: &Value| {
        seconds(&plane.apply(namespace, object).succeeds().json()["spec"]["template"]["spec"])
    };
    assert_eq!(template_seconds("default", &deployment("new", 2, json!({}))), [0; 0]);
    assert_eq!(template_seconds("prod-eu", &deployment("new", 2, json!({}))), [300, 60]);
    assert_eq!(template_seconds("prod-eu", &deployment("old", 3, json!({}))), [0; 0]);
    assert_eq!(
        template_seconds("prod-eu", &deployment("old", 3, json!({"hostname": "a"}))),
        [300, 60]
    );

    // The manifest lacks the tolerations, and replacing with it must not change the template.
    let stored = plane.api.get("/apis/apps/v1/namespaces/prod-eu/deployments/new");
    let manifest = deployment("new", 2, json!({})).to_string();
    let replaced =
        plane.run("kubectl", "replace -n prod-eu -o json -f -", manifest).succeeds().json();
    assert_eq!(replaced["spec"]["template"], stored["spec"]["template"]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn operators_may_not_tolerate_the_cordon() {
    const NAMESPACE: &str = "openshift-widgets";
    const RULE: &str = "operator-tolerates-cordon";
    let plane = ControlPlane::with_nodes(2);
    plane.add_namespace(NAMESPACE);
    let mut webhook = Installation::running(&plane, "");
    let key = "node.kubernetes.io/unschedulable";
    let control_plane = json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"});
    for (spelling, fix) in [
        (json!({"operator": "Exists"}), "Fix: name the key"),
        (json!({"operator": "Exists", "effect": "NoSchedule"}), "Fix: name the key"),
        (json!({"key": key, "operator": "Exists"}), "Fix: remove"),
        (json!({"key": key, "operator": "Exists", "effect": "NoSchedule"}), "Fix: remove"),
        (
            json!({"key": key, "operator": "Equal", "value": "", "effect": "NoSchedule"}),
            "Fix: remove",
        ),
        (json!({"key": key}), "Fix: remove"),
    ] {
        let spec = json!({"tolerations": [control_plane, spelling]});
        plane
            .apply(NAMESPACE, &pod("a", spec.clone()))
            .is_rejected(RULE, &[" spec.tolerations[1]", fix]);
        plane
            .apply(NAMESPACE, &deployment("a", 1, spec))
            .is_rejected(RULE, &["spec.template.spec.tolerations[1]", fix]);
    }
    plane.dry_run("default", &pod("a", tolerating_cordon())).warns("tolerates-cordon", &[]);

    let harmless = json!({"tolerations": [control_plane]});
    let blanket = json!({"tolerations": [{"operator": "Exists"}]});
    for object in [
        pod("bare", harmless.clone()),
        deployment("operator", 1, harmless),
        workload("DaemonSet", "agent", 0, json!({}), blanket.clone()),
        workload("Job", "installer", 1, json!({}), blanket),
    ] {
        plane.apply(NAMESPACE, &object).passes_silently();
    }
    plane.wait_for_ready_pods(NAMESPACE, 5);

    // A running Pod has a nodeName, and is movable all the same.
    let addition = json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"key": key}}]);
    plane
        .kubectl(&format!("patch pod bare -n {NAMESPACE} --type=json -p {addition}"))
        .is_rejected(RULE, &[]);

    let mut replica = webhook.replicas.remove(0);
    let denial = replica.wait_for_log("denied");
    assert_eq!(
        [&denial["object"], &denial["user"], &denial["rules"]],
        ["Pod openshift-widgets/a", "admin", RULE]
    );
    assert_eq!(replica.metric("findings_total", &[("rule", RULE), ("level", "deny")]), 13.0);
    replica.process.signal("INT");
    assert_eq!(replica.process.wait(), 0);
    plane.apply(NAMESPACE, &pod("unreviewed", tolerating_cordon())).passes_silently();
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn shut_budgets_warn_or_are_refused_but_can_always_be_repaired() {
    const RULE: &str = "pdb-allows-no-disruption";
    let plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, "");
    let shut = |name| budget(name, name, json!({"minAvailable": "100%"}));
    for name in ["repaired", "deleted"] {
        plane
            .apply("default", &shut(name))
            .warns(RULE, &["spec.minAvailable", "Fix: set maxUnavailable: 1"]);
    }

    webhook.change_policy(
        &std::fs::read_to_string(crate::support::project_file("policies/strict.yaml")).unwrap(),
    );
    plane.apply("default", &shut("new")).is_rejected(RULE, &["spec.minAvailable"]);
    plane.kubectl("label pdb repaired team=a").warns(RULE, &[]);
    plane
        .apply("default", &budget("repaired", "others", json!({"minAvailable": "100%"})))
        .is_rejected(RULE, &[]);
    plane
        .apply("default", &budget("repaired", "repaired", json!({"maxUnavailable": 1})))
        .passes_silently();
    plane.kubectl("delete pdb deleted").passes_silently();

    plane.add_namespace("openshift-etcd");
    let owned_by = |api_version, kind| json!({"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "controller": true}]});
    for (namespace, name, metadata) in [
        ("default", "db-primary", owned_by("postgresql.cnpg.io/v1", "Cluster")),
        ("default", "rook-ceph-osd-host-a", owned_by("ceph.rook.io/v1", "CephCluster")),
        ("default", "rook-ceph-mon-pdb", json!({})),
        ("default", "instance-manager-1f3a", json!({})),
        (
            "default",
            "kubevirt-disruption-budget-x",
            owned_by("kubevirt.io/v1", "VirtualMachineInstance"),
        ),
        ("default", "events-kafka", json!({"labels": {"strimzi.io/cluster": "events"}})),
        ("openshift-etcd", "etcd-guard-pdb", json!({})),
    ] {
        let object =
            merged(budget(name, "a", json!({"maxUnavailable": 0})), json!({"metadata": metadata}));
        plane.dry_run(namespace, &object).passes_silently();
    }

    webhook.change_policy(&policy("extends: audit"));
    plane
        .dry_run("openshift-etcd", &pod("a", tolerating_cordon()))
        .warns("operator-tolerates-cordon", &[]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn irrelevant_writes_never_reach_the_webhook() {
    let plane = ControlPlane::with_nodes(2);
    let webhook = Installation::running(&plane, "");
    let reviews = |kind| webhook.replicas[0].metric("reviews_total", &[("kind", kind)]);
    plane.apply("default", &deployment("web", 1, json!({}))).succeeds();
    plane.apply("default", &budget("web", "web", json!({"maxUnavailable": 1}))).succeeds();
    let web = plane.wait_for_ready_pods("default", 1).remove(0);
    let before = [reviews("Pod"), reviews("PodDisruptionBudget")];

    plane.kubectl("label pods --all team=a").succeeds();
    plane.apply("default", &workload("DaemonSet", "agent", 0, json!({}), json!({}))).succeeds();
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "a"}}});
    plane
        .apply("default", &merged(pod("static", json!({"nodeName": "node-1"})), mirror))
        .succeeds();
    plane.kubectl("create service clusterip web --tcp=80").succeeds();
    plane.wait_for_ready_pods("default", 4);
    wait_until("the eviction to be allowed", || plane.api.evict(&web, "?dryRun=All").is_ok());
    plane.kubectl("delete pdb web").succeeds();
    plane.add_namespace("drainable");
    plane
        .dry_run("drainable", &budget("drainable", "a", json!({"maxUnavailable": 0})))
        .passes_silently();

    assert_eq!([reviews("Pod"), reviews("PodDisruptionBudget")], before);
    assert_eq!([reviews("ReplicaSet"), reviews("Service"), reviews("DaemonSet")], [0.0, 0.0, 1.0]);
}
