//! The forecast against real drains.

mod constraints;
mod random;
mod scenario;
mod trial;

use serde_json::json;
use trial::Trial;

use crate::support::control_plane::ControlPlane;
use crate::support::in_parallel;
use crate::support::objects::{budget, deployment};

/// Scenarios mostly wait, so many share a control plane.
const AT_ONCE: usize = 12;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn each_constraint_is_forecast_as_it_plays_out() {
    let plane = ControlPlane::with_nodes(0);
    let cases = constraints::all();
    let faults = in_parallel(&cases, AT_ONCE, |(name, scenario, expected)| {
        let trial = Trial::run(&plane, name, scenario, false);
        let is_right = trial.agrees() && trial.real.summary() == *expected;
        (!is_right).then(|| format!("{name}: expected {expected}, {trial:#?}"))
    });
    assert_eq!(faults.into_iter().flatten().collect::<Vec<_>>().join("\n"), "");
}

/// Prints how often the forecast and a dry run are right. The scheduler breaks ties at random, so a
/// miss on a tight scenario need not be a bug. The test still tolerates only a small share of
/// misses.
#[test]
#[ignore = "takes minutes: SCENARIOS=200 tests/run --nocapture random_scenarios"]
fn random_scenarios() {
    let count: u64 = std::env::var("SCENARIOS").map_or(200, |count| count.parse().unwrap());
    let first: u64 = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let plane = ControlPlane::with_nodes(0);
    let trials = in_parallel(&(first..first + count).collect::<Vec<_>>(), AT_ONCE, |&seed| {
        let scenario = random::scenario(seed);
        let trial = Trial::run(&plane, &format!("seed-{seed}"), &scenario, true);
        if !trial.agrees() {
            println!("seed {seed}: {scenario:?}\n{trial:?}\n");
        }
        trial
    });
    let share = |holds: &dyn Fn(&Trial) -> bool| trials.iter().filter(|trial| holds(trial)).count();
    let verdicts = share(&|trial| trial.forecast.finishes == trial.real.finishes);
    println!(
        "scenarios: {count}, of which the real drain hung in {}",
        share(&|trial| !trial.real.finishes)
    );
    println!("forecast right on whether it finishes: {verdicts}");
    println!(
        "forecast right on Pending, returned and preempted pods too: {}",
        share(&Trial::agrees)
    );
    println!(
        "--dry-run=server right on whether it finishes: {}",
        share(&|trial| trial.dry_run_finishes == Some(trial.real.finishes))
    );
    assert!(verdicts * 100 >= trials.len() * 95);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_snapshot_command_in_the_help_gives_the_live_forecast() {
    let plane = ControlPlane::with_nodes(3);
    plane.apply("default", &deployment("web", 3, json!({}))).succeeds();
    plane.apply("default", &budget("web", "web", json!({"minAvailable": 3}))).succeeds();
    let before = plane.wait_for_ready_pods("default", 3);
    let live = plane.run("drainable", "forecast -o json", "");
    assert_eq!(
        (live.status, &live.json()["nodes"][0]["reasons"][0]["code"]),
        (1, &json!("budget-too-tight"))
    );

    let help = plane.run("drainable", "forecast --help", "").succeeds().stdout;
    let command = help.split_once("kubectl get ").unwrap().1.split_once(" -o json >").unwrap().0;
    for format in ["json", "yaml"] {
        let snapshot = plane.kubectl(&format!("get {command} -o {format}")).succeeds().stdout;
        assert_eq!(
            plane.run("drainable", "forecast -o json --snapshot -", snapshot).stdout,
            live.stdout
        );
    }
    assert_eq!(plane.api.pods("default"), before);
}
