//! What was not looked at, so that a pass is not taken for more than it is.

use std::fmt;

use crate::budget::{Diagnosis, Population};
use crate::inventory::{Inventory, Moment, View};
use crate::model::{Kind, Object, ObjectId};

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

impl fmt::Display for Unjudged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "not judged: {}: {}", self.subject(), self.reason)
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
        Object::Workload(workload) => {
            let reference = view.template_source(workload).template_ref()?;
            Some(format!("its template is in {}, which was not read", reference.short()))
        }
        Object::Budget(budget) => {
            let population = Population::of(budget, view, Moment::Lowest);
            let has_evicted_pods =
                population.members.iter().any(|member| !member.sample.meta.is_skipped_by_drains());
            let is_uncounted = population.diagnose() == Diagnosis::Unknown && has_evicted_pods;
            is_uncounted
                .then(|| "how many pods it selects depends on pods that were not read".to_owned())
        }
        _ => None,
    }
}
