//! What Kubernetes' own admission plugins hold a new pod to.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Meta, Resources};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: QuotaSpec,
    status: QuotaStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    hard: Resources,
    scopes: Vec<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    used: Resources,
}

impl Quota {
    /// Whether it counts only some of its namespace's pods.
    pub fn is_scoped(&self) -> bool {
        !self.spec.scopes.is_empty() || self.spec.scope_selector.is_some()
    }

    /// The name and the limit of each resource, in thousandths.
    pub fn limits(&self) -> impl Iterator<Item = (&str, i64)> {
        self.spec.hard.iter().map(|(name, limit)| (name, limit.0))
    }

    /// By its status.
    pub fn used(&self, resource: &str) -> i64 {
        self.status.used.thousandths(resource)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: LimitRangeSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    limits: Vec<Bounds>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bounds {
    r#type: String,
    #[serde(rename = "default")]
    pub default_limit: Resources,
    pub default_request: Resources,
    pub min: Resources,
    pub max: Resources,
    pub max_limit_request_ratio: Resources,
}

impl LimitRange {
    pub fn for_containers(&self) -> impl Iterator<Item = &Bounds> {
        self.spec.limits.iter().filter(|bounds| bounds.r#type == "Container")
    }

    pub fn for_pods(&self) -> impl Iterator<Item = &Bounds> {
        self.spec.limits.iter().filter(|bounds| bounds.r#type == "Pod")
    }
}
