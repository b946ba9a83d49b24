//! Which nodes our own roll may have out at the same time.
//!
//! Nodes go together if that does no harm which a roll of one node at a time would not do, and if
//! none has to wait for a pod that only another's return brings back.

use std::collections::BTreeSet;

use super::judge::Judge;
use super::outcome::{NodeForecast, Reason};
use crate::forecast::question::{Code, Verdict};
use crate::forecast::simulation::Simulation;
use crate::inventory::WorkloadId;
use crate::scheduling::NodeId;

/// A choice ends after this many nodes that do not fit, so that its time is bounded.
const MOST_MISFITS: usize = 20;

/// What a roll does to which workloads.
pub struct Harms(BTreeSet<(WorkloadId, Code, Verdict)>);

/// A roll that is under way.
pub struct Underway<'a> {
    /// The nodes that are being emptied.
    pub draining: Vec<&'a str>,
    /// The plans of all that are out, those among them.
    pub plans: Vec<&'a NodeForecast>,
    /// Those of the plan that its user has agreed to.
    pub harms: &'a Harms,
    pub is_accepted: &'a dyn Fn(&NodeForecast) -> bool,
    pub free_slots: usize,
}

impl Harms {
    pub fn of(nodes: &[NodeForecast]) -> Self {
        Self(nodes.iter().flat_map(|node| &node.reasons).map(key).collect())
    }

    /// `batch` has been drained together, while the nodes with the plans `out` were out.
    fn allow(&self, batch: &[NodeForecast], out: &[&NodeForecast]) -> bool {
        let others = out.iter().copied().filter(|old| batch.iter().all(|new| new.name != old.name));
        let all = Vec::from_iter(batch.iter().chain(others));
        let plans = || all.iter().flat_map(|node| &node.workloads);
        let is_on_one_node = |id: &WorkloadId| {
            all.iter().filter(|node| node.workloads.contains_key(id)).count() == 1
        };
        all.len() == 1
            || (batch.iter().flat_map(|node| &node.reasons).all(|it| self.0.contains(&key(it)))
                && plans().all(|(id, plan)| plan.stranded == 0 || is_on_one_node(id)))
    }

    /// The next batch of a simulated roll. `candidates` start with the node whose turn it is.
    pub(super) fn next_batch(
        &self,
        judge: &Judge,
        simulation: &Simulation,
        candidates: &[NodeId],
        size: usize,
    ) -> Vec<NodeId> {
        let is_safe =
            |batch: &[NodeId]| self.allow(&judge.drain(&mut simulation.clone(), batch).0, &[]);
        grow(candidates[..1].to_vec(), &candidates[1..], size, is_safe)
    }
}

impl Underway<'_> {
    /// The plans of the candidates that can start now. `simulation` is in the present state.
    pub(super) fn choose(
        &self,
        mut simulation: Simulation,
        candidates: &[NodeId],
    ) -> Vec<NodeForecast> {
        let (world, mut chosen) = (simulation.world, Vec::new());
        let judge = Judge::of(world, simulation.question);
        let draining =
            Vec::from_iter(self.draining.iter().filter_map(|name| world.node_named(name)));
        let begun = draining.len();
        grow(draining, candidates, begun + self.free_slots, |batch| {
            simulation.reset();
            let mut plans = judge.drain(&mut simulation, batch).0;
            let is_safe = self.harms.allow(&plans, &self.plans)
                && plans[begun..].iter().all(self.is_accepted);
            if is_safe {
                chosen = plans.split_off(begun);
            }
            is_safe
        });
        chosen
    }
}

fn key(reason: &Reason) -> (WorkloadId, Code, Verdict) {
    (reason.workload.clone(), reason.code, reason.verdict)
}

/// Adds candidates in their order, up to `size`. It tries as many at once as there is room for, and halves
/// that number where they do not fit.
fn grow(
    mut batch: Vec<NodeId>,
    mut candidates: &[NodeId],
    size: usize,
    mut is_safe: impl FnMut(&[NodeId]) -> bool,
) -> Vec<NodeId> {
    let (mut step, mut misfits) = (size, 0);
    while batch.len() < size && !candidates.is_empty() && misfits < MOST_MISFITS {
        step = step.min(size - batch.len()).min(candidates.len());
        let (tried, rest) = candidates.split_at(step);
        let larger = [&batch, tried].concat();
        if is_safe(&larger) {
            (batch, candidates, step) = (larger, rest, step * 2);
        } else if step == 1 {
            (candidates, misfits) = (rest, misfits + 1);
        } else {
            step /= 2;
        }
    }
    batch
}
