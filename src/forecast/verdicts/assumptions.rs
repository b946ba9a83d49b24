//! What the whole forecast rests on. A doubt about one object is no assumption: `doubts` reports it.

use std::collections::BTreeSet;

use super::drainers;
use crate::forecast::cluster::{ASSUMED_START, Fate, Pod};
use crate::forecast::question::Drainer;
use crate::forecast::simulation::Simulation;
use crate::scheduling::{Budgets, NodeId};
use crate::text::{listing, spoken};

/// `simulation` is still in the present state.
pub fn list(simulation: &Simulation, chosen: &[NodeId]) -> Vec<String> {
    let Simulation { world, question, surge, .. } = *simulation;
    let (drainer, is_roll) = (question.drainer, question.is_roll());
    let evicted = world.pods_to_evict(chosen);
    let workloads_where = |applies: &dyn Fn(&Pod) -> bool| {
        let pods = evicted.iter().filter(|&&pod| applies(&world.pods[pod]));
        let names = BTreeSet::from_iter(pods.map(|&pod| &world.group_of(pod).id));
        (!names.is_empty()).then(|| listing(names))
    };
    let mut all = Vec::new();

    match drainer.platform() {
        Some(platform) => {
            let name = platform.name;
            let why = if question.picks_platform { ", as the nodes' labels suggest" } else { "" };
            all.push(format!(
                "{name} does the upgrade{why}, with its default settings where no flag gives one"
            ));
            let limit = spoken(platform.limit_seconds);
            all.extend(question.timeout.is_none().then(|| {
                format!(
                    "a drain is blocked if it takes over {limit}, when {name} {}",
                    platform.at_limit
                )
            }));
            let pause = spoken(platform.pause_seconds);
            all.push(format!("{name} begins each drain {pause} after the last, whether or not the replacements are ready"));
        }
        None if drainer == Drainer::Karpenter => {}
        None if surge == 0 => all.push("no node is added during the drain".to_owned()),
        None => all.push("no node is added during the drain but the surge nodes".to_owned()),
    }
    all.extend(drainers::assumptions(drainer, world).into_iter().map(String::from));
    for (other, name) in
        drainers::suspected(world).filter(|_| !drainer.is_autoscaler() && !question.is_ours())
    {
        all.push(format!(
            "{name}, of which there are signs, does not do the draining: try --drainer {other}"
        ));
    }
    if is_roll && drainer.platform().is_none() && !question.is_ours() {
        all.push(
            "the roll waits between batches until the replacements that can start are ready"
                .to_owned(),
        );
    }
    if is_roll && question.work_time.is_none() {
        let time = if drainer.platform().is_some() { "only that pause" } else { "no time" };
        all.push(format!("upgrading a node takes {time}: give yours with --work-time"));
    }
    let is_untimed = |pod: &Pod| {
        pod.fate == Fate::Replaced
            && (is_roll || pod.budgets != Budgets::None)
            && world.groups[pod.group].start.is_none()
    };
    all.extend(workloads_where(&is_untimed).map(|names| {
        let (expected, longest) = (ASSUMED_START.expected, ASSUMED_START.longest);
        format!("pods that do not show their start-up time take {expected} s, and at most {longest}: {names}")
    }));
    let is_held = |pod: &Pod| !question.is_ours() && world.is_opted_in(pod.object);
    all.extend(workloads_where(&is_held).map(|names| {
        format!("the hand-over webhook opts these in as this forecast's policy does, and the drainer repeats an eviction that it holds: {names}")
    }));

    for (kind, path) in world.operators.absent_paths(world.inventory, world.policy) {
        all.push(format!("{path} is spelled right under operatorStates, though no {kind} has it"));
    }
    // All are named, since the reader has to grant each.
    let unlisted = world.inventory.unlisted.keys().map(|kind| kind.qualified_resource());
    let unlisted = Vec::from_iter(unlisted).join(", ");
    all.extend(
        (!unlisted.is_empty())
            .then(|| format!("what could not be listed changes nothing: {unlisted}")),
    );
    let is_unrehearsed =
        |pod: &Pod| pod.answers.is_none_or(|answers| answers.why_incomplete().is_some());
    if let Some(names) = workloads_where(&is_unrehearsed) {
        let which = if world.rehearsal.is_some() { format!(": {names}") } else { String::new() };
        all.push(format!(
            "admission does only what the cluster's objects show, since it was not rehearsed{which}"
        ));
    }
    all
}
