//! The admission webhooks that a drain depends on, and can take down.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use strum::IntoEnumIterator;

use super::World;
use super::reviewers::Reviewer;
use crate::evacuation::{Consent, DEFAULT_HOLD_LIMIT, HOLDING_WEBHOOK, consent_of};
use crate::inventory::Inventory;
use crate::model::{
    Annotations, Kind, Object, ObjectId, PodWrite, Webhook, WebhookConfiguration, Workload,
};
use crate::scheduling::PodId;

const DRAIN_CLEANER: &str = "strimzi-drain-cleaner.strimzi.io";

/// A fail-closed webhook that covers one of the writes that replace a pod.
pub struct Gatekeeper<'a> {
    pub webhook: &'a Webhook,
    /// The pods behind its Service. None if those cannot be told.
    pub backends: Option<Vec<PodId>>,
    pub reviewer: Reviewer<'a>,
}

/// The hand-over webhook.
pub struct HandOverWebhook<'a> {
    pub webhook: &'a Webhook,
    /// The pods behind its Service. None if those cannot be told.
    pub backends: Option<Vec<PodId>>,
    pub limit: Duration,
}

type PodIds<'a> = HashMap<&'a ObjectId, PodId>;

pub fn configurations(inventory: &Inventory) -> impl Iterator<Item = &WebhookConfiguration> {
    inventory.all(Kind::MUTATING_WEBHOOKS).chain(inventory.all(Kind::VALIDATING_WEBHOOKS))
}

fn backends(webhook: &Webhook, inventory: &Inventory, pod_ids: &PodIds) -> Option<Vec<PodId>> {
    let service = match inventory.get(&webhook.service()?) {
        Some(Object::Service(service)) => service,
        None if inventory.knows(Kind::SERVICE) => return Some(Vec::new()),
        _ => return None,
    };
    let matching =
        inventory.view(&service.meta.id.namespace).workloads_matching(&service.selector()?);
    Some(matching.iter().filter_map(|pod| pod_ids.get(&pod.meta.id).copied()).collect())
}

pub fn gatekeepers<'a>(inventory: &'a Inventory, pod_ids: &PodIds) -> Vec<Gatekeeper<'a>> {
    Reviewer::webhooks(inventory)
        .filter(|(webhook, _)| webhook.fails_closed())
        .filter(|(webhook, _)| PodWrite::iter().any(|write| webhook.covers(write)))
        .map(|(webhook, reviewer)| Gatekeeper {
            webhook,
            backends: backends(webhook, inventory, pod_ids),
            reviewer,
        })
        .collect()
}

/// None too if its Service is missing, since it then fails open.
pub fn holder<'a>(inventory: &'a Inventory, pod_ids: &PodIds) -> Option<HandOverWebhook<'a>> {
    configurations(inventory).find_map(|WebhookConfiguration { meta, webhooks }| {
        let webhook = (webhooks.iter())
            .find(|webhook| webhook.name == HOLDING_WEBHOOK && webhook.covers(PodWrite::Eviction))
            .filter(|webhook| webhook.service().is_none_or(|id| inventory.get(&id).is_some()))?;
        let limit = meta.annotations.get(Annotations::HAND_OVER_TIMEOUT);
        let limit = limit.and_then(|text| humantime::parse_duration(text).ok());
        Some(HandOverWebhook {
            webhook,
            backends: backends(webhook, inventory, pod_ids),
            limit: limit.unwrap_or(DEFAULT_HOLD_LIMIT),
        })
    })
}

impl World<'_> {
    /// Whether the hand-over webhook gets the pod's eviction, and its Deployment has opted in.
    pub fn is_opted_in(&self, pod: &Workload) -> bool {
        let is_reviewed = self.holder.as_ref().is_some_and(|holder| {
            let namespaces = &holder.webhook.namespace_selector;
            self.inventory.selects_namespace(namespaces, &pod.meta.id.namespace)
        });
        let view = self.view_of(pod);
        let consent = |deployment: &Arc<Workload>| consent_of(view, self.policy, deployment);
        is_reviewed && view.deployment_of(&pod.meta).map(consent) == Some(Ok(Consent::OptedIn))
    }

    pub fn serves_webhook(&self, pod: PodId) -> bool {
        let mut backends = self.gatekeepers.iter().flat_map(|gatekeeper| &gatekeeper.backends);
        backends.any(|pods| pods.contains(&pod))
    }

    /// Whether Strimzi's Drain Cleaner denies the pod's evictions, while the operator rolls it.
    pub fn has_drain_cleaner(&self, pod: &Workload) -> bool {
        let name = pod.meta.labels.value("strimzi.io/name").unwrap_or_default();
        (name.ends_with("-kafka") || name.ends_with("-zookeeper"))
            && self.reviewers.iter().any(|reviewer| {
                reviewer.name() == DRAIN_CLEANER
                    && reviewer.reviews(PodWrite::Eviction, pod, self.inventory)
            })
    }
}
