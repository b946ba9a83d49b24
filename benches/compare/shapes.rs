//! How the forecast's time grows with the cluster, in the shapes that are hard for it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::objects::{budget, merged, node, object};
use crate::support::process::{drainable, run};
use crate::table_head;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const PODS_PER_NODE: usize = 30;
const SHAPES: [&str; 10] = [
    "roomy",
    "tight",
    "tight+spread",
    "full",
    "full+priorities",
    "stateful",
    "anti",
    "huge",
    "huge+spread",
    "full+huge+priorities",
];

pub fn growth() -> Result<()> {
    table_head(&["Shape", "100 nodes (s)", "1,000", "Growth", "500", "5,000", "Growth"]);
    for shape in SHAPES {
        let pairs = [fastest(shape, 100, 3)?, fastest(shape, 500, 2)?];
        for (mode, suffix) in ["", ", rolled"].into_iter().enumerate() {
            let cells = pairs.map(|times| {
                let [small, large] = times[mode];
                format!("{small:.2} | {large:.2} | {:.1}", large / small)
            });
            println!("| {shape}{suffix} | {} |", cells.join(" | "));
        }
    }
    Ok(())
}

/// The seconds of the plain and the rolled forecast, each for `nodes` and for ten times as many. A
/// shared machine changes its speed from one second to the next, so the runs take turns. The small
/// cluster is timed as the mean of several runs in a row, to span as many of those changes.
fn fastest(shape: &str, nodes: usize, rounds: usize) -> Result<[[f64; 2]; 2]> {
    let directory = TempDir::new()?;
    let sizes = [(nodes, 4), (nodes * 10, 1)]
        .map(|(nodes, runs)| (nodes, runs, directory.path().join(nodes.to_string())));
    sizes.iter().try_for_each(|(nodes, _, path)| write_snapshot(path, shape, *nodes))?;
    let mut best = [[f64::INFINITY; 2]; 2];
    for _ in 0..rounds {
        for (flags, times) in [&[][..], &["--roll=1"]].into_iter().zip(&mut best) {
            for ((nodes, runs, path), time) in sizes.iter().zip(times) {
                let total: f64 =
                    (0..*runs).map(|_| seconds(path, *nodes, flags)).sum::<Result<_>>()?;
                *time = time.min(total / f64::from(*runs));
            }
        }
    }
    Ok(best)
}

fn seconds(snapshot: &Path, nodes: usize, flags: &[&str]) -> Result<f64> {
    let started = Instant::now();
    let outcome = run(drainable(["forecast", "--snapshot"]).arg(snapshot).args(flags), "");
    ensure!(
        outcome.stdout.contains(&format!("\nFor {nodes} of {nodes} nodes")),
        "{}",
        outcome.stderr
    );
    Ok(started.elapsed().as_secs_f64())
}

/// Each pod requests one core, and each workload has a budget of `maxUnavailable: 1`.
fn write_snapshot(path: &Path, shape: &str, nodes: usize) -> Result<()> {
    let is = |feature| shape.split('+').any(|part| part == feature);
    let mut out = BufWriter::new(File::create(path)?);
    let spare_cores = if is("full") {
        0
    } else if is("tight") {
        1
    } else {
        34
    };
    for index in 0..nodes {
        let extra = json!({
            "metadata": {"labels": {ZONE: format!("z{}", index % 3)}},
            "status": {"allocatable": {"cpu": PODS_PER_NODE + spare_cores}},
        });
        writeln!(out, "{}", merged(node(&format!("n{index:05}")), extra))?;
    }
    let kind = if is("stateful") { "StatefulSet" } else { "ReplicaSet" };
    let replicas = if is("huge") { nodes * PODS_PER_NODE / 10 } else { 6 };
    for index in 0..nodes * PODS_PER_NODE / replicas {
        let name = format!("w{index}");
        let metadata = json!({"namespace": format!("ns{}", index / 50), "labels": {"app": name}});
        let spec = pod_spec(index, &name, is);
        let controller =
            json!({"replicas": replicas, "template": {"metadata": metadata, "spec": spec}});
        let mut write = |object| writeln!(out, "{}", merged(object, json!({"metadata": metadata})));
        write(object("apps/v1", kind, &name, controller))?;
        write(budget(&name, &name, json!({"maxUnavailable": 1})))?;
        for ordinal in 0..replicas {
            let running = json!({
                "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]},
                "spec": {"nodeName": format!("n{:05}", (index * replicas + ordinal) % nodes)},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            });
            write(merged(
                object("v1", "Pod", &format!("{name}-{ordinal}"), spec.clone()),
                running,
            ))?;
        }
    }
    Ok(out.flush()?)
}

fn pod_spec(index: usize, app: &str, is: impl Fn(&'static str) -> bool) -> Value {
    let siblings_by =
        |key| json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    let spread =
        merged(siblings_by(ZONE), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    let apart = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": siblings_by(HOST)}]});
    json!({
        "containers": [{"name": "app", "resources": {"requests": {"cpu": 1}}}],
        "priority": is("priorities").then_some(index * 7 % 5 * 100),
        "topologySpreadConstraints": is("spread").then_some([spread]),
        "affinity": is("anti").then_some(json!({"podAntiAffinity": apart})),
    })
}
