//! A problem with its rule and level.

use super::AtAdmission;
use crate::model::{Object, ObjectId};
use crate::policy::{Level, RuleId};
use crate::rules::{Needs, Problem};

/// N budgets that each named N workloads would take quadratic memory.
const MOST_RELATED: usize = 20;

#[derive(Debug, Clone)]
pub struct Finding {
    pub rule: RuleId,
    pub level: Level,
    /// What the check that found it had to know.
    pub needs: Needs,
    pub object: Object,
    pub problem: Problem,
    /// How many related objects `trimmed` has left out.
    pub unnamed_related: usize,
    /// Why the policy gives it another level than the rule's own.
    pub reason: Option<String>,
    pub at_admission: AtAdmission,
}

impl Finding {
    /// Its own object, then the related ones.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        std::iter::once(&self.object).chain(&self.problem.related)
    }

    pub fn involves(&self, id: &ObjectId) -> bool {
        self.objects().any(|object| object.id() == id)
    }

    /// What the webhook does instead, if this is a denial that it would not enforce.
    pub fn unenforced(&self) -> Option<AtAdmission> {
        Some(self.at_admission)
            .filter(|&effect| self.level == Level::Deny && effect != AtAdmission::Denies)
    }

    /// Any object that takes part can silence it, so that every write gets the same answer.
    pub fn is_silenced(&self) -> bool {
        let annotations = self.objects().flat_map(|object| {
            let of_pods = object.as_workload().map(|workload| workload.pod_annotations());
            of_pods.into_iter().chain([&object.meta().annotations])
        });
        let mut ignored = annotations.flat_map(|annotations| annotations.ignored_rules());
        self.level < Level::Deny && ignored.any(|name| name == self.rule.as_str())
    }

    /// Keeps only the first related objects. Decide what it involves before that.
    pub fn trimmed(mut self) -> Self {
        let related = &mut self.problem.related;
        if related.len() > MOST_RELATED {
            self.unnamed_related = related.len() - MOST_RELATED;
            // A copy, because an allocator need not give back the room of a vector that shrinks.
            *related = related[..MOST_RELATED].to_vec();
        }
        self
    }
}
