//! The third stage: has the drains played that a question asks about, and says what they come to.

mod assumptions;
mod at_minimum;
mod balance;
mod batch_search;
mod beside;
mod delays;
mod doubts;
mod drainers;
mod judge;
mod lingering;
mod outcome;
mod overruns;
mod plan;
mod reasons;
mod refusals;
mod roll;
mod traffic;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub use beside::{Harms, Underway};
use foldhash::HashMap;
use judge::Judge;
pub use outcome::{
    Action, Batch, Bunching, Forecast, Move, NodeForecast, OwnerName, PlannedPod, Reason, Resident,
    RollForecast,
};

use super::cluster::{Fate, Group, World};
use super::question::{Mode, Question};
use super::simulation::{DrainTime, Simulation};
use crate::inventory::Inventory;
use crate::model::{Kind, ObjectId};
use crate::scheduling::NodeId;

/// Told which step is running, how many of its nodes are done, and how many there are.
pub type ProgressCallback<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

pub fn forecast<'a>(
    world: &'a World<'a>,
    question: &'a Question,
    chosen: &[NodeId],
    progress: ProgressCallback,
) -> Forecast {
    let mut simulation = Simulation::new(world, question);
    let own_surge = question.drainer.platform().map_or(0, |platform| platform.surge);
    simulation.surge = question.surge.map_or(own_surge, |surge| surge.rounded_up(chosen.len()));
    let surge = simulation.surge;
    let assumptions = assumptions::list(&simulation, chosen);
    let bunched = balance::bunched(&simulation);
    let requested = |&node: &NodeId| (node, simulation.scheduler.requested_percent(node));
    let requested: HashMap<_, _> = chosen.iter().map(requested).collect();
    let judge = Judge::of(world, question);
    let (mut nodes, roll) = match question.mode {
        Mode::Alone => (drain_each_alone(&judge, simulation, chosen, progress), None),
        Mode::Together => {
            simulation.prepare(chosen);
            (judge.drain(&mut simulation, chosen).0, None)
        }
        Mode::InTurn => (drain_in_turn(&judge, simulation, chosen), None),
        Mode::Roll(size) => {
            let size = size.rounded_down(chosen.len()).max(1);
            let (nodes, roll) = roll::play(&judge, simulation, chosen, size, progress);
            (nodes, Some(roll))
        }
    };
    for forecast in &mut nodes {
        let Some(node) = world.node_named(&forecast.name) else { continue };
        forecast.pool = world.nodes[node].pool(question.pool_label.as_deref()).map(String::from);
        forecast.zone = world.nodes[node].zone().map(String::from);
        forecast.requested_percent = requested[&node];
    }
    let (total_time, margins) = match &roll {
        Some(roll) => DrainTime::one_after_another(roll.batches.iter().map(|batch| &batch.time)),
        None if question.mode == Mode::Together => {
            DrainTime::one_after_another([&Batch::of(&nodes).time].into_iter())
        }
        None => DrainTime::one_after_another(nodes.iter().filter_map(|node| node.time.as_ref())),
    };
    if let Some(label) = &question.team_label {
        for reason in
            nodes.iter_mut().flat_map(|node| node.reasons.iter_mut().chain(&mut node.notes))
        {
            let pod = reason
                .pod
                .split_once('/')
                .map(|(namespace, name)| ObjectId::new(Kind::POD, namespace, name));
            reason.team =
                pod.and_then(|pod| team_of(&pod, label, world.inventory)).map(String::from);
        }
    }
    if question.mode != Mode::InTurn {
        nodes.sort_by_key(|node| Reverse(node.verdict()));
    }
    let released = world.pods.iter().filter(|pod| pod.fate == Fate::Released);
    Forecast {
        drainer: question.drainer,
        mode: question.mode,
        surge,
        all_nodes: world.nodes.len(),
        assumptions,
        applied: Vec::new(),
        workloads: residents(world, chosen, question.team_label.as_deref()),
        margins,
        nodes,
        bunched,
        released: released.map(|pod| pod.object.clone()).collect(),
        roll,
        shut_at_minimum: at_minimum::shut_at_minimum(world),
        total_time,
    }
}

pub fn next_nodes<'a>(
    world: &'a World<'a>,
    question: &'a Question,
    underway: &Underway,
) -> Vec<NodeForecast> {
    let candidates =
        Vec::from_iter(question.names.iter().filter_map(|name| world.node_named(name)));
    underway.choose(Simulation::new(world, question), &candidates)
}

fn residents(world: &World, chosen: &[NodeId], team_label: Option<&str>) -> Vec<Resident> {
    let (is_chosen, nodes) = (world.mark(chosen), Vec::from_iter(world.inventory.nodes()));
    let resident = |group: &Group| {
        let pods =
            group.pods.iter().map(|&pod| &world.pods[pod]).filter(|pod| pod.fate != Fate::Stays);
        let homes =
            BTreeSet::from_iter(pods.filter_map(|pod| pod.home).filter(|&node| is_chosen[node]));
        let pod = &world.pods[group.pods[0]].object.meta.id;
        (!homes.is_empty()).then(|| Resident {
            id: group.id.clone(),
            team: team_label
                .and_then(|label| team_of(pod, label, world.inventory))
                .map(String::from),
            nodes: homes.into_iter().map(|node| nodes[node].clone()).collect(),
        })
    };
    world.groups.iter().filter_map(resident).collect()
}

/// The label of the topmost workload that has it, else of the pod, else of its Namespace.
fn team_of<'a>(pod: &ObjectId, label: &str, inventory: &'a Inventory) -> Option<&'a str> {
    let (namespace, pod) = (&pod.namespace, inventory.get(pod)?.meta());
    let owners = inventory.view(namespace).owners(pod).filter_map(|owner| owner.object);
    let of_workload = owners.filter_map(|owner| owner.meta.labels.value(label)).last();
    of_workload
        .or(pod.labels.value(label))
        .or_else(|| inventory.namespace_labels(namespace)?.value(label))
}

fn drain_in_turn(
    judge: &Judge,
    mut simulation: Simulation,
    chosen: &[NodeId],
) -> Vec<NodeForecast> {
    chosen.iter().for_each(|&node| simulation.scheduler.set_cordoned(node, true));
    chosen.iter().flat_map(|&node| judge.drain(&mut simulation, &[node]).0).collect()
}

fn drain_each_alone(
    judge: &Judge,
    simulation: Simulation,
    chosen: &[NodeId],
    progress: ProgressCallback,
) -> Vec<NodeForecast> {
    let threads = simulation.question.threads_for(chosen.len());
    let done = AtomicUsize::new(0);
    let drain_share = |mut simulation: Simulation, share: &[NodeId]| {
        let mut nodes = Vec::new();
        for &node in share {
            nodes.extend(judge.drain(&mut simulation, &[node]).0);
            simulation.reset();
            progress("draining", done.fetch_add(1, Ordering::Relaxed) + 1, chosen.len());
        }
        nodes
    };
    thread::scope(|scope| {
        let shares = std::iter::repeat_n(simulation, threads)
            .zip(chosen.chunks(chosen.len().div_ceil(threads)));
        let workers: Vec<_> = shares
            .map(|(simulation, share)| scope.spawn(move || drain_share(simulation, share)))
            .collect();
        workers.into_iter().flat_map(roll::joined).collect()
    })
}
