//! The cluster's admission webhooks, mutating and validating alike.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Kind, Meta, ObjectId, Selector};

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
    pub object_selector: Selector,
    failure_policy: String,
    client_config: ClientConfig,
    rules: Vec<Rule>,
    match_conditions: Vec<IgnoredAny>,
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
struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    scope: String,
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

    pub fn covers_pod_creation(&self) -> bool {
        self.covers_creation_of(&["pods", "pods/*", "*", "*/*"])
    }

    pub fn covers_eviction(&self) -> bool {
        self.covers_creation_of(&["pods/eviction", "pods/*", "*/eviction", "*/*"])
    }

    fn covers_creation_of(&self, resources: &[&str]) -> bool {
        let has_any =
            |list: &[String], wanted: &[&str]| list.iter().any(|item| wanted.contains(&&**item));
        self.rules.iter().any(|rule| {
            rule.scope != "Cluster"
                && has_any(&rule.operations, &["CREATE", "*"])
                && has_any(&rule.api_groups, &["", "*"])
                && has_any(&rule.resources, resources)
        })
    }
}
