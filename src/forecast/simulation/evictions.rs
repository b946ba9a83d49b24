//! What answers an eviction: admission, then the budget, which an operator may open.

use super::Simulation;
use crate::budget::{Circumstances, Diagnosis};
use crate::forecast::cluster::{BudgetId, Fate, HeldRow, Unread};
use crate::forecast::question::{DryRunAnswer, OnDenial};
use crate::model::{Kind, PodWrite, Webhook};
use crate::policy::{Operator, OperatorEffect};
use crate::scheduling::{Budgets, PodId};

/// Why admission goes on refusing an eviction.
pub enum EvictionBar<'a> {
    /// With the API server's message, and whether that said when to try again.
    Rehearsed(&'a str, bool),
    WebhookDown(&'a Webhook),
    Operator(HeldRow<'a>),
    DrainCleaner,
}

/// What becomes of a budget that an operator holds shut.
#[derive(Clone, Copy)]
pub enum Opening<'a> {
    Opens,
    /// With the kind whose objects would tell, if the policy names one.
    NotKnown(Option<Kind>),
    Stuck(HeldRow<'a>),
    NoReplicaToPromote,
    NoDrainCleaner,
}

impl<'a> Simulation<'a> {
    /// What the eviction API would answer now, or once an operator has acted.
    pub fn may_evict(&self, pod: PodId) -> bool {
        self.bar_to_eviction(pod).is_none() && self.budget_lets_go(pod)
    }

    pub fn bar_to_eviction(&self, pod: PodId) -> Option<EvictionBar<'a>> {
        let original = &self.world.pods[pod];
        match original.answers.and_then(|answers| answers.eviction.as_ref()) {
            Some(DryRunAnswer::Refused(message)) => {
                return Some(EvictionBar::Rehearsed(message, false));
            }
            Some(DryRunAnswer::Delayed { message, has_retry_time }) if !self.question.is_ours() => {
                return Some(EvictionBar::Rehearsed(message, *has_retry_time));
            }
            _ => {}
        }
        let fails_on_cleaner = || {
            self.question.drainer.on_denial() != OnDenial::Retries
                && self.world.has_drain_cleaner(original.object)
        };
        let by_operator = || self.operator_state(pod, OperatorEffect::RefusesEviction).ok()?;
        let down = || self.webhook_stopping(PodWrite::Eviction, original.object);
        (by_operator().map(EvictionBar::Operator))
            .or_else(|| fails_on_cleaner().then_some(EvictionBar::DrainCleaner))
            .or_else(|| down().map(EvictionBar::WebhookDown))
    }

    /// A webhook that is down may come up again.
    pub(super) fn is_refused_for_good(&self, pod: PodId) -> bool {
        self.bar_to_eviction(pod).is_some_and(|bar| !matches!(bar, EvictionBar::WebhookDown(_)))
    }

    pub fn operator_state(
        &self,
        pod: PodId,
        effect: OperatorEffect,
    ) -> Result<Option<HeldRow<'a>>, Unread> {
        let (world, rows) = (self.world, &self.world.group_of(pod).state_rows);
        if rows.is_empty() {
            return Ok(None);
        }
        let object = &**world.pods[pod].object;
        let is_in_service = |name: &str| {
            let node = world.node_named(name);
            node.is_some_and(|node| world.nodes[node].is_ready && !self.scheduler.is_cordoned(node))
        };
        world.operators.find(rows, effect, (object, world.view_of(object)), is_in_service)
    }

    /// As it stands.
    pub(super) fn budget_allows(&self, pod: PodId) -> bool {
        match self.budgets_of(pod) {
            _ if !self.has_started(pod) => true,
            Budgets::None => true,
            Budgets::One(pdb) => self.world.budget_states[pdb].allows(
                self.is_ready[pod],
                self.healthy[pdb],
                &self.was_drained,
            ),
            Budgets::Several => false,
        }
    }

    /// Where it is not known what the operator will do, the drain is played as if it acted.
    pub(super) fn budget_lets_go(&self, pod: PodId) -> bool {
        self.budget_allows(pod)
            || matches!(self.opening(pod), Some(Opening::Opens | Opening::NotKnown(_)))
    }

    /// Why the budget refuses the pod.
    pub fn diagnose(&self, pod: PodId, index: BudgetId) -> Diagnosis {
        let (world, pdb) = (self.world, &self.world.budget_states[index]);
        let explanation = pdb.explanation(world);
        let circumstances = Circumstances {
            has_other_budget: world.pods[pod].budgets == Budgets::Several,
            ready_pods: Some(self.healthy[index]),
            operator_can_act: explanation.excuse.is_some(),
        };
        match pdb.census(&self.was_drained).diagnose(circumstances) {
            Diagnosis::UsedUp
                if explanation.operator == Some(Operator::Rook)
                    && self.are_only_osds_beside_it_down(pod, index) =>
            {
                Diagnosis::HeldByOperator
            }
            diagnosis => diagnosis,
        }
    }

    /// None unless an operator holds the pod's budget shut.
    pub fn opening(&self, pod: PodId) -> Option<Opening<'a>> {
        let (world, Budgets::One(pdb)) = (self.world, self.budgets_of(pod)) else { return None };
        if self.diagnose(pod, pdb) != Diagnosis::HeldByOperator {
            return None;
        }
        let effects = [OperatorEffect::KeepsBudgetShut, OperatorEffect::RefusesEviction];
        let mut states = effects.into_iter().map(|effect| self.operator_state(pod, effect));
        Some(match world.budget_states[pdb].explanation(world).operator {
            Some(Operator::CloudNativePg) if self.has_replica_to_promote(pod) => Opening::Opens,
            Some(Operator::CloudNativePg) => Opening::NoReplicaToPromote,
            Some(Operator::Strimzi) if world.has_drain_cleaner(world.pods[pod].object) => {
                Opening::Opens
            }
            Some(Operator::Strimzi) if world.inventory.knows(Kind::VALIDATING_WEBHOOKS) => {
                Opening::NoDrainCleaner
            }
            Some(Operator::Strimzi) => Opening::NotKnown(Some(Kind::VALIDATING_WEBHOOKS)),
            _ if world.group_of(pod).state_rows.is_empty() => Opening::NotKnown(None),
            _ => match states.find_map(Result::transpose) {
                None => Opening::Opens,
                Some(Ok(finding)) => Opening::Stuck(finding),
                Some(Err(Unread(kind))) => Opening::NotKnown(Some(kind)),
            },
        })
    }

    /// Rook then lets the rest of that node's OSDs go.
    fn are_only_osds_beside_it_down(&self, pod: PodId, index: BudgetId) -> bool {
        let (pods, pdb) = (&self.world.pods, &self.world.budget_states[index]);
        let was_stopped_here = |&&other: &&PodId| {
            let was_well = pods[other].object.is_ready && pods[other].fate == Fate::WaitsForNode;
            was_well && !self.is_ready[other] && pods[other].home == pods[pod].home
        };
        let stopped = pdb.pods.iter().filter(was_stopped_here).count() as u64;
        pods[pod].object.meta.labels.value("app") == Some("rook-ceph-osd")
            && pdb.census(&self.was_drained).pods == Some(self.healthy[index] + stopped)
    }

    fn has_replica_to_promote(&self, pod: PodId) -> bool {
        self.world.group_of(pod).pods.iter().any(|&other| {
            let node =
                self.scheduler.node_of(other).filter(|_| other != pod && self.is_ready[other]);
            node.is_some_and(|node| !self.scheduler.is_cordoned(node))
        })
    }
}
