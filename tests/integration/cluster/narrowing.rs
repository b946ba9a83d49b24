//! `webhooks.skipOrdinaryPods` spares calls, and changes no answer.

mod later_webhook;
mod random;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::api::{Failure, collection, pod_path};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::HELM;
use crate::support::objects::{
    always_reviewed_pod, controlled_by, deployment, merged, pod, tolerating_cordon,
    unrelated_tolerations,
};
use crate::support::process::run;
use crate::support::server::Server;
use crate::support::{project_file, wait_until};

const ROUTES: [&str; 2] = ["mutate", "validate"];

// The conditions that the value adds.
const ONLY_PODS: &str = "only-pods";
const LACKS_TOLERATION: &str = "pod-lacks-a-default-toleration";
const NOT_ORDINARY: &str = "not-an-ordinary-pod";
const ALL_CONDITIONS: &[&str] = &[ONLY_PODS, LACKS_TOLERATION, NOT_ORDINARY];

/// What the chart renders for one set of values.
struct Rendered {
    policy_file: String,
    /// In the order of `ROUTES`.
    configurations: [Value; 2],
}

impl Rendered {
    fn new(values: &str, flags: &[&str]) -> Self {
        let mut helm = Command::new("helm");
        helm.args(["template", "drainable", "deploy/chart", "--namespace=drainable"])
            .args(["--kube-version=1.30.0", "--values=-"])
            .args(flags)
            .current_dir(project_file(""));
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&run(&mut helm, values).succeeds().stdout).unwrap();
        let find = |kind| objects.iter().find(|object| object["kind"] == kind).unwrap().clone();
        Self {
            policy_file: find("ConfigMap")["data"]["policy.yaml"].as_str().unwrap().to_owned(),
            configurations: ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
                .map(find),
        }
    }

    fn narrowing_conditions(&self) -> Vec<&str> {
        let conditions = self.configurations.iter().flat_map(|configuration| {
            configuration["webhooks"][0]["matchConditions"].as_array().unwrap()
        });
        let names = conditions.map(|condition| condition["name"].as_str().unwrap());
        names.filter(|name| ALL_CONDITIONS.contains(name)).collect()
    }
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn the_conditions_follow_the_policy() {
    let other_seconds = &[ONLY_PODS, NOT_ORDINARY][..];
    let templates = &[LACKS_TOLERATION, NOT_ORDINARY][..];
    let other_rule = &[ONLY_PODS, LACKS_TOLERATION][..];
    for (values, expected) in [
        ("policy: null", ALL_CONDITIONS),
        (
            "policy: {extends: null, rules: null, overrides: null, tolerations: null}",
            ALL_CONDITIONS,
        ),
        (
            "policy: {overrides: [{match: {}, rules: null, tolerations: {notReadySeconds: null}}]}",
            ALL_CONDITIONS,
        ),
        ("policy: {tolerations: {notReadySeconds: 300, templates: false}}", ALL_CONDITIONS),
        (
            "policy: {rules: {pdb-overlap: deny, bare-pod: off, local-storage: warn}}",
            ALL_CONDITIONS,
        ),
        ("policy: {tolerations: {notReadySeconds: 0}}", other_seconds),
        (
            "policy: {overrides: [{match: {}, tolerations: {unreachableSeconds: 60}}]}",
            other_seconds,
        ),
        ("policy: {tolerations: {templates: true}}", templates),
        ("policy: {overrides: [{match: {}, tolerations: {templates: true}}]}", templates),
        ("policy: {rules: {local-storage: deny}}", other_rule),
        ("policy: {overrides: [{match: {}, rules: {local-storage: deny}}]}", other_rule),
        ("webhooks: {skipOrdinaryPods: false}", &[]),
    ] {
        assert_eq!(Rendered::new(values, &[]).narrowing_conditions(), expected, "{values}");
    }
    for (flag, expected) in [
        ("--set=policy.tolerations.notReadySeconds=300", ALL_CONDITIONS),
        ("--set=policy.tolerations.notReadySeconds=0", other_seconds),
        ("--set=policy.rules.pdb-added-later=deny", other_rule),
        ("--set=policy.extends=added-later", &[]),
    ] {
        let rendered = Rendered::new("", &[flag, "--skip-schema-validation"]);
        assert_eq!(rendered.narrowing_conditions(), expected, "{flag}");
    }
}

