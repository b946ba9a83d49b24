//! The hand-overs in one drain by `drainable drain`.
//!
//! They are the last resort. A Deployment's last ready pod is held back while its siblings are
//! replaced, and hand-overs are tried only when no eviction is possible.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Drain;
use crate::fix::Remedy;
use crate::forecast::hand_over::LeftAlone;
use crate::forecast::{Action, Drainer};
use crate::scheduling::{Budgets, NodeId, PodId};

#[derive(Default)]
pub struct HandOvers {
    /// Pods that could be evicted, and are their Deployment's last ready one.
    held: Vec<(PodId, NodeId)>,
    /// For each pod that needed a hand-over, whether it got one.
    outcomes: BTreeMap<PodId, Result<(), LeftAlone>>,
}

impl Drain<'_, '_> {
    pub(super) fn hands_over(&self) -> bool {
        self.simulation.question.drainer == Drainer::Drainable
    }

    /// Sets aside a pod whose eviction would be an outage, and tells whether it did.
    pub(super) fn hold_back(&mut self, pod: PodId, node: NodeId) -> bool {
        let is_outage = self.hands_over()
            && self.simulation.is_last_ready(pod)
            && self.simulation.world.pods[pod].is_replaced_for_good()
            && !self.hand_overs.outcomes.contains_key(&pod);
        if !is_outage {
            return false;
        }
        if let Err(reason) = self.simulation.check_hand_over(pod) {
            self.hand_overs.outcomes.insert(pod, Err(reason));
            return false;
        }
        self.hand_overs.held.push((pod, node));
        true
    }

    pub(super) fn enqueue_held(&mut self) {
        for (pod, node) in std::mem::take(&mut self.hand_overs.held) {
            self.clock.wait_for_siblings(self.simulation.world, pod);
            self.enqueue(pod, node);
        }
    }

    /// Tries one pod of each workload that is stuck. Tells whether any was tried.
    pub(super) fn hand_over_round(&mut self) -> bool {
        if !self.hands_over() {
            return false;
        }
        let refused = self.queues.values().flatten().filter(|(pod, _)| self.waits_for_budget(*pod));
        let mut stuck: Vec<_> = refused.chain(&self.hand_overs.held).copied().collect();
        // Where room is short, it goes to the pods that would otherwise block the drain.
        stuck.sort_by_key(|&(pod, _)| (self.simulation.may_evict(pod), self.queue_rank(pod), pod));
        let mut groups = HashSet::default();
        stuck.retain(|(pod, _)| {
            !self.stopped.contains(pod)
                && !self.hand_overs.outcomes.contains_key(pod)
                && groups.insert(self.simulation.world.pods[*pod].group)
        });
        for &(pod, node) in &stuck {
            let place = self.simulation.try_hand_over(pod, node);
            let outcome = place.map(|place| self.hand_over(pod, node, place));
            self.hand_overs.outcomes.insert(pod, outcome);
        }
        !stuck.is_empty()
    }

    fn waits_for_budget(&self, pod: PodId) -> bool {
        let original = &self.simulation.world.pods[pod];
        matches!(original.budgets, Budgets::One(_))
            && original.is_replaced_for_good()
            && !self.simulation.admission_refuses_eviction(pod)
    }

    fn hand_over(&mut self, pod: PodId, node: NodeId, place: NodeId) {
        self.clock.record_hand_over(self.simulation, pod, node);
        self.simulation.stop(pod);
        self.stopped.insert(pod);
        self.evicted.push((pod, node));
        self.simulation.scheduler.set_replaced(pod, true);
        self.simulation.start(pod, place);
        self.journal.record(pod);
        self.record_move(pod, node, Some(place));
    }

    /// The advice to use `drainable drain`, if that could move this running pod off the node.
    pub(super) fn suggest_hand_over(&mut self, pod: PodId, node: NodeId) -> Option<Remedy> {
        let simulation = &mut *self.simulation;
        let could_help = matches!(
            simulation.question.drainer,
            Drainer::Force | Drainer::Kubectl | Drainer::Relist
        ) && simulation.scheduler.node_of(pod) == Some(node)
            && simulation.try_hand_over(pod, node).is_ok();
        could_help.then(|| "use `drainable drain`, which starts the replacement first".into())
    }

    pub(super) fn action_for(&self, pod: PodId) -> Action {
        match self.hand_overs.outcomes.get(&pod) {
            Some(Ok(())) => Action::HandOver,
            Some(Err(reason)) => Action::EvictOnly(Some(reason.clone())),
            None if self.simulation.check_hand_over(pod).is_ok() => Action::Evict,
            None => Action::EvictOnly(None),
        }
    }
}
