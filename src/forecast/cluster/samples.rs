//! The pods with which a drain is rehearsed.

use std::collections::BTreeMap;

use super::World;
use crate::forecast::question::{Sample, template_holder, template_key};
use crate::model::{Kind, PodWrite};
use crate::scheduling::{NodeId, PodId};

impl World<'_> {
    /// One for each template that has a pod to evict on these nodes.
    pub fn samples(&self, chosen: &[NodeId]) -> Vec<Sample> {
        let deciding = [
            Kind::MUTATING_WEBHOOKS,
            Kind::VALIDATING_WEBHOOKS,
            Kind::ADMISSION_POLICY,
            Kind::POLICY_BINDING,
        ];
        let may_judge_evictions =
            deciding.iter().any(|kind| self.inventory.unlisted.contains_key(kind))
                || self.reviewers.iter().any(|reviewer| reviewer.covers(PodWrite::Eviction));
        let mut samples = BTreeMap::new();
        for id in self.pods_to_evict(chosen) {
            let pod = &self.pods[id];
            let holder = template_holder(pod.object, pod.creator);
            let new = || Sample {
                pod: pod.object.clone(),
                workload: self.group_of(id).id.clone(),
                template_holder: holder.map(|holder| holder.meta.id.clone()),
                is_replaced: pod.fate.has_replacement() && !pod.object.meta.belongs_to_node(),
                tries_eviction: may_judge_evictions,
            };
            let sample =
                samples.entry(template_key(pod.object, holder.is_some())).or_insert_with(new);
            sample.tries_eviction = sample.tries_eviction && !self.is_operators(id);
        }
        samples.into_values().collect()
    }

    fn is_operators(&self, pod: PodId) -> bool {
        let has_operator = |pdb: usize| {
            let explanation = self.budget_states[pdb].explanation(self);
            explanation.operator.is_some() || explanation.excuse.is_some()
        };
        self.group_of(pod).operator.is_some() || self.budgets_selecting(pod).any(has_operator)
    }
}