/// The chart cannot read the profiles, so it assumes this of them.
#[test]
#[ignore = "needs helm: use tests/run"]
fn no_built_in_profile_needs_a_call_that_is_skipped() {
    let read = |path: &str| fs::read_to_string(project_file(path)).unwrap();
    let schema: Value = serde_json::from_str(&read("policies/schema.json")).unwrap();
    for profile in schema["definitions"]["Profile"]["enum"].as_array().unwrap() {
        let file = format!("policies/{}.yaml", profile.as_str().unwrap());
        let spelled_out: Value = serde_saphyr::from_str(&read(&file)).unwrap();
        for policy in [json!({"extends": profile}), spelled_out] {
            assert_eq!(
                Rendered::new(&json!({"policy": policy}).to_string(), &[]).narrowing_conditions(),
                ALL_CONDITIONS,
                "{file} does not agree with drainable.mayNarrow in _narrowing.tpl"
            );
        }
    }
}

fn dry_run(plane: &ControlPlane, namespace: &str, object: &Value) -> Result<Value, Failure> {
    plane.api.call("POST", &format!("{}?dryRun=All", collection(namespace, object)), object)
}

/// A chart's webhooks with a server of their own. They get only the objects that carry `label`.
struct Webhooks<'a> {
    plane: &'a ControlPlane,
    server: Server,
    label: String,
}

impl<'a> Webhooks<'a> {
    /// Returns once the API server calls both routes.
    fn start(plane: &'a ControlPlane, chart: &Rendered, label: String) -> Self {
        let policy_file = format!("{label}.yaml");
        fs::write(plane.path().join(&policy_file), &chart.policy_file).unwrap();
        // Under --cluster, the pods of made-up controllers would be exempt from denial.
        let server = Server::start(plane.path(), &["--policy", &policy_file]);
        for (route, mut configuration) in ROUTES.into_iter().zip(chart.configurations.clone()) {
            let url = format!("https://{}/{route}", server.address);
            configuration["metadata"]["name"] = json!(label);
            let entry = &mut configuration["webhooks"][0];
            entry["clientConfig"] = json!({"url": url, "caBundle": STANDARD.encode(&server.ca)});
            entry["objectSelector"] = json!({"matchLabels": {"webhooks": label}});
            // Ignore would hide an expression that fails.
            entry["failurePolicy"] = json!("Fail");
            entry["timeoutSeconds"] = json!(30);
            plane.api.create("", &configuration);
        }
        let webhooks = Self { plane, server, label };
        wait_until("the API server to call both routes", || {
            let _ = webhooks.create("default", &always_reviewed_pod());
            ROUTES.iter().all(|route| webhooks.reviews(&[("route", route)]) > 0.0)
        });
        webhooks
    }

    /// Returns the object less the metadata that differs between any two writes, or the refusal.
    fn create(&self, namespace: &str, object: &Value) -> Result<Value, Failure> {
        let label = json!({"metadata": {"labels": {"webhooks": self.label}}});
        let returned = dry_run(self.plane, namespace, &merged(object.clone(), label))?;
        let varying = json!({"uid": null, "creationTimestamp": null, "managedFields": null, "labels": {"webhooks": null}});
        Ok(merged(returned, json!({"metadata": varying})))
    }

    fn reviews(&self, labels: &[(&str, &str)]) -> f64 {
        self.server.metric("reviews_total", labels)
    }

    /// Starts to count the reviews that have `labels`. The closure gives the count so far.
    fn count_reviews(&self, labels: &[(&'static str, &'static str)]) -> impl Fn() -> f64 + use<'_> {
        let (before, labels) = (self.reviews(labels), labels.to_vec());
        move || self.reviews(&labels) - before
    }
}

