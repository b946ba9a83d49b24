//! How many evictions a Job survives.

use serde::Deserialize;

use super::node::Condition;

const DEFAULT_BACKOFF_LIMIT: u32 = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: String,
    on_pod_conditions: Vec<Condition>,
}

pub(super) struct Retries {
    pub policy: FailurePolicy,
    pub limit: Option<u32>,
    pub limit_per_index: Option<u32>,
    pub failed_pods: u32,
}

impl Retries {
    /// None where evictions do not count as failures.
    pub fn evictions_survived(&self) -> Option<u32> {
        let is_about_eviction = |rule: &&FailureRule| {
            rule.on_pod_conditions.iter().any(|condition| condition.r#type == "DisruptionTarget")
        };
        let action = self.policy.rules.iter().find(is_about_eviction).map(|rule| &*rule.action);
        let limit = match (action, self.limit_per_index) {
            (Some("Ignore"), _) => return None,
            (Some("FailJob" | "FailIndex"), _) | (_, Some(0)) => 0,
            (_, Some(_)) => self.limit?,
            (_, None) => self.limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
        };
        Some(limit.saturating_sub(self.failed_pods))
    }
}
