//! Whether a drain finishes only because its replacements got their room in a lucky order.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::quotas::Charge;
use super::{Log, PendingReason, Simulation};
use crate::forecast::cluster::{BudgetId, Fate};
use crate::scheduling::{Budgets, NodeId, PodId};

/// Up to this many replacements, each budget gets a replay in which it comes last. Above, all share one.
const MOST_FOR_EACH_BUDGET: usize = 200;

/// A replacement, and the node that its pod was evicted from.
type Racer = (PodId, NodeId);

impl Simulation<'_> {
    /// Replays the race for room and quota of a drain that has finished. Returns, for each budget that can
    /// lose a replacement which it needs, one of its pods.
    pub fn possible_losers(&mut self, log: &Log) -> Vec<Racer> {
        let world = self.world;
        let is_racing = |&(pod, _): &Racer| {
            world.pods[pod].fate == Fate::Replaced
                && !self.is_lost(pod)
                && matches!(self.pending.get(&pod), None | Some(PendingReason::ForRoom(_) | PendingReason::ForQuota(_)))
                // A volume that it has taken is not given back.
                && !world.replacement_of(pod).claim_ids().any(|(_, is_ephemeral)| is_ephemeral)
        };
        let racers = Vec::from_iter(log.evicted.iter().copied().filter(is_racing));
        let mut refills: BTreeMap<BudgetId, Vec<Racer>> = BTreeMap::new();
        for &(pod, origin) in racers.iter().filter(|&&(pod, _)| self.is_ready[pod]) {
            if let Budgets::One(pdb) = self.budgets_of(pod) {
                refills.entry(pdb).or_default().push((pod, origin));
            }
        }
        // The last evictions of a budget need no replacement.
        let needs =
            refills.into_iter().map(|(pdb, pods)| (self.allowance(pdb).max(1) as usize, pods));
        let needs = Vec::from_iter(needs.filter(|(spare, pods)| pods.len() > *spare));

        let outcome = Vec::from_iter(
            racers.iter().map(|&(pod, _)| (pod, self.scheduler.node_of(pod), self.charges[pod])),
        );
        let at_once = if racers.len() <= MOST_FOR_EACH_BUDGET { 1 } else { needs.len().max(1) };
        let losers =
            Vec::from_iter(needs.chunks(at_once).flat_map(|last| self.replay(&racers, last)));
        for (pod, node, charge) in outcome.into_iter().filter(|_| !needs.is_empty()) {
            self.scheduler.assign(pod, node);
            self.set_charge(pod, charge);
        }
        losers
    }

    /// `last` has, for each budget, how many evictions it allows at once, and its replacements in order.
    fn replay(&mut self, racers: &[Racer], last: &[(usize, Vec<Racer>)]) -> Vec<Racer> {
        for &(pod, _) in racers {
            self.scheduler.assign(pod, None);
            self.set_charge(pod, Charge::None);
        }
        for &(pod, _) in last.iter().flat_map(|(at_once, pods)| &pods[*at_once..]) {
            self.set_charge(pod, Charge::Original);
        }
        let own: HashSet<_> = last.iter().flat_map(|(_, pods)| pods).collect();
        for &racer in racers.iter().filter(|racer| !own.contains(racer)) {
            self.place(racer);
        }
        let loser = |(at_once, pods): &(usize, Vec<Racer>)| {
            let needed = &pods[..pods.len() - at_once];
            needed.iter().copied().find(|&racer| !self.place(racer))
        };
        last.iter().filter_map(loser).collect()
    }

    /// Whether it gets a node, if only by preemption.
    fn place(&mut self, (pod, origin): Racer) -> bool {
        self.set_charge(pod, Charge::None);
        if self.charge_replacement(pod).is_err() {
            return false;
        }
        let node = self.scheduler.choose(pod, origin).ok();
        self.scheduler.assign(pod, node);
        node.is_some() || self.preemption_for(pod, origin).is_some()
    }
}
