//! Which of a drain's writes fail, because a webhook has no ready pod.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Log, Simulation};
use crate::forecast::cluster::{Fate, Gatekeeper};
use crate::model::{PodWrite, Webhook, Workload};
use crate::scheduling::{Budgets, PodId};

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
        self.gatekeepers_stopping(write, pod).next().map(|gatekeeper| gatekeeper.webhook)
    }

    fn gatekeepers_stopping(
        &self,
        write: PodWrite,
        pod: &Workload,
    ) -> impl Iterator<Item = &'a Gatekeeper<'a>> {
        let down = self.world.gatekeepers.iter().filter(|it| self.is_down(&it.backends));
        down.filter(move |it| it.reviewer.reviews(write, pod, self.world.inventory))
    }

    /// A drain is played with a webhook's own pods first. These are the refused pods that would all
    /// get out if their evictions came just before, each with the webhook.
    pub fn could_outrun_webhook(&self, log: &Log) -> HashMap<PodId, &'a Webhook> {
        // Our own drain leaves nothing to chance.
        if log.webhook_outages.is_empty() || self.question.is_ours() {
            return HashMap::default();
        }
        let went_down = |gatekeeper: &&Gatekeeper| {
            gatekeeper.backends.iter().flatten().any(|pod| log.webhook_outages.contains_key(pod))
        };
        // Only a ready pod takes from its budget.
        let mut wanted: BTreeMap<Budgets, u64> = BTreeMap::new();
        for &(pod, _) in &log.refused {
            *wanted.entry(self.budgets_of(pod)).or_default() += u64::from(self.is_ready[pod]);
        }
        let is_covered = |budgets| match budgets {
            Budgets::One(pdb) => wanted[&budgets] <= self.allowance(pdb),
            Budgets::None | Budgets::Several => true,
        };
        let has_chance = |&pod: &PodId| {
            !self.is_refused_for_good(pod)
                && self.budget_lets_go(pod)
                && is_covered(self.budgets_of(pod))
        };
        let with_webhook = |pod: PodId| {
            let object = self.world.pods[pod].object;
            let stopping = Vec::from_iter(self.gatekeepers_stopping(PodWrite::Eviction, object));
            Some((pod, stopping.first().filter(|_| stopping.iter().all(went_down))?.webhook))
        };
        log.refused
            .iter()
            .map(|&(pod, _)| pod)
            .filter(has_chance)
            .filter_map(with_webhook)
            .collect()
    }
}
