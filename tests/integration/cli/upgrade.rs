//! Planning an upgrade from a snapshot: times, what-ifs, pools and reports.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::cli;
use crate::support::objects::{autoscaler, budget, merged, namespace, node, object, workload};
use crate::support::process::Outcome;

/// A StatefulSet in the namespace, and its pods, each of which took `start` seconds to get ready.
fn running(namespace: &str, name: &str, on: &[usize], start: u64, spec: Value) -> Vec<Value> {
    let set = workload("StatefulSet", name, on.len(), json!({"app": name}), spec);
    let pods = on.iter().enumerate().map(|(ordinal, node)| {
        let since = |kind, seconds: u64| json!({"type": kind, "status": "True", "lastTransitionTime": format!("2026-01-01T00:{:02}:{:02}Z", seconds / 60, seconds % 60)});
        let pod = json!({
            "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "controller": true}]},
            "spec": {"nodeName": format!("node-{node}")},
            "status": {"phase": "Running", "conditions": [since("PodScheduled", 0), since("Ready", start)]},
        });
        merged(merged(object("v1", "Pod", &format!("{name}-{ordinal}"), json!({})), set["spec"]["template"].clone()), pod)
    });
    pods.chain([set.clone()]).map(|object| within(namespace, object)).collect()
}

fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

pub fn nodes(count: usize) -> Vec<Value> {
    let labelled = |index: usize| {
        let labels = json!({"cloud.google.com/gke-nodepool": if index < 4 { "web" } else { "data" }, "topology.kubernetes.io/zone": format!("eu-{}", index % 2)});
        merged(node(&format!("node-{index}")), json!({"metadata": {"labels": labels}}))
    };
    (0..count).map(labelled).collect()
}

/// Six nodes. `node-4` is blocked, `node-5` has a sole replica, and `node-0` is slow.
pub fn cluster() -> Vec<Value> {
    let team =
        |name, team| merged(namespace(name), json!({"metadata": {"labels": {"team": team}}}));
    let mut ledger = running("billing", "ledger", &[4], 20, requesting("2"));
    ledger[1]["metadata"]["labels"] = json!({"team": "payments"});
    let others = vec![
        team("shop", "storefront"),
        team("billing", "finance"),
        within("shop", budget("web", "web", json!({"minAvailable": 4}))),
        within(
            "shop",
            merged(
                autoscaler("web", "web", 4),
                json!({"spec": {"scaleTargetRef": {"kind": "StatefulSet"}}}),
            ),
        ),
        within("billing", budget("ledger", "ledger", json!({"minAvailable": 1}))),
    ];
    let cart = running("shop", "cart", &[5], 5, requesting("1"));
    [nodes(6), running("shop", "web", &[0, 0, 0, 1, 2], 90, requesting("1")), ledger, cart, others]
        .concat()
}

pub fn forecast(objects: &[Value], flags: &str) -> Outcome {
    cli(
        &format!("forecast --snapshot - {flags}"),
        objects.iter().map(Value::to_string).collect::<String>(),
    )
}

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
    // Two waits of 1 s to stop and 90 s to start, each until the next retry. Then the last pod stops.
    let time = json!({"expectedSeconds": 95 + 95 + 1, "longestSeconds": 2 * (33 + 93 + 5) + 33, "slowest": "StatefulSet shop/web"});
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
            && shown.contains("is applied first: kubectl patch"),
        "{shown}"
    );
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
        forecast(&full, "--surge 1% --fail-on disruptive").succeeds().stdout.contains("2 clean")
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
        shown.contains("| Pool data, zone eu-0 | 1 | 0 | 0 |")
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

pub const HOSTILE: &str = "`</b><img src=x>[a](http://a) @all |\n# b";

/// The name of a workload that has an outage, and of its node's pool.
pub fn hostile_cluster() -> Vec<Value> {
    let mut objects = [nodes(2), running("shop", HOSTILE, &[0], 1, json!({}))].concat();
    objects[0]["metadata"]["labels"]["cloud.google.com/gke-nodepool"] = HOSTILE.into();
    objects
}

#[test]
fn names_stay_text_in_markdown() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    let shown = forecast(&hostile_cluster(), "-o markdown").stdout;
    let mut spans = 0;
    for event in Parser::new_ext(&shown, Options::ENABLE_TABLES) {
        match event {
            Event::Code(code) => spans += usize::from(code.contains(&HOSTILE.replace('\n', "\\n"))),
            Event::Text(text) => assert!(!text.contains(['@', '<']), "{text}"),
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }) => {
                panic!("{shown}")
            }
            _ => {}
        }
    }
    assert_eq!(spans, 3, "{shown}");
}