/// Compares random writes with and without the conditions, under the policy of each seed.
fn assert_answers_are_the_same(plane: &ControlPlane, seeds: Range<u64>) {
    const WRITES_PER_POLICY: usize = 32;
    random::NAMESPACES.iter().for_each(|namespace| plane.add_namespace(namespace));
    // Without the conditions, only the policy file depends on the policy.
    let mut unnarrowed = Rendered::new("webhooks: {skipOrdinaryPods: false}", &[]);
    let mut totals = BTreeMap::<String, f64>::new();
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let policy = random::policy(rng);
        let chart = Rendered::new(&json!({"policy": policy}).to_string(), &[]);
        unnarrowed.policy_file.clone_from(&chart.policy_file);
        let narrowed = Webhooks::start(plane, &chart, format!("narrowed-{seed}"));
        let every_call = Webhooks::start(plane, &unnarrowed, format!("every-call-{seed}"));
        let count_both =
            |labels: &[_]| [&narrowed, &every_call].map(|side| side.count_reviews(labels));
        let outcomes = ["patched", "warned", "denied"]
            .map(|outcome| (outcome, count_both(&[("outcome", outcome)])));
        let pod_calls =
            ROUTES.map(|route| (route, count_both(&[("route", route), ("kind", "Pod")])));

        for _ in 0..WRITES_PER_POLICY {
            let namespace = rng.choice(random::NAMESPACES).unwrap();
            let object = random::object(rng);
            let case = format!("seed {seed}, policy {policy}, in {namespace}: {object}");
            let expected = every_call.create(namespace, &object);
            assert_eq!(narrowed.create(namespace, &object), expected, "{case}");
            // An invalid object or a failed call would be the same both ways, and prove nothing.
            if let Err((_, message)) = expected {
                assert!(message.contains("denied the request: ["), "{message}: {case}");
            }
        }

        // Warnings are not in the returned object, so this is what shows a lost one.
        for (outcome, [count, expected]) in outcomes {
            assert_eq!(count(), expected(), "{outcome}: seed {seed}, policy {policy}");
            *totals.entry(outcome.to_owned()).or_default() += count();
        }
        for (route, [made, all]) in pod_calls {
            *totals.entry(format!("pods that skipped /{route}")).or_default() += all() - made();
        }
    }
    println!("{totals:?}");
    assert!(totals.values().all(|&total| total >= 10.0), "too few to prove much: {totals:?}");
}

