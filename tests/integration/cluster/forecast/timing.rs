//! The estimate against a stopwatch.

use std::time::Instant;

use serde_json::{Value, json};

use super::scenario::Scenario;
use super::stage::Stage;
use crate::support::api::is_ready;
use crate::support::{in_parallel, wait_until};

const RETRY_SECONDS: f64 = 5.0;

fn taking(kind: &str, pods: usize, (start, sleep): (u64, u64), allowed: Option<usize>) -> Scenario {
    let lifecycle = (sleep > 0).then(|| json!({"preStop": {"sleep": {"seconds": sleep}}}));
    let spec = json!({"containers": [{"name": "app", "image": "app:1", "lifecycle": lifecycle}], "terminationGracePeriodSeconds": 60});
    let scenario =
        Scenario::of(3).workload(kind, "web", "web", &vec![0; pods], spec).starting_in(start);
    allowed
        .into_iter()
        .fold(scenario, |scenario, pods| scenario.budget("web", json!({"maxUnavailable": pods})))
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn drains_take_about_the_expected_time_and_no_more_than_the_longest() {
    let plane = super::control_plane();
    let cases = [
        ("no-budget", taking("Deployment", 3, (7, 12), None)),
        ("one-at-a-time", taking("Deployment", 4, (7, 0), Some(1))),
        ("two-at-a-time", taking("Deployment", 4, (12, 5), Some(2))),
        ("stateful", taking("StatefulSet", 3, (7, 9), Some(1))),
    ];
    let stages =
        in_parallel(&cases, cases.len(), |(name, scenario)| Stage::build(&plane, name, scenario));
    let forecasts: Vec<Value> = stages
        .iter()
        .map(|stage| {
            plane.run("drainable", &format!("forecast -o json {}", stage.drained[0]), "").json()
                    ["nodes"][0]["time"]
                    .take()
        })
        .collect();
    let real = in_parallel(&stages, stages.len(), |stage| {
        let started = Instant::now();
        plane.kubectl(&format!("drain {} --timeout=300s", stage.drained[0])).succeeds();
        wait_until("the replacements", || {
            stage.pods().iter().filter(|pod| is_ready(pod)).count()
                == stage.scenario.workloads[0].1.len()
        });
        started.elapsed().as_secs_f64()
    });
    for ((stage, time), real) in stages.iter().zip(forecasts).zip(real) {
        let [expected, longest] =
            ["expectedSeconds", "longestSeconds"].map(|key| time[key].as_f64().unwrap());
        println!("{}: {real:.0} s, expected {expected}, longest {longest}", stage.name);
        // Nothing makes a drain much earlier. A busy machine can make it miss kubectl's next retry.
        let on_time = expected * 0.9 - 1.0..=(expected * 1.1 + RETRY_SECONDS).min(longest);
        assert!(on_time.contains(&real), "{}: {real} s against {time}", stage.name);
        assert!(time["slowest"].as_str().unwrap().ends_with("/web"));
    }
}
