//! What a drain waits for before it plans, before it evicts, and when the node is empty.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::ListParams;
use kube::core::Request;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::api::unless_unreadable;
use super::cordon::Goals;
use super::event::{Event, EventKind, Wait, WaitReason};
use super::headway::Headway;
use super::session::{Look, Session, Stop};
use crate::inventory::WorkloadId;
use crate::live::{ApiError, Call};
use crate::model::{Kind, Object};
use crate::text::{listing, spoken};

impl Session<'_> {
    /// Until none has made headway for `--ready-timeout`. Returns the workloads that are still short
    /// then, each with the cause.
    pub async fn await_goals(&self, goals: &Goals) -> Result<Vec<(WorkloadId, String)>, Stop> {
        let (mut headway, limit) = (Headway::new(), self.flags.ready_timeout);
        let look = async || {
            let mut short = Vec::new();
            for (workload, &goal) in goals {
                let replicas = self.cluster.replicas(workload, limit).await?;
                if replicas.missing(goal) > 0 {
                    headway.note(&replicas);
                    short.push((workload.clone(), replicas.describe_shortfall(goal)));
                }
            }
            if short.is_empty() || headway.since.elapsed() > limit {
                return Ok(Look::Done(short));
            }
            let wait = |(id, cause)| Wait::of_workload(WaitReason::Replacement, &id, cause);
            Ok(Look::Again(short.into_iter().map(wait).collect()))
        };
        self.repeat(look).await
    }

    /// For the starting pods of these workloads and of their budgets, up to `--ready-timeout`.
    pub async fn await_start_ups(&self, mut workloads: Vec<&WorkloadId>) -> Result<(), Stop> {
        let (started, limit) = (Instant::now(), self.flags.ready_timeout);
        let look = async || {
            let mut waits = Vec::new();
            for &workload in workloads.iter().filter(|_| started.elapsed() < limit) {
                let replicas = self.cluster.replicas(workload, limit).await?;
                let trouble = replicas.starting_pod().map(|pod| pod.trouble());
                waits.extend(
                    trouble.map(|text| Wait::of_workload(WaitReason::StartUp, workload, text)),
                );
            }
            workloads.retain(|&id| waits.iter().any(|wait| wait.workload.as_ref() == Some(id)));
            Ok(Look::unless(waits))
        };
        self.repeat(look).await
    }

    /// For Jobs' pods to finish, until `deadline`.
    pub async fn await_jobs(&self, deadline: Instant) -> Result<(), Stop> {
        let look = async || {
            let node = self.cluster.node(self.node).await?;
            if node.is_some_and(|node| !node.model.is_cordoned) {
                return Err(Stop::Uncordoned);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let message = format!("at most {} more", spoken(left.as_secs()));
            let mut pods = self.pods_to_drain().await?;
            pods.retain(|pod| {
                pod.model.is_active_pod() && pod.model.meta.creator_kind() == Some(Kind::JOB)
            });
            let waits = pods.iter().map(|pod| Wait::new(WaitReason::Job, &message).about(pod));
            if left.is_zero() && !pods.is_empty() {
                let running = listing(pods.iter().map(|pod| pod.name()));
                let message = format!("--wait-for-jobs has run out before the end of {running}");
                self.tell(Event::of_node(EventKind::Outdated, message));
                return Ok(Look::Done(()));
            }
            Ok(Look::unless(waits.collect()))
        };
        self.repeat(look).await
    }

    /// For the volumes of the pods that have gone. A machine that is switched off with a volume
    /// attached keeps it from its new node for minutes.
    pub async fn await_detachment(&self, limit: Duration) -> Result<(), Stop> {
        let started = Instant::now();
        let look = async || {
            let (kind, message) = match self.attached_volumes().await {
                Ok(volumes) if volumes.is_empty() => return Ok(Look::Done(())),
                Ok(volumes) if started.elapsed() < limit => {
                    let message = format!("still attached: {}", listing(volumes));
                    return Ok(Look::Again(vec![Wait::new(WaitReason::Volumes, message)]));
                }
                Ok(volumes) => (EventKind::Attached, format!("gave up on {}", listing(volumes))),
                Err(error) if error.is_forbidden() => {
                    (EventKind::Attached, format!("volumes are not waited for: {error}"))
                }
                Err(error) => return Err(error.into()),
            };
            self.tell(Event::of_node(kind, message));
            Ok(Look::Done(()))
        };
        self.repeat(look).await
    }

    /// The PersistentVolumes that are attached to the node, and that no pod on it uses.
    async fn attached_volumes(&self) -> Result<BTreeSet<String>, ApiError> {
        let (cluster, mut volumes) = (self.cluster, BTreeSet::new());
        let query =
            (Request::new("/apis/storage.k8s.io/v1/volumeattachments"), ListParams::default());
        let decode = |raw: &RawValue| serde_json::from_str::<VolumeAttachment>(raw.get()).ok();
        let receive = |attachment: Option<VolumeAttachment>| {
            let here = attachment.filter(|attachment| attachment.spec.node_name == self.node);
            volumes
                .extend(here.and_then(|attachment| attachment.spec.source.persistent_volume_name));
        };
        let call = Call::new("list", "volumeattachments.storage.k8s.io");
        call.list(&cluster.client, query, decode, receive).await?;
        if !volumes.is_empty() {
            let pods = cluster.pods_on(self.node).await?;
            for (claim, _) in pods.iter().flat_map(|pod| pod.model.claim_ids()) {
                if let Some(Object::Claim(claim)) = unless_unreadable(cluster.object(&claim).await)?
                {
                    volumes.remove(claim.volume_name());
                }
            }
        }
        Ok(volumes)
    }
}
