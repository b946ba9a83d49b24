//! Planning an upgrade from a snapshot: times, what-ifs, pools and reports.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::clusters::{cluster, forecast, nodes, requesting, running, within};
use crate::support::objects::{budget, merged, namespace, node, workload};

/// The nodes that are not clean, each with its codes.
fn causes(flags: &str) -> Vec<String> {
    let report = forecast(&cluster(), &format!("-o json {flags}")).json();
    let nodes =
        report["nodes"].as_array().unwrap().iter().filter(|node| node["verdict"] != "clean");
    let line = |node: &Value| {
        let codes = node["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .map(|reason| format!(" {}", reason["code"].as_str().unwrap()));
        format!("{}{}", node["name"].as_str().unwrap(), codes.collect::<String>())
    };
    nodes.map(line).collect()
}

#[test]
fn times_follow_the_rounds_and_a_timeout_blocks() {
    let report = forecast(&cluster(), "-o json node-0").json();
    // Two waits of 1 s to stop and 90 s to start, each until the next retry. Then the last pod is replaced.
    let time = json!({"expectedSeconds": 95 + 95 + 91, "longestSeconds": 2 * (33 + 93 + 5) + 33 + 93, "slowest": "StatefulSet shop/web"});
    assert_eq!(report["nodes"][0]["time"], time);
    assert_eq!(causes("node-0 --timeout 295s"), [""; 0]);
    assert_eq!(causes("node-0 --timeout 294s"), ["node-0 timeout"]);
    let rolled = forecast(&cluster(), "-o json node-1 node-2 --roll 1 --drainer force").json();
    assert_eq!(rolled["time"]["expectedSeconds"], 2 * 91);
    assert_eq!(forecast(&cluster(), "-o json node-4").json()["nodes"][0]["time"], Value::Null);
}

#[test]
fn the_minimum_is_forecast_or_else_warned_of() {
    let shown = forecast(&cluster(), "-o markdown").stdout;
    assert!(
        shown.contains("(--at-minimum forecasts that)\n\n- PodDisruptionBudget shop/web\n\n"),
        "{shown}"
    );
    // The highest ordinal goes, and that pod was on `node-2`.
    assert_eq!(causes("--at-minimum node-1 node-2"), ["node-1 budget-too-tight"]);
}

#[test]
fn what_ifs_change_the_verdicts() {
    let directory = TempDir::new().unwrap();
    let with = |flags: &str, manifests: &[Value]| {
        let path = directory.path().join("change.json");
        std::fs::write(&path, manifests.iter().map(Value::to_string).collect::<String>()).unwrap();
        causes(&format!("{flags} --with {}", path.display()))
    };
    let ledger = |replicas, cpu| {
        running("billing", "ledger", &vec![0; replicas], 0, requesting(cpu)).pop().unwrap()
    };
    assert_eq!(causes("node-4"), ["node-4 budget-too-tight"]);
    assert_eq!(with("node-4", &[ledger(2, "2")]), [""; 0]);
    assert_eq!(with("node-4", &[ledger(0, "2")]), [""; 0]);
    assert_eq!(causes("node-4 --with-fixes"), ["node-4 outage"]);

    // A workload that is new gets pods, here on a node that is new too.
    let only_there = json!({"nodeSelector": {"kubernetes.io/hostname": "new"}});
    let fresh = [
        node("new"),
        workload("Deployment", "db", 1, json!({"app": "db"}), only_there),
        budget("db", "db", json!({"minAvailable": 1})),
    ];
    assert_eq!(with("new", &fresh), ["new budget-too-tight"]);
    assert_eq!(with("new --with-fixes", &fresh), ["new outage unschedulable"]);

    forecast(&cluster(), "--with missing.yaml").could_not_run("missing.yaml: cannot read");
    forecast(&cluster(), "--with tests/fixtures/repository/flux")
        .could_not_run("--with cannot apply HelmRelease");
}

#[test]
fn a_what_if_changes_only_what_applying_would() {
    let directory = TempDir::new().unwrap();
    let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": "node-0"}});
    let verdict = |last_applied: &Value, manifest: &Value| {
        let mut web = running("shop", "web", &[0, 0], 1, pinned.clone());
        web[2]["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": last_applied.to_string()});
        let path = directory.path().join("change.json");
        std::fs::write(&path, manifest.to_string()).unwrap();
        let objects =
            [nodes(2), web, vec![within("shop", budget("web", "web", json!({"minAvailable": 1})))]]
                .concat();
        let report = forecast(&objects, &format!("-o json --with {}", path.display())).json();
        report["nodes"][0]["reasons"][0]["code"].as_str().unwrap_or("clean").to_owned()
    };
    let set = |spec| running("shop", "web", &[0, 0], 1, spec).pop().unwrap();
    let (with_pin, without_pin) = (set(pinned.clone()), set(json!({})));
    let unpinned_with = |spec: Value| merged(without_pin.clone(), json!({"spec": spec}));
    assert_eq!(verdict(&with_pin, &without_pin), "clean");
    // Someone else has added the pin.
    assert_eq!(verdict(&without_pin, &without_pin), "unschedulable");
    assert_eq!(verdict(&with_pin, &unpinned_with(json!({"replicas": null}))), "budget-too-tight");
    assert_eq!(
        verdict(
            &with_pin,
            &unpinned_with(json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}))
        ),
        "unschedulable"
    );
    assert_eq!(verdict(&with_pin, &set(requesting("20"))), "unschedulable");

    let mut tainted = [nodes(2), running("shop", "web", &[0], 1, json!({}))].concat();
    tainted[1]["spec"] = json!({"taints": [{"key": "a", "effect": "NoSchedule"}]});
    let path = directory.path().join("node.json");
    std::fs::write(
        &path,
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}}).to_string(),
    )
    .unwrap();
    assert!(forecast(&tainted, &format!("--with {}", path.display())).stdout.contains("1 tainted"));

    let shown = forecast(&cluster(), "--with-fixes -o markdown").stdout;
    assert!(
        shown.contains("once the assumed changes are made")
            && shown.contains("## Applied first\n\npatch"),
        "{shown}"
    );
    let roomy =
        [vec![node("node-0"), node("node-1")], running("shop", "web", &[0, 1], 1, json!({}))];
    let shown = forecast(&roomy.concat(), "--with-fixes").stdout;
    assert!(shown.contains("so none was applied") && !shown.contains("what-if"), "{shown}");
}

