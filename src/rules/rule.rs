//! What a rule is given, and what it returns.

use crate::cluster::{Population, Size, View};
use crate::model::{Budget, Object, Service, Workload};
use crate::policy::RuleId;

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
    /// Other objects too. They arrive one at a time, so it can only warn.
    Neighbours,
    /// That some object is absent. It may be the next to arrive, so the rule stays silent.
    WholeSet,
}

pub enum Check {
    Workload(fn(&WorkloadCase) -> Vec<Problem>),
    Budget(fn(&BudgetCase) -> Vec<Problem>),
    Service(fn(&Service) -> Vec<Problem>),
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
        self.is_movable && self.workload.kind().is_scalable()
    }

    /// A problem with a field of its pods.
    pub fn problem(&self, field: &str, message: String, fix: impl Into<String>) -> Problem {
        Problem::new(self.workload.pod_path(field), message, fix)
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

#[derive(Debug, Clone)]
pub struct Problem {
    /// The field to change, such as `spec.minAvailable`.
    pub path: String,
    /// What will happen.
    pub message: String,
    pub fix: String,
    /// The other objects that take part.
    pub related: Vec<Object>,
    /// Whether it follows from the number of replicas.
    pub rests_on_size: bool,
    /// Whether an owner that is not known here sets that number.
    pub size_is_foreign: bool,
    /// The minimum with which an autoscaler that does not exist yet would clear it.
    pub cleared_by_autoscaler: Option<u64>,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: String, fix: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message,
            fix: fix.into(),
            related: Vec::new(),
            rests_on_size: false,
            size_is_foreign: false,
            cleared_by_autoscaler: None,
        }
    }

    pub fn related_to(mut self, objects: impl IntoIterator<Item = Object>) -> Self {
        self.related.extend(objects);
        self
    }

    pub fn resting_on(mut self, size: &Size) -> Self {
        self.rests_on_size = true;
        self.size_is_foreign |= size.is_foreign;
        self.related_to(size.autoscaler_object())
    }
}
