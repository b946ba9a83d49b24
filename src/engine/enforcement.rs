//! The most that the webhook does about a finding.

use crate::policy::{Level, Policy};
use crate::rules::Needs;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtAdmission {
    Denies,
    Warns,
    WarnsInTrial,
    WarnsAcrossObjects,
    WarnsOperator,
    LacksWholeSet,
    Silent,
}

impl AtAdmission {
    pub fn of(level: Level, needs: Needs, policy: &Policy) -> Self {
        match (level, needs) {
            (Level::Off | Level::Note, _) => Self::Silent,
            (_, Needs::WholeSet) => Self::LacksWholeSet,
            (Level::Warn, _) => Self::Warns,
            (Level::Deny, Needs::Neighbours) if !policy.deny_across_objects => {
                Self::WarnsAcrossObjects
            }
            (Level::Deny, _) if !policy.enforce => Self::WarnsInTrial,
            (Level::Deny, _) => Self::Denies,
        }
    }

    pub fn level(self) -> Level {
        match self {
            Self::Denies => Level::Deny,
            Self::Warns | Self::WarnsInTrial | Self::WarnsAcrossObjects | Self::WarnsOperator => {
                Level::Warn
            }
            Self::LacksWholeSet | Self::Silent => Level::Off,
        }
    }

    /// What follows "the webhook".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Denies => "denies",
            Self::Warns => "warns",
            Self::WarnsInTrial => "only warns, because the policy has enforce: false",
            Self::WarnsAcrossObjects => "only warns, unless the policy has denyAcrossObjects: true",
            Self::WarnsOperator => "only warns, because an operator writes this budget",
            Self::LacksWholeSet => "is silent, because this needs the whole set of objects",
            Self::Silent => "is silent",
        }
    }
}
