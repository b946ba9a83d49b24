//! How long a drain takes.
//!
//! Budgets work side by side, and each in rounds. It lets some pods go, opens again when their
//! replacements are ready, and is asked again at the drainer's next retry.

use std::time::Duration;

use foldhash::HashMap;

use super::Simulation;
use crate::forecast::cluster::{BudgetId, Fate, Time, World};
use crate::forecast::question::Drainer;
use crate::inventory::WorkloadId;
use crate::model::Kind;
use crate::scheduling::{Budgets, NodeId, PodId};

const JOB_BACKOFF: Time = Time { expected: 10, longest: 360 };

#[derive(Debug, Clone, Default)]
pub struct DrainTime {
    /// Until the last pod is gone, and the replacements that the drainer waits for are ready.
    pub settled: Time,
    /// Once the node is back, until the pods that have waited for it are ready.
    pub comeback: Time,
    /// The workload that is expected to settle last.
    pub slowest: Option<WorkloadId>,
    /// The one that can take longest.
    pub riskiest: Option<WorkloadId>,
}

/// Follows the drain of one batch, which starts at zero.
#[derive(Default)]
pub struct Clock {
    reopens: HashMap<BudgetId, Time>,
    /// By group, for pods that start one after another.
    last_ready: HashMap<usize, Time>,
    /// When the pods that were held back for their siblings' replacements can go.
    not_before: HashMap<PodId, Time>,
    nodes: HashMap<NodeId, Vec<Departure>>,
}

pub struct Departure {
    pub pod: PodId,
    pub evicted: Time,
    pub gone: Time,
    pub replaced: Time,
}

impl Clock {
    /// Budgets open only when the replacements of earlier batches are ready.
    pub fn start(simulation: &Simulation) -> Self {
        let mut clock = Self::default();
        for (&pod, &seconds) in &simulation.roll.starting {
            if let Budgets::One(pdb) = simulation.budgets_of(pod) {
                let reopens = clock.reopens.entry(pdb).or_default();
                *reopens = reopens.max(Time::exactly(seconds));
            }
        }
        clock
    }

    pub fn record_round(&mut self, simulation: &Simulation, evicted: &[(PodId, NodeId)]) {
        let (world, drainer) = (simulation.world, simulation.question.drainer);
        let mut reopenings = Vec::new();
        for &(pod, node) in evicted {
            let original = &world.pods[pod];
            let pdb = if let Budgets::One(pdb) = original.budgets { Some(pdb) } else { None };
            let departures = self.nodes.entry(node).or_default();
            let mut at = pdb.and_then(|pdb| self.reopens.get(&pdb)).copied().unwrap_or_default();
            at = at.max(self.not_before.get(&pod).copied().unwrap_or_default());
            if drainer.evicts_last(original.object) {
                let earlier = departures
                    .iter()
                    .filter(|other| !drainer.evicts_last(world.pods[other.pod].object));
                at = earlier.fold(at, |latest, other| latest.max(other.gone));
            }
            let gone = at + Time::to_stop(original.object, simulation.question);
            let mut created = match original.object.meta.creator_kind() {
                Some(kind) if kind == Kind::JOB => gone + JOB_BACKOFF,
                // It may yet have to wait for the old pod's room.
                _ if simulation.scheduler.node_of(pod).is_some() => {
                    Time { longest: gone.longest, ..at }
                }
                _ => gone,
            };
            if original.turn.is_some() {
                created =
                    created.max(self.last_ready.get(&original.group).copied().unwrap_or_default());
            }
            let replaced = if original.fate.has_replacement() {
                created + world.groups[original.group].start_time(drainer)
            } else {
                gone
            };
            self.last_ready.extend(original.turn.map(|_| (original.group, replaced)));
            reopenings
                .extend(pdb.map(|pdb| (pdb, replaced.at_next_retry(drainer.retry_seconds()))));
            departures.push(Departure { pod, evicted: at, gone, replaced });
        }
        for (pdb, time) in reopenings {
            let reopens = self.reopens.entry(pdb).or_default();
            *reopens = reopens.max(time);
        }
    }

    /// The pod goes only when the replacements of its workload's other pods are ready.
    pub fn wait_for_siblings(&mut self, world: &World, pod: PodId) -> Time {
        let siblings = self
            .all_departures()
            .filter(|other| world.pods[other.pod].group == world.pods[pod].group);
        let ready = siblings.map(|sibling| sibling.replaced).fold(Time::default(), Time::max);
        let not_before = self.not_before.entry(pod).or_default();
        *not_before = not_before.max(ready);
        *not_before
    }

    pub fn delay(&mut self, pod: PodId, by: Duration) {
        let not_before = self.not_before.entry(pod).or_default();
        *not_before = *not_before + Time::exactly(by.as_secs());
    }

    pub fn record_hand_over(&mut self, simulation: &Simulation, pod: PodId, node: NodeId) {
        let (world, drainer) = (simulation.world, simulation.question.drainer);
        let start = world.group_of(pod).start_time(Drainer::Drainable);
        let replaced =
            (self.wait_for_siblings(world, pod) + start).at_next_retry(drainer.retry_seconds());
        let gone = replaced + Time::to_stop(world.pods[pod].object, simulation.question);
        self.nodes.entry(node).or_default().push(Departure {
            pod,
            evicted: replaced,
            gone,
            replaced,
        });
    }

    pub fn all_departures(&self) -> impl Iterator<Item = &Departure> {
        self.nodes.values().flatten()
    }

    pub fn departures(&self, node: NodeId) -> impl DoubleEndedIterator<Item = &Departure> {
        self.nodes.get(&node).into_iter().flatten()
    }

    /// `simulation` is at the end of the drain.
    pub fn time_of(&self, simulation: &Simulation, node: NodeId) -> DrainTime {
        let Simulation { world, question, .. } = *simulation;
        let terminating = world.terminating_on.get(&node).into_iter().flatten();
        let already_going =
            terminating.map(|pod| Time::to_stop(pod, question)).fold(Time::default(), Time::max);
        let emptied =
            self.departures(node).map(|departure| departure.gone).fold(already_going, Time::max);
        let is_waiting = |pod: PodId| {
            simulation.pending.contains_key(&pod) || world.pods[pod].fate == Fate::WaitsForNode
        };
        let settled = |departure: &Departure| {
            let is_awaited = question.drainer.platform().is_none() && !is_waiting(departure.pod);
            if is_awaited { departure.gone.max(departure.replaced) } else { departure.gone }
        };
        let waiting = self.departures(node).map(|it| it.pod).filter(|&pod| is_waiting(pod));
        let start_times = waiting.map(|pod| world.group_of(pod).start_time(question.drainer));
        let last =
            self.departures(node).max_by_key(|it| (settled(it).expected, settled(it).longest));
        DrainTime {
            settled: self.departures(node).map(settled).fold(emptied, Time::max),
            comeback: start_times.fold(Time::default(), Time::max),
            riskiest: (self.departures(node).max_by_key(|it| settled(it).longest))
                .map(|departure| world.group_of(departure.pod).id.clone()),
            slowest: last.map(|departure| world.group_of(departure.pod).id.clone()),
        }
    }
}
