//! How long a drain takes.
//!
//! Budgets work side by side, and each in rounds. It lets some pods go, opens again when their
//! replacements are ready, and is asked again at the drainer's next retry.

use std::ops::Add;
use std::time::Duration;

use foldhash::HashMap;
use humantime::format_duration;

use super::Verdict::Blocked;
use super::simulation::Simulation;
use super::world::{Group, LedgerId, World};
use super::{Code, Drainer, Question, Reason};
use crate::inventory::WorkloadId;
use crate::model::{Kind, Workload};
use crate::scheduling::{Budgets, NodeId, PodId};

/// For a workload whose pods do not show how long they took.
pub const ASSUMED_START: Time = Time { expected: 30, longest: 60 };
/// Timestamps are in whole seconds, and controllers take a moment.
const SLACK_SECONDS: u64 = 3;
const JOB_BACKOFF: Time = Time { expected: 10, longest: 360 };

/// In seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Time {
    pub expected: u64,
    pub longest: u64,
}

#[derive(Debug, Clone, Default)]
pub struct DrainTime {
    /// Until the last pod is gone.
    pub emptied: Time,
    /// Until the replacements are ready too.
    pub settled: Time,
    /// The workload whose pods are expected to go last.
    pub slowest: Option<WorkloadId>,
}

impl Time {
    pub fn exactly(seconds: u64) -> Self {
        Self { expected: seconds, longest: seconds }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            expected: self.expected.max(other.expected),
            longest: self.longest.max(other.longest),
        }
    }

    /// The median and the slowest of the times that these pods took.
    pub(super) fn to_start<'a>(pods: impl Iterator<Item = &'a Workload>) -> Option<Self> {
        let mut seconds: Vec<u64> =
            pods.filter_map(|pod| pod.start_seconds.map(u64::from)).collect();
        seconds.sort_unstable();
        let longest = seconds.last()? + SLACK_SECONDS;
        Some(Self { expected: seconds[(seconds.len() - 1) / 2], longest })
    }

    /// A container is expected to end a second after its preStop sleep, and may use all its grace.
    fn to_stop(pod: &Workload, question: &Question) -> Self {
        let sleep = pod
            .spec
            .longest_pre_stop_sleep
            .as_ref()
            .map_or(0, |sleep| sleep.seconds.unsigned_abs());
        let grace =
            question.flags.grace_seconds.unwrap_or_else(|| question.drainer.grace_seconds(pod));
        Self { expected: sleep.saturating_add(1).min(grace), longest: grace + SLACK_SECONDS }
    }

    fn at_next_retry(self, every: u64) -> Self {
        Self {
            expected: (self.expected + 1).next_multiple_of(every),
            longest: self.longest + every,
        }
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { expected: self.expected + other.expected, longest: self.longest + other.longest }
    }
}

/// "4m 10s".
pub fn spoken(seconds: u64) -> String {
    format_duration(Duration::from_secs(seconds)).to_string()
}

/// Follows the drain of one batch, which starts at zero.
#[derive(Default)]
pub(super) struct Clock {
    reopens: HashMap<LedgerId, Time>,
    /// By group, for pods that start one after another.
    last_ready: HashMap<usize, Time>,
    /// When the pods that were held back for their siblings' replacements can go.
    not_before: HashMap<PodId, Time>,
    nodes: HashMap<NodeId, Vec<Departure>>,
}

struct Departure {
    pod: PodId,
    evicted: Time,
    gone: Time,
    replaced: Time,
}

impl Clock {
    pub fn record_round(&mut self, simulation: &Simulation, evicted: &[(PodId, NodeId)]) {
        let (world, drainer) = (simulation.world, simulation.question.drainer);
        let mut reopenings = Vec::new();
        for &(pod, node) in evicted {
            let original = &world.pods[pod];
            let ledger =
                if let Budgets::One(ledger) = original.budgets { Some(ledger) } else { None };
            let departures = self.nodes.entry(node).or_default();
            let mut at =
                ledger.and_then(|ledger| self.reopens.get(&ledger)).copied().unwrap_or_default();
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
            reopenings.extend(
                ledger.map(|ledger| (ledger, replaced.at_next_retry(drainer.retry_seconds()))),
            );
            departures.push(Departure { pod, evicted: at, gone, replaced });
        }
        for (ledger, time) in reopenings {
            let reopens = self.reopens.entry(ledger).or_default();
            *reopens = reopens.max(time);
        }
    }

    /// The pod goes only when the replacements of its workload's other pods are ready.
    pub fn wait_for_siblings(&mut self, world: &World, pod: PodId) -> Time {
        let departures = self.nodes.values().flatten();
        let siblings =
            departures.filter(|other| world.pods[other.pod].group == world.pods[pod].group);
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

    fn departures(&self, node: NodeId) -> impl DoubleEndedIterator<Item = &Departure> {
        self.nodes.get(&node).into_iter().flatten()
    }

    pub fn time_of(&self, world: &World, question: &Question, node: NodeId) -> DrainTime {
        let terminating = world.terminating_on.get(&node).into_iter().flatten();
        let already_going =
            terminating.map(|pod| Time::to_stop(pod, question)).fold(Time::default(), Time::max);
        let emptied =
            self.departures(node).map(|departure| departure.gone).fold(already_going, Time::max);
        let last = self
            .departures(node)
            .max_by_key(|departure| (departure.gone.expected, departure.gone.longest));
        DrainTime {
            emptied,
            settled: self
                .departures(node)
                .map(|departure| departure.replaced)
                .fold(emptied, Time::max),
            slowest: last.map(|departure| world.group_of(departure.pod).id.clone()),
        }
    }

    /// A reason for each pod that can outlast `--timeout` or the drainer's own patience.
    pub fn overruns(&self, simulation: &Simulation, node: NodeId) -> Vec<Reason> {
        let (world, question) = (simulation.world, simulation.question);
        let overrun = |gone: Time| {
            let limit = question
                .timeout
                .map(|limit| limit.as_secs())
                .filter(|&limit| gone.longest > limit)?;
            Some(format!(
                "its pods can take {} to go, and the limit is {}",
                spoken(gone.longest),
                spoken(limit)
            ))
        };
        let reason = |departure: &Departure| {
            let patience = question
                .drainer
                .patience_seconds()
                .filter(|&patience| departure.evicted.expected > patience);
            let given_up = patience.map(|patience| {
                format!(
                    "its budget holds a pod back for over {}, and the drainer then gives up",
                    spoken(patience)
                )
            });
            let is_held_back = departure.evicted.longest > departure.gone.longest / 2;
            let fix = if is_held_back || given_up.is_some() {
                "let its budget allow more disruptions at once, or spread its pods over more nodes"
            } else {
                "shorten its terminationGracePeriodSeconds, or raise the limit"
            };
            let message = given_up.or_else(|| overrun(departure.gone))?;
            Some(simulation.reason((Blocked, Code::Timeout), departure.pod, message, fix))
        };
        let terminating =
            world.terminating_on.get(&node).into_iter().flatten().filter_map(|&pod| {
                let message = overrun(Time::to_stop(pod, question))?;
                Some(Group::of(pod, world).reason(
                    (Blocked, Code::Timeout),
                    pod,
                    message,
                    "wait until the terminating pod is gone",
                ))
            });
        // The last pod of a workload comes first, since only one reason is kept for each.
        self.departures(node).rev().filter_map(reason).chain(terminating).collect()
    }
}
