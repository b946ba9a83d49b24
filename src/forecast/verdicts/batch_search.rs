//! Finds the largest batch with which a roll works.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;

use super::ProgressCallback;
use super::judge::Judge;
use super::outcome::NodeForecast;
use crate::forecast::question::{Code, Verdict};
use crate::forecast::simulation::Simulation;
use crate::scheduling::NodeId;

/// The search ends within this fraction of the largest size, so it is exact up to 100 nodes. The
/// scheduler's random choices matter more than a closer answer would.
const PRECISION: usize = 50;

#[derive(Clone, Copy)]
pub struct BatchSearch<'s> {
    pub chosen: &'s [NodeId],
    pub progress: ProgressCallback<'s>,
    /// Once it is set, the search ends soon and its result means nothing.
    pub is_called_off: &'s AtomicBool,
}

/// Whether the batch loses no replica, and has no outage that takes several of its nodes.
pub fn works(batch: &[NodeForecast]) -> bool {
    let mut outages =
        batch.iter().flat_map(|node| &node.reasons).filter(|it| it.code == Code::Outage);
    let mut down = HashSet::default();
    batch.iter().all(NodeForecast::loses_no_replica) && outages.all(|it| down.insert(&it.workload))
}

impl BatchSearch<'_> {
    /// Searches between a size that works and one that fails. A size above one that fails may work
    /// by luck, and is not tried.
    ///
    /// It starts at the size that the cluster's resources suggest, and moves away in growing steps
    /// until it can bisect. A size that works costs a whole roll, and one that fails usually only a
    /// batch. So the steps down stay small until the failures have cost half a roll.
    pub fn largest(self, simulation: &mut Simulation, mut works: usize, mut fails: usize) -> usize {
        simulation.reset();
        let mut size = simulation.scheduler.nodes_to_spare(self.chosen) + simulation.surge;
        let margin = |size: usize| (size / PRECISION).max(1);
        let (mut step, mut nodes_drained) = (margin(size), 0);
        // All nodes at once is a size that people ask about, so it is not approximated.
        while works + margin(fails) < fails || (works + 1 < fails && fails > self.chosen.len()) {
            size = size.clamp(works + 1, fails - 1);
            let failure = self.first_failure(simulation, size);
            nodes_drained += failure.map_or(self.chosen.len(), |batch| (batch + 1) * size);
            if failure.is_none() {
                works = size;
                size = works.midpoint(fails).min(size + step);
            } else {
                fails = size;
                size = works.midpoint(fails).max(size.saturating_sub(step));
            }
            if nodes_drained > self.chosen.len() / 2 {
                step = (step * 4).min(self.chosen.len());
            }
        }
        works
    }

    pub fn hangs_singly(self, simulation: &mut Simulation) -> bool {
        simulation.reset();
        (0..self.chosen.len()).any(|done| {
            let nodes = Judge::WITHOUT_DOUBTS.next_batch(simulation, &self.chosen[done..], 1);
            nodes.iter().any(|node| node.verdict() == Verdict::Blocked)
        })
    }

    /// The index of the first batch that does not work.
    fn first_failure(self, simulation: &mut Simulation, size: usize) -> Option<usize> {
        let step = format!("trying batches of {size}");
        simulation.reset();
        (0..self.chosen.len()).step_by(size).position(|done| {
            (self.progress)(&step, done, self.chosen.len());
            self.is_called_off.load(Ordering::Relaxed) || {
                let nodes =
                    Judge::WITHOUT_DOUBTS.next_batch(simulation, &self.chosen[done..], size);
                !works(&nodes)
            }
        })
    }
}
