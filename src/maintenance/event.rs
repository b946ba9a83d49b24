//! What maintenance tells of its progress.

use std::time::Duration;

use strum::IntoStaticStr;

use super::api::StoredPod;
use super::roll::{Standing, Summary};
use crate::forecast::Forecast;
use crate::inventory::WorkloadId;
use crate::live::Progress;
use crate::model::ObjectId;

pub enum Update<'a> {
    Planning(Progress),
    Planned(&'a Forecast),
    /// On the node with this name, which is empty for a roll as a whole.
    Happened(&'a str, &'a Event),
    /// All that is waited for at this moment.
    Waiting(&'a str, &'a [Wait]),
    Rolling(Standing),
    Rolled(&'a Summary),
}

pub struct Event {
    pub kind: EventKind,
    /// With its uid.
    pub pod: Option<(ObjectId, String)>,
    pub workload: Option<WorkloadId>,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Resumed,
    Cordoned,
    /// The cluster has changed so much that the drain plans again.
    Outdated,
    Released,
    Evicted,
    Deleted,
    Replaced,
    /// A replacement is not waited for, because the forecast found no way for it to start.
    Stranded,
    /// A pod belongs on the node, and waits for it to return.
    Parked,
    Returned,
    GivenBack,
    /// A pod stays released, because giving it back would be an outage.
    Kept,
    LeftAlone,
    /// The webhook has allowed an eviction although the replacement is not available.
    LetGo,
    /// A volume is no longer waited for.
    Attached,
    Drained,
    Uncordoned,
    Undone,
    Stopped,
    /// A node's turn in a roll has come.
    Started,
    /// Its command has begun, or it is ready for work by hand.
    Working,
    /// A line that its command has written.
    Output,
    /// It has met `--until`.
    Back,
    /// A new node has taken its place.
    Retired,
    Done,
    Skipped,
    /// No further node is started.
    Stopping,
}

pub struct Wait {
    pub reason: WaitReason,
    pub pod: Option<ObjectId>,
    pub workload: Option<WorkloadId>,
    pub message: String,
    pub so_far: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum WaitReason {
    Replacement,
    Eviction,
    Termination,
    /// Of a pod that something else has started.
    StartUp,
    Job,
    Volumes,
    ApiServer,
    Balancers,
    /// For a node to meet `--until`, or to be ready.
    Node,
    Daemons,
    Gate,
    OtherRoll,
}

/// Tells one wait from another, whatever its message is at the moment.
pub type WaitKey = (WaitReason, Option<ObjectId>, Option<WorkloadId>);

impl Event {
    pub(super) fn of_node(kind: EventKind, message: impl Into<String>) -> Self {
        Self { kind, pod: None, workload: None, message: message.into() }
    }

    pub(super) fn of_workload(
        kind: EventKind,
        id: &WorkloadId,
        message: impl Into<String>,
    ) -> Self {
        Self { workload: Some(id.clone()), ..Self::of_node(kind, message) }
    }

    pub(super) fn about(self, pod: &StoredPod) -> Self {
        Self { pod: Some((pod.model.meta.id.clone(), pod.uid().to_owned())), ..self }
    }
}

impl Wait {
    pub(super) fn new(reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, pod: None, workload: None, message: message.into(), so_far: Duration::ZERO }
    }

    pub(super) fn of_workload(
        reason: WaitReason,
        id: &WorkloadId,
        message: impl Into<String>,
    ) -> Self {
        Self { workload: Some(id.clone()), ..Self::new(reason, message) }
    }

    pub(super) fn about(self, pod: &StoredPod) -> Self {
        Self { pod: Some(pod.model.meta.id.clone()), ..self }
    }

    /// Of several waits, the one with the highest explains most. An eviction often waits for a replacement.
    pub fn weight(&self) -> (u8, Duration) {
        let rank = match self.reason {
            WaitReason::Termination => 0,
            WaitReason::Eviction => 1,
            _ => 2,
        };
        (rank, self.so_far)
    }

    pub fn key(&self) -> WaitKey {
        (self.reason, self.pod.clone(), self.workload.clone())
    }
}
