//! Simulates drains: evictions against budgets, and replacements against the scheduler.

mod assumptions;
mod balance;
mod batch_search;
mod delays;
mod drain;
mod drain_flags;
mod drainer;
mod hand_over;
mod ledger;
mod lingering;
mod node_count;
mod outcome;
mod quota;
mod reasons;
mod refusals;
mod rehearsal;
mod replacement;
mod roll;
mod simulation;
#[cfg(test)]
mod tests;
mod timing;
mod webhooks;
pub mod what_if;
mod world;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

pub use drain_flags::DrainFlags;
pub use drainer::{Drainer, Permits};
pub use node_count::NodeCount;
pub use outcome::{
    Action, Batch, Bunching, Code, Forecast, Move, NodeForecast, OwnerName, PlannedPod, Reason,
    Roll, Verdict,
};
pub use rehearsal::{Answer, Answers, Rehearsal, Sample};
use simulation::Simulation;
pub use timing::{DrainTime, Time, spoken};
use world::{Fate, World};

use crate::inventory::Inventory;
use crate::model::{Kind, ObjectId, Selector};
use crate::policy::Policy;
use crate::scheduling::NodeId;
use crate::text::nearest;

/// Each thread has a copy of the simulation, which pays only for this many nodes.
const NODES_PER_THREAD: usize = 200;
const MOST_THREADS: usize = 8;

#[derive(Default)]
pub struct Question {
    /// With neither names nor a selector, all nodes are chosen.
    pub names: Vec<String>,
    pub selector: Option<Selector>,
    pub mode: Mode,
    pub surge: NodeCount,
    pub drainer: Drainer,
    pub permits: Permits,
    pub flags: DrainFlags,
    /// A node is blocked if its drain can take longer.
    pub timeout: Option<Duration>,
    /// The label that says which team a workload belongs to.
    pub team_label: Option<String>,
    pub rehearsal: Option<Rehearsal>,
    /// How many threads may be used. The answer does not depend on it.
    pub threads: usize,
}

impl Question {
    fn threads_for(&self, nodes: usize) -> usize {
        self.threads.min(nodes / NODES_PER_THREAD).clamp(1, MOST_THREADS)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// Each node from the present state.
    #[default]
    Alone,
    Together,
    /// All cordoned first, and then drained one after another.
    InTurn,
    Roll(NodeCount),
}

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("the cluster has no nodes")]
    NoNodes,
    #[error("there is no node `{name}`; did you mean `{nearest}`?")]
    UnknownNode { name: String, nearest: String },
    #[error("no node matches the selector {0}")]
    NoMatch(Selector),
}

/// Told which step is running, how many of its nodes are done, and how many there are.
pub type ProgressCallback<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

/// The names of the nodes that the question is about, in the order in which they are drained.
pub fn chosen_names(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
) -> Result<Vec<String>, ChoiceError> {
    let world = World::new(inventory, policy, None);
    Ok(choose(&world, question)?.into_iter().map(|node| world.nodes[node].name().into()).collect())
}

/// The pods with which to rehearse the question.
pub fn samples(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
) -> Result<Vec<Sample>, ChoiceError> {
    let world = World::new(inventory, policy, None);
    Ok(rehearsal::samples(&world, &choose(&world, question)?))
}

