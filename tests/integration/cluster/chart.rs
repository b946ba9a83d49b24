//! What the chart renders. These need only helm.

use std::process::Command;

use serde_json::Value;

use crate::support::process::{Outcome, drainable, run};
use crate::support::project_file;

fn template(values: &str) -> Outcome {
    let args = [
        "template",
        "drainable",
        "deploy/chart",
        "--namespace=drainable",
        "--kube-version=1.34.0",
        "--set",
        values,
    ];
    run(Command::new("helm").args(args).current_dir(project_file("")), "")
}

fn objects(text: &str) -> Vec<Value> {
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
    let sorted = |text: &str| {
        objects(text).iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>()
    };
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
            rules.filter(|rule| rule["verbs"] != serde_json::json!(["list", "watch"])).collect();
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
    let policy = rendered.iter().find_map(|own| own["data"]["policy.yaml"].as_str()).unwrap();
    let mut check = drainable(["check", "--policy=/dev/stdin"]);
    run(check.arg(project_file("tests/fixtures/shop.yaml")), policy).succeeds();
}
