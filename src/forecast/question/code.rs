//! The verdicts, and the codes of their causes. Both are a public interface.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Clean,
    Disruptive,
    /// Something specific that could not be judged may hang the drain.
    Unknown,
    Blocked,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    BudgetTooTight,
    BudgetNotMet,
    BudgetOverlap,
    BudgetUnscalable,
    OperatorBudget,
    OperatorStuck,
    Unschedulable,
    OrderedStart,
    OwnerlessPod,
    EmptyDir,
    HotLoop,
    ReturnsToNode,
    Outage,
    PodLost,
    Preempted,
    ReplicaFailure,
    AdmissionRefused,
    EvictionRefused,
    WebhookDown,
    SchedulingGate,
    ClaimDeleted,
    VolumeInUse,
    StuckTerminating,
    NodeUnreachable,
    Timeout,
    OptedOut,
    NodeHeld,
    UnknownController,
    LocalStorage,
    KilledWithNode,
    WaitsForNode,
    DroppedRequests,
    IncompleteInput,
    UntriedEviction,
    UntriedAdmission,
    Finalizer,
    SlowHook,
    BudgetLags,
    BudgetLabel,
    OtherScheduler,
    GangScheduling,
    ResourceClaim,
    MissingVolume,
    NewRevision,
    Race,
}
