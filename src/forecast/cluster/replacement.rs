//! The pod that a controller makes in place of an evicted one, and what keeps it from being made.

use std::borrow::Cow;

use super::admission::Admission;
use super::quotas::may_get_room;
use super::revisions::RevisionChange;
use crate::forecast::question::{Answers, DryRunAnswer, template_holder};
use crate::inventory::Inventory;
use crate::model::{Node, ObjectId, Workload};
use crate::policy::Trusted;

pub struct Replacement<'a> {
    /// None where it is not known to differ from the running pod.
    pub pod: Option<Box<Workload>>,
    pub hindrance: Option<Box<Hindrance>>,
    /// Whether a full quota refuses it until the old pod is gone.
    pub needs_freed_quota: bool,
    /// Whether a rehearsal has shown that admission lets it through.
    pub was_admitted: bool,
    /// The VerticalPodAutoscaler that gives it other requests.
    pub resized_by: Option<&'a ObjectId>,
    pub revision_change: Option<RevisionChange<'a>>,
}

impl Replacement<'_> {
    /// Whether it comes from another revision, of which no pod is ready.
    pub fn is_unproven(&self) -> bool {
        self.revision_change.is_some_and(|change| change.precedent.is_none())
    }
}

/// Why a replacement never starts, wherever there is room.
pub enum Hindrance {
    /// The rehearsal's message.
    Refused(String),
    /// The same, where it was not sent in its controller's name.
    RefusedToUser(String),
    /// What the cluster's objects show that admission would say.
    Inadmissible(String),
    /// The message of its controller's condition.
    ReplicaFailure(String),
    /// A StatefulSet needs the name of a pod that never goes.
    OldPodStays,
    Gate(String),
    ClaimBeingDeleted(String),
}

/// What is known about one running pod.
pub struct Evidence<'e, 'a> {
    pub pod: &'a Workload,
    pub creator: Option<&'a Workload>,
    /// The top of its chain of creators.
    pub workload: Option<&'a Workload>,
    pub node: Option<&'a Node>,
    pub answers: Option<&'a Answers>,
    pub revision_change: Option<RevisionChange<'a>>,
    pub admission: &'e Admission<'a>,
    pub inventory: &'a Inventory,
    pub trusted: &'a Trusted,
}

