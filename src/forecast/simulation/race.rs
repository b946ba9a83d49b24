//! Whether a drain finishes only because its pods went, and got their room, in a lucky order.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::quotas::Charge;
use super::{Log, PendingReason, Simulation};
use crate::forecast::cluster::{BudgetId, Fate};
use crate::scheduling::{Budgets, NodeId, PodId};

/// Where room is contested, up to this many orders are tried.
const MOST_ORDERS: usize = 16;
/// A large batch gets fewer, so that they have at most this many replacements between them.
const MOST_RACERS: usize = 2000;

/// A replacement, and the node that its pod was evicted from.
type Racer = (PodId, NodeId);

/// The evictions under one budget, in the order that is worst for it.
struct Line {
    /// How many of them the budget allows before a replacement is ready.
    at_once: usize,
    pods: Vec<Racer>,
}

impl Simulation<'_> {
    /// Replays a drain that has finished. Returns, for each budget that can lose a replacement which it
    /// needs, one of its pods.
    pub fn possible_losers(&mut self, log: &Log) -> Vec<Racer> {
        let mut lines = self.lines(log);
        if lines.is_empty() {
            return Vec::new();
        }
        let mut racers =
            Vec::from_iter(log.evicted.iter().copied().filter(|it| self.is_racing(it.0)));
        let outcome = Vec::from_iter(
            racers.iter().map(|&(pod, _)| (pod, self.scheduler.node_of(pod), self.charges[pod])),
        );
        let orders = match self.is_contested(&racers, &lines) {
            true => (MOST_RACERS / racers.len()).clamp(1, MOST_ORDERS),
            false => 1,
        };
        // The seed is fixed, so that the same cluster gets the same forecast.
        let mut rng = fastrand::Rng::with_seed(0);
        let losers = (0..orders).find_map(|_| {
            for &(pod, _) in &racers {
                self.scheduler.assign(pod, None);
                self.set_charge(pod, Charge::None);
            }
            lines.iter().for_each(|line| self.rewind(line));
            let losers = self.replay(&racers, &lines);
            rng.shuffle(&mut racers);
            rng.shuffle(&mut lines);
            (!losers.is_empty()).then_some(losers)
        });
        for (pod, node, charge) in outcome {
            self.scheduler.assign(pod, node);
            self.set_charge(pod, charge);
        }
        losers.unwrap_or_default()
    }

    /// Whether it may matter in which order a budget's rivals come. Each can take the room of only one node,
    /// and a pod that has victims left does not need theirs.
    fn is_contested(&mut self, racers: &[Racer], lines: &[Line]) -> bool {
        let lacks_quota =
            |(pod, _): &Racer| matches!(self.pending.get(pod), Some(PendingReason::ForQuota(_)));
        racers.iter().any(lacks_quota)
            || lines.iter().flat_map(|line| &line.pods).any(|&(pod, origin)| {
                self.is_racing(pod)
                    && !self.scheduler.fits_on_many(pod, origin, racers.len())
                    && self
                        .preemption_for(pod, origin)
                        .is_none_or(|(_, victims)| victims.is_empty())
            })
    }

    /// Whether its replacement competes for room and quota. The others fare alike in any order.
    fn is_racing(&self, pod: PodId) -> bool {
        self.world.pods[pod].fate == Fate::Replaced
            && !self.is_lost(pod)
            && matches!(self.pending.get(&pod), None | Some(PendingReason::ForRoom(_) | PendingReason::ForQuota(_)))
            // A volume that it has taken is not given back.
            && !self.world.replacement_of(pod).claim_ids().any(|(_, is_ephemeral)| is_ephemeral)
    }

    /// For the budgets that have to be refilled on the way.
    fn lines(&self, log: &Log) -> Vec<Line> {
        let pods = &self.world.pods;
        let mut by_budget: BTreeMap<BudgetId, Vec<Racer>> = BTreeMap::new();
        for &(pod, origin) in &log.evicted {
            if let Budgets::One(pdb) = self.budgets_of(pod)
                && (self.is_ready[pod] || pods[pod].object.is_ready)
            {
                by_budget.entry(pdb).or_default().push((pod, origin));
            }
        }
        let line = |(pdb, mut line): (BudgetId, Vec<Racer>)| {
            let stranded = line.iter().map(|&(pod, _)| pod).filter(|&pod| !self.is_ready[pod]);
            let at_once = (self.allowance(pdb) as usize + stranded.clone().count()).max(1);
            // A workload that strands a pod goes first, and of its pods that one.
            let short = HashSet::from_iter(stranded.map(|pod| pods[pod].group));
            line.sort_by_key(|&(pod, _)| (!short.contains(&pods[pod].group), self.is_ready[pod]));
            Line { at_once, pods: line }
        };
        by_budget.into_iter().map(line).filter(|line| line.pods.len() > line.at_once).collect()
    }

    /// Places the racers that are in none of `last`, and then gives each of those lines a turn at coming
    /// after all others. Halving the lines lets the turns share most of their placements.
    fn replay(&mut self, racers: &[Racer], last: &[Line]) -> Vec<Racer> {
        let own: HashSet<_> = last.iter().flat_map(|line| &line.pods).collect();
        let (own, others): (Vec<Racer>, Vec<Racer>) =
            racers.iter().partition(|it| own.contains(it));
        for racer in others {
            self.create(racer);
        }
        if let [line] = last {
            return self.loser_in(line).into_iter().collect();
        }
        let (front, back) = last.split_at(last.len() / 2);
        let mut losers = self.replay(&own, front);
        last.iter().for_each(|line| self.rewind(line));
        losers.extend(self.replay(&own, back));
        losers
    }

    /// Back to when its first pods have just been evicted.
    fn rewind(&mut self, Line { at_once, pods }: &Line) {
        for (index, &(pod, _)) in pods.iter().enumerate() {
            if self.is_racing(pod) {
                self.scheduler.assign(pod, None);
                self.set_charge(
                    pod,
                    if index < *at_once { Charge::None } else { Charge::Original },
                );
            }
        }
    }

    /// The pod whose missing replacement shuts the budget. The last eviction needs no replacement.
    fn loser_in(&mut self, Line { at_once, pods }: &Line) -> Option<Racer> {
        let needed = pods[..pods.len() - 1].iter().copied();
        needed.filter(|&racer| !self.refills(racer)).nth(at_once - 1)
    }

    /// Whether its replacement turns ready, if it is the next to be placed.
    fn refills(&mut self, racer @ (pod, origin): Racer) -> bool {
        if !self.is_racing(pod) {
            return self.is_ready[pod];
        }
        let gets_node = self.create(racer)
            && (self.scheduler.node_of(pod).is_some()
                || self.preemption_for(pod, origin).is_some());
        gets_node && (self.is_ready[pod] || self.pending.contains_key(&pod))
    }

    /// Makes its replacement, which takes any free room. False if a quota refuses it.
    fn create(&mut self, (pod, origin): Racer) -> bool {
        self.set_charge(pod, Charge::None);
        let is_admitted = self.charge_replacement(pod).is_ok();
        if is_admitted {
            self.scheduler.assign(pod, self.scheduler.choose(pod, origin).ok());
        }
        is_admitted
    }
}
