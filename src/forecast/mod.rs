//! Simulates drains: evictions against budgets, and replacements against the scheduler.

mod assumptions;
mod balance;
mod drain;
mod ledger;
mod outcome;
mod reasons;
mod refusals;
mod simulation;
#[cfg(test)]
mod tests;
mod world;

use std::num::NonZeroUsize;

pub use outcome::{Bunching, Code, Forecast, Move, NodeForecast, OwnerName, Reason, Roll, Verdict};
use simulation::Simulation;
use world::World;

use crate::inventory::Inventory;
use crate::model::Selector;
use crate::policy::Policy;
use crate::scheduling::NodeId;
use crate::text::nearest;

#[derive(Default)]
pub struct Question {
    /// With neither names nor a selector, all nodes are chosen.
    pub names: Vec<String>,
    pub selector: Option<Selector>,
    pub mode: Mode,
    pub surge: usize,
    pub drainer: Drainer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// Each node from the present state.
    #[default]
    Alone,
    Together,
    Roll(NonZeroUsize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Drainer {
    /// kubectl drain --force --ignore-daemonsets --delete-emptydir-data
    #[default]
    Force,
    /// kubectl drain --ignore-daemonsets
    Kubectl,
    /// As force, but lists again until the node is empty, like Cluster API
    Relist,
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
pub type ProgressCallback<'a> = &'a mut dyn FnMut(&str, usize, usize);

pub fn forecast(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
    progress: ProgressCallback,
) -> Result<Forecast, ChoiceError> {
    let world = World::new(inventory, policy);
    let chosen = choose(&world, question)?;
    let mut simulation = Simulation::new(&world, question);
    let assumptions = assumptions::list(&simulation, &chosen);
    let bunched = balance::bunched(&simulation);
    let batch_size = match question.mode {
        Mode::Alone => 1,
        Mode::Together => chosen.len(),
        Mode::Roll(size) => size.get(),
    };
    let mut nodes = Vec::new();
    for batch in chosen.chunks(batch_size) {
        nodes.extend(simulation.drain(batch));
        match question.mode {
            Mode::Roll(_) => simulation.bring_back(batch),
            Mode::Alone | Mode::Together => simulation.reset(),
        }
        progress("draining", nodes.len(), chosen.len());
    }
    let roll = matches!(question.mode, Mode::Roll(_)).then(|| Roll {
        batch_size,
        bunched_after: balance::bunched(&simulation),
        largest_batch: {
            let worked = nodes.iter().all(NodeForecast::has_room);
            largest_batch(
                &mut simulation,
                &chosen,
                (batch_size.min(chosen.len()), worked),
                progress,
            )
        },
    });
    nodes.sort_by_key(|node| std::cmp::Reverse(node.verdict()));
    Ok(Forecast { assumptions, nodes, bunched, roll })
}

/// Bisects from a size whose outcome is known. Larger sizes may work by luck; none is tried.
fn largest_batch(
    simulation: &mut Simulation,
    chosen: &[NodeId],
    (size, worked): (usize, bool),
    progress: ProgressCallback,
) -> usize {
    let (mut works, mut fails) = if worked { (size, chosen.len() + 1) } else { (0, size) };
    while works + 1 < fails {
        let size = works.midpoint(fails);
        let step = format!("trying batches of {size}");
        simulation.reset();
        let worked = chosen.chunks(size).enumerate().all(|(index, batch)| {
            progress(&step, index * size, chosen.len());
            let has_room = simulation.drain(batch).iter().all(NodeForecast::has_room);
            simulation.bring_back(batch);
            has_room
        });
        if worked {
            works = size;
        } else {
            fails = size;
        }
    }
    works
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