impl<'a> Evidence<'_, 'a> {
    pub fn replacement(&self) -> Replacement<'a> {
        // Without its template, a rehearsal has sent a copy of a running pod.
        let goes_back =
            self.revision_change.is_some() && template_holder(self.pod, self.creator).is_none();
        let creation = self.answers.and_then(|it| it.creation.as_ref()).filter(|_| !goes_back);
        let admitted = match creation {
            Some(DryRunAnswer::Admitted(Some(admitted))) => self.as_admitted(admitted),
            _ => None,
        };
        let (pod, resized_by) =
            admitted.map_or_else(|| self.as_read(), |pod| (Cow::Owned(pod), None));
        let was_admitted = matches!(creation, Some(DryRunAnswer::Admitted(_)));
        let failure = self.creator.and_then(|creator| creator.creation_failure.as_deref());
        let refusal = match creation {
            Some(DryRunAnswer::Admitted(_)) => None,
            Some(DryRunAnswer::RefusedToUser(message)) => {
                Some(Hindrance::RefusedToUser(message.clone()))
            }
            Some(DryRunAnswer::Refused(message) | DryRunAnswer::Delayed { message, .. }) => {
                Some(Hindrance::Refused(message.clone()))
            }
            Some(DryRunAnswer::NotTried(_)) | None => {
                failure.map(|message| Hindrance::ReplicaFailure(message.to_owned()))
            }
        };
        let counted = self.admission.quotas_in(&self.pod.meta.id.namespace);
        let needs_freed_quota = matches!(
            &refusal,
            Some(Hindrance::Refused(message) | Hindrance::ReplicaFailure(message))
                if may_get_room(message, [self.pod, &pod], counted)
        );
        let as_read =
            || self.admission.refusal(&pod, resized_by.is_some()).map(Hindrance::Inadmissible);
        let hindrance = (refusal.filter(|_| !needs_freed_quota))
            .or_else(|| (!was_admitted).then(as_read)?)
            .or_else(|| self.hindrance_for(&pod));
        Replacement {
            pod: if let Cow::Owned(pod) = pod { Some(pod.into()) } else { None },
            hindrance: hindrance.map(Box::new),
            needs_freed_quota,
            was_admitted,
            resized_by,
            revision_change: self.revision_change,
        }
    }

    /// What the cluster's objects tell of it, and the autoscaler that resizes it.
    fn as_read(&self) -> (Cow<'a, Workload>, Option<&'a ObjectId>) {
        let changed = self.pod.successor.as_deref().cloned().or_else(|| self.as_in_template());
        let mut pod = changed.map_or(Cow::Borrowed(self.pod), Cow::Owned);
        let template = template_holder(self.pod, self.creator);
        let resized_by = self.admission.resize(&mut pod, template, self.workload);
        (pod, resized_by)
    }

    /// A pod that differs from its template is normal, because admission adds to it. So the
    /// template counts only where the pod is known to have fallen behind or been changed.
    fn as_in_template(&self) -> Option<Workload> {
        let revised = self.revision_change.and_then(|change| change.apply_to(self.pod));
        let Some(holder) = template_holder(self.pod, self.creator) else { return revised };
        let differs = self.revision_change.is_some()
            || self.pod.meta.was_resized
            || self.pod.spec.lacks_placement_of(&holder.spec);
        differs.then(|| {
            let mut replacement = revised.unwrap_or_else(|| self.pod.clone());
            replacement.spec = replacement.spec.overlaid_with(&holder.spec);
            for (key, value) in holder.pod_labels().iter() {
                replacement.meta.labels.set(key, value.clone());
            }
            replacement
        })
    }

    /// What admission made of the sample's replacement, with this pod's name, claims and labels.
    fn as_admitted(&self, admitted: &Workload) -> Option<Workload> {
        let sample = &self.answers?.sample;
        // An operator may give each of its pods another spec.
        if sample.template_holder.is_none() && sample.pod.meta.id != self.pod.meta.id {
            return None;
        }
        let mut replacement = self.pod.clone();
        replacement.spec = admitted.spec.clone();
        let volumes = &mut replacement.spec.volumes;
        volumes.retain(|new| sample.pod.spec.volumes.iter().all(|old| old.source != new.source));
        volumes.extend(self.pod.spec.volumes.iter().cloned());
        for (key, value) in admitted.pod_labels().iter() {
            if sample.pod.pod_labels().get(key) != Some(value) {
                replacement.meta.labels.set(key, value.clone());
            }
        }
        Some(replacement)
    }

    fn hindrance_for(&self, replacement: &Workload) -> Option<Hindrance> {
        let is_stateful = self.pod.meta.is_replaced_by_name();
        if is_stateful && self.node.is_some_and(Node::keeps_deleted_pods) {
            return Some(Hindrance::OldPodStays);
        }
        let mut gates = replacement.spec.scheduling_gates.iter();
        if let Some(gate) = gates.find(|gate| !self.trusted.has_scheduling_gate(&gate.name)) {
            return Some(Hindrance::Gate(gate.name.clone()));
        }
        let own_suffix = || format!("-{}", self.pod.meta.id.name);
        let (claim, _) = replacement.claim_ids().find(|(id, is_ephemeral)| {
            let is_deleted =
                self.inventory.claim(id).is_some_and(|claim| claim.meta.is_terminating);
            is_deleted && !is_ephemeral && !(is_stateful && id.name.ends_with(&own_suffix()))
        })?;
        Some(Hindrance::ClaimBeingDeleted(claim.name))
    }
}
