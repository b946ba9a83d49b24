//! ValidatingAdmissionPolicies, as far as they tell which writes they judge.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::webhook::WebhookRule;
use super::{Labels, MatchCondition, Meta, PodWrite, Selector};

/// A policy, or a binding of one.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct AdmissionPolicy {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: AdmissionPolicySpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionPolicySpec {
    #[serde(alias = "matchResources")]
    match_constraints: Constraints,
    match_conditions: Vec<MatchCondition>,
    param_kind: Option<IgnoredAny>,
    policy_name: String,
    validation_actions: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    namespace_selector: Selector,
    object_selector: Selector,
    resource_rules: Vec<WebhookRule>,
}

impl AdmissionPolicy {
    /// For a binding: the name of its policy, unless it only warns or audits.
    pub fn enforced_policy(&self) -> Option<&str> {
        let denies = self.spec.validation_actions.iter().any(|action| action == "Deny");
        denies.then_some(&self.spec.policy_name)
    }

    pub fn namespace_selector(&self) -> &Selector {
        &self.spec.match_constraints.namespace_selector
    }

    /// None count for a policy with parameters, which refuses a write if they are missing, whatever
    /// its conditions say.
    pub fn match_conditions(&self) -> &[MatchCondition] {
        if self.spec.param_kind.is_some() { &[] } else { &self.spec.match_conditions }
    }

    /// By its rules. A binding without any takes those of its policy.
    pub fn covers(&self, write: PodWrite) -> bool {
        let rules = &self.spec.match_constraints.resource_rules;
        rules.is_empty() || rules.iter().any(|rule| rule.covers(write))
    }

    /// `pod` is the labels of the pod that is written.
    pub fn reviews(&self, write: PodWrite, pod: &Labels) -> bool {
        self.covers(write)
            && write.is_selected_by(&self.spec.match_constraints.object_selector, pod)
    }
}
