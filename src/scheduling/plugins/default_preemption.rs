//! DefaultPreemption: makes room for a pod that fits nowhere by removing pods of lower priority.

use std::cmp::Reverse;

use super::node_resources_fit;
use crate::scheduling::framework::SAMPLE_SIZE;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, PodId, Scheduler};

pub struct Preemption {
    pub node: NodeId,
    pub victims: Vec<PodId>,
    cost: Cost,
}

/// kube-scheduler compares these fields in this order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Cost {
    budgets_broken: usize,
    highest_priority: i32,
    /// Priorities are shifted to start at zero, so that one more victim never lowers the sum.
    priority_sum: i64,
    victims: usize,
}

impl Cost {
    const NOTHING: Self =
        Self { budgets_broken: 0, highest_priority: i32::MIN, priority_sum: 0, victims: 0 };

    fn with_victim(self, priority: i32, breaks_budget: bool) -> Self {
        Self {
            budgets_broken: self.budgets_broken + usize::from(breaks_budget),
            highest_priority: self.highest_priority.max(priority),
            priority_sum: self.priority_sum + i64::from(priority) - i64::from(i32::MIN),
            victims: self.victims + 1,
        }
    }
}

impl Scheduler<'_> {
    /// Chooses a node and the victims on it, but leaves every pod where it was.
    ///
    /// `breaks_budget` gets the possible victims in order. It tells for each whether the earlier
    /// ones have used up its PodDisruptionBudget. The scheduler tries to spare such a pod, but
    /// preempts it if it has to.
    pub fn find_preemption(
        &mut self,
        pod: PodId,
        origin: NodeId,
        breaks_budget: impl Fn(&[PodId]) -> Vec<bool>,
    ) -> Option<Preemption> {
        let priority = self.priority(pod);
        if !self.plan(pod).pod.spec.may_preempt || priority <= self.lowest_priority {
            return None;
        }
        let mut best: Option<Preemption> = None;
        let mut sampled = 0;
        for node in self.search_order(pod, origin) {
            let weakest = self.nodes[node].occupants.first().map(|occupant| occupant.priority);
            let Some(weakest) = weakest.filter(|&weakest| weakest < priority) else { continue };
            sampled += 1;
            let may_be_beaten = |by_priority| {
                let least_cost = Cost::NOTHING.with_victim(by_priority, false);
                best.as_ref().is_none_or(|best| least_cost < best.cost)
            };
            if !may_be_beaten(self.lowest_priority) || (best.is_some() && sampled > SAMPLE_SIZE) {
                break;
            }
            if may_be_beaten(weakest)
                && self.pre_filter(pod).run(node).is_err_and(Rejection::is_caused_by_pods)
                && let Some(option) = self.victims_on(node, pod, &breaks_budget)
                && best.as_ref().is_none_or(|best| option.cost < best.cost)
            {
                best = Some(option);
            }
        }
        best
    }

    fn priority(&self, pod: PodId) -> i32 {
        self.plan(pod).pod.spec.priority
    }

    /// Removes all pods of lower priority, then puts back each one that still lets `pod` fit.
    fn victims_on(
        &mut self,
        node: NodeId,
        pod: PodId,
        breaks_budget: &impl Fn(&[PodId]) -> Vec<bool>,
    ) -> Option<Preemption> {
        let occupants = self.nodes[node].occupants.iter();
        let mut lower: Vec<_> =
            occupants.take_while(|other| other.priority < self.priority(pod)).collect();
        lower.sort_by_key(|other| Reverse(other.priority));
        let lower: Vec<PodId> = lower.into_iter().filter_map(|other| other.pod).collect();
        let mut reprieve_order: Vec<_> = breaks_budget(&lower).into_iter().zip(lower).collect();
        reprieve_order.sort_by_key(|&(breaks, _)| !breaks);

        // Where only room is lacking, sums are enough, and much faster than moving pods.
        let lacks_only_room = self.plan(pod).affinity.is_empty()
            && self.pre_filter(pod).run_without_resources(node).is_ok();
        let set_present = |scheduler: &mut Self, other: PodId, is_present: bool| {
            if lacks_only_room {
                scheduler.reserve(other, node, if is_present { 1 } else { -1 });
            } else {
                scheduler.assign(other, is_present.then_some(node));
            }
        };
        let fits = |scheduler: &Self| {
            node_resources_fit::filter(scheduler.plan(pod), &scheduler.nodes[node]).is_ok()
                && (lacks_only_room || scheduler.pre_filter(pod).run(node).is_ok())
        };
        reprieve_order.iter().for_each(|&(_, other)| set_present(self, other, false));
        let fits_at_all = fits(self);
        let mut preemption = Preemption { node, victims: Vec::new(), cost: Cost::NOTHING };
        for (breaks, other) in reprieve_order {
            set_present(self, other, true);
            if fits_at_all && !fits(self) {
                set_present(self, other, false);
                preemption.victims.push(other);
                preemption.cost = preemption.cost.with_victim(self.priority(other), breaks);
            }
        }
        preemption.victims.iter().for_each(|&victim| set_present(self, victim, true));
        fits_at_all.then_some(preemption)
    }
}
