//! The names that a policy speaks in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RuleId {
    OperatorToleratesCordon,
    ToleratesCordon,
    UnboundedToleration,
    IneffectiveToleration,
    PdbAllowsNoDisruption,
    PdbTooTight,
    PdbOverlap,
    PdbUnscalablePods,
    PdbSelectsNothing,
    PdbTrapsUnreadyPods,
    MissingPdb,
    SingleReplica,
    UnspreadReplicas,
    ColocatedReplicas,
    PinnedToNode,
    LocalStorage,
    AbruptShutdown,
    SlowShutdown,
    MissingReadinessProbe,
    StickySessions,
    EvictionOptOut,
    BarePod,
    NoSpareNode,
    SpreadCountsCordoned,
    SharedRwoClaim,
    PdbProtectsNothing,
    StatefulEmptyDir,
    ReleasedPod,
    NoShutdownDelay,
    ShortShutdownDelay,
}

impl RuleId {
    /// The rules that say that a budget lets no pod go.
    pub const BLOCKING: [Self; 4] =
        [Self::PdbAllowsNoDisruption, Self::PdbTooTight, Self::PdbOverlap, Self::PdbUnscalablePods];

    pub fn blocks_evictions(self) -> bool {
        Self::BLOCKING.contains(&self)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// `deny` refuses the write, `warn` admits it with a warning, and `note` is advice that only
/// `check` shows.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Off,
    Note,
    Warn,
    Deny,
}
