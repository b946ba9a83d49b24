//! What a StatefulSet's pod becomes when it is recreated from another revision.

use foldhash::HashMap;

use crate::inventory::Inventory;
use crate::model::{Kind, VolumeSource, Workload};

/// One ready pod of each revision, by the namespace and name of its StatefulSet, and that revision.
pub struct ReadyRevisions<'a>(HashMap<[&'a str; 3], &'a Workload>);

/// The pod's replacement comes from another revision.
#[derive(Clone, Copy)]
pub struct RevisionChange<'a> {
    /// A ready pod that has that revision. It shows that the template works, and what admission adds.
    pub precedent: Option<&'a Workload>,
}

impl<'a> ReadyRevisions<'a> {
    pub fn of(inventory: &'a Inventory) -> Self {
        let keyed = |pod: &'a Workload| {
            let key = [&*pod.meta.id.namespace, &pod.meta.controller()?.name, pod.revision()?];
            (pod.is_ready && pod.meta.creator_kind() == Some(Kind::STATEFUL_SET))
                .then_some((key, pod))
        };
        Self(inventory.all(Kind::POD).filter_map(keyed).collect())
    }

    pub fn change_of(&self, pod: &Workload, set: &'a Workload) -> Option<RevisionChange<'a>> {
        let to = set.other_revision_for(pod)?;
        let precedent = self.0.get(&[&*set.meta.id.namespace, &set.meta.id.name, to]).copied();
        Some(RevisionChange { precedent })
    }
}

impl RevisionChange<'_> {
    /// The pod with the spec of the precedent, and claims of its own.
    pub(super) fn apply_to(self, pod: &Workload) -> Option<Workload> {
        let (precedent, mut replacement) = (self.precedent?, pod.clone());
        replacement.spec = precedent.spec.clone();
        replacement.spec.node_name.clone_from(&pod.spec.node_name);
        for volume in &mut replacement.spec.volumes {
            if let VolumeSource::Claim(name) = &mut volume.source
                && let Some(prefix) = name.strip_suffix(&format!("-{}", precedent.meta.id.name))
            {
                *name = format!("{prefix}-{}", pod.meta.id.name);
            }
        }
        Some(replacement)
    }
}
