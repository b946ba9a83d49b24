//! The chart's values for particular clusters, installed on a real API server.

use std::fs;

use serde_json::json;

use crate::support::control_plane::ControlPlane;
use crate::support::install::{HELM, Installation, MUTATING, VALIDATING};
use crate::support::objects::{pod, tolerating_cordon};
use crate::support::server::Server;
use crate::support::wait_for;

fn comes_to_deny(plane: &ControlPlane, namespace: &str, rule: &str) {
    let attempt = || plane.dry_run(namespace, &pod("a", tolerating_cordon()));
    wait_for("a denial", || Some(attempt()).filter(|outcome| outcome.status != 0))
        .is_rejected(rule, &[]);
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn it_installs_on_the_hosts_network_outside_the_cluster_and_as_a_subchart() {
    let plane = ControlPlane::with_nodes(2);
    on_the_hosts_network(&plane);
    plane.run("helm", "uninstall drainable -n drainable", "").succeeds();
    outside_the_cluster(&plane);
    plane.run("helm", "uninstall drainable -n drainable", "").succeeds();
    as_a_subchart(&plane);
}

/// The rollout has to finish with no node to spare.
fn on_the_hosts_network(plane: &ControlPlane) {
    let values = r"--set hostNetwork=true,ports.webhook=9443 --set-string webhooks.annotations.admissions\.enforcer/disabled=true";
    for level in ["info", "debug"] {
        plane.run("helm", &format!("{HELM} {values} --set logLevel={level}"), "").succeeds();
        plane.kubectl("rollout status deployment/drainable -n drainable --timeout=100s").succeeds();
    }
    let spec = plane.wait_for_ready_pods("drainable", 2)[0]["spec"].take();
    let container = &spec["containers"][0];
    assert_eq!(
        json!([spec["hostNetwork"], container["ports"][0]["hostPort"]]),
        json!([true, 9443])
    );
    assert!(container["args"].to_string().contains(":9443"));
    for path in [MUTATING, VALIDATING] {
        assert_eq!(
            plane.api.get(path)["metadata"]["annotations"]["admissions.enforcer/disabled"],
            "true"
        );
    }
    let both = plane.run("helm", &format!("{HELM} {values} --set networkPolicy.enabled=true"), "");
    assert!(both.stderr.contains("does not apply to pods on the host's network"), "{both:#?}");
}

fn outside_the_cluster(plane: &ControlPlane) {
    let server = Server::start(plane.path(), &[]);
    let ca = plane.path().join("certs/ca.crt");
    let values = format!(
        "--set webhooks.url=https://{}/ --set-file certificates.caBundle={}",
        server.address,
        ca.display()
    );
    plane.run("helm", &format!("{HELM} {values}"), "").succeeds();
    plane.add_namespace("openshift-a");
    comes_to_deny(plane, "openshift-a", "operator-tolerates-cordon");
    assert_eq!(
        plane.kubectl("get deployments,services,poddisruptionbudgets -n drainable -o name").stdout,
        ""
    );
}

/// The parent's namespace is reviewed, because the webhook runs in another.
fn as_a_subchart(plane: &ControlPlane) {
    let parent = plane.path().join("parent");
    fs::create_dir_all(parent.join("charts")).unwrap();
    let dependency = json!({"name": "drainable", "version": env!("CARGO_PKG_VERSION"), "condition": "drainable.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    let policy = json!({"enabled": true, "metricsFrom": [{"namespaceSelector": {"matchLabels": {"team": "sre"}}}]});
    let values = json!({
        "global": {"region": "eu"},
        "drainable": {"enabled": true, "namespaceOverride": "drainable", "policy": {"extends": "strict"}, "networkPolicy": policy},
    });
    fs::write(parent.join("Chart.yaml"), chart.to_string()).unwrap();
    fs::write(parent.join("values.yaml"), values.to_string()).unwrap();
    plane
        .run("helm", &format!("package deploy/chart -d {}/charts", parent.display()), "")
        .succeeds();
    plane.run("helm", &format!("install drainable {} -n default", parent.display()), "").succeeds();
    let mut webhook = Installation::of_stored_objects(plane);
    webhook.start_replicas(1);
    comes_to_deny(plane, "default", "tolerates-cordon");

    let stored =
        plane.api.get("/apis/networking.k8s.io/v1/namespaces/drainable/networkpolicies/drainable");
    let rules = stored["spec"]["ingress"].as_array().unwrap().iter();
    let ports = Vec::from_iter(rules.map(|rule| json!([rule["ports"][0]["port"], rule["from"]])));
    assert_eq!(ports, [json!(["admin", policy["metricsFrom"]]), json!(["webhook", null])]);

    let aliased =
        chart.to_string().replace(r#""condition":"drainable.enabled""#, r#""alias":"drainGuard""#);
    fs::write(parent.join("Chart.yaml"), aliased).unwrap();
    plane.run("helm", &format!("upgrade drainable {} -n default", parent.display()), "").succeeds();
    let switched_off =
        plane.kubectl("delete validatingwebhookconfiguration -l app.kubernetes.io/name=drainable");
    assert!(switched_off.stdout.contains("drainable-drainguard"), "{switched_off:#?}");
}
