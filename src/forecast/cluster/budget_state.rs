//! A budget as the disruption controller and the eviction API treat it.

use std::sync::OnceLock;

use super::{Pod, World};
use crate::budget::{Census, OperatorObstacle, Population, Stance};
use crate::fix::Fix;
use crate::inventory::Moment;
use crate::model::{Budget, Object};
use crate::policy::{Level, Operator, RuleId};
use crate::scheduling::{NodeId, PodId};
use crate::text::listing;

pub struct BudgetState<'a> {
    object: &'a Object,
    pub budget: &'a Budget,
    /// The pods that have no other budget. The rest cannot be evicted whatever this one allows.
    pub pods: Vec<PodId>,
    /// Those of them whose replacements it does not select.
    pub leavers: Vec<PodId>,
    /// Replicas that are taken to be ready soon, since their pod is only just terminating.
    pub arriving: u64,
    census: Census,
    /// If only finished pods lack a scale: their nodes. A drain deletes such pods.
    leftover_nodes: Option<Vec<NodeId>>,
    explanation: OnceLock<Box<Explanation<'a>>>,
}

/// What there is to say when the budget refuses an eviction.
pub struct Explanation<'a> {
    pub loosening: Fix,
    pub why_unscalable: String,
    pub without_scale: Fix,
    /// How to run more pods, in words. None for pods that hold state.
    pub growth: Option<String>,
    /// The names of its pods that were not ready before the drain.
    pub unready: String,
    pub operator: Option<Operator>,
    /// Why it is expected to open by itself, where the policy says so and nothing stands in the way.
    pub excuse: Option<&'a str>,
    pub obstacle: Option<OperatorObstacle>,
}

impl<'a> BudgetState<'a> {
    pub fn new(object: &'a Object, budget: &'a Budget, world: &World<'a>) -> Self {
        let population =
            Population::of(budget, world.inventory.view(&budget.meta.id.namespace), Moment::Now);
        let leftover_nodes = (population.culprits().flat_map(|member| &member.pods))
            .map(|pod| world.home_of(pod).filter(|_| !pod.is_active_pod()))
            .collect::<Option<Vec<_>>>()
            .filter(|nodes| !nodes.is_empty());
        let census = population.census();
        Self {
            object,
            budget,
            pods: Vec::new(),
            leavers: Vec::new(),
            arriving: 0,
            census,
            leftover_nodes,
            explanation: OnceLock::new(),
        }
    }

    pub fn census(&self, was_drained: &[bool]) -> Census {
        let leftovers_are_gone = self
            .leftover_nodes
            .as_ref()
            .is_some_and(|nodes| nodes.iter().all(|&node| was_drained[node]));
        Census { lacks_scale: self.census.lacks_scale && !leftovers_are_gone, ..self.census }
    }

    fn has_failed(&self, was_drained: &[bool]) -> bool {
        self.census.limit.needs_scale() && self.census(was_drained).lacks_scale
    }

    /// False for one that lets all its pods go at once.
    pub fn keeps_pods(&self) -> bool {
        self.census.limit.desired_healthy(self.census.scale) > 0
    }

    pub fn allowance(&self, healthy: u64, was_drained: &[bool]) -> u64 {
        if self.has_failed(was_drained) {
            0
        } else {
            self.census.limit.disruptions_allowed(healthy, self.census.scale)
        }
    }

    pub fn allows(&self, pod_is_ready: bool, healthy: u64, was_drained: &[bool]) -> bool {
        let desired = self.budget.limit.desired_healthy(self.census.scale);
        let is_met = !self.has_failed(was_drained) && desired > 0 && healthy >= desired;
        let goes_free = !pod_is_ready && (self.budget.always_allows_unready || is_met);
        goes_free || self.allowance(healthy, was_drained) > 0
    }

    /// Whether the budget's own status is shut though its ready pods leave room.
    pub fn status_lags(&self, pods: &[Pod]) -> bool {
        let has_room = || {
            let ready = self.pods.iter().filter(|&&pod| pods[pod].object.is_ready).count() as u64;
            self.census.limit.disruptions_allowed(ready, self.census.scale) > 0
        };
        let has_failed = self.census.limit.needs_scale() && self.census.lacks_scale;
        self.budget.observed.is_some_and(|observed| observed.allowed == 0)
            && !has_failed
            && has_room()
    }

    /// Worked out on first use, since few budgets ever refuse.
    pub fn explanation(&self, world: &World<'a>) -> &Explanation<'a> {
        self.explanation.get_or_init(|| {
            let view = world.inventory.view(&self.budget.meta.id.namespace);
            let population = Population::of(self.budget, view, Moment::Now);
            let subject = view.subject(self.object);
            let operator = world.policy.operator_of(&subject);
            let rule = if self.budget.limit.allows_nothing() {
                RuleId::PdbAllowsNoDisruption
            } else {
                RuleId::PdbTooTight
            };
            let (ruling, obstacle) = match operator.map(|operator| population.stance_of(operator)) {
                None | Some(Stance::CanAct) => (world.policy.ruling(rule, &subject), None),
                Some(Stance::Ordinary) => {
                    (world.policy.ruling_without_operator(rule, &subject), None)
                }
                Some(Stance::Stuck(obstacle)) => {
                    (world.policy.ruling_without_operator(rule, &subject), Some(obstacle))
                }
            };
            let sizes = || population.members.iter().filter_map(|member| member.size);
            let autoscaler = sizes().find_map(|size| size.autoscaler);
            let unready =
                self.pods.iter().map(|&pod| world.pods[pod].object).filter(|it| !it.is_ready);
            Box::new(Explanation {
                loosening: population.loosening(),
                why_unscalable: population.why_unscalable(),
                without_scale: population.without_scale(),
                growth: match autoscaler {
                    _ if sizes().any(|size| size.holds_state) => None,
                    Some(it) => Some(format!("raise the minimum of {}", it.meta.id.short())),
                    None => Some("run more replicas".to_owned()),
                },
                unready: listing(unready.map(|pod| pod.meta.id.shown_name())),
                operator,
                excuse: ruling.reason.filter(|_| ruling.level <= Level::Note),
                obstacle,
            })
        })
    }
}
