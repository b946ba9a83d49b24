//! What to ask the API server about a drain, and what it answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::world::World;
use crate::model::{ObjectId, Workload};
use crate::scheduling::{NodeId, PodId};

/// One pod that stands for all those of its template.
pub struct Sample {
    pub pod: Arc<Workload>,
    /// The controller from whose template the replacement is made. None where the only model for
    /// it is the pod itself.
    pub template_holder: Option<ObjectId>,
    pub is_replaced: bool,
    /// An operator's eviction webhook may take a dry run for the real thing.
    pub is_operators: bool,
}

pub struct Answers {
    pub sample: Sample,
    /// None where the request was not to be sent.
    pub creation: Option<Answer<Box<Workload>>>,
    pub eviction: Option<Answer<()>>,
    /// Whether the pod was created in its controller's name.
    pub was_impersonated: bool,
}

impl Answers {
    pub fn is_incomplete(&self) -> bool {
        matches!(self.creation, Some(Answer::NotTried(_)))
            || matches!(self.eviction, Some(Answer::NotTried(_)))
    }
}

pub enum Answer<T> {
    Admitted(T),
    /// With the API server's message.
    Refused(String),
    /// A webhook refused an eviction in a way that means "not now".
    Delayed(String),
    /// Admission did not get to judge, for this cause.
    NotTried(String),
}

pub struct Rehearsal(BTreeMap<TemplateKey, Answers>);

/// The namespace, kind and name of a pod's controller, and whether an old revision is in force.
type TemplateKey = (String, String, String, bool);

fn template_key(pod: &Workload, has_template: bool) -> TemplateKey {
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
    pub(super) fn about(&self, pod: &Workload, creator: Option<&Workload>) -> Option<&Answers> {
        self.0.get(&template_key(pod, template_holder(pod, creator).is_some()))
    }
}

impl FromIterator<Answers> for Rehearsal {
    fn from_iter<I: IntoIterator<Item = Answers>>(all: I) -> Self {
        let keyed = |answers: Answers| {
            let Sample { pod, template_holder, .. } = &answers.sample;
            (template_key(pod, template_holder.is_some()), answers)
        };
        Self(all.into_iter().map(keyed).collect())
    }
}

/// One for each template that has a pod to evict on these nodes.
pub fn samples(world: &World, chosen: &[NodeId]) -> Vec<Sample> {
    let mut samples: BTreeMap<TemplateKey, Sample> = BTreeMap::new();
    for id in world.pods_to_evict(chosen) {
        let pod = &world.pods[id];
        let holder = template_holder(pod.object, pod.creator);
        let sample =
            samples.entry(template_key(pod.object, holder.is_some())).or_insert_with(|| Sample {
                pod: pod.object.clone(),
                template_holder: holder.map(|holder| holder.meta.id.clone()),
                is_replaced: pod.fate.has_replacement() && !pod.object.meta.belongs_to_node(),
                is_operators: false,
            });
        sample.is_operators |= is_operators(world, id);
    }
    samples.into_values().collect()
}

fn is_operators(world: &World, pod: PodId) -> bool {
    let has_operator = |ledger: usize| {
        let explanation = world.ledgers[ledger].explanation(world);
        explanation.operator.is_some() || explanation.excuse.is_some()
    };
    world.group_of(pod).operator.is_some() || world.ledgers_of(pod).any(has_operator)
}
