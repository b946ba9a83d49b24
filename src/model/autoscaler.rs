//! HorizontalPodAutoscalers and KEDA's ScaledObjects.

use serde::Deserialize;

use super::{Annotations, Kind, Kinds, Meta, ObjectId, Reference};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Autoscaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: AutoscalerSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AutoscalerSpec {
    scale_target_ref: Reference,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    #[serde(alias = "maxReplicaCount")]
    max_replicas: Option<u32>,
}

impl Autoscaler {
    pub(super) fn resolve_target(&mut self, kinds: Kinds) {
        self.spec.scale_target_ref =
            std::mem::take(&mut self.spec.scale_target_ref).resolved(kinds);
    }

    pub fn target(&self) -> Option<ObjectId> {
        self.spec.scale_target_ref.id_in(&self.meta.id.namespace)
    }

    /// The fewest replicas at which the target has pods to evict. 0 only if KEDA holds it there.
    pub fn minimum(&self) -> u32 {
        self.paused_replicas().unwrap_or(self.spec.min_replicas.unwrap_or(1).max(1))
    }

    pub fn maximum(&self) -> Option<u32> {
        self.paused_replicas().or(self.spec.max_replicas)
    }

    /// An HPA leaves a workload at 0 alone; KEDA wakes it.
    pub fn is_keda(&self) -> bool {
        self.meta.id.kind == Kind::SCALED_OBJECT
    }

    /// The size at which KEDA has been told to hold the workload.
    pub fn paused_replicas(&self) -> Option<u32> {
        self.meta
            .annotations
            .get(Annotations::PAUSED_REPLICAS)
            .filter(|_| self.is_keda())?
            .parse()
            .ok()
    }

    /// Whether KEDA has been told to leave the workload at whatever size it has.
    pub fn is_paused_in_place(&self) -> bool {
        self.is_keda()
            && self.paused_replicas().is_none()
            && self.meta.annotations.get(Annotations::PAUSED) == Some("true")
    }

    /// The fields that must become `replicas` for that to be its minimum.
    pub fn bounds_to_raise(&self, replicas: u64) -> Vec<&'static str> {
        let [minimum, maximum] = if self.is_keda() {
            ["spec.minReplicaCount", "spec.maxReplicaCount"]
        } else {
            ["spec.minReplicas", "spec.maxReplicas"]
        };
        let is_maximum_too_low =
            self.spec.max_replicas.is_some_and(|most| u64::from(most) < replicas);
        [minimum].into_iter().chain(is_maximum_too_low.then_some(maximum)).collect()
    }
}
