//! Which of a drain's writes fail, because a webhook has no ready pod.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{Log, Simulation};
use crate::forecast::cluster::Fate;
use crate::forecast::question::OnDenial;
use crate::model::{PodWrite, Webhook, Workload};
use crate::scheduling::{Budgets, NodeId, PodId};

impl<'a> Simulation<'a> {
    pub(super) fn is_down(&self, backends: &Option<Vec<PodId>>) -> bool {
        backends.as_ref().is_some_and(|pods| !pods.iter().any(|&pod| self.is_ready[pod]))
    }

    /// One that is down, and keeps the pod's replacement from getting ready.
    pub(super) fn webhook_stopping_start(&self, pod: PodId) -> Option<&'a Webhook> {
        if self.world.gatekeepers.is_empty() {
            return None;
        }
        let (old, new) = (&self.world.pods[pod], self.world.replacement_of(pod));
        let stopping =
            |write, pod, is_needed: bool| self.webhook_stopping(write, pod).filter(|_| is_needed);
        stopping(PodWrite::Deletion, old.object, old.object.meta.is_replaced_by_name())
            .or_else(|| self.webhook_stopping(PodWrite::Creation, new))
            .or_else(|| stopping(PodWrite::Binding, new, old.fate != Fate::ReplacedInPlace))
            .or_else(|| self.webhook_stopping(PodWrite::StatusUpdate, new))
    }

    pub fn webhook_stopping(&self, write: PodWrite, pod: &Workload) -> Option<&'a Webhook> {
        Some(self.world.gatekeepers[self.gatekeeper_stopping(write, pod)?].webhook)
    }

    pub(super) fn gatekeeper_stopping(&self, write: PodWrite, pod: &Workload) -> Option<usize> {
        self.world.gatekeepers.iter().position(|it| {
            self.is_down(&it.backends) && it.reviewer.reviews(write, pod, self.world.inventory)
        })
    }

    /// A drain is played with a webhook's own pods first. These are the pods for which it matters whether
    /// their evictions really come after that, each with its node and the webhook.
    pub fn racing_a_webhook(&self, log: &Log) -> BTreeMap<PodId, (NodeId, &'a Webhook)> {
        if log.exposed.is_empty() {
            return BTreeMap::new();
        }
        let refused: HashSet<_> = log.refused.iter().map(|&(pod, _)| pod).collect();
        // Only a ready pod takes from its budget.
        let mut wanted: BTreeMap<Budgets, u64> = BTreeMap::new();
        for &pod in &refused {
            *wanted.entry(self.budgets_of(pod)).or_default() += u64::from(self.is_ready[pod]);
        }
        let could_have_gone = |pod: PodId| {
            let budgets = self.budgets_of(pod);
            let is_held =
                matches!(budgets, Budgets::One(pdb) if wanted[&budgets] > self.allowance(pdb));
            !is_held && !self.is_refused_for_good(pod) && self.budget_lets_go(pod)
        };
        let gives_up = self.question.drainer.on_denial() != OnDenial::Retries;
        let matters = |pod| if refused.contains(&pod) { could_have_gone(pod) } else { gives_up };
        let racers = log.exposed.iter().filter(|&(&pod, _)| matters(pod));
        racers
            .map(|(&pod, &(node, at))| (pod, (node, self.world.gatekeepers[at].webhook)))
            .collect()
    }
}
