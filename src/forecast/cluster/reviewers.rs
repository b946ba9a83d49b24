//! The webhooks and admission policies that may refuse a pod or its eviction.

use crate::inventory::Inventory;
use crate::model::{AdmissionPolicy, Kind, PodWrite, Webhook, Workload};

use super::webhooks::configurations;

pub struct Reviewer<'a> {
    /// When it came into force, or last changed. In seconds since 1970, or 0.
    pub since: u32,
    source: ReviewerSource<'a>,
}

enum ReviewerSource<'a> {
    Webhook(&'a Webhook),
    /// With its binding.
    Policy([&'a AdmissionPolicy; 2]),
}

impl<'a> Reviewer<'a> {
    pub(super) fn all(inventory: &'a Inventory) -> Vec<Self> {
        // A configuration changes with each new certificate, so only its creation tells something.
        let webhooks = configurations(inventory).flat_map(|configuration| {
            let since = configuration.meta.created_at;
            configuration
                .webhooks
                .iter()
                .map(move |it| Self { since, source: ReviewerSource::Webhook(it) })
        });
        let policies =
            inventory.all::<AdmissionPolicy>(Kind::POLICY_BINDING).filter_map(|binding| {
                let policy: &AdmissionPolicy =
                    inventory.find(Kind::ADMISSION_POLICY, "", binding.enforced_policy()?)?;
                let since = policy.meta.changed_at.max(binding.meta.changed_at);
                Some(Self { since, source: ReviewerSource::Policy([policy, binding]) })
            });
        let mut all = Vec::from_iter(webhooks.chain(policies));
        all.retain(|it| it.covers(PodWrite::Creation) || it.covers(PodWrite::Eviction));
        all
    }

    pub fn name(&self) -> &'a str {
        match self.source {
            ReviewerSource::Webhook(webhook) => &webhook.name,
            ReviewerSource::Policy([policy, _]) => &policy.meta.id.name,
        }
    }

    /// "the webhook validate.example.com".
    pub fn title(&self) -> String {
        let sort = if matches!(self.source, ReviewerSource::Webhook(_)) {
            "webhook"
        } else {
            "admission policy"
        };
        format!("the {sort} {}", self.name())
    }

    pub fn covers(&self, write: PodWrite) -> bool {
        match self.source {
            ReviewerSource::Webhook(webhook) => webhook.covers(write),
            ReviewerSource::Policy(both) => both.iter().all(|it| it.covers(write)),
        }
    }

    pub fn reviews(&self, write: PodWrite, pod: &Workload, inventory: &Inventory) -> bool {
        let selects = |selector| inventory.selects_namespace(selector, &pod.meta.id.namespace);
        match self.source {
            ReviewerSource::Webhook(webhook) => {
                webhook.reviews(write, pod.pod_labels()) && selects(&webhook.namespace_selector)
            }
            ReviewerSource::Policy(both) => both
                .iter()
                .all(|it| it.reviews(write, pod.pod_labels()) && selects(it.namespace_selector())),
        }
    }
}
