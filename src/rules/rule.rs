//! What a rule is. The type of its check decides what it may read, and so whether it can deny.

use std::sync::Arc;

use super::{Problem, Problems};
use crate::budget::Population;
use crate::fix::{Edit, Fix, Remedy};
use crate::inventory::{Size, View};
use crate::model::{Budget, Service, Workload};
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
    pub checks: &'static [Check],
}

pub enum Check {
    Workload(fn(&WorkloadCase) -> Problems),
    /// The size is the workload's own, unless an autoscaler is known to set it.
    SizedWorkload(fn(&WorkloadCase, &Size) -> Problems),
    /// The budget alone decides whether it fires. Its workloads only improve the advice.
    Budget {
        check: fn(&Budget) -> Problems,
        advise: Option<fn(&Population) -> Fix>,
    },
    Service(fn(&Service) -> Problems),
    WorkloadWithNeighbours(fn(&WorkloadCase, &Surroundings) -> Problems),
    BudgetWithNeighbours(fn(&Population) -> Problems),
    WorkloadInWholeSet(fn(&WorkloadCase, &Surroundings) -> Problems),
    BudgetInWholeSet(fn(&Population) -> Problems),
}

/// What a check has to know, which limits what it may do at admission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// The object alone, so it can deny a write.
    Object,
    /// Other objects too. They arrive one at a time, so it denies only if the policy asks for that.
    Neighbours,
    /// That some object is absent, or a kind that the webhook does not cache. It is silent there.
    WholeSet,
}

impl Check {
    pub fn needs(&self) -> Needs {
        match self {
            Self::Workload(_) | Self::SizedWorkload(_) | Self::Budget { .. } | Self::Service(_) => {
                Needs::Object
            }
            Self::WorkloadWithNeighbours(_) | Self::BudgetWithNeighbours(_) => Needs::Neighbours,
            Self::WorkloadInWholeSet(_) | Self::BudgetInWholeSet(_) => Needs::WholeSet,
        }
    }
}

impl Rule {
    /// The least that any of its checks needs.
    pub fn needs(&self) -> Needs {
        self.checks.iter().map(Check::needs).min().unwrap_or(Needs::WholeSet)
    }
}

pub struct WorkloadCase<'a> {
    pub workload: &'a Arc<Workload>,
    pub is_movable: bool,
    pub is_cluster_operator: bool,
}

pub struct Surroundings<'a> {
    pub view: View<'a>,
    /// At its lowest.
    pub size: Size<'a>,
    /// The seconds of the preStop sleep that the policy has the webhook add.
    pub added_delay: u16,
}

impl WorkloadCase<'_> {
    /// Whether it is a movable workload with a number of replicas, which a Pod is not.
    pub fn is_replicated(&self) -> bool {
        self.is_movable && self.workload.kind().has_replicas()
    }

    /// A problem with a field of its pods.
    pub fn problem(&self, field: &str, message: String, fix: impl Into<Fix>) -> Problem {
        Problem::new(self.path(field), message, fix)
    }

    /// Where a field of its pods stands in the workload.
    pub fn path(&self, field: &str) -> String {
        self.workload.pod_path(field).unwrap_or_else(|| "spec".to_owned())
    }

    pub fn edit(&self, edit: Edit) -> Remedy {
        Remedy::edit(&self.workload.meta, edit)
    }

    pub fn remove_toleration(&self, index: usize, description: &'static str) -> Remedy {
        let path = self.path(&format!("spec.tolerations[{index}]"));
        self.edit_toleration(index, Edit::Remove { path, description })
    }

    pub fn set_in_toleration(&self, index: usize, fields: &[(&str, serde_json::Value)]) -> Remedy {
        let path = |field| self.path(&format!("spec.tolerations[{index}].{field}"));
        self.edit_toleration(
            index,
            Edit::Set(fields.iter().map(|(field, value)| (path(field), value.clone())).collect()),
        )
    }

    fn edit_toleration(&self, index: usize, edit: Edit) -> Remedy {
        let path = self.path(&format!("spec.tolerations[{index}]"));
        let key = self.workload.spec.tolerations[index].key.clone();
        self.edit(Edit::OfToleration { path, key, edit: Box::new(edit) })
    }
}