#[test]
fn batches_round_down_and_surges_round_up() {
    let roll = |flags| {
        forecast(&cluster(), &format!("-o json {flags}")).json()["roll"]["batchSize"].clone()
    };
    assert_eq!(["--roll 45%", "--roll 1%", "--roll 100%"].map(roll), [2, 1, 6]);
    let full =
        [nodes(2), vec![namespace("shop")], running("shop", "web", &[0, 1], 1, requesting("3"))]
            .concat();
    assert!(
        forecast(&full, "--surge 1% --fail-on disruptive")
            .succeeds()
            .stdout
            .contains("2 nodes would drain cleanly")
    );
    forecast(&full, "--roll 101%").could_not_run("a percentage up to 100%");
    forecast(&full, "--drainer cluster-autoscaler --surge 1").could_not_run("adds no node");
}

#[test]
fn causes_are_grouped_by_team_and_a_namespace_hides_no_verdict() {
    let shown = forecast(&cluster(), "-o markdown --group-by team").stdout;
    let headings: Vec<_> = shown.lines().filter(|line| line.starts_with("##")).take(4).collect();
    let expected = [
        "## team: payments",
        "### StatefulSet billing/ledger: blocked, `budget-too-tight`",
        "## team: storefront",
        "### StatefulSet shop/cart: disruptive, `outage`",
    ];
    assert_eq!(headings, expected);
    assert!(
        shown.contains("| pool data, zone eu-0 | 1 | 0 | 0 | 0 |")
            && shown.contains("```sh\nkubectl patch"),
        "{shown}"
    );

    let outcome = forecast(&cluster(), "-n shop");
    assert_eq!(outcome.status, 1);
    assert!(
        !outcome.stdout.contains("billing/") && outcome.stdout.contains("Not shown: 1 cause"),
        "{outcome:#?}"
    );
    forecast(&cluster(), "-n shoq").could_not_run("no namespace `shoq`");
}

#[test]
fn bunching_is_a_note_unless_it_causes_an_outage() {
    let is_listed =
        |objects: &[Value], flags| forecast(objects, flags).stdout.contains("replicas on node-0");
    assert!(!is_listed(&cluster(), "-o text") && is_listed(&cluster(), "--notes"));
    let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
    let together = [nodes(2), running("shop", "web", &[0, 0], 1, scratch)].concat();
    assert!(is_listed(&together, "-o text"));
    let policy = forecast(&together, "--descheduler-policy").stdout;
    assert!(
        policy
            .starts_with("# This will not move StatefulSet shop/web, whose pods have an emptyDir"),
        "{policy}"
    );
}
