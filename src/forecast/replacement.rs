//! The pod that a controller makes in place of an evicted one, and what keeps it from being made.

use super::quota::has_room_after_eviction;
use super::rehearsal::{Answer, Answers, template_holder};
use crate::inventory::Inventory;
use crate::model::{Node, Workload};

pub struct Replacement {
    /// None where it is not known to differ from the running pod.
    pub pod: Option<Box<Workload>>,
    pub hindrance: Option<Box<Hindrance>>,
    /// Whether a full quota refuses it until the old pod is gone.
    pub needs_freed_quota: bool,
    /// Whether its template is known to have changed since the running pod was made.
    pub has_newer_template: bool,
    /// Whether it is the pod that came back from a rehearsal.
    pub was_admitted: bool,
}

/// Why a replacement never starts, wherever there is room.
pub enum Hindrance {
    /// The rehearsal's message.
    Refused(String),
    /// The message of its controller's condition.
    ReplicaFailure(String),
    /// A StatefulSet needs the name of a pod that never goes.
    OldPodStays,
    Gate(String),
    ClaimBeingDeleted(String),
}

/// What is known about one running pod.
pub struct Evidence<'a> {
    pub pod: &'a Workload,
    pub creator: Option<&'a Workload>,
    pub node: Option<&'a Node>,
    pub answers: Option<&'a Answers>,
    pub inventory: &'a Inventory,
}

impl Evidence<'_> {
    pub fn replacement(&self) -> Replacement {
        let creation = self.answers.and_then(|answers| answers.creation.as_ref());
        let (admitted, refusal) = match creation {
            Some(Answer::Admitted(admitted)) => (self.as_admitted(admitted), None),
            Some(Answer::Refused(message) | Answer::Delayed(message)) => {
                (None, Some(Hindrance::Refused(message.clone())))
            }
            Some(Answer::NotTried(_)) | None => {
                let failure = self.creator.and_then(|creator| creator.creation_failure.as_deref());
                (None, failure.map(|message| Hindrance::ReplicaFailure(message.to_owned())))
            }
        };
        let needs_freed_quota = matches!(
            &refusal,
            Some(Hindrance::Refused(message) | Hindrance::ReplicaFailure(message))
                if has_room_after_eviction(message, self.pod)
        );
        let refusal = refusal.filter(|_| !needs_freed_quota);
        let was_admitted = admitted.is_some();
        let from_template =
            self.pod.successor.as_deref().cloned().or_else(|| self.as_in_template());
        let has_newer_template = from_template.is_some();
        let pod = admitted.or(from_template);
        let hindrance = refusal.or_else(|| self.hindrance_for(pod.as_ref().unwrap_or(self.pod)));
        Replacement {
            has_newer_template,
            was_admitted,
            pod: pod.map(Box::new),
            hindrance: hindrance.map(Box::new),
            needs_freed_quota,
        }
    }

    /// A pod that differs from its template is normal, because admission adds to it. So the
    /// template counts only where the pod is known to have fallen behind or been changed.
    fn as_in_template(&self) -> Option<Workload> {
        let holder = template_holder(self.pod, self.creator)?;
        let differs = holder.would_update(self.pod)
            || self.pod.meta.was_resized
            || self.pod.spec.lacks_placement_of(&holder.spec);
        differs.then(|| {
            let mut replacement = self.pod.clone();
            replacement.spec = self.pod.spec.overlaid_with(&holder.spec);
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
        if let Some(gate) = replacement.spec.scheduling_gates.first() {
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
