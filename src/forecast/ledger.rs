//! A budget as the disruption controller and the eviction API treat it.

use std::collections::BTreeSet;

use super::world::{Group, Pod};
use crate::model::Budget;
use crate::policy::{Level, Policy, RuleId, Subject};
use crate::scheduling::{NodeId, PodId};

pub struct Ledger<'a> {
    pub budget: &'a Budget,
    pub pods: Vec<PodId>,
    /// The summed replicas of its pods' controllers.
    pub scale: u64,
    /// Replicas of those controllers that have no pod.
    pub missing: u64,
    /// How many of those are taken to be ready soon, since their pod is only just terminating.
    pub arriving: u64,
    /// A workload with running pods and no `/scale`.
    unscalable: Option<String>,
    /// Finished pods of such workloads, and their nodes. They count until a drain deletes them.
    pub leftovers: Vec<(String, Option<NodeId>)>,
    /// Why it is expected to open by itself, where the policy excuses it.
    pub excuse: Option<&'a str>,
}

impl<'a> Ledger<'a> {
    pub fn new(budget: &'a Budget, policy: &'a Policy, subject: &Subject) -> Self {
        let rule = if budget.limit.allows_nothing() {
            RuleId::PdbAllowsNoDisruption
        } else {
            RuleId::PdbTooTight
        };
        let ruling = policy.ruling(rule, subject);
        let excuse = ruling.reason.filter(|_| ruling.level <= Level::Note);
        Self {
            budget,
            pods: Vec::new(),
            scale: 0,
            missing: 0,
            arriving: 0,
            unscalable: None,
            leftovers: Vec::new(),
            excuse,
        }
    }

    pub fn sum_scale(&mut self, pods: &[Pod], groups: &[Group]) {
        let owned = self
            .pods
            .iter()
            .map(|&pod| &pods[pod])
            .filter(|pod| pod.object.meta.controller().is_some());
        let mut is_guessed = false;
        for group in owned.map(|pod| pod.group).collect::<BTreeSet<_>>() {
            let Group { name, workload, pods: siblings } = &groups[group];
            let meta = &pods[siblings[0]].object.meta;
            // Whether a custom controller has a `/scale` shows only in the budget's status.
            if meta.has_unscalable_controller()
                || (meta.creator_kind().is_none() && self.budget.sync_failed)
            {
                self.unscalable = Some(name.clone());
            }
            is_guessed |= workload.is_none();
            self.missing += groups[group].missing();
            self.scale +=
                workload.map_or(siblings.len() as u64, |workload| workload.replicas.into());
        }
        self.scale =
            self.budget.observed_expected_pods.filter(|_| is_guessed).unwrap_or(self.scale);
    }

    /// The workload that makes the disruption controller fail this budget.
    pub fn failed_by(&self, was_drained: &[bool]) -> Option<&str> {
        if !self.budget.limit.needs_scale() {
            return None;
        }
        let remain =
            self.leftovers.iter().filter(|(_, node)| node.is_none_or(|own| !was_drained[own]));
        self.unscalable.iter().chain(remain.map(|(name, _)| name)).next().map(String::as_str)
    }

    pub fn allowance(&self, healthy: u64, was_drained: &[bool]) -> u64 {
        match self.failed_by(was_drained) {
            Some(_) => 0,
            None => self.budget.limit.disruptions_allowed(healthy, self.scale),
        }
    }

    pub fn allows(&self, pod_is_ready: bool, healthy: u64, was_drained: &[bool]) -> bool {
        let desired = self.budget.limit.desired_healthy(self.scale);
        let is_met = self.failed_by(was_drained).is_none() && desired > 0 && healthy >= desired;
        let goes_free = !pod_is_ready && (self.budget.always_allows_unready || is_met);
        goes_free || self.allowance(healthy, was_drained) > 0
    }
}
