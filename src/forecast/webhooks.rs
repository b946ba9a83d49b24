//! The admission webhooks that a drain depends on, and can take down.

use foldhash::HashMap;

use super::simulation::Simulation;
use crate::inventory::Inventory;
use crate::model::{Kind, Labels, Object, ObjectId, Webhook};
use crate::scheduling::PodId;

/// A fail-closed webhook that covers the creation or the eviction of pods.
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
        .filter(|webhook| webhook.covers_pod_creation() || webhook.covers_eviction())
        .map(|webhook| Gatekeeper { webhook, backends: backends(webhook) })
        .collect()
}

impl<'a> Simulation<'a> {
    pub(super) fn webhook_stopping_creation(&self, pod: PodId) -> Option<&'a Webhook> {
        let labels = self.world.replacement_of(pod).pod_labels();
        self.webhooks_down_for(pod).find(|webhook| {
            webhook.covers_pod_creation() && webhook.object_selector.matches(labels)
        })
    }

    pub(super) fn webhook_stopping_eviction(&self, pod: PodId) -> Option<&'a Webhook> {
        // The object under review is the Eviction, which has no labels.
        self.webhooks_down_for(pod).find(|webhook| {
            webhook.covers_eviction() && webhook.object_selector.matches(&Labels::default())
        })
    }

    fn webhooks_down_for(&self, pod: PodId) -> impl Iterator<Item = &'a Webhook> {
        let world = self.world;
        let namespace = &world.pods[pod].object.meta.id.namespace;
        let is_down = |gatekeeper: &&Gatekeeper| {
            gatekeeper
                .backends
                .as_ref()
                .is_some_and(|pods| !pods.iter().any(|&pod| self.is_ready[pod]))
        };
        let down = world.gatekeepers.iter().filter(is_down).map(|gatekeeper| gatekeeper.webhook);
        down.filter(|webhook| {
            world.inventory.selects_namespace(&webhook.namespace_selector, namespace)
        })
    }
}
