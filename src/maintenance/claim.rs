//! Keeps two runs from each removing a pod that the other counts on.
//!
//! A run marks the pod that it is about to remove, and then reads the workload again. It goes on only
//! if no other pod of the workload or of its budget has such a mark. Of two runs, at least one sees the
//! other's. The mark goes with the pod.
//!
//! A mark that stays is taken off by whoever waits for it. That is safe even if its run was only
//! paused: an eviction names the pod's version, which taking the mark off changes.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use super::api::{Cluster, StoredPod};
use super::replicas::Replicas;
use crate::live::ApiError;

const ANNOTATION: &str = "drainable.io/claim";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// By the clock of the run that waits, so that no two clocks have to agree.
const LIFETIME: Duration = Duration::from_secs(10);
/// Followed by the pod's uid, it names the run that stands for someone else's eviction.
const EVICTION_RUN: &str = "eviction-";

#[derive(Clone)]
pub struct Claims {
    run: String,
    /// When each claim of another run was first seen.
    first_seen: Arc<Mutex<HashMap<String, Instant>>>,
    /// Held while this run claims a pod whose budget covers other workloads.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

/// The annotation's value.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimMark {
    run: String,
    /// Tells a run's claims apart.
    nonce: u32,
    lowers_deletion_cost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_deletion_cost: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Remover {
    Ourselves,
    /// It has to choose this pod, and no other.
    ReplicaSet,
}

impl Claims {
    pub fn new() -> Self {
        let run = format!("{:016x}", fastrand::u64(..));
        Self { run, first_seen: Arc::default(), turn: Arc::default() }
    }

    pub fn is_ours(&self, pod: &StoredPod) -> bool {
        ClaimMark::on(pod).is_some_and(|claim| claim.run == self.run)
    }

    /// Whether another run has claimed a pod of the workload or of its budget.
    pub fn is_contested(&self, replicas: &Replicas) -> bool {
        let mut pods = replicas.pods.iter().chain(&replicas.neighbours);
        pods.any(|pod| pod.is_claimed() && !self.is_ours(pod))
    }

    /// Of the evictions that have claimed pods at the same moment, one keeps its claim while the others
    /// yield. A drain yields to none.
    pub fn has_precedence(&self, replicas: &Replicas) -> bool {
        let mut claims = replicas.pods.iter().chain(&replicas.neighbours).filter_map(ClaimMark::on);
        claims.all(|claim| claim.run.starts_with(EVICTION_RUN) && claim.run >= self.run)
    }

    fn has_expired(&self, pod: &StoredPod) -> bool {
        let key = format!("{}{}", pod.uid(), pod.annotation(ANNOTATION).unwrap_or_default());
        let mut first_seen = self.first_seen.lock();
        first_seen.retain(|_, seen| seen.elapsed() < 30 * LIFETIME);
        first_seen.entry(key).or_insert_with(Instant::now).elapsed() > LIFETIME
    }
}

impl StoredPod {
    pub fn is_claimed(&self) -> bool {
        ClaimMark::on(self).is_some()
    }

    pub fn is_claimed_by_drain(&self) -> bool {
        ClaimMark::on(self).is_some_and(|claim| !claim.run.starts_with(EVICTION_RUN))
    }
}

impl ClaimMark {
    /// One that cannot be read belongs to no run, and so expires.
    fn on(pod: &StoredPod) -> Option<Self> {
        let text = pod.annotation(ANNOTATION).filter(|_| !pod.is_terminating())?;
        Some(serde_json::from_str(text).unwrap_or_default())
    }
}

/// Each returns false if the pod has changed since it was read.
impl Cluster {
    /// All reviews of one pod's eviction are one run, whichever replica of the webhook gets them.
    pub(super) fn for_eviction_of(&self, pod: &StoredPod) -> Self {
        let mut cluster = self.clone();
        cluster.claims.run = format!("{EVICTION_RUN}{}", pod.uid());
        cluster
    }

    /// For a drain that runs beside others of this process.
    pub(super) fn for_another_run(&self) -> Self {
        let mut cluster = self.clone();
        cluster.claims = Claims::new();
        cluster
    }

    pub(super) async fn claim(&self, pod: &StoredPod, remover: Remover) -> Result<bool, ApiError> {
        let lowers_deletion_cost = remover == Remover::ReplicaSet;
        let claim = ClaimMark {
            run: self.claims.run.clone(),
            nonce: fastrand::u32(..),
            lowers_deletion_cost,
            earlier_deletion_cost: (pod.annotation(DELETION_COST).map(String::from))
                .filter(|_| lowers_deletion_cost),
        };
        let mut annotations = json!({ANNOTATION: json!(claim).to_string()});
        if lowers_deletion_cost {
            annotations[DELETION_COST] = i32::MIN.to_string().into();
        }
        self.annotate(pod, annotations).await
    }

    pub(super) async fn drop_claim(&self, pod: &StoredPod) -> Result<bool, ApiError> {
        let Some(claim) = ClaimMark::on(pod) else { return Ok(true) };
        let mut annotations = json!({ANNOTATION: null});
        if claim.lowers_deletion_cost {
            annotations[DELETION_COST] = json!(claim.earlier_deletion_cost);
        }
        self.annotate(pod, annotations).await
    }

    /// Takes off the claims that this run has left on the workload, and others' that have expired.
    /// Returns whether there was any, so that `replicas` is out of date.
    pub(super) async fn drop_stale_claims(&self, replicas: &Replicas) -> Result<bool, ApiError> {
        let left_over = Vec::from_iter(replicas.pods.iter().filter(|pod| self.claims.is_ours(pod)));
        for pod in &left_over {
            self.drop_claim(pod).await?;
        }
        Ok(self.drop_expired_claims(replicas).await? || !left_over.is_empty())
    }

    /// The same, for other runs' alone.
    pub(super) async fn drop_expired_claims(&self, replicas: &Replicas) -> Result<bool, ApiError> {
        let Self { claims, .. } = self;
        let expired = (replicas.pods.iter().chain(&replicas.neighbours))
            .filter(|pod| pod.is_claimed() && !claims.is_ours(pod) && claims.has_expired(pod));
        let expired: Vec<&StoredPod> = expired.collect();
        for pod in &expired {
            self.drop_claim(pod).await?;
        }
        Ok(!expired.is_empty())
    }
}
