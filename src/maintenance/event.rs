//! What maintenance tells of its progress.

use std::time::Duration;

use strum::IntoStaticStr;

use super::api::Pod;
use super::census::WorkloadName;

pub enum Update<'a> {
    Happened(Event),
    /// All that is waited for at this moment.
    Waiting(&'a [Wait]),
}

pub struct Event {
    pub kind: EventKind,
    pub pod: Option<String>,
    pub workload: Option<String>,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Resumed,
    Cordoned,
    Released,
    Evicted,
    Replaced,
    /// A replacement is not waited for, because the forecast found no way for it to start.
    Stranded,
    Returned,
    GivenBack,
    LeftAlone,
    Drained,
    Uncordoned,
    Undone,
    Stopped,
}

pub struct Wait {
    pub reason: WaitReason,
    pub pod: Option<String>,
    pub workload: Option<String>,
    pub message: String,
    pub so_far: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum WaitReason {
    Replacement,
    Eviction,
    Termination,
    ApiServer,
}

/// Tells one wait from another, whatever its message is at the moment.
pub type WaitKey = (WaitReason, Option<String>);

impl Event {
    pub fn of_node(kind: EventKind, message: impl Into<String>) -> Self {
        Self { kind, pod: None, workload: None, message: message.into() }
    }

    pub(super) fn of_workload(
        kind: EventKind,
        name: &WorkloadName,
        message: impl Into<String>,
    ) -> Self {
        Self { workload: Some(name.to_string()), ..Self::of_node(kind, message) }
    }

    pub(super) fn of_pod(kind: EventKind, pod: &Pod, message: impl Into<String>) -> Self {
        Self { pod: Some(pod.name()), ..Self::of_workload(kind, &WorkloadName::of(pod), message) }
    }

    pub(super) fn released(pod: &Pod) -> Self {
        Self::of_pod(EventKind::Released, pod, "it serves on while its replacement starts")
    }
}

impl Wait {
    pub(super) fn new(reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, pod: None, workload: None, message: message.into(), so_far: Duration::ZERO }
    }

    pub(super) fn of_workload(name: &WorkloadName, message: String) -> Self {
        Self { workload: Some(name.to_string()), ..Self::new(WaitReason::Replacement, message) }
    }

    pub(super) fn for_turn(name: &WorkloadName, first: &WorkloadName) -> Self {
        let message = format!("it serves an admission webhook, so {first} moves first");
        Self { reason: WaitReason::Eviction, ..Self::of_workload(name, message) }
    }

    pub(super) fn of_pod(reason: WaitReason, pod: &Pod, message: impl Into<String>) -> Self {
        let workload = Some(WorkloadName::of(pod).to_string());
        Self { pod: Some(pod.name()), workload, ..Self::new(reason, message) }
    }

    pub fn key(&self) -> WaitKey {
        (self.reason, self.pod.clone().or_else(|| self.workload.clone()))
    }
}
