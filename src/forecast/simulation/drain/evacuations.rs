//! Plays the steps of `drainable drain` or of the hand-over webhook, which `evacuation::next_step` decides.
//!
//! Evictions come first. Steps that need room or time are taken only when no eviction is possible,
//! so a hand-over is planned only if it has room whatever else has moved.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::{Incident, SimulatedDrain};
use crate::evacuation::{
    Awaited, BudgetStance, HandOver, LeavingPod, Readiness, Released, SETTLE_TIME, State, Step,
    WorkloadPlan, next_step,
};
use crate::forecast::cluster::Fate;
use crate::scheduling::{NodeId, PodId};

#[derive(Default)]
pub struct Evacuations {
    /// Pods that the API server would evict, and that the drain does not ask it to.
    held: Vec<(PodId, NodeId)>,
    /// By group: how many ready pods this round has evicted. Their replacements start after it.
    missing: HashMap<usize, u32>,
    /// The pods that have been given the time to settle.
    settled: HashSet<PodId>,
}

impl SimulatedDrain<'_, '_> {
    /// Whether `next_step` has a say in the pod's eviction.
    fn is_looked_after(&self, pod: PodId) -> bool {
        self.simulation.question.is_ours() || self.simulation.is_held_by_webhook(pod)
    }

    /// The plan allows everything here, since the forecast is what finds out the cost.
    fn step_for(&self, pod: PodId) -> Step {
        let (Evacuations { missing, settled, .. }, hand_overs) =
            (&self.evacuations, &self.log.hand_overs);
        let (simulation, original) = (&*self.simulation, &self.simulation.world.pods[pod]);
        let (world, flags) = (simulation.world, &simulation.question.flags);
        let budgets =
            world.budgets_selecting(pod).map(|pdb| &world.budget_states[pdb].budget.meta.id);
        let budget = if simulation.budget_lets_go(pod) {
            BudgetStance::Open
        } else if flags.overrides(budgets) {
            BudgetStance::Overridden
        } else {
            BudgetStance::Shut
        };
        let is_ready = simulation.is_serving(pod);
        let release = Released { victim: None, is_scaled_down: false, is_rolling: false };
        let state = State {
            pods: vec![LeavingPod {
                readiness: if is_ready { Readiness::Available } else { Readiness::Unready },
                budget,
                release: (original.fate == Fate::Released).then_some(release),
            }],
            available: simulation.serving_beside(pod).try_into().unwrap_or(u32::MAX),
            needed: world.group_of(pod).needed.try_into().unwrap_or(u32::MAX),
            missing: missing.get(&original.group).copied().unwrap_or(0),
            allows_hand_over: original.is_replaced_for_good() && !hand_overs.contains_key(&pod),
            waited: if settled.contains(&pod) { SETTLE_TIME } else { Duration::ZERO },
            ..State::default()
        };
        let plan = WorkloadPlan {
            hand_over: HandOver::Planned,
            may_go_down: is_ready
                || !self.simulation.question.is_ours()
                || !original.serves_its_workload(),
            ..WorkloadPlan::cautious(flags.ready_timeout)
        };
        next_step(&state, &plan)
    }

    /// Sets aside a pod that the drain would not evict now, and tells whether it did.
    pub(super) fn hold_back(&mut self, pod: PodId, node: NodeId) -> bool {
        if !self.is_looked_after(pod) {
            return false;
        }
        // A hand-over that is ruled out needs no room, and so does not wait for its turn.
        if let Step::Release(_) = self.step_for(pod)
            && let Err(reason) = self.simulation.check_hand_over(pod)
        {
            self.log.hand_overs.insert(pod, Err(reason));
        }
        let original = &self.simulation.world.pods[pod];
        let is_evicted = matches!(self.step_for(pod), Step::Evict(_));
        if !is_evicted {
            self.evacuations.held.push((pod, node));
        } else if self.simulation.is_ready[pod] && original.is_replaced_for_good() {
            *self.evacuations.missing.entry(original.group).or_default() += 1;
        }
        !is_evicted
    }

    /// The replacements of the last round have started by now, as far as they can.
    pub(super) fn enqueue_held(&mut self) {
        for (pod, node) in std::mem::take(&mut self.evacuations.held) {
            self.log.clock.wait_for_siblings(self.simulation.world, pod);
            self.enqueue(pod, node);
        }
    }

    pub(super) fn end_round(&mut self) {
        self.evacuations.missing.clear();
    }

    /// Takes the next step for one pod of each workload that is stuck. Tells whether any was taken.
    pub(super) fn last_resort_round(&mut self) -> bool {
        if !self.simulation.question.is_ours() && self.simulation.world.holder.is_none() {
            return false;
        }
        let refused = self.queues.values().flatten();
        let by_budget = refused.filter(|(pod, _)| self.simulation.bar_to_eviction(*pod).is_none());
        let mut stuck: Vec<_> = by_budget.chain(&self.evacuations.held).copied().collect();
        stuck.retain(|&(pod, _)| self.is_looked_after(pod));
        // Where room is short, it goes to the pods that would otherwise block the drain.
        stuck.sort_by_key(|&(pod, _)| (self.simulation.may_evict(pod), self.queue_rank(pod), pod));
        let mut moved_groups = HashSet::default();
        for (pod, node) in stuck {
            let group = self.simulation.world.pods[pod].group;
            if self.stopped.contains(&pod) || moved_groups.contains(&group) {
                continue;
            }
            match self.step_for(pod) {
                Step::Release(_) => self.try_to_hand_over(pod, node),
                Step::Delete(_) => self.delete(pod, node),
                Step::Wait(Awaited::Readiness) => {
                    self.evacuations.settled.insert(pod);
                    self.log.clock.delay(pod, SETTLE_TIME);
                }
                _ => continue,
            }
            moved_groups.insert(group);
        }
        !moved_groups.is_empty()
    }

    fn try_to_hand_over(&mut self, pod: PodId, node: NodeId) {
        let outcome = self.simulation.try_hand_over(pod, node).map(|place| {
            self.log.clock.record_hand_over(self.simulation, pod, node);
            self.simulation.stop(pod);
            self.stopped.insert(pod);
            self.log.evicted.push((pod, node));
            self.simulation.scheduler.set_replaced(pod, true);
            self.simulation.start(pod, place);
            self.log.history.push(pod);
            self.log.incidents.push((node, pod, Incident::Started(place)));
        });
        self.log.hand_overs.insert(pod, outcome);
    }

    fn delete(&mut self, pod: PodId, node: NodeId) {
        self.log.deleted.insert(pod);
        self.stop(pod, node);
        self.follow_up(vec![(pod, node)]);
    }
}
