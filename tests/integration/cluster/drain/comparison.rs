//! `drainable drain` and `kubectl drain`, each on its own copy of the same random clusters.

use std::time::Duration;

use super::witness::Witness;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::cluster::forecast::{AT_ONCE, control_plane, random};
use crate::support::api::name;
use crate::support::control_plane::ControlPlane;
use crate::support::in_parallel;

#[derive(Debug)]
struct Result {
    finished: bool,
    cordoned: bool,
    /// Of Deployments and StatefulSets.
    outages: usize,
}

fn drain_copy(
    plane: &ControlPlane,
    copy: &str,
    scenario: &Scenario,
    drain: fn(&Stage) -> bool,
) -> Result {
    let stage = Stage::build(plane, copy, scenario);
    let witness = Witness::start(&plane.api, copy);
    let finished = drain(&stage);
    let fewest = witness.fewest_ready();
    let served = scenario.workloads.iter().filter(|(workload, _)| {
        workload["kind"] == "Deployment" || workload["kind"] == "StatefulSet"
    });
    let outages = served.filter(|(workload, _)| fewest.get(name(workload)) == Some(&0)).count();
    let result = Result { finished, cordoned: stage.is_cordoned(), outages };
    stage.clear();
    result
}

/// It accepts what the plan costs, as kubectl's user does, and goes against no blocker.
fn with_drainable(stage: &Stage) -> bool {
    let flags = " --force --delete-emptydir-data --timeout=3m --ready-timeout=90s";
    let dry_run =
        stage.plane.run("drainable", &format!("drain {} --dry-run{flags}", stage.drained[0]), "");
    let advice = dry_run.stderr.lines().find_map(|line| line.split_once("this plan needs"));
    let mut run = stage.start_drain(&format!("{flags}{}", advice.map_or("", |(_, flags)| flags)));
    let status = loop {
        match run.0.status() {
            Some(status) => break status,
            // kubectl's drains get the same help.
            None => stage.hurry_controllers(),
        }
        std::thread::sleep(Duration::from_secs(3));
    };
    if status != 0 && stage.is_cordoned() {
        println!("{} stopped: {}", stage.name, run.0.log());
    }
    assert!(status < 2 && !stage.pods().iter().any(super::run::is_released), "{}", run.0.log());
    status == 0
}

#[test]
#[ignore = "takes minutes: SCENARIOS=100 tests/run --nocapture compare_drainers"]
fn compare_drainers() {
    let plane = control_plane();
    let pairs = in_parallel(&random::seeds(), AT_ONCE, |&seed| {
        let scenario =
            Scenario { together: false, rolls: false, surges: false, ..random::scenario(seed) };
        let pair = [
            drain_copy(&plane, &format!("kubectl-{seed}"), &scenario, |stage| {
                stage.really_drain().finishes
            }),
            drain_copy(&plane, &format!("drainable-{seed}"), &scenario, with_drainable),
        ];
        println!("seed {seed}: {pair:?}");
        pair
    });
    let [kubectl, drainable] = [(0, "kubectl"), (1, "drainable")].map(|(index, who)| {
        let results = || pairs.iter().map(|pair| &pair[index]);
        let finished = results().filter(|result| result.finished).count();
        let stuck = results().filter(|result| !result.finished && result.cordoned).count();
        let outages: usize = results().map(|result| result.outages).sum();
        let of_both = pairs.iter().filter(|pair| pair.iter().all(|result| result.finished));
        let (both, outages_in_both) = (of_both.clone().count(), of_both.map(|pair| pair[index].outages).sum::<usize>());
        println!("{who}: {finished} finished, {stuck} stopped halfway, {outages} outages, {outages_in_both} of them in the {both} that both finished");
        (finished, outages)
    });
    assert!(drainable.0 >= kubectl.0 && drainable.1 <= kubectl.1);
}
