//! DefaultPreemption: makes room for a pod that fits nowhere by removing pods of lower priority.

use std::cmp::Reverse;

use crate::scheduling::framework::SAMPLE_SIZE;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, PodId, Scheduler};

pub struct Preemption {
    pub node: NodeId,
    pub victims: Vec<PodId>,
    budgets_broken: usize,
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
        if !self.plans[pod].pod.spec.may_preempt || self.priority(pod) <= self.lowest_priority {
            return None;
        }
        let filters = self.pre_filter(pod);
        let removals_may_help = |&node: &NodeId| {
            use Rejection::{InterPodAntiAffinity, NodePorts, NodeResourcesFit, PodTopologySpread};
            matches!(
                filters.run(node),
                Err(NodeResourcesFit(_) | NodePorts | PodTopologySpread | InterPodAntiAffinity)
            )
        };
        let nodes: Vec<NodeId> = self.search_order(pod, origin).filter(removals_may_help).collect();
        let options =
            nodes.into_iter().filter_map(|node| self.victims_on(node, pod, &breaks_budget));
        let options: Vec<Preemption> = options.take(SAMPLE_SIZE).collect();
        options.into_iter().min_by_key(|Preemption { victims, budgets_broken, .. }| {
            let priorities = victims.iter().map(|&victim| self.priority(victim));
            // Priorities are shifted to start at zero, so that one more victim never lowers the
            // sum.
            let sum: i64 =
                priorities.clone().map(|priority| i64::from(priority) - i64::from(i32::MIN)).sum();
            (*budgets_broken, priorities.max(), sum, victims.len())
        })
    }

    fn priority(&self, pod: PodId) -> i32 {
        self.plans[pod].pod.spec.priority
    }

    /// Removes all pods of lower priority, then puts back each one that still lets `pod` fit.
    fn victims_on(
        &mut self,
        node: NodeId,
        pod: PodId,
        breaks_budget: &impl Fn(&[PodId]) -> Vec<bool>,
    ) -> Option<Preemption> {
        let mut lower = self.pods_on(node);
        lower.retain(|&other| self.priority(other) < self.priority(pod));
        if lower.is_empty() {
            return None;
        }
        lower.sort_by_key(|&other| Reverse(self.priority(other)));
        let mut reprieve_order: Vec<_> = breaks_budget(&lower).into_iter().zip(lower).collect();
        reprieve_order.sort_by_key(|&(breaks, _)| !breaks);

        reprieve_order.iter().for_each(|&(_, other)| self.assign(other, None));
        let fits = |scheduler: &Self| scheduler.pre_filter(pod).run(node).is_ok();
        let fits_at_all = fits(self);
        let mut preemption = Preemption { node, victims: Vec::new(), budgets_broken: 0 };
        for (breaks, other) in reprieve_order {
            self.assign(other, Some(node));
            if fits_at_all && !fits(self) {
                self.assign(other, None);
                preemption.victims.push(other);
                preemption.budgets_broken += usize::from(breaks);
            }
        }
        preemption.victims.iter().for_each(|&victim| self.assign(victim, Some(node)));
        fits_at_all.then_some(preemption)
    }
}
