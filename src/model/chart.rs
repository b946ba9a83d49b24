//! Holds the Helm chart to the table of kinds.

use std::process::Command;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Kind, Role};
use crate::testing::{assert_generated, kinds, policy};

/// A row of `kinds.json`. `_kinds.tpl` makes the same for each kind that the values declare.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChartRow {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    resource: &'static str,
    declared: bool,
    watched: bool,
    review: ReviewMode,
    scale: bool,
    /// Whether the declared kind that controls such an object is judged in its place.
    judged_through_owner: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ReviewMode {
    Deniable,
    Advisory,
    Never,
}

fn row(kind: Kind) -> ChartRow {
    let mut declared_kinds = kinds().all().filter(|owner| owner.declaration().is_some());
    ChartRow {
        group: kind.group(),
        version: kind.version().unwrap_or("*"),
        kind: kind.name(),
        resource: kind.resource(),
        declared: kind.declaration().is_some(),
        watched: kind.is_cached(),
        review: match kind.role() {
            Role::Workload(_) | Role::Budget => ReviewMode::Deniable,
            Role::Autoscaler | Role::Service => ReviewMode::Advisory,
            _ => ReviewMode::Never,
        },
        scale: kind.has_scale(),
        judged_through_owner: kind != Kind::POD && declared_kinds.all(|owner| owner.creates(kind)),
    }
}

#[test]
fn the_charts_table_is_current() {
    let line = |kind| format!("  {}", serde_json::to_string(&row(kind)).unwrap());
    let lines: Vec<String> = kinds().all().map(line).collect();
    assert_generated("deploy/chart/kinds.json", &format!("[\n{}\n]\n", lines.join(",\n")));
}

/// What the monitor lists besides.
#[test]
fn the_charts_table_for_the_forecast_is_current() {
    let others = kinds().for_forecast().all().filter(|kind| kind.is_for_forecast_only());
    let line =
        |kind: Kind| format!("  {}", json!({"group": kind.group(), "resource": kind.resource()}));
    let lines = Vec::from_iter(others.map(line)).join(",\n");
    assert_generated("deploy/chart/forecast-kinds.json", &format!("[\n{lines}\n]\n"));
}

/// The chart reads one table, whichever profile the policy extends.
#[test]
fn every_profile_has_the_same_kinds() {
    for profile in ["audit", "strict"] {
        assert_eq!(policy(&format!("extends: {profile}")).kinds, kinds(), "{profile}");
    }
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn the_chart_derives_the_same_plurals() {
    const GROUP: &str = "example.com";
    let plurals = [
        ("Box", "boxes"),
        ("Elasticsearch", "elasticsearches"),
        ("Gateway", "gateways"),
        ("Graph", "graphs"),
        ("Mesh", "meshes"),
        ("MySQL", "mysqls"),
        ("Proxy", "proxies"),
        ("Redis", "redises"),
        ("Widget", "widgets"),
    ];
    let workloads = plurals.map(|(kind, _)| {
        json!({"group": GROUP, "kind": kind, "size": "spec.replicas", "template": "spec.template"})
    });
    let workloads = json!(workloads);
    let expected = plurals.map(|(_, plural)| plural);

    let kinds = policy(&format!("workloads: {workloads}")).kinds;
    assert_eq!(plurals.map(|(kind, _)| kinds.identify(GROUP, kind).unwrap().resource()), expected);

    let helm = Command::new("helm")
        .args(["template", "deploy/chart", "--kube-version=1.34.0"])
        .args(["--show-only=templates/rbac.yaml", "--set-json"])
        .arg(format!("policy.workloads={workloads}"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(helm.status.success(), "{helm:?}");
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(str::from_utf8(&helm.stdout).unwrap()).unwrap();
    let mut rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
    let rule = rules.find(|rule| rule["apiGroups"][0] == GROUP).unwrap();
    assert_eq!(rule["resources"], json!(expected));
}
