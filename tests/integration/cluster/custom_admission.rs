//! Workloads that are custom resources, under the shipped service account.
//!
//! No operator runs here, so the tests write what it would. Scenarios share control planes,
//! which are slow to start.

use serde_json::{Value, json};

use crate::support::api::{Failure, collection, has_condition, name, object_path};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::{HELM, Installation};
use crate::support::objects::{
    autoscaler, budget, controlled_by, custom_resource_definition, deployment, merged, object, pod,
    tolerating_cordon, workload,
};
use crate::support::process::Outcome;
use crate::support::{policy, wait_until};

const TOO_TIGHT: &str = "pdb-too-tight";
const TOLERATES_CORDON: &str = "tolerates-cordon";
const ARGO: &str = "argoproj.io/v1alpha1";
const KRUISE: &str = "apps.kruise.io/v1beta1";
const EXAMPLE: &str = "example.com/v1";

/// Installs a CRD with `/scale`, and returns once it is served.
pub fn define(plane: &ControlPlane, api_version: &str, kind: &str) {
    const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let scale =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let definition =
        custom_resource_definition(api_version, kind, json!({"subresources": {"scale": scale}}));
    plane.api.call("POST", DEFINITIONS, &definition).unwrap();
    let path = format!("{DEFINITIONS}/{}", name(&definition));
    wait_until("the CRD", || has_condition(&plane.api.get(&path), "Established", "True"));
}

/// A custom resource with a Deployment's fields, whose pods have the label `app: name`.
pub fn custom(api_version: &str, kind: &str, name: &str, replicas: usize, extra: Value) -> Value {
    merged(deployment(name, replicas, extra), json!({"apiVersion": api_version, "kind": kind}))
}

fn declaration(kind: &str) -> Value {
    json!({"group": "example.com", "kind": kind, "size": "spec.replicas", "template": "spec.template"})
}

fn keep_one(app: &str) -> Value {
    budget(app, app, json!({"minAvailable": 1}))
}

/// Returns once the cache has the write.
fn store(plane: &ControlPlane, webhook: &Installation, object: &Value) -> Outcome {
    let outcome = plane.apply("default", object).succeeds();
    webhook.wait_for_cache(&outcome.json());
    outcome
}

fn is_in_state(webhook: &Installation, kind: &str, state: &str) -> bool {
    webhook.replicas[0].metric("cache_state", &[("kind", kind), ("state", state)]) == 1.0
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn rollouts_are_reviewed_like_deployments() {
    let plane = ControlPlane::start(&Options::default());
    define(&plane, ARGO, "Rollout");
    let mut webhook = Installation::running(&plane, "");
    a_rollouts_size_counts_against_its_budget(&plane, &webhook);
    only_a_new_rollout_is_denied(&plane, &webhook);
    a_borrowed_template_runs_at_the_rollouts_size(&plane, &webhook);
    the_first_releases_role_still_serves_deployments(&plane, &mut webhook);
}

fn a_rollouts_size_counts_against_its_budget(plane: &ControlPlane, webhook: &Installation) {
    let web = |replicas| custom(ARGO, "Rollout", "web", replicas, json!({}));
    store(plane, webhook, &keep_one("web")).passes_silently();
    store(plane, webhook, &web(1)).warns(TOO_TIGHT, &["PodDisruptionBudget web"]);
    store(plane, webhook, &web(2)).passes_silently();
    plane.kubectl("scale rollout web --replicas=1").warns(TOO_TIGHT, &["PodDisruptionBudget web"]);
    webhook.wait_for_cache(&plane.api.get(&object_path("default", &web(1))));

    let touch_budget =
        || plane.kubectl(r#"patch pdb web -p {"spec":{"minAvailable":"50%"}} --dry-run=server"#);
    touch_budget().warns(TOO_TIGHT, &["Rollout web"]);
    let target = json!({"spec": {"scaleTargetRef": {"apiVersion": ARGO, "kind": "Rollout"}}});
    store(plane, webhook, &merged(autoscaler("web", "web", 2), target)).passes_silently();
    touch_budget().passes_silently();
}

fn a_borrowed_template_runs_at_the_rollouts_size(plane: &ControlPlane, webhook: &Installation) {
    let rollout = |replicas: usize| {
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "lender"});
        object(ARGO, "Rollout", "borrower", json!({"replicas": replicas, "workloadRef": reference}))
    };
    store(plane, webhook, &deployment("lender", 0, json!({}))).passes_silently();
    store(plane, webhook, &keep_one("lender")).passes_silently();
    store(plane, webhook, &rollout(1)).warns(TOO_TIGHT, &["PodDisruptionBudget lender"]);
    store(plane, webhook, &rollout(2)).passes_silently();
}

