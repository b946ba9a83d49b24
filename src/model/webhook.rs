//! The cluster's admission webhooks, mutating and validating alike.

use serde::Deserialize;
use strum::EnumIter;

use super::{Kind, Labels, Meta, ObjectId, Selector};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub webhooks: Vec<Webhook>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub namespace_selector: Selector,
    object_selector: Selector,
    failure_policy: String,
    client_config: ClientConfig,
    rules: Vec<WebhookRule>,
    pub match_conditions: Vec<MatchCondition>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct MatchCondition {
    /// In CEL.
    pub expression: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ClientConfig {
    service: Option<ServiceName>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ServiceName {
    namespace: String,
    name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WebhookRule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    scope: String,
}

/// The writes that it takes to replace a pod.
#[derive(Debug, Clone, Copy, PartialEq, EnumIter)]
pub enum PodWrite {
    Eviction,
    /// By the kubelet, once the evicted pod has stopped.
    Deletion,
    Creation,
    Binding,
    /// By the kubelet, to say that the pod is ready.
    StatusUpdate,
}

impl PodWrite {
    fn operation_and_subresource(self) -> (&'static str, &'static str) {
        match self {
            Self::Eviction => ("CREATE", "eviction"),
            Self::Deletion => ("DELETE", ""),
            Self::Creation => ("CREATE", ""),
            Self::Binding => ("CREATE", "binding"),
            Self::StatusUpdate => ("UPDATE", "status"),
        }
    }

    /// An Eviction and a Binding are objects of their own, without the pod's labels.
    pub(super) fn is_selected_by(self, selector: &Selector, pod: &Labels) -> bool {
        let is_of_pod = !matches!(self, Self::Eviction | Self::Binding);
        if is_of_pod { selector.matches(pod) } else { selector.matches(&Labels::default()) }
    }
}

impl WebhookRule {
    pub(super) fn covers(&self, write: PodWrite) -> bool {
        let (operation, subresource) = write.operation_and_subresource();
        let allows = |pattern: &str, value: &str| pattern == "*" || pattern == value;
        let names_it = |pattern: &String| {
            let (resource, part) = pattern.split_once('/').unwrap_or((pattern, ""));
            allows(resource, "pods") && allows(part, subresource)
        };
        self.scope != "Cluster"
            && self.operations.iter().any(|pattern| allows(pattern, operation))
            && self.api_groups.iter().any(|pattern| allows(pattern, ""))
            && self.resources.iter().any(names_it)
    }
}

impl Webhook {
    pub fn fails_closed(&self) -> bool {
        self.failure_policy != "Ignore"
    }

    /// None for a webhook that is called by URL.
    pub fn service(&self) -> Option<ObjectId> {
        let ServiceName { namespace, name } = self.client_config.service.as_ref()?;
        Some(ObjectId::new(Kind::SERVICE, namespace, name))
    }

    pub fn has_match_conditions(&self) -> bool {
        !self.match_conditions.is_empty()
    }

    /// By its rules, without its selectors.
    pub fn covers(&self, write: PodWrite) -> bool {
        self.rules.iter().any(|rule| rule.covers(write))
    }

    /// `pod` is the labels of the pod that is written.
    pub fn reviews(&self, write: PodWrite, pod: &Labels) -> bool {
        self.covers(write) && write.is_selected_by(&self.object_selector, pod)
    }
}
