//! VerticalPodAutoscalers, whose webhook sets the requests of new pods.

use serde::Deserialize;

use super::{Kinds, Meta, ObjectId, Reference, Resources};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct VerticalAutoscaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: Spec,
    status: VerticalAutoscalerStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    target_ref: Reference,
    update_policy: UpdatePolicy,
    resource_policy: ResourcePolicy,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourcePolicy {
    container_policies: Vec<ContainerPolicy>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPolicy {
    container_name: String,
    controlled_values: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct VerticalAutoscalerStatus {
    recommendation: Recommendations,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recommendations {
    container_recommendations: Vec<Recommendation>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recommendation {
    container_name: String,
    target: Resources,
}

impl VerticalAutoscaler {
    pub(super) fn resolved(mut self, kinds: Kinds) -> Self {
        self.spec.target_ref = self.spec.target_ref.resolved(kinds);
        self
    }

    /// None if it only recommends.
    pub fn resized_workload(&self) -> Option<ObjectId> {
        let target = self.spec.target_ref.id_in(&self.meta.id.namespace);
        target.filter(|_| self.spec.update_policy.update_mode != "Off")
    }

    /// A policy that names the container is used in place of the one for `*`.
    pub fn scales_limits_of(&self, container: &str) -> bool {
        let policies = &self.spec.resource_policy.container_policies;
        let named = |name| policies.iter().find(|it| it.container_name == name);
        let policy = named(container).or_else(|| named("*"));
        policy.is_none_or(|it| it.controlled_values != "RequestsOnly")
    }

    /// The requests for each container, by name. Its own bounds are applied already.
    pub fn targets(&self) -> impl Iterator<Item = (&str, &Resources)> {
        let all = &self.status.recommendation.container_recommendations;
        all.iter().map(|one| (one.container_name.as_str(), &one.target))
    }
}
