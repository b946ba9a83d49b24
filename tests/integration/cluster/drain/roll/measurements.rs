//! `drainable roll` against a loop of `kubectl drain`, and on a large cluster.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;

use super::with_database;
use super::workshop::Workshop;
use crate::cluster::drain::run::{Run, on_stage_of, uid};
use crate::cluster::drain::tap::{Fault, Tap};
use crate::cluster::drain::witness::Witness;
use crate::cluster::forecast::control_plane;
use crate::cluster::forecast::scenario::{HOST, Scenario, pod_term, preferred, requests};
use crate::cluster::forecast::stage::Stage;
use crate::support::api::is_ready;
use crate::support::objects::{deployment, merged, node};
use crate::support::{PATIENCE, in_parallel, wait_until};

const REBOOT_SECONDS: u64 = 90;

/// Twelve nodes in three zones, about half full.
fn shop() -> Scenario {
    let zoned = |scenario: Scenario, node: usize| {
        scenario.node(node, json!({"metadata": {"labels": {"topology.kubernetes.io/zone": format!("z{}", node / 4)}}}))
    };
    let mut scenario = (0..12).fold(Scenario::of(12), zoned);
    let one = || Some(json!({"maxUnavailable": 1}));
    // The name, the nodes, the seconds to start, and the budget.
    for (name, on, seconds, budget) in [
        (
            "web",
            &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11][..],
            5,
            Some(json!({"maxUnavailable": "25%"})),
        ),
        ("api", &[0, 2, 5, 7, 8, 11], 10, one()),
        ("search", &[1, 6, 9], 15, one()),
        ("worker", &[0, 1, 3, 4, 6, 8, 10, 11], 4, None),
        ("cart", &[3, 10], 6, None),
        ("mailer", &[7, 7], 6, None),
        ("admin", &[2], 8, None),
        ("reports", &[9], 8, None),
        ("ingress", &[1, 5, 10], 4, Some(json!({"minAvailable": 2}))),
    ] {
        let spread = preferred("podAntiAffinity", &[(10, pod_term(name, HOST))]);
        scenario = scenario
            .deployment(name, on, merged(requests(json!({"cpu": "600m"})), spread))
            .starting_in(seconds);
        scenario =
            budget.into_iter().fold(scenario, |scenario, limit| scenario.budget(name, limit));
    }
    with_database(scenario, &[0, 4, 8]).starting_in(8).budget("db", json!({"maxUnavailable": 1}))
}

fn wait_long(run: &mut Run) -> i32 {
    let started = Instant::now();
    loop {
        if let Some(status) = run.0.status() {
            return status;
        }
        assert!(started.elapsed() < Duration::from_secs(1800), "{}", run.0.log());
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// It waits until every pod is ready before it takes the next node.
fn loop_of_kubectl(stage: &Stage, pods: usize) {
    for index in 0..12 {
        stage.kubectl(&format!("drain @-{index} --ignore-daemonsets"));
        std::thread::sleep(Duration::from_secs(REBOOT_SECONDS));
        stage.kubectl(&format!("uncordon @-{index}"));
        wait_until("recovery", || stage.pods().iter().filter(|pod| is_ready(pod)).count() == pods);
    }
}

#[test]
#[ignore = "takes minutes: SCENARIOS=1 tests/run --nocapture compare_rolls"]
fn compare_rolls() {
    let plane = control_plane();
    let results = in_parallel(&[0, 1, 3], 3, |&at_once| {
        let mut result = Default::default();
        on_stage_of(&plane, &format!("at-once-{at_once}"), shop(), |stage| {
            let (pods, witness) = (stage.pods().len(), Witness::start(&plane.api, stage.name));
            let (started, mut forecast) = (Instant::now(), 0.0);
            if at_once == 0 {
                loop_of_kubectl(stage, pods);
            } else {
                let flags = format!(
                    " --accept unschedulable=@/db --max-unavailable={at_once} --work-time={REBOOT_SECONDS}s"
                );
                let mut run = stage.start_roll(&format!(
                    "{flags}{} {REBOOT_SECONDS}",
                    Workshop::of(stage).reboot()
                ));
                assert_eq!(wait_long(&mut run), 0, "{}", run.0.log());
                forecast =
                    run.events("plan")[0]["forecast"]["time"]["expectedSeconds"].as_f64().unwrap();
            }
            let (seconds, history) = (started.elapsed().as_secs_f64(), witness.history());
            let moves = (BTreeSet::from_iter(history.iter().map(|it| uid(&it.pod))).len() - pods)
                as f64
                / pods as f64;
            let outages = witness.fewest_ready().into_values().filter(|&ready| ready == 0).count();
            let who = if at_once == 0 {
                "kubectl".to_owned()
            } else {
                format!("roll, {at_once} at once, forecast {forecast} s")
            };
            println!(
                "{who}: {seconds:.0} s, {outages} outages, {moves:.2} moves for each of {pods} pods"
            );
            result = (seconds, outages, moves, (seconds / forecast - 1.0).abs());
        });
        result
    });
    let [kubectl, singly, in_threes] = results[..] else { unreachable!() };
    assert!(singly.1 + in_threes.1 == 0 && singly.2 <= 1.2 && in_threes.0 <= 0.6 * kubectl.0);
    assert!(singly.3 <= 0.2 && in_threes.3 <= 0.2);
}

#[test]
#[ignore = "takes minutes: SCENARIOS=1 tests/run --nocapture compare_with_1000_nodes"]
fn compare_with_1000_nodes() {
    const TURNS: usize = 10;
    let plane = control_plane();
    let in_pool = |index| {
        merged(node(&format!("large-{index}")), json!({"metadata": {"labels": {"pool": "large"}}}))
    };
    plane.add_nodes(&Vec::from_iter((0..1000).map(in_pool)));
    for app in 0..30 {
        let namespace = format!("team-{app}");
        plane.add_namespace(&namespace);
        plane.api.create(&namespace, &deployment("web", 100, json!({})));
        plane.wait_for_ready_pods(&namespace, 100);
    }
    let scenario = Scenario::default();
    let stage = Stage::new(&plane, "large", &scenario);
    let tap = Tap::start(&plane, "large", Fault::None);
    let mut run = stage.start_roll(&format!("{}{}", tap.flag(), Workshop::of(&stage).reboot()));
    let seen = |kind, count| {
        let (started, event) = (Instant::now(), format!(r#""event":"{kind}""#));
        while run.0.log().matches(&event).count() < count {
            assert!(started.elapsed() < PATIENCE, "{:.2000}", run.0.log());
            std::thread::sleep(Duration::from_millis(20));
        }
        Instant::now()
    };
    let gaps = Vec::from_iter((1..=TURNS).map(|turn| {
        let done = seen("done", turn);
        seen("started", turn + 1) - done
    }));
    println!(
        "from one node's end to the next one's start: {gaps:.2?}; {} listings",
        tap.listings()
    );
    run.0.signal("INT");
    assert_eq!((wait_long(&mut run), tap.listings()), (1, 2));
    assert!(gaps.iter().all(|gap| *gap < Duration::from_secs(1)));
    assert!(stage.nodes().iter().all(|node| !node["spec"].to_string().contains("drainable.io")));
}
