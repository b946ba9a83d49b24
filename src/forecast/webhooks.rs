//! The admission webhooks that a drain depends on, and can take down.

use foldhash::HashMap;
use strum::IntoEnumIterator;

use super::simulation::Simulation;
use super::world::{Fate, World};
use crate::inventory::Inventory;
use crate::model::{Kind, Object, ObjectId, PodWrite, Webhook, Workload};
use crate::scheduling::PodId;

/// A fail-closed webhook that covers one of the writes that replace a pod.
pub struct Gatekeeper<'a> {
    pub webhook: &'a Webhook,
    /// The pods behind its Service. None if those cannot be told.
    pub backends: Option<Vec<PodId>>,
}

pub fn configured(inventory: &Inventory) -> impl Iterator<Item = &Webhook> {
    let kinds = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];
    kinds.into_iter().flat_map(|kind| inventory.of_kind(kind)).flat_map(|object| match object {
        Object::Webhooks(configuration) => &configuration.webhooks[..],
        _ => &[],
    })
}

pub fn gatekeepers<'a>(
    inventory: &'a Inventory,
    pod_ids: &HashMap<&ObjectId, PodId>,
) -> Vec<Gatekeeper<'a>> {
    let backends = |webhook: &Webhook| {
        let Object::Service(service) = inventory.get(&webhook.service()?)? else { return None };
        let matching =
            inventory.view(&service.meta.id.namespace).workloads_matching(&service.selector()?);
        Some(matching.iter().filter_map(|pod| pod_ids.get(&pod.meta.id).copied()).collect())
    };
    configured(inventory)
        .filter(|webhook| webhook.fails_closed())
        .filter(|webhook| PodWrite::iter().any(|write| webhook.covers(write)))
        .map(|webhook| Gatekeeper { webhook, backends: backends(webhook) })
        .collect()
}

impl World<'_> {
    pub(super) fn serves_webhook(&self, pod: PodId) -> bool {
        let mut backends = self.gatekeepers.iter().flat_map(|gatekeeper| &gatekeeper.backends);
        backends.any(|pods| pods.contains(&pod))
    }
}

impl<'a> Simulation<'a> {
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

    pub(super) fn webhook_stopping(&self, write: PodWrite, pod: &Workload) -> Option<&'a Webhook> {
        let is_down = |gatekeeper: &&Gatekeeper| {
            gatekeeper
                .backends
                .as_ref()
                .is_some_and(|pods| !pods.iter().any(|&pod| self.is_ready[pod]))
        };
        let World { gatekeepers, inventory, .. } = self.world;
        gatekeepers.iter().filter(is_down).map(|gatekeeper| gatekeeper.webhook).find(|webhook| {
            webhook.reviews(write, pod.pod_labels())
                && inventory.selects_namespace(&webhook.namespace_selector, &pod.meta.id.namespace)
        })
    }
}
