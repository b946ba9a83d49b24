//! The forecast against real drains.

pub mod changes;
mod constraints;
mod judge;
pub mod random;
mod rehearsal;
pub mod scenario;
pub mod stage;
mod timing;
pub mod traps;
mod trial;
mod what_if;

use scenario::Scenario;
use serde_json::json;
use traps::{Setting, TRAPS, UNKNOWN, UNKNOWN_UNREHEARSED};
use trial::Trial;

use crate::support::control_plane::{ControlPlane, Options};
use crate::support::in_parallel;
use crate::support::objects::{budget, deployment, merged, object};

/// Scenarios mostly wait, so many share a control plane.
pub const AT_ONCE: usize = 16;

pub fn control_plane() -> ControlPlane {
    ControlPlane::start(&Options {
        controllers: true,
        controller_accounts: true,
        ..Options::default()
    })
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn each_constraint_is_forecast_as_it_plays_out() {
    let plane = control_plane();
    let cases = constraints::all();
    let faults = in_parallel(&cases, AT_ONCE, |(name, scenario, expected)| {
        let trial = Trial::run(&plane, name, scenario, false);
        let agrees = trial.plain.ending == trial.real && trial.rehearsed.ending == trial.real;
        let is_right = agrees && trial.real.summary() == *expected;
        (!is_right).then(|| format!("{name}: expected {expected}, {trial:?}"))
    });
    assert_eq!(faults.into_iter().flatten().collect::<Vec<_>>().join("\n"), "");
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn each_trap_is_forecast_and_its_near_miss_finishes() {
    let plane = control_plane();
    let cases: Vec<_> = [true, false]
        .iter()
        .flat_map(|&bites| TRAPS.iter().map(move |trap| (trap, bites)))
        .collect();
    let faults = in_parallel(&cases, AT_ONCE, |&(trap, bites)| {
        let name = format!("{}-{}", trap.name, if bites { "bites" } else { "misses" });
        let scenario = (trap.build)(Setting { scenario: Scenario::of(3), on: vec![0; 3], bites });
        let all_but_one = json!({"minAvailable": scenario.workloads[0].1.len() - 1});
        let trial = Trial::run(&plane, &name, &scenario.budget("web", all_but_one), false);
        let Trial { plain, rehearsed, real, .. } = &trial;
        let is_unknown = UNKNOWN.contains(&name.as_str());
        let has_code = plain.codes.iter().chain(&rehearsed.codes).any(|code| code == trap.code);
        let is_right = real.summary() == if bites { trap.ending } else { "finishes" }
            && rehearsed.allows(real)
            && plain.allows(real)
            && rehearsed.is_unknown == is_unknown
            && plain.is_unknown == (is_unknown || UNKNOWN_UNREHEARSED.contains(&name.as_str()))
            && (has_code == bites || is_unknown && !bites);
        (!is_right).then(|| format!("{name}: {trial:?}"))
    });
    assert_eq!(faults.into_iter().flatten().collect::<Vec<_>>().join("\n"), "");
}

/// Prints how often the forecast and a dry run are right.
#[test]
#[ignore = "takes minutes: SCENARIOS=200 tests/run --nocapture random_scenarios"]
fn random_scenarios() {
    let plane = control_plane();
    let trials = in_parallel(&random::seeds(), AT_ONCE, |&seed| {
        let scenario = random::scenario(seed);
        let trial = Trial::run(&plane, &format!("seed-{seed}"), &scenario, true);
        println!("seed {seed}: {}", trial.real.summary());
        if trial.rehearsed.ending != trial.real
            || trial.plain.ending.finishes && !trial.real.finishes
        {
            println!("seed {seed}: {scenario:?}\n{trial:?}\n");
        }
        trial
    });
    let share = |holds: &dyn Fn(&Trial) -> bool| trials.iter().filter(|trial| holds(trial)).count();
    let finished = share(&|trial| trial.real.finishes);
    println!("scenarios: {}, of which the real drain finished in {finished}", trials.len());
    let report = |who: &str, finishes: &dyn Fn(&Trial) -> bool| {
        let missed = share(&|trial| finishes(trial) && !trial.real.finishes);
        let false_alarms = share(&|trial| !finishes(trial) && trial.real.finishes);
        println!("{who}: {missed} hangs passed, {false_alarms} finished drains did not");
        (missed, false_alarms)
    };
    report("--dry-run=server", &|trial| trial.dry_run_finishes == Some(true));
    let (missed_unrehearsed, _) = report("--no-rehearse", &|trial| trial.plain.ending.finishes);
    let (missed, false_alarms) = report("forecast", &|trial| trial.rehearsed.ending.finishes);
    let unknown = share(&|trial| trial.rehearsed.is_unknown);
    let wrongly_blocked = share(&|Trial { real, rehearsed, .. }| {
        real.finishes && !rehearsed.ending.finishes && !rehearsed.is_unknown
    });
    println!(
        "wrongly blocked: {wrongly_blocked}. unknown: {unknown} live, {} with --no-rehearse. Right on every effect too: {}",
        share(&|trial| trial.plain.is_unknown),
        share(&|trial| trial.rehearsed.ending == trial.real),
    );
    assert_eq!((missed, missed_unrehearsed), (0, 0));
    assert!(false_alarms * 20 <= finished);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_snapshot_command_in_the_help_gives_the_unrehearsed_forecast() {
    let plane = ControlPlane::with_nodes(3);
    plane.apply("default", &deployment("web", 3, json!({}))).succeeds();
    plane.apply("default", &budget("web", "web", json!({"minAvailable": 3}))).succeeds();
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]});
    let policy = object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "p", spec);
    plane.apply("default", &policy).succeeds();
    let before = plane.wait_for_ready_pods("default", 3);
    let live = plane.run("drainable", "forecast -o json --no-rehearse", "");
    assert_eq!(
        (live.status, &live.json()["nodes"][0]["reasons"][0]["code"]),
        (1, &json!("budget-too-tight"))
    );

    let help = plane.run("drainable", "forecast --help", "").succeeds().stdout;
    let command = help.lines().find(|line| line.contains("kubectl get ")).unwrap();
    for format in ["json", "yaml"] {
        let command = command.replace("-o json > snapshot.json", &format!("-o {format}"));
        let snapshot = plane.run("sh", "-s", command).succeeds().stdout;
        assert!(snapshot.contains("ValidatingAdmissionPolicy"));
        let saved = plane.run("drainable", "forecast -o json --snapshot -", snapshot);
        let [saved, live] =
            [&saved, &live].map(|it| merged(it.json(), json!({"cluster": null, "asOf": null})));
        assert_eq!(saved, live);
    }
    assert_eq!(plane.api.pods("default"), before);
}