fn only_a_new_rollout_is_denied(plane: &ControlPlane, webhook: &Installation) {
    let violating = |name, hostname: &str| {
        let spec = merged(tolerating_cordon(), json!({"hostname": hostname}));
        custom(ARGO, "Rollout", name, 2, spec)
    };
    store(plane, webhook, &keep_one("old")).passes_silently();
    store(plane, webhook, &violating("old", "first")).warns(TOLERATES_CORDON, &[]);

    webhook.change_policy(&policy("extends: strict"));
    plane
        .apply("default", &violating("new", "first"))
        .is_rejected(TOLERATES_CORDON, &["spec.template.spec.tolerations[0]"]);
    let update = store(plane, webhook, &violating("old", "second"));
    let rollout = update.json();
    update.warns(TOLERATES_CORDON, &[]);

    let labels = json!({"app": "old", "rollouts-pod-template-hash": "abc"});
    let revision = workload("ReplicaSet", "old-abc", 2, labels, tolerating_cordon());
    let revision = store(plane, webhook, &made_by(&rollout, revision)).passes_silently().json();
    let template = &revision["spec"]["template"];
    let replica = merged(pod("old-abc-1", json!({})), template.clone());
    plane.apply("default", &made_by(&revision, replica)).succeeds();
    assert_eq!(webhook.replicas[0].wait_for_log("admitted a pod")["rules"], TOLERATES_CORDON);

    // A stored Rollout is excused only for the violations that it had.
    plane
        .apply("default", &custom(ARGO, "Rollout", "web", 2, tolerating_cordon()))
        .is_rejected(TOLERATES_CORDON, &[]);
    webhook.change_policy(&policy(""));
}

pub fn made_by(owner: &Value, object: Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": name(owner), "uid": owner["metadata"]["uid"], "controller": true,
    });
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

