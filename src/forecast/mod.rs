//! Simulates drains: evictions against budgets, and replacements against the scheduler.
//!
//! It reads in three stages, each of which imports only those before it: the `cluster` as it is, the
//! `simulation`, and the `verdicts` with their reasons. All three read the `question`. `what_if` changes
//! the cluster before it is forecast.

mod cluster;
mod question;
mod simulation;
#[cfg(test)]
mod tests;
mod verdicts;
pub mod what_if;

pub use cluster::{ChoiceError, Time, has_load_balancer};
use cluster::{World, choose};
pub use question::{
    Answers, Code, DrainFlags, Drainer, DryRunAnswer, Mode, NodeCount, Permits, Question,
    Rehearsal, Sample, Verdict,
};
pub use simulation::DrainTime;
pub use verdicts::{
    Action, Batch, Bunching, Forecast, Harms, Move, NodeForecast, OwnerName, PlannedPod,
    ProgressCallback, Reason, Resident, RollForecast, Underway,
};

use crate::inventory::Inventory;
use crate::policy::Policy;

/// The names of the nodes that the question is about, in the order in which they are drained.
pub fn chosen_names(
    inventory: &Inventory,
    question: &Question,
) -> Result<Vec<String>, ChoiceError> {
    let nodes = Vec::from_iter(inventory.nodes().map(AsRef::as_ref));
    Ok(choose(&nodes, question)?.into_iter().map(|node| nodes[node].name().into()).collect())
}

/// The pods with which to rehearse the question.
pub fn samples(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
) -> Result<Vec<Sample>, ChoiceError> {
    let world = World::new(inventory, policy, None);
    Ok(world.samples(&choose(&world.nodes, question)?))
}

pub fn forecast(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
    progress: ProgressCallback,
) -> Result<Forecast, ChoiceError> {
    let world = World::new(inventory, policy, question.rehearsal.as_ref());
    let chosen = choose(&world.nodes, question)?;
    let platform = Drainer::platform_of(chosen.iter().map(|&node| world.nodes[node]));
    let platform = platform.filter(|_| question.picks_platform);
    let question = Question {
        drainer: platform.unwrap_or(question.drainer),
        picks_platform: platform.is_some(),
        ..question.clone()
    };
    Ok(verdicts::forecast(&world, &question, &choose(&world.nodes, &question)?, progress))
}

/// For our own roll: the plans of those of the question's nodes that can start now.
pub fn next_nodes(
    inventory: &Inventory,
    policy: &Policy,
    question: &Question,
    underway: &Underway,
) -> Vec<NodeForecast> {
    let world = World::new(inventory, policy, question.rehearsal.as_ref());
    verdicts::next_nodes(&world, question, underway)
}
