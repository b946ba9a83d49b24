//! HorizontalPodAutoscalers and KEDA's ScaledObjects.

use serde::Deserialize;

use super::{Kind, Kinds, Meta, ObjectId, Reference};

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

    /// The fewest replicas at which the target has pods to evict.
    pub fn minimum(&self) -> u32 {
        self.spec.min_replicas.unwrap_or(1).max(1)
    }

    pub fn maximum(&self) -> Option<u32> {
        self.spec.max_replicas
    }

    /// An HPA leaves a workload at 0 alone; KEDA wakes it.
    pub fn is_keda(&self) -> bool {
        self.meta.id.kind == Kind::SCALED_OBJECT
    }

    /// The change that makes its minimum `replicas`, in words.
    pub fn raising_to(&self, replicas: u64) -> String {
        let suffix = if self.is_keda() { "ReplicaCount" } else { "Replicas" };
        match self.maximum() {
            Some(most) if u64::from(most) < replicas => {
                format!("raise min{suffix} and max{suffix} to {replicas}")
            }
            _ => format!("raise min{suffix} to {replicas}"),
        }
    }
}
