//! How many pods a workload has at its smallest, and so how many stand under a budget.

use std::sync::Arc;

use super::View;
use crate::model::{Autoscaler, Budget, Coverage, Kind, Object, Phase, Workload};

/// A workload's lowest size, and what sets it.
#[derive(Debug, Clone, Copy)]
pub struct Size<'a> {
    pub replicas: u32,
    pub autoscaler: Option<&'a Arc<Autoscaler>>,
    /// Whether an owner that is not known here sets it.
    pub is_foreign: bool,
}

impl Size<'_> {
    /// Whether it has, or can be scaled to, two replicas or more.
    pub fn can_be_several(&self) -> bool {
        self.replicas > 1 || self.autoscaler.is_some_and(|own| own.maximum() != Some(1))
    }

    pub fn autoscaler_object(&self) -> Option<Object> {
        self.autoscaler.cloned().map(Object::Autoscaler)
    }
}

/// The workloads whose pods a budget selects, each counted once.
pub struct Population<'a> {
    pub members: Vec<Member<'a>>,
    /// Whether the budget also selects pods that the members do not account for.
    has_strays: bool,
}

pub struct Member<'a> {
    pub workload: &'a Arc<Workload>,
    pub size: Size<'a>,
    /// How many of its pods are selected at that size, if that is known.
    pub selected: Option<u32>,
}

impl Member<'_> {
    /// Whether it certainly has selected pods, now or on its schedule, that a drain must evict.
    pub fn needs_eviction(&self) -> bool {
        !self.workload.meta.belongs_to_node() && self.selected.is_some_and(|pods| pods > 0)
    }

    pub fn is_ownerless(&self) -> bool {
        self.workload.is_pod() && self.workload.meta.controller().is_none()
    }

    /// Whether its pods' controller has no `/scale`, which fails a budget that needs one.
    pub fn is_unscalable(&self) -> bool {
        self.workload.is_batch() || self.workload.meta.has_unscalable_controller()
    }

    pub fn object(&self) -> Object {
        Object::Workload(self.workload.clone())
    }
}

impl Population<'_> {
    /// Selected pods when all are ready and every workload is at its smallest, if that is known.
    pub fn pods(&self) -> Option<u64> {
        // Jobs and test pods end, so they count only where the budget has nothing else to block.
        let is_transient = |member: &Member| member.workload.is_transient();
        let only_transient =
            self.members.iter().filter(|own| own.needs_eviction()).all(is_transient);
        let counted = self.members.iter().filter(|member| only_transient || !is_transient(member));
        let pods = counted.map(|member| member.selected.map(u64::from)).sum();
        if self.has_strays { None } else { pods }
    }

    /// What the disruption controller sums from the selected pods' controllers.
    pub fn scale(&self) -> u64 {
        let with_pods = self.members.iter().filter(|member| member.selected != Some(0));
        let owned = with_pods.filter(|member| !member.is_ownerless());
        owned.map(|member| u64::from(member.size.replicas)).sum()
    }

    pub fn needs_eviction(&self) -> bool {
        self.members.iter().any(Member::needs_eviction)
    }

    /// Whether a percentage or `maxUnavailable` would allow evictions of these pods.
    pub fn is_scalable(&self) -> bool {
        let has_owned = self.members.iter().any(|member| !member.is_ownerless());
        (has_owned || self.members.is_empty()) && !self.members.iter().any(Member::is_unscalable)
    }
}

impl<'a> View<'a> {
    pub fn size_of(self, workload: &Workload) -> Size<'a> {
        let autoscaler = (self.autoscaler_of(workload))
            .filter(|autoscaler| workload.replicas > 0 || autoscaler.is_keda());
        let is_gone = workload.is_pod()
            && (workload.phase == Phase::Finished || workload.meta.is_terminating);
        let replicas = if is_gone { 0 } else { workload.replicas };
        Size {
            replicas: autoscaler.map_or(replicas, |autoscaler| autoscaler.minimum()),
            autoscaler,
            is_foreign: autoscaler.is_none() && workload.meta.controller().is_some(),
        }
    }

    pub fn population(self, budget: &Budget) -> Population<'a> {
        let mut population = Population { members: Vec::new(), has_strays: false };
        let Some(selector) = &budget.selector else { return population };
        for workload in self.workloads_matching(selector) {
            if let Some(root) = self.ancestors(&workload.meta).last() {
                // Some operators label running pods, which no template shows.
                population.has_strays |=
                    workload.is_pod() && root.coverage(selector) == Coverage::None;
                continue;
            }
            let size = self.size_of(workload);
            let is_uncounted = workload.kind() == Kind::DAEMON_SET && size.replicas == 0;
            let selected =
                workload.selected_pods(selector, size.replicas).filter(|_| !is_uncounted);
            population.members.push(Member { workload, size, selected });
        }
        population
    }
}