/// Under the default policy, how many tolerations a pod ends up with when a later webhook removes
/// them all: for a pod that was sent with none, and for one that needed no patch.
fn tolerations_after_a_later_webhook(plane: &ControlPlane) -> [usize; 2] {
    let _later = later_webhook::start(&plane.api);
    // The API server loads configurations in order, so this waits for that one too.
    let webhooks = Webhooks::start(plane, &Rendered::new("", &[]), "earlier".to_owned());
    let label = json!({"metadata": {"labels": {later_webhook::LABEL: "true"}}});
    [json!([]), json!([{"operator": "Exists", "effect": "NoExecute"}])].map(|tolerations| {
        let pod = merged(pod("web", json!({"tolerations": tolerations})), label.clone());
        let returned = webhooks.create("default", &pod).unwrap();
        returned["spec"]["tolerations"].as_array().map_or(0, Vec::len)
    })
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn answers_are_the_same_on_a_stock_cluster() {
    let plane = ControlPlane::start(&Options::default());
    assert_answers_are_the_same(&plane, 0..12);
    assert_eq!(tolerations_after_a_later_webhook(&plane), [2, 2]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn answers_are_the_same_without_the_default_tolerations_plugin() {
    let flags = &["--disable-admission-plugins=DefaultTolerationSeconds"];
    let plane = ControlPlane::start(&Options { api_server_flags: flags, ..Options::default() });
    assert_answers_are_the_same(&plane, 12..24);
    // The one difference, which docs/operations.md states: a skipped webhook is not reinvoked.
    assert_eq!(tolerations_after_a_later_webhook(&plane), [2, 0]);
}

#[track_caller]
fn assert_needs_the_webhook(result: Result<Value, Failure>) {
    let (_, message) = result.map(drop).unwrap_err();
    assert!(message.contains("failed calling webhook"), "{message:.500}");
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_drained_pod_is_replaced_while_the_webhook_is_down_and_fails_closed() {
    let plane = ControlPlane::with_nodes(2);
    plane.api.create("default", &deployment("web", 1, json!({})));
    let drained = plane.wait_for_ready_pods("default", 1).remove(0);
    // No replica is ever started.
    plane.run("helm", &format!("{HELM} --set webhooks.failClosed=true"), "").succeeds();
    wait_until("validation to fail closed", || {
        dry_run(&plane, "default", &pod("bare", json!({}))).is_err()
    });

    let node = drained["spec"]["nodeName"].as_str().unwrap();
    plane.kubectl(&format!("drain {node} --pod-selector=app=web --timeout=60s")).succeeds();
    let replacement = plane.wait_for_ready_pods("default", 1).remove(0);
    assert_ne!(replacement["spec"]["nodeName"], node);

    let owners =
        json!({"metadata": {"ownerReferences": replacement["metadata"]["ownerReferences"]}});
    let sibling = |spec| merged(pod("sibling", spec), owners.clone());
    dry_run(&plane, "default", &sibling(json!({}))).unwrap();
    assert_needs_the_webhook(dry_run(&plane, "default", &sibling(tolerating_cordon())));

    let add_toleration = |key: &str| {
        let mut tolerations = replacement["spec"]["tolerations"].as_array().unwrap().clone();
        tolerations.push(json!({"key": key}));
        let patch = json!({"spec": {"tolerations": tolerations}});
        plane.api.call("PATCH", &format!("{}?dryRun=All", pod_path(&replacement)), &patch)
    };
    add_toleration("dedicated").unwrap();
    assert_needs_the_webhook(add_toleration("node.kubernetes.io/unschedulable"));

    assert_no_expression_fails_on_huge_objects(&plane);
}

/// With the webhook down, a call is refused with one message, and a failed expression with another.
fn assert_no_expression_fails_on_huge_objects(plane: &ControlPlane) {
    let controllers_pod = |spec| controlled_by("apps/v1", "ReplicaSet", pod("huge", spec));
    let many_tolerations = controllers_pod(unrelated_tolerations(50_000));
    let mut many_owners = controllers_pod(json!({}));
    let owner =
        |uid: u32| json!({"apiVersion": "v1", "kind": "A", "name": "a", "uid": uid.to_string()});
    many_owners["metadata"]["ownerReferences"].as_array_mut().unwrap().extend((0..100).map(owner));
    let long_version = "v".repeat(2_900_000);
    for object in [
        &many_tolerations,
        &many_owners,
        &controlled_by(&long_version, "ReplicaSet", pod("huge", json!({}))),
        &controlled_by(&long_version, "Deployment", deployment("huge", 1, json!({}))),
    ] {
        assert_needs_the_webhook(dry_run(plane, "default", object));
    }

    // Under Ignore, an expression that fails would go unnoticed.
    let patch = json!({"webhooks": [{"name": "mutate.drainable.io", "failurePolicy": "Fail"}]});
    plane.kubectl(&format!("patch mutatingwebhookconfiguration drainable -p {patch}")).succeeds();
    wait_until("mutation to fail closed", || {
        dry_run(plane, "default", &always_reviewed_pod())
            .is_err_and(|(_, message)| message.contains("mutate.drainable.io"))
    });
    assert_needs_the_webhook(dry_run(plane, "default", &many_tolerations));
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_shutdown_delay_gets_its_calls_and_a_jobs_pod_makes_none() {
    let plane = ControlPlane::start(&Options::default());
    let values =
        "policy: {overrides: [{match: {namespaces: [default]}, shutdownDelaySeconds: 40}]}";
    let webhooks = Webhooks::start(&plane, &Rendered::new(values, &[]), "delay".to_owned());
    let container = json!({"name": "app", "image": "app", "ports": [{"containerPort": 80}]});
    let serving = pod("web", json!({"containers": [container]}));
    let spec = webhooks.create("default", &serving).unwrap()["spec"].take();
    assert_eq!(spec["containers"][0]["lifecycle"], json!({"preStop": {"sleep": {"seconds": 40}}}));
    assert_eq!(spec["terminationGracePeriodSeconds"], 70);

    let calls = webhooks.count_reviews(&[("route", "mutate")]);
    webhooks
        .create("default", &merged(serving, json!({"spec": {"restartPolicy": "Never"}})))
        .unwrap();
    assert_eq!(calls(), 0.0);
}
