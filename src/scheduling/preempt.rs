//! Makes room for a pod that fits nowhere by removing pods of lower priority.

use std::cmp::Reverse;

use super::filter::Rejection;
use super::{NodeId, PodId, SAMPLE_SIZE, Scheduler};

pub struct Preemption {
    pub node: NodeId,
    pub victims: Vec<PodId>,
    budgets_broken: usize,
}

impl Scheduler<'_> {
    /// Changes nothing. Given would-be victims in order, `breaks_budget` tells for each whether
    /// its budget has run out by then: the scheduler avoids those, but is not bound to.
    pub fn find_preemption(
        &mut self,
        pod: PodId,
        origin: NodeId,
        breaks_budget: impl Fn(&[PodId]) -> Vec<bool>,
    ) -> Option<Preemption> {
        if !self.plans[pod].pod.spec.may_preempt || self.priority(pod) <= self.lowest_priority {
            return None;
        }
        let filter = self.filter_for(pod);
        let removals_may_help = |&node: &NodeId| {
            use Rejection::{AntiAffinity, HostPort, Lacks, Spread};
            matches!(filter.test(node), Err(Lacks(_) | HostPort | Spread | AntiAffinity))
        };
        let nodes: Vec<NodeId> = self.search_order(pod, origin).filter(removals_may_help).collect();
        let options =
            nodes.into_iter().filter_map(|node| self.victims_on(node, pod, &breaks_budget));
        let options: Vec<Preemption> = options.take(SAMPLE_SIZE).collect();
        options.into_iter().min_by_key(|Preemption { victims, budgets_broken, .. }| {
            let priorities = victims.iter().map(|&victim| self.priority(victim));
            // Shifted to be positive, so that more victims never look better than fewer.
            let sum: i64 = priorities.clone().map(|own| i64::from(own) - i64::from(i32::MIN)).sum();
            (*budgets_broken, priorities.max(), sum, victims.len())
        })
    }

    fn priority(&self, pod: PodId) -> i32 {
        self.plans[pod].pod.spec.priority
    }

    /// Removes all lower pods, then puts back as many as still leave room.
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
        let fits = |scheduler: &Self| scheduler.filter_for(pod).test(node).is_ok();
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