fn the_first_releases_role_still_serves_deployments(
    plane: &ControlPlane,
    webhook: &mut Installation,
) {
    fn watch(group: &str, resources: &[&str]) -> Value {
        json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]})
    }
    let rules = json!({"rules": [
        watch("", &["namespaces", "replicationcontrollers"]),
        watch("apps", &["deployments", "statefulsets", "replicasets", "daemonsets"]),
        watch("batch", &["jobs", "cronjobs"]),
        watch("policy", &["poddisruptionbudgets"]),
        watch("autoscaling", &["horizontalpodautoscalers"]),
        watch("keda.sh", &["scaledobjects"]),
        watch("apps.openshift.io", &["deploymentconfigs"]),
        {
            "apiGroups": ["admissionregistration.k8s.io"],
            "resources": ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
            "resourceNames": ["drainable"], "verbs": ["get", "patch"],
        },
    ]});
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/drainable";
    plane.api.call("PATCH", role, &rules).unwrap();
    let may_list =
        "auth can-i list rollouts.argoproj.io --as system:serviceaccount:drainable:drainable";
    wait_until("the permission to go", || plane.kubectl(may_list).stdout == "no\n");
    // An open watch outlives its permission.
    webhook.replicas.clear();
    webhook.start_replicas(1);
    assert!(is_in_state(webhook, "Rollout", "forbidden"));
    assert!(is_in_state(webhook, "CloneSet", "absent"));

    store(plane, webhook, &keep_one("shop")).passes_silently();
    store(plane, webhook, &deployment("shop", 1, json!({})))
        .warns(TOO_TIGHT, &["PodDisruptionBudget shop"]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn kinds_in_the_charts_values_are_watched_and_reviewed() {
    let plane = ControlPlane::start(&Options::default());
    for kind in ["Widget", "Gadget", "Cluster", "Pod", "Service"] {
        define(&plane, EXAMPLE, kind);
    }
    define(&plane, KRUISE, "StatefulSet");
    let install = |workloads: &[Value]| {
        let values = format!("policy.workloads={},webhooks.failClosed=true", json!(workloads));
        plane.run("helm", &format!("{HELM} --set-json {values}"), "").succeeds();
    };
    // The last three share their names with kinds in other groups.
    let mut workloads = ["Widget", "Cluster", "Pod", "Service"].map(declaration).to_vec();
    let stored_before = [(EXAMPLE, "Pod"), (EXAMPLE, "Service"), (KRUISE, "StatefulSet")]
        .map(|(api_version, kind)| plane.api.create("default", &bare(api_version, kind, "old")));
    install(&workloads);
    only_creation_needs_the_webhook(&plane, &stored_before);

    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.start_replicas(1);
    no_condition_fails_or_skips(&plane, &webhook, &stored_before);
    assert!(is_in_state(&webhook, "Cluster.example.com", "current"));
    assert!(is_in_state(&webhook, "Cluster.postgresql.cnpg.io", "absent"));
    store(&plane, &webhook, &custom(EXAMPLE, "Widget", "web", 2, json!({}))).passes_silently();
    store(&plane, &webhook, &keep_one("web")).passes_silently();
    plane.kubectl("scale widget web --replicas=1").warns(TOO_TIGHT, &["PodDisruptionBudget web"]);

    // This one has its fields outside `spec`.
    workloads.push(merged(declaration("Gadget"), json!({"size": "size", "template": "template"})));
    let gadget = |size: usize| {
        let template = json!({"metadata": {"labels": {"app": "tool"}}});
        merged(bare(EXAMPLE, "Gadget", "tool"), json!({"size": size, "template": template}))
    };
    plane.api.create("default", &gadget(1));
    plane.dry_run("default", &keep_one("tool")).passes_silently();
    install(&workloads);
    webhook.change_policy(&webhook.stored_policy());
    wait_until("the new kind to be watched", || {
        is_in_state(&webhook, "Gadget", "current") && webhook.replicas[0].cache_is_current()
    });
    store(&plane, &webhook, &keep_one("tool")).warns(TOO_TIGHT, &["Gadget tool"]);
    let resize =
        |size| plane.kubectl(&format!("patch gadget tool --type=merge -p {}", gadget(size)));
    resize(2).passes_silently();
    resize(1).warns(TOO_TIGHT, &["PodDisruptionBudget tool"]);
}

/// It has no `spec`, labels or annotations.
fn bare(api_version: &str, kind: &str, name: &str) -> Value {
    merged(object(api_version, kind, name, json!({})), json!({"spec": null}))
}

fn try_to_create(plane: &ControlPlane, object: &Value) -> Result<Value, Failure> {
    plane.api.call("POST", &format!("{}?dryRun=All", collection("default", object)), object)
}

fn assert_patch_is_admitted(
    plane: &ControlPlane,
    stored: &Value,
    subresource: &str,
    patch: &Value,
) {
    let path = format!("{}{subresource}?dryRun=All", object_path("default", stored));
    plane.api.call("PATCH", &path, patch).unwrap();
}

/// The webhook is down, and fails closed.
fn only_creation_needs_the_webhook(plane: &ControlPlane, stored: &[Value]) {
    let needs_the_webhook = |object: &Value| {
        try_to_create(plane, object)
            .is_err_and(|(_, message)| message.contains("failed calling webhook"))
    };
    wait_until("validation to fail closed", || needs_the_webhook(&bare(EXAMPLE, "Widget", "new")));
    for object in stored {
        assert_patch_is_admitted(plane, object, "", &json!({"spec": {"paused": true}}));
        assert_patch_is_admitted(plane, object, "/scale", &json!({"spec": {"replicas": 3}}));
    }

    let child = |api_version, owner_kind, kind| {
        controlled_by(api_version, owner_kind, workload(kind, "child", 1, json!({}), json!({})))
    };
    try_to_create(plane, &child(ARGO, "Rollout", "ReplicaSet")).unwrap();
    try_to_create(plane, &child(EXAMPLE, "Widget", "StatefulSet")).unwrap();
    // The webhook judges these by themselves.
    assert!(needs_the_webhook(&child(EXAMPLE, "Widget", "Job")));
    assert!(needs_the_webhook(&child(EXAMPLE, "Widget", "Pod")));
    assert!(needs_the_webhook(&child("other.example.com/v1", "Widget", "StatefulSet")));
}

/// Under `failurePolicy: Ignore`, only the count of reviews shows that an expression has failed.
fn no_condition_fails_or_skips(plane: &ControlPlane, webhook: &Installation, stored: &[Value]) {
    let reviews = || webhook.replicas[0].metric("reviews_total", &[("route", "validate")]);
    for object in stored {
        let (api_version, kind) = (&object["apiVersion"], &object["kind"]);
        let new = bare(api_version.as_str().unwrap(), kind.as_str().unwrap(), "new");
        let before = reviews();
        try_to_create(plane, &new).unwrap();
        // A pod with one of these owners would be skipped.
        for owner_kind in ["ReplicaSet", "DaemonSet"] {
            try_to_create(plane, &controlled_by("apps/v1", owner_kind, new.clone())).unwrap();
        }
        assert_patch_is_admitted(
            plane,
            object,
            "",
            &json!({"metadata": {"labels": {"team": "a"}}}),
        );
        assert_patch_is_admitted(plane, object, "", &json!({"spec": {"replicas": 3}}));
        assert_patch_is_admitted(plane, object, "/scale", &json!({"spec": {"replicas": 3}}));
        assert_eq!(reviews() - before, 6.0, "{api_version} {kind}");
    }
}
