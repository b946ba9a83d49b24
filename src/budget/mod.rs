//! Why a disruption budget is shut, and what opens it.
//!
//! There is one diagnosis. The rules feed it the workloads' lowest sizes, and the forecast feeds it
//! the pods that are running.

mod advice;
mod member;
mod operators;
mod population;

pub use advice::OVERLAP_ADVICE;
pub use member::Member;
pub use operators::{OPERATOR_ADVICE, OperatorObstacle, Stance};
pub use population::Population;

use crate::model::Limit;

/// The numbers that the disruption controller works with.
#[derive(Debug, Clone, Copy)]
pub struct Census {
    pub limit: Limit,
    /// The selected pods when all of them exist. None if that cannot be known.
    pub pods: Option<u64>,
    /// The summed replicas of those pods' controllers.
    pub scale: u64,
    /// Whether one of those controllers has no `/scale`.
    pub lacks_scale: bool,
}

/// What an eviction of one ready pod meets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Diagnosis {
    Allowed,
    /// The pod has another budget too.
    Overlapping,
    /// The budget needs a replica count that its pods lack.
    Unscalable,
    /// It allows nothing even with every pod ready.
    TooTight,
    /// Pods that are not ready have taken what it allows.
    UsedUp,
    /// It is shut on purpose, and its operator is able to open it.
    HeldByOperator,
    /// Its pods cannot be counted.
    Unknown,
}

/// What is true of the pod and its budget beyond their numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Circumstances {
    pub has_other_budget: bool,
    /// None if all pods are ready.
    pub ready_pods: Option<u64>,
    pub operator_can_act: bool,
}

impl Census {
    pub fn diagnose(&self, circumstances: Circumstances) -> Diagnosis {
        let Circumstances { has_other_budget, ready_pods, operator_can_act } = circumstances;
        let is_shut_at = |ready| self.limit.disruptions_allowed(ready, self.scale) == 0;
        let has_no_scale = self.lacks_scale || (self.scale == 0 && self.pods.is_some());
        let diagnosis = match self.pods {
            _ if has_other_budget => return Diagnosis::Overlapping,
            _ if self.limit.allows_nothing() => Diagnosis::TooTight,
            _ if self.limit.needs_scale() && has_no_scale => Diagnosis::Unscalable,
            None => return Diagnosis::Unknown,
            Some(pods) if is_shut_at(pods) => Diagnosis::TooTight,
            Some(_) if ready_pods.is_some_and(is_shut_at) => return Diagnosis::UsedUp,
            Some(_) => return Diagnosis::Allowed,
        };
        match ready_pods {
            _ if !operator_can_act => diagnosis,
            // No operator opens a budget while one of its pods is down.
            Some(ready) if self.pods.is_some_and(|pods| ready < pods) => Diagnosis::UsedUp,
            _ => Diagnosis::HeldByOperator,
        }
    }
}
