//! What was not looked at, so that a pass is not taken for more than it is.

use std::sync::Arc;

use crate::budget::{Diagnosis, Population};
use crate::inventory::{Inventory, Moment, View};
use crate::model::{Kind, Object, ObjectId, Requirement, Selector, Workload};

pub struct Unjudged {
    pub kind: Kind,
    /// None where it is the whole kind.
    pub object: Option<ObjectId>,
    pub reason: String,
}

impl Unjudged {
    pub fn subject(&self) -> String {
        self.object.as_ref().map_or_else(|| self.kind.qualified_resource(), ToString::to_string)
    }
}

/// `is_of_interest` chooses among the objects that could be read.
pub fn unjudged(
    inventory: &Inventory,
    is_of_interest: impl Fn(&ObjectId) -> bool,
) -> Vec<Unjudged> {
    let kinds = inventory.unlisted.iter().map(|(&kind, cause)| Unjudged {
        kind,
        object: None,
        reason: cause.clone(),
    });
    let objects = inventory
        .objects()
        .filter(|object| matches!(object, Object::Unreadable(_)) || is_of_interest(object.id()));
    let objects = objects.filter_map(|object| {
        let reason = why_unjudged(inventory.view(&object.id().namespace), object)?;
        Some(Unjudged { kind: object.id().kind, object: Some(object.id().clone()), reason })
    });
    kinds.chain(objects).collect()
}

fn why_unjudged(view: View, object: &Object) -> Option<String> {
    match object {
        Object::Unreadable(_) => Some("a field has a value that is not valid".to_owned()),
        Object::Workload(workload) if lacks_pod_labels(workload) => {
            Some("it has no pod labels where the policy's `workloads` entry says".to_owned())
        }
        Object::Workload(workload) => {
            let reference = view.template_source(workload).template_ref()?;
            Some(format!("its template is in {}, which was not read", reference.short()))
        }
        Object::Budget(budget) => {
            let population = Population::of(budget, view, Moment::Lowest);
            if population.is_cut_short {
                return Some(
                    "so many budgets select its pods that only their overlap was judged".to_owned(),
                );
            }
            if population.members.is_empty() && budget.observed.is_none() {
                let workload = may_gain_labels(view, budget.selector.as_ref()?)?;
                let name = workload.meta.id.short();
                return Some(format!(
                    "it selects pods of {name} only if their operator adds a label"
                ));
            }
            let has_evicted_pods =
                population.members.iter().any(|member| !member.sample.meta.is_skipped_by_drains());
            let is_uncounted = population.diagnose() == Diagnosis::Unknown && has_evicted_pods;
            is_uncounted
                .then(|| "how many pods it selects depends on pods that were not read".to_owned())
        }
        _ => None,
    }
}

fn lacks_pod_labels(workload: &Workload) -> bool {
    workload.kind().declaration().is_some()
        && workload.template_ref().is_none()
        && workload.pod_labels().is_empty()
}

/// A custom workload that has some of the labels which the selector wants, and contradicts none.
fn may_gain_labels<'a>(view: View<'a>, selector: &Selector) -> Option<&'a Arc<Workload>> {
    let requirements = selector.requirements();
    let wanted = requirements.iter().filter(|requirement| !requirement.allows(None));
    let mut candidates =
        wanted.flat_map(|one| view.workloads_matching(&Selector::from_iter([one.clone()])));
    candidates.find(|workload| {
        let is_possible = |requirement: &Requirement| {
            workload
                .pod_labels()
                .value(&requirement.key)
                .is_none_or(|value| requirement.allows(Some(value)))
        };
        workload.kind().declaration().is_some()
            && requirements.iter().all(is_possible)
            && view.pods_of(workload).is_empty()
    })
}
