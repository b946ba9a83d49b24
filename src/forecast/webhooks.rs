//! The admission webhooks that a drain depends on, and can take down.

use std::time::Duration;

use foldhash::HashMap;
use strum::IntoEnumIterator;

use super::simulation::Simulation;
use super::world::{Fate, World};
use crate::evacuation::{DEFAULT_HOLD_LIMIT, HOLDING_WEBHOOK};
use crate::inventory::Inventory;
use crate::model::{
    Annotations, Kind, Object, ObjectId, PodWrite, Webhook, WebhookConfiguration, Workload,
};
use crate::scheduling::PodId;

/// A fail-closed webhook that covers one of the writes that replace a pod.
pub struct Gatekeeper<'a> {
    pub webhook: &'a Webhook,
    /// The pods behind its Service. None if those cannot be told.
    pub backends: Option<Vec<PodId>>,
}

/// The hand-over webhook.
pub struct Holder<'a> {
    pub webhook: &'a Webhook,
    /// The pods behind its Service. None if those cannot be told.
    pub backends: Option<Vec<PodId>>,
    pub limit: Duration,
}

type PodIds<'a> = HashMap<&'a ObjectId, PodId>;

fn configurations(inventory: &Inventory) -> impl Iterator<Item = &WebhookConfiguration> {
    let kinds = [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];
    kinds.into_iter().flat_map(|kind| inventory.of_kind(kind)).filter_map(|object| match object {
        Object::Webhooks(configuration) => Some(&**configuration),
        _ => None,
    })
}

pub fn configured(inventory: &Inventory) -> impl Iterator<Item = &Webhook> {
    configurations(inventory).flat_map(|configuration| &configuration.webhooks)
}

fn backends(webhook: &Webhook, inventory: &Inventory, pod_ids: &PodIds) -> Option<Vec<PodId>> {
    let Object::Service(service) = inventory.get(&webhook.service()?)? else { return None };
    let matching =
        inventory.view(&service.meta.id.namespace).workloads_matching(&service.selector()?);
    Some(matching.iter().filter_map(|pod| pod_ids.get(&pod.meta.id).copied()).collect())
}

pub fn gatekeepers<'a>(inventory: &'a Inventory, pod_ids: &PodIds) -> Vec<Gatekeeper<'a>> {
    configured(inventory)
        .filter(|webhook| webhook.fails_closed())
        .filter(|webhook| PodWrite::iter().any(|write| webhook.covers(write)))
        .map(|webhook| Gatekeeper { webhook, backends: backends(webhook, inventory, pod_ids) })
        .collect()
}

/// None too if its Service is missing, since it then fails open.
pub fn holder<'a>(inventory: &'a Inventory, pod_ids: &PodIds) -> Option<Holder<'a>> {
    configurations(inventory).find_map(|WebhookConfiguration { meta, webhooks }| {
        let webhook = (webhooks.iter())
            .find(|webhook| webhook.name == HOLDING_WEBHOOK && webhook.covers(PodWrite::Eviction))
            .filter(|webhook| webhook.service().is_none_or(|id| inventory.get(&id).is_some()))?;
        let limit = meta.annotations.get(Annotations::HAND_OVER_TIMEOUT);
        let limit = limit.and_then(|text| humantime::parse_duration(text).ok());
        Some(Holder {
            webhook,
            backends: backends(webhook, inventory, pod_ids),
            limit: limit.unwrap_or(DEFAULT_HOLD_LIMIT),
        })
    })
}

impl World<'_> {
    pub(super) fn serves_webhook(&self, pod: PodId) -> bool {
        let mut backends = self.gatekeepers.iter().flat_map(|gatekeeper| &gatekeeper.backends);
        backends.any(|pods| pods.contains(&pod))
    }
}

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

    pub(super) fn webhook_stopping(&self, write: PodWrite, pod: &Workload) -> Option<&'a Webhook> {
        let is_down = |gatekeeper: &&Gatekeeper| self.is_down(&gatekeeper.backends);
        let World { gatekeepers, inventory, .. } = self.world;
        gatekeepers.iter().filter(is_down).map(|gatekeeper| gatekeeper.webhook).find(|webhook| {
            webhook.reviews(write, pod.pod_labels())
                && inventory.selects_namespace(&webhook.namespace_selector, &pod.meta.id.namespace)
        })
    }
}
