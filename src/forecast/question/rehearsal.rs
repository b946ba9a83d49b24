//! What to ask the API server about a drain, and what it answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::inventory::WorkloadId;
use crate::model::{ObjectId, Workload};

/// One pod that stands for all those of its template.
pub struct Sample {
    pub pod: Arc<Workload>,
    pub workload: WorkloadId,
    /// The controller from whose template the replacement is made. None where the only model for
    /// it is the pod itself.
    pub template_holder: Option<ObjectId>,
    pub is_replaced: bool,
    /// Not where no webhook or policy would see it. Nor for an operator's pod, since its webhook may take
    /// a dry run for the real thing.
    pub tries_eviction: bool,
}

pub struct Answers {
    pub sample: Sample,
    /// None where the request was not to be sent. An admitted pod does not come back if its name is taken.
    pub creation: Option<DryRunAnswer<Option<Box<Workload>>>>,
    pub eviction: Option<DryRunAnswer<()>>,
}

impl Answers {
    pub fn why_incomplete(&self) -> Option<&str> {
        match (&self.creation, &self.eviction) {
            (Some(DryRunAnswer::NotTried(cause)), _) | (_, Some(DryRunAnswer::NotTried(cause))) => {
                Some(cause)
            }
            _ => None,
        }
    }
}

pub enum DryRunAnswer<T> {
    Admitted(T),
    /// With the API server's message.
    Refused(String),
    /// A webhook or a policy refused the pod from this user, and may admit it from its controller.
    RefusedToUser(String),
    /// A webhook refused an eviction in a way that means "not now", and may have said when to retry.
    Delayed {
        message: String,
        has_retry_time: bool,
    },
    /// Admission did not get to judge, for this cause.
    NotTried(String),
}

#[derive(Clone, Default)]
pub struct Rehearsal(BTreeMap<TemplateKey, Arc<Answers>>);

/// The namespace, kind and name of a pod's controller, and whether an old revision is in force.
pub type TemplateKey = (String, String, String, bool);

pub fn template_key(pod: &Workload, has_template: bool) -> TemplateKey {
    let ObjectId { namespace, name, .. } = &pod.meta.id;
    let (kind, name) = pod.meta.controller().map_or(("", name), |owner| (&owner.kind, &owner.name));
    (namespace.clone(), kind.to_owned(), name.clone(), has_template)
}

/// The pod's controller, if that would make the replacement from the template that it has now.
pub fn template_holder<'a>(pod: &Workload, creator: Option<&'a Workload>) -> Option<&'a Workload> {
    creator.filter(|creator| {
        pod.meta.creator().as_ref() == Some(&creator.meta.id)
            && creator.kind().has_template()
            && creator.template_ref().is_none()
            && !creator.holds_back(pod)
    })
}

impl Rehearsal {
    pub fn about(&self, pod: &Workload, creator: Option<&Workload>) -> Option<&Answers> {
        self.0.get(&template_key(pod, template_holder(pod, creator).is_some())).map(Arc::as_ref)
    }

    pub fn update(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }

    /// For when a workload has changed since.
    pub fn forget(&mut self, has_changed: impl Fn(&WorkloadId) -> bool) {
        self.0.retain(|_, answers| !has_changed(&answers.sample.workload));
    }
}

impl FromIterator<Answers> for Rehearsal {
    fn from_iter<I: IntoIterator<Item = Answers>>(all: I) -> Self {
        let keyed = |answers: Answers| {
            let Sample { pod, template_holder, .. } = &answers.sample;
            (template_key(pod, template_holder.is_some()), answers.into())
        };
        Self(all.into_iter().map(keyed).collect())
    }
}