pub fn forecast(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
    progress: ProgressCallback,
) -> Result<Forecast, ChoiceError> {
    let world = World::new(inventory, policy, question.rehearsal.as_ref());
    let chosen = choose(&world, question)?;
    let mut simulation = Simulation::new(&world, question);
    simulation.surge = question.surge.rounded_up(chosen.len());
    let mut assumptions = assumptions::list(&simulation, &chosen);
    let bunched = balance::bunched(&simulation);
    let requested: Vec<u8> =
        chosen.iter().map(|&node| simulation.scheduler.requested_percent(node)).collect();
    let (mut nodes, roll) = match question.mode {
        Mode::Alone => (drain_each_alone(simulation, &chosen, progress), None),
        Mode::Together => (simulation.drain(&chosen), None),
        Mode::InTurn => (drain_in_turn(simulation, &chosen), None),
        Mode::Roll(size) => {
            let (nodes, roll) =
                simulation.roll(&chosen, size.rounded_down(chosen.len()).max(1), progress);
            (nodes, Some(roll))
        }
    };
    for ((forecast, &node), percent) in nodes.iter_mut().zip(&chosen).zip(requested) {
        forecast.pool = world.nodes[node].pool().map(String::from);
        forecast.zone = world.nodes[node].zone().map(String::from);
        forecast.requested_percent = percent;
    }
    assumptions.extend(assumptions::about_races(&nodes));
    let total_time = match &roll {
        Some(roll) => DrainTime::one_after_another(roll.batches.iter().map(|batch| &batch.time)),
        None if question.mode == Mode::Together => Batch::of(&nodes).time,
        None => DrainTime::one_after_another(nodes.iter().filter_map(|node| node.time.as_ref())),
    };
    if let Some(label) = &question.team_label {
        let reasons = nodes.iter_mut().flat_map(|node| &mut node.reasons);
        reasons
            .for_each(|reason| reason.team = team_of(reason, label, inventory).map(String::from));
    }
    if question.mode != Mode::InTurn {
        nodes.sort_by_key(|node| std::cmp::Reverse(node.verdict()));
    }
    let shut_at_minimum = what_if::shut_at_minimum(&world);
    let released = world.pods.iter().filter(|pod| pod.fate == Fate::Released);
    let released = released.map(|pod| pod.object.clone()).collect();
    Ok(Forecast { assumptions, nodes, bunched, released, roll, shut_at_minimum, total_time })
}

/// The label of the topmost workload that has it, else of the pod, else of its Namespace.
fn team_of<'a>(reason: &Reason, label: &str, inventory: &'a Inventory) -> Option<&'a str> {
    let (namespace, name) = reason.pod.split_once('/')?;
    let pod = inventory.get(&ObjectId::new(Kind::POD, namespace, name))?.meta();
    let owners = inventory.view(namespace).owners(pod).filter_map(|owner| owner.object);
    let of_workload = owners.filter_map(|owner| owner.meta.labels.value(label)).last();
    of_workload
        .or(pod.labels.value(label))
        .or_else(|| inventory.namespace_labels(namespace)?.value(label))
}

fn drain_in_turn(mut simulation: Simulation, chosen: &[NodeId]) -> Vec<NodeForecast> {
    chosen.iter().for_each(|&node| simulation.scheduler.set_cordoned(node, true));
    chosen.iter().flat_map(|&node| simulation.drain(&[node])).collect()
}

fn drain_each_alone(
    simulation: Simulation,
    chosen: &[NodeId],
    progress: ProgressCallback,
) -> Vec<NodeForecast> {
    let threads = simulation.question.threads_for(chosen.len());
    let done = AtomicUsize::new(0);
    let drain_share = |mut simulation: Simulation, share: &[NodeId]| {
        let mut nodes = Vec::new();
        for &node in share {
            nodes.extend(simulation.drain(&[node]));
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
        workers.into_iter().flat_map(joined).collect()
    })
}

/// Waits for the thread's result, and passes on its panic.
fn joined<T>(worker: thread::ScopedJoinHandle<T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Named nodes in the order given, then selected ones by name.
fn choose(world: &World, question: &Question) -> Result<Vec<NodeId>, ChoiceError> {
    let names = || world.nodes.iter().map(|node| node.name());
    names().next().ok_or(ChoiceError::NoNodes)?;
    let named = question.names.iter().map(|name| {
        let name = name.strip_prefix("node/").unwrap_or(name);
        world.node_named(name).ok_or_else(|| ChoiceError::UnknownNode {
            name: name.to_owned(),
            nearest: nearest(name, names()).unwrap_or_default().to_owned(),
        })
    });
    let mut chosen = named.collect::<Result<Vec<_>, _>>()?;
    let all = 0..world.nodes.len();
    if let Some(selector) = &question.selector {
        let selected: Vec<_> =
            all.filter(|&id| selector.matches(&world.nodes[id].meta.labels)).collect();
        if selected.is_empty() {
            return Err(ChoiceError::NoMatch(selector.clone()));
        }
        chosen.extend(selected);
    } else if chosen.is_empty() {
        chosen.extend(all);
    }
    let mut seen = foldhash::HashSet::default();
    chosen.retain(|&node| seen.insert(node));
    Ok(chosen)
}
