//! The webhooks and admission policies that may refuse a pod or its eviction.

use std::sync::OnceLock;

use super::match_conditions::{KnownRequest, MatchConditions};
use super::webhooks::configurations;
use crate::inventory::Inventory;
use crate::model::{AdmissionPolicy, Kind, MatchCondition, PodWrite, Webhook, Workload};

pub struct Reviewer<'a> {
    /// When it came into force, or last changed. In seconds since 1970, or 0.
    pub since: u32,
    source: ReviewerSource<'a>,
    /// Parsed on first use.
    conditions: OnceLock<MatchConditions>,
}

enum ReviewerSource<'a> {
    Webhook(&'a Webhook),
    /// With its binding.
    Policy([&'a AdmissionPolicy; 2]),
}

impl<'a> Reviewer<'a> {
    fn new(since: u32, source: ReviewerSource<'a>) -> Self {
        Self { since, source, conditions: OnceLock::new() }
    }

    pub(super) fn webhooks(inventory: &'a Inventory) -> impl Iterator<Item = (&'a Webhook, Self)> {
        // A configuration changes with each new certificate, so only its creation tells something.
        configurations(inventory).flat_map(|configuration| {
            let since = configuration.meta.created_at;
            let webhooks = configuration.webhooks.iter();
            webhooks.map(move |it| (it, Self::new(since, ReviewerSource::Webhook(it))))
        })
    }

    /// Those that judge new pods or evictions.
    pub(super) fn all(inventory: &'a Inventory) -> Vec<Self> {
        let webhooks = Self::webhooks(inventory).map(|(_, reviewer)| reviewer);
        let policies =
            inventory.all::<AdmissionPolicy>(Kind::POLICY_BINDING).filter_map(|binding| {
                let policy: &AdmissionPolicy =
                    inventory.find(Kind::ADMISSION_POLICY, "", binding.enforced_policy()?)?;
                let since = policy.meta.changed_at.max(binding.meta.changed_at);
                Some(Self::new(since, ReviewerSource::Policy([policy, binding])))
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

    /// Whether the write may reach it.
    pub fn reviews(&self, write: PodWrite, pod: &Workload, inventory: &Inventory) -> bool {
        self.selects(write, pod, inventory) && !self.spares(write, pod, inventory)
    }

    fn spares(&self, write: PodWrite, pod: &Workload, inventory: &Inventory) -> bool {
        let written: &[MatchCondition] = match self.source {
            ReviewerSource::Webhook(webhook) => &webhook.match_conditions,
            ReviewerSource::Policy([policy, _]) => policy.match_conditions(),
        };
        let request = || {
            let namespace = &pod.meta.id.namespace;
            let template = inventory.view(namespace).template_holder(&pod.meta);
            let template_labels = template.map(|holder| holder.pod_labels());
            KnownRequest { write, namespace, labels: pod.pod_labels(), template_labels }
        };
        !written.is_empty()
            && self.conditions.get_or_init(|| MatchConditions::of(written)).spare(&request())
    }

    /// By its rules and selectors.
    fn selects(&self, write: PodWrite, pod: &Workload, inventory: &Inventory) -> bool {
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
