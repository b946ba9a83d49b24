//! Seeded drains and rolls among rollouts, scaling, flaps, second runs, kills and Ctrl-C. A watch is the judge.

mod judge;
mod monkey;

use std::collections::BTreeMap;

use judge::{App, Judge};
use monkey::Monkey;
use serde_json::json;

use super::held::installed::Installed;
use super::run::{annotated, holdable, on_stage_of, shared_plane};
use super::witness::Witness;
use crate::cluster::forecast::scenario::Scenario;
use crate::support::control_plane::ControlPlane;
use crate::support::in_parallel;

const AT_ONCE: usize = 6;

/// It has no reason for an outage or a refusal. The webhook protects only Deployments.
fn scenario(random: &mut fastrand::Rng, has_webhook: bool) -> (Scenario, Vec<App>) {
    let (mut scenario, mut apps) = (Scenario::of(monkey::NODES), Vec::new());
    for (name, is_deployment) in [("web", true), ("cart", true), ("db", has_webhook)] {
        let replicas = if is_deployment { random.usize(1..=3) } else { 2 };
        let on: Vec<_> = (0..replicas).map(|_| random.choice([0, 0, 1, 1, 2]).unwrap()).collect();
        let kind = if is_deployment { "Deployment" } else { "StatefulSet" };
        let min_ready_seconds = random.choice([0, 0, 2]).unwrap();
        scenario = holdable(scenario.workload(kind, name, name, &on, json!({})))
            .starting_in(random.u64(0..=4))
            .patched(json!({"spec": {"minReadySeconds": min_ready_seconds}}));
        if has_webhook {
            scenario = scenario.patched(annotated("true"));
        }
        // Only a hand-over gets past a budget that keeps every replica.
        let most_kept = if is_deployment { replicas } else { 1 };
        let kept = random.bool().then(|| random.usize(1..=most_kept));
        if let Some(kept) = kept {
            scenario = scenario.budget(name, json!({"minAvailable": kept}));
        }
        apps.push(App {
            name,
            is_deployment,
            replicas,
            floor: kept.unwrap_or(1),
            min_ready_seconds,
        });
    }
    (scenario, apps)
}

type Outcome = (Vec<String>, BTreeMap<String, usize>);

/// Returns the faults, and how often the runs had each kind of event.
fn play(plane: &ControlPlane, webhook: Option<&Installed>, seed: u64) -> Outcome {
    let mut random = fastrand::Rng::with_seed(seed);
    let (scenario, apps) = scenario(&mut random, webhook.is_some());
    let mut outcome = Default::default();
    on_stage_of(plane, &format!("chaos-{seed}"), scenario, |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        let mut monkey = Monkey::new(stage, &apps, random, webhook);
        monkey.play();
        let mut faults = Vec::from_iter(monkey.finish().err());
        let webhook_kills = webhook.map(|webhook| webhook.kills.lock().clone());
        let judge = Judge { apps: &apps, history: &witness.history(), webhook_kills };
        let (unguarded, harmful) = judge.harmful_removals();
        faults.extend(harmful);
        faults.extend(monkey.ended.iter().flat_map(|run| judge.false_success(run)));
        if !faults.is_empty() {
            println!(
                "seed {seed}: {faults:#?}\n{apps:?}\n{}\n{}",
                monkey.diary(),
                judge.describe()
            );
        }
        let mut events = monkey.count_events();
        events.extend(webhook.map(|_| ("outages while failing open".to_owned(), unguarded)));
        events.extend(webhook.map(|_| ("pods held".to_owned(), judge.count_held())));
        outcome = (faults.iter().map(|fault| format!("seed {seed}: {fault}")).collect(), events);
    });
    outcome
}

/// `FIRST_SEED=1000 CHAOS_SEEDS=200 tests/run --nocapture chaos` runs more.
fn play_seeds(plane: &ControlPlane, webhook: Option<&Installed>) -> BTreeMap<String, usize> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("FIRST_SEED", 0);
    let seeds = Vec::from_iter(first..first + number("CHAOS_SEEDS", AT_ONCE as u64));
    let (mut faults, mut events) = (Vec::new(), BTreeMap::<_, usize>::new());
    for (more, counts) in in_parallel(&seeds, AT_ONCE, |&seed| play(plane, webhook, seed)) {
        faults.extend(more);
        counts.into_iter().for_each(|(kind, count)| *events.entry(kind).or_default() += count);
    }
    println!("{} seeds, {} faults, {events:?}", seeds.len(), faults.len());
    assert_eq!(faults, [""; 0]);
    events
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn no_run_causes_an_outage_whatever_happens_around_it() {
    assert!(play_seeds(&shared_plane(), None).contains_key("evicted"));
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn nor_does_kubectl_while_the_webhook_holds_its_evictions() {
    let installed = Installed::start("", &[]);
    assert!(play_seeds(&installed.plane, Some(&installed))["pods held"] > 0);
    println!("{} replicas were killed", installed.kills.lock().len());
}
