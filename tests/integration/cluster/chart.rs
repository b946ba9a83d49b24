//! What the chart renders. These need only helm.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::objects::merged;
use crate::support::process::{Outcome, drainable, run};
use crate::support::project_file;

pub(super) fn template(values: &str) -> Outcome {
    template_with(["--set", values])
}

fn template_with(flags: [&str; 2]) -> Outcome {
    let args =
        ["template", "drainable", "deploy/chart", "--namespace=drainable", "--kube-version=1.34.0"];
    run(Command::new("helm").args(args).args(flags).current_dir(project_file("")), "")
}

pub(super) fn objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn install_yaml_is_current() {
    // Its users edit the policy's ConfigMap by hand, which the match conditions cannot follow.
    let values = "createNamespace=true,webhooks.skipOrdinaryPods=false";
    let rendered = template(values).succeeds().stdout;
    let path = project_file("deploy/install.yaml");
    if std::env::var_os("UPDATE").is_some() {
        let header = "# Rendered from deploy/chart by `UPDATE=1 tests/run`. Set the image before you apply it.\n";
        std::fs::write(&path, format!("{header}{rendered}")).unwrap();
    }
    // Helm's versions differ in order and blank lines.
    let sorted = |text: &str| objects(text).iter().map(Value::to_string).collect::<BTreeSet<_>>();
    assert!(
        sorted(&std::fs::read_to_string(path).unwrap()) == sorted(&rendered),
        "run `UPDATE=1 tests/run`"
    );
    assert!(rendered.contains(&format!("drainable:{}", env!("CARGO_PKG_VERSION"))));
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn every_mode_passes_the_strict_policy_and_only_one_may_write() {
    for (values, may_write, marker) in [
        ("certificates.mode=managed", true, "--tls-secret=drainable/drainable-tls"),
        (
            "certificates.mode=certManager",
            false,
            "cert-manager.io/inject-ca-from: drainable/drainable",
        ),
        ("certificates.mode=openshift", false, "serving-cert-secret-name: drainable-tls"),
        (
            "certificates.mode=existing,certificates.secretName=mine,certificates.caBundle=PEM",
            false,
            "caBundle: UEVN",
        ),
        ("certificates.clientCaConfigMap=ca,listenAddress=[::]", true, "--client-ca="),
        (
            "monitoring.serviceMonitor=true,monitoring.alertRules=true,monitoring.labels.a=b",
            true,
            "kind: PrometheusRule",
        ),
    ] {
        let rendered = template(values).succeeds().stdout;
        assert!(rendered.contains(marker), "{values}");
        assert_eq!(rendered.contains("caBundle:"), values.contains("existing"), "{values}");
        let mut check = drainable(["check", "-", "--fail-on=note", "--policy"]);
        run(check.arg(project_file("policies/strict.yaml")), &rendered).succeeds();

        let all = objects(&rendered);
        let rules = all.iter().filter_map(|object| object["rules"].as_array()).flatten();
        let beyond_watching: Vec<_> =
            rules.filter(|rule| rule["verbs"] != json!(["list", "watch"])).collect();
        assert_eq!(!beyond_watching.is_empty(), may_write, "{values}");
        assert!(beyond_watching.iter().all(|rule| rule["resourceNames"].is_array()));
    }
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn mistaken_values_are_refused() {
    for (values, cause) in [
        ("replica=3", "replica"),
        ("policy.rules.pdb-overlap=warning", "pdb-overlap"),
        ("policy.rules.pdb-to-tight=deny", "pdb-to-tight"),
        ("policy.overrides[0].match.namespace=shop", "namespace"),
        ("certificates.mode=existing", "needs certificates."),
    ] {
        let outcome = template(values);
        assert!(outcome.status != 0 && outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn a_policy_in_the_values_is_one_that_the_binary_loads() {
    let values = "policy.rules.pdb-too-tight=false,policy.overrides[0].match.namespaces={shop},\
        policy.overrides[0].tolerations.notReadySeconds=60";
    let rendered = objects(&template(values).succeeds().stdout);
    let policy = rendered.iter().find_map(|object| object["data"]["policy.yaml"].as_str()).unwrap();
    let mut check = drainable(["check", "--policy=/dev/stdin"]);
    run(check.arg(project_file("tests/fixtures/shop.yaml")), policy).succeeds();
}

/// A sound entry of `workloads`, with `changes` merged into it.
fn widget(changes: Value) -> Value {
    let sound = json!({"group": "example.com", "kind": "Widget", "size": "spec.replicas", "template": "spec.template"});
    merged(sound, changes)
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn the_chart_refuses_the_same_kinds_as_the_binary() {
    let declaring = |changes| json!({"workloads": [widget(changes)]});
    let matching = |kind: &str| json!({"overrides": [{"match": {"kinds": [kind]}}]});
    let mut with_nulls = declaring(json!({}));
    for field in ["resource", "scale", "labels", "podFields", "addedLabels", "generatedLabels"] {
        with_nulls["workloads"][0][field] = Value::Null;
    }
    let sound = [
        matching("Node"),
        matching("Rollout"),
        merged(matching("Widget"), declaring(json!({}))),
        with_nulls,
        declaring(json!({"kind": "Deployment"})),
        declaring(json!({"labels": ".spec.template.metadata.labels"})),
        declaring(json!({"size": "spec.templateCount"})),
        declaring(json!({"template": null, "addedLabels": {"app": "$name"}})),
    ];
    let broken = [
        (matching("Widget"), "unknown kind `Widget`"),
        (json!({"clusterOperators": [{"kinds": ["Pod", "pods"]}]}), "unknown kind `pods`"),
        (declaring(json!({"group": "keda.sh", "kind": "ScaledObject"})), "is built in"),
        (declaring(json!({"group": "apps", "kind": "Deployment"})), "group"),
        (declaring(json!({"group": "example.com/v1"})), "group"),
        (declaring(json!({"resource": "*"})), "resource"),
        (declaring(json!({"size": "spec.pools[0].size"})), "size"),
        (declaring(json!({"podFields": {"affinity": "spec.affinity"}})), "without a template"),
        (declaring(json!({"template": null})), "no budget could select"),
        (declaring(json!({"size": ".spec.template.size"})), "lies within spec.template"),
        (declaring(json!({"shards": "spec.replicas"})), "lies within spec.replicas"),
        (declaring(json!({"labels": "metadata.labels"})), "lies within metadata"),
    ];

    let render = |policy: &Value| template_with(["--set-json", &format!("policy={policy}")]);
    let load = |policy: &Value| {
        let file =
            merged(policy.clone(), json!({"apiVersion": "drainable.io/v1", "kind": "Policy"}));
        let mut check = drainable(["check", "--fail-on=deny", "--policy=/dev/stdin"]);
        run(check.arg(project_file("tests/fixtures/shop.yaml")), file.to_string())
    };
    for policy in sound {
        render(&policy).succeeds();
        load(&policy).succeeds();
    }
    for (policy, cause) in broken {
        let outcome = render(&policy);
        assert!(outcome.status != 0 && outcome.stderr.contains(cause), "{policy}: {outcome:?}");
        load(&policy).could_not_run("/dev/stdin:");
    }
}

/// "list widgets" or "CREATE widgets", for whatever the rules cover in one group.
fn covered(rules: &Value, group: &str) -> BTreeSet<String> {
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let mut covered = BTreeSet::new();
    for rule in rules.as_array().unwrap().iter().filter(|rule| rule["apiGroups"][0] == group) {
        let actions = words(rule.get("verbs").unwrap_or(&rule["operations"]));
        for resource in words(&rule["resources"]) {
            covered.extend(actions.iter().map(|action| format!("{action} {resource}")));
        }
    }
    covered
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn declared_kinds_get_rules_and_only_their_creation_fails_closed() {
    let workloads = json!([
        widget(json!({})),
        widget(json!({"kind": "Agent", "onEachNode": true})),
        widget(
            json!({"group": "argoproj.io", "kind": "Rollout", "resource": "renamed", "scale": false})
        ),
    ]);
    let values = format!("policy.workloads={workloads},webhooks.failClosed=true");
    let rendered = objects(&template_with(["--set-json", &values]).succeeds().stdout);
    let find = |kind| rendered.iter().find(|object| object["kind"] == kind).unwrap();
    let entries = find("ValidatingWebhookConfiguration")["webhooks"].as_array().unwrap();
    let (closed, open) = (&entries[0], entries.last().unwrap());
    assert_eq!([&closed["failurePolicy"], &open["failurePolicy"]], ["Fail", "Ignore"]);

    let role = find("ClusterRole");
    for (holder, group, expected) in [
        (
            role,
            "example.com",
            &["list agents", "list widgets", "watch agents", "watch widgets"][..],
        ),
        (closed, "example.com", &["CREATE agents", "CREATE widgets"]),
        (open, "example.com", &["UPDATE agents", "UPDATE widgets", "UPDATE widgets/scale"]),
        (role, "argoproj.io", &["list renamed", "watch renamed"]),
        (closed, "argoproj.io", &["CREATE renamed"]),
        (open, "argoproj.io", &["UPDATE renamed"]),
    ] {
        assert_eq!(Vec::from_iter(covered(&holder["rules"], group)), expected);
    }
}
