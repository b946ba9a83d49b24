//! Evicting or deleting a pod, and what the answer means.

use std::time::Duration;

use kube::api::{DeleteParams, EvictParams, Preconditions};
use kube::core::Status;
use serde::de::IgnoredAny;

use super::api::{Cluster, StoredPod, WriteMode};
use crate::live::{ApiError, Call, is_denied_by_webhook, is_from_admission};
use crate::model::Kind;

#[derive(Clone, Copy)]
pub struct Removal {
    /// Whether to delete it, which no budget can refuse.
    pub is_deletion: bool,
    /// Whether it fails if the pod has changed at all since it was read.
    pub is_fenced: bool,
    pub grace_seconds: Option<u64>,
    pub write: WriteMode,
}

pub enum Reply {
    Accepted,
    /// The pod is gone, or has changed since it was read.
    Outdated,
    Refused(Denial),
}

pub struct Denial {
    /// In the words of the budget or the webhook.
    pub message: String,
    pub retry_after: Option<Duration>,
    pub is_by_budget: bool,
    /// Whether its code says that asking again will not help.
    pub is_final: bool,
}

impl Cluster {
    pub(super) async fn remove(
        &self,
        pod: &StoredPod,
        removal: Removal,
    ) -> Result<Reply, ApiError> {
        let id = &pod.model.meta.id;
        let options = DeleteParams {
            dry_run: removal.write == WriteMode::DryRun,
            grace_period_seconds: removal.grace_seconds.and_then(|seconds| seconds.try_into().ok()),
            preconditions: Some(Preconditions {
                uid: pod.metadata.uid.clone(),
                resource_version: pod
                    .metadata
                    .resource_version
                    .clone()
                    .filter(|_| removal.is_fenced),
            }),
            propagation_policy: None,
        };
        let pods = self.collection(Kind::POD).await?.request(Some(&id.namespace));
        let (call, request) = if removal.is_deletion {
            (Call::new("delete", "pods"), pods.delete(&id.name, &options))
        } else {
            let params = EvictParams { delete_options: Some(options), ..EvictParams::default() };
            (Call::new("create", "pods/eviction"), pods.evict(&id.name, &params))
        };
        match call.send::<IgnoredAny>(&self.client, request).await {
            Ok(_) => Ok(Reply::Accepted),
            Err(error) => error.status().and_then(Reply::to).ok_or(error),
        }
    }
}

impl Reply {
    /// None for an error that is not about this pod.
    fn to(status: &Status) -> Option<Self> {
        let is_by_admission = is_from_admission(status);
        // The only 500 of the Eviction API itself. It has neither a reason nor a cause.
        let has_several_budgets = status.message.contains("more than one PodDisruptionBudget");
        if is_by_admission || status.code == 429 || has_several_budgets {
            let causes = status.details.iter().flat_map(|details| &details.causes);
            let details = causes.map(|cause| cause.message.as_str()).filter(|_| !is_by_admission);
            let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
            let may_pass = matches!(status.code, 429 | 500) && !has_several_budgets;
            Some(Self::Refused(Denial {
                message: Vec::from_iter([status.message.as_str()].into_iter().chain(details))
                    .join(" "),
                retry_after: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
                is_by_budget: has_cause(status, "DisruptionBudget")
                    && !is_denied_by_webhook(status),
                is_final: !may_pass,
            }))
        } else {
            let is_outdated =
                matches!(status.code, 404 | 409) || has_cause(status, "NamespaceTerminating");
            is_outdated.then_some(Self::Outdated)
        }
    }
}

fn has_cause(status: &Status, reason: &str) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
}
