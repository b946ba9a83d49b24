//! Which of a drain's writes fail, because a webhook has no ready pod.

use super::Simulation;
use crate::forecast::cluster::Fate;
use crate::model::{PodWrite, Webhook, Workload};
use crate::scheduling::PodId;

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
        let mut down = self.world.gatekeepers.iter().filter(|it| self.is_down(&it.backends));
        let reached = down.find(|it| it.reviewer.reviews(write, pod, self.world.inventory));
        reached.map(|gatekeeper| gatekeeper.webhook)
    }
}
