//! What a pod's budget allows, counted from its pods.
//!
//! A budget's status lags behind its pods, takes a pod for healthy before it is available, and has no
//! say when a ReplicaSet deletes. So only the number that it asks for is taken from there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::api::{Cluster, StoredPod};
use super::owners::Owners;
use super::replicas::Replicas;
use crate::evacuation::{BudgetStance, Readiness};
use crate::forecast::DrainFlags;
use crate::live::ApiError;
use crate::model::{Budget, Phase, Selector};

impl Replicas {
    /// `others` are the other workloads' pods that match `was_listed`.
    pub(super) async fn read_neighbours(
        &mut self,
        cluster: &Cluster,
        was_listed: Option<&Selector>,
        others: Vec<StoredPod>,
    ) -> Result<(), ApiError> {
        let budgets = self.pods.iter().flat_map(|pod| self.budgets_of(pod));
        let budgets: BTreeMap<_, _> = budgets.map(|budget| (&budget.meta.id, budget)).collect();
        let mut found = BTreeMap::new();
        for (id, budget) in budgets {
            let Some(selector) = &budget.selector else { continue };
            let pods = if was_listed.is_some_and(|listed| listed.is_empty() || listed == selector) {
                others.iter().filter(|pod| selects(budget, pod)).cloned().collect()
            } else {
                cluster.pods_matching(Some(&id.namespace), selector).await?
            };
            found.extend(pods.into_iter().map(|pod| (pod.uid().to_owned(), pod)));
        }
        for own in &self.pods {
            found.remove(own.uid());
        }
        self.neighbours = found.into_values().collect();
        let mut owners = Owners::default();
        owners.read_above(cluster, &Vec::from_iter(&self.neighbours)).await?;
        let min_ready = |pod: &StoredPod| (pod.uid().to_owned(), owners.min_ready_of(pod));
        self.neighbours_min_ready = self.neighbours.iter().map(min_ready).collect();
        Ok(())
    }

    pub fn budgets_of(&self, pod: &StoredPod) -> Vec<&Arc<Budget>> {
        self.owners.view(pod).budgets_matching(&pod.model)
    }

    pub fn budget_state(&self, pod: &StoredPod, flags: &DrainFlags) -> BudgetStance {
        let budgets = self.budgets_of(pod);
        let state = match budgets[..] {
            _ if pod.model.phase != Phase::Running => BudgetStance::Open,
            [] => BudgetStance::Open,
            [only] => self.state_under(only, pod),
            _ => BudgetStance::Shut,
        };
        let ids = budgets.iter().map(|budget| &budget.meta.id);
        if state == BudgetStance::Shut && flags.overrides(ids) {
            BudgetStance::Overridden
        } else {
            state
        }
    }

    /// Whether its budget would let the pod go, once another is available in its place.
    pub fn replacement_opens_budget(&self, pod: &StoredPod) -> bool {
        match self.budgets_of(pod)[..] {
            [] => true,
            [only] if !only.sync_failed => {
                let all = self.pods.iter().chain(&self.neighbours).filter(|it| selects(only, it));
                only.observed.is_none_or(|observed| self.count_available(all) >= observed.desired)
            }
            _ => false,
        }
    }

    /// Whether the API server would refuse the eviction, and is not about to change its mind.
    pub fn budget_refuses(&self, pod: &StoredPod, flags: &DrainFlags) -> bool {
        let is_shut = |budget: &&Arc<Budget>| budget.observed.is_some_and(|it| it.allowed == 0);
        let mut all = self.pods.iter().chain(&self.neighbours);
        self.budget_state(pod, flags) != BudgetStance::Open
            && self.budgets_of(pod).iter().any(is_shut)
            && all
                .all(|other| other.uid() == pod.uid() || self.readiness(other) != Readiness::Ready)
    }

    fn state_under(&self, budget: &Budget, pod: &StoredPod) -> BudgetStance {
        let Some(observed) = budget.observed.filter(|_| !budget.sync_failed) else {
            let goes_free = budget.always_allows_unready && !pod.model.is_ready;
            return if goes_free { BudgetStance::Open } else { BudgetStance::Shut };
        };
        let mut all = self.pods.iter().chain(&self.neighbours).filter(|it| selects(budget, it));
        let left = self.count_available(all.clone().filter(|other| other.uid() != pod.uid()));
        let is_open = if pod.model.is_ready {
            left >= observed.desired
        } else {
            // As in Kubernetes, a budget that asks for nothing still needs one healthy pod.
            budget.always_allows_unready || left >= observed.desired.max(1)
        };
        if is_open {
            BudgetStance::Open
        } else if observed.allowed > 0 || all.any(|other| self.is_starting(other)) {
            BudgetStance::Refilling
        } else {
            BudgetStance::Shut
        }
    }
}

fn selects(budget: &Budget, pod: &StoredPod) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.model.meta.labels))
}
