//! What a rule is given.

use super::{Problem, Problems};
use crate::inventory::{Population, Size, View};
use crate::model::{Budget, Service, Workload};
use crate::policy::{Level, Policy, RuleId};

pub struct Rule {
    pub id: RuleId,
    /// One sentence: when it fires.
    pub summary: &'static str,
    pub why: &'static str,
    /// Manifests on which it fires.
    pub bad: &'static str,
    /// The same manifests with the fix applied.
    pub good: &'static str,
    pub needs: Needs,
    pub check: Check,
}

/// What a rule has to know, which limits what it may do at admission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// The object alone, so it can deny a write.
    Object,
    /// Other objects too. They arrive one at a time, so it denies only if the policy asks for that.
    Neighbours,
    /// That some object is absent. It may be the next to arrive, so the rule stays silent.
    WholeSet,
}

/// The most that the webhook does about a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtAdmission {
    Denies,
    Warns,
    WarnsInTrial,
    WarnsAcrossObjects,
    SilentOnAbsence,
    Silent,
}

impl Rule {
    pub fn at_admission(&self, level: Level, policy: &Policy) -> AtAdmission {
        match (level, self.needs) {
            (Level::Off | Level::Note, _) => AtAdmission::Silent,
            (_, Needs::WholeSet) => AtAdmission::SilentOnAbsence,
            (Level::Warn, _) => AtAdmission::Warns,
            (Level::Deny, Needs::Neighbours) if !policy.deny_across_objects => {
                AtAdmission::WarnsAcrossObjects
            }
            (Level::Deny, _) if !policy.enforce => AtAdmission::WarnsInTrial,
            (Level::Deny, _) => AtAdmission::Denies,
        }
    }
}

impl AtAdmission {
    pub fn level(self) -> Level {
        match self {
            Self::Denies => Level::Deny,
            Self::Warns | Self::WarnsInTrial | Self::WarnsAcrossObjects => Level::Warn,
            Self::SilentOnAbsence | Self::Silent => Level::Off,
        }
    }

    /// What follows "the webhook".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Denies => "denies",
            Self::Warns => "warns",
            Self::WarnsInTrial => "only warns, because the policy has enforce: false",
            Self::WarnsAcrossObjects => "only warns, unless the policy has denyAcrossObjects: true",
            Self::SilentOnAbsence => "is silent, because what is missing may be written next",
            Self::Silent => "is silent",
        }
    }
}

pub enum Check {
    Workload(fn(&WorkloadCase) -> Problems),
    Budget(fn(&BudgetCase) -> Problems),
    Service(fn(&Service) -> Problems),
}

pub struct WorkloadCase<'a> {
    pub workload: &'a Workload,
    pub view: View<'a>,
    pub size: Size<'a>,
    pub is_movable: bool,
    pub is_cluster_operator: bool,
}

impl WorkloadCase<'_> {
    /// Whether it is a movable workload with a number of replicas, which a Pod is not.
    pub fn is_replicated(&self) -> bool {
        self.is_movable && self.workload.kind().has_replicas()
    }

    /// A problem with a field of its pods.
    pub fn problem(&self, field: &str, message: String, fix: impl Into<String>) -> Problem {
        Problem::new(
            self.workload.pod_path(field).unwrap_or_else(|| "spec".to_owned()),
            message,
            fix,
        )
    }
}

pub struct BudgetCase<'a> {
    pub budget: &'a Budget,
    pub view: View<'a>,
    pub population: Population<'a>,
}

impl BudgetCase<'_> {
    /// A limit that lets the selected pods go one at a time.
    pub fn working_limit(&self) -> String {
        let population = &self.population;
        if population.is_scalable() && population.pods().is_none_or(|n| n >= population.scale()) {
            return "maxUnavailable: 1".to_owned();
        }
        let lasting = population.members.iter().filter(|member| !member.workload.is_transient());
        let pods: u64 = lasting.filter_map(|member| member.selected.map(u64::from)).sum();
        format!("minAvailable: {}", pods.saturating_sub(1))
    }
}
