//! What may keep a replacement from getting ready.

use foldhash::HashMap;

use super::evictions::{Doubt, rehearsal_advice};
use super::quotas::QuotaDoubts;
use super::revisions;
use crate::forecast::cluster::{Fate, Pod, World};
use crate::forecast::question::{Code, DryRunAnswer, template_holder};
use crate::forecast::simulation::Simulation;
use crate::forecast::verdicts::refusals::unread_advice;
use crate::model::{ENFORCE_LABEL, ObjectId, PodWrite, SecurityLevel, Selector};
use crate::scheduling::{Budgets, PodId};

/// The keys of the labels and annotations that put a pod in a gang.
const GANG_KEYS: [&str; 4] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "scheduling.k8s.io/group-name",
    "kueue.x-k8s.io/pod-group-name",
];

/// What is looked up once for all pods.
pub struct Index {
    quotas: QuotaDoubts,
    of_revision: HashMap<PodId, Doubt>,
}

impl Index {
    pub fn of(world: &World) -> Self {
        Self { quotas: QuotaDoubts::of(world), of_revision: revisions::doubts(world) }
    }

    pub fn about(&self, simulation: &Simulation, id: PodId) -> impl Iterator<Item = Doubt> {
        let (world, pod) = (simulation.world, &simulation.world.pods[id]);
        let is_open = pod.fate.has_replacement() && pod.replacement.hindrance.is_none();
        let of_making = is_open.then(|| {
            [
                unread_controller(world, pod),
                self.admission(world, pod),
                self.quotas.about(pod),
                self.of_revision.get(&id).cloned(),
                budget_label(world, pod),
            ]
        });
        let of_placing = (is_open && pod.fate == Fate::Replaced).then(|| {
            [scheduler, gang, devices, missing_volume, added_claim]
                .map(|check| check(simulation, pod))
        });
        of_making.into_iter().flatten().chain(of_placing.into_iter().flatten()).flatten()
    }

    /// The running pod has passed admission, so a doubt needs a reason.
    fn admission(&self, world: &World, pod: &Pod) -> Option<Doubt> {
        if pod.replacement.was_admitted {
            return None;
        }
        let (inventory, old, new) = (world.inventory, pod.object, pod.as_replaced());
        let namespace = &old.meta.id.namespace;
        let level = inventory
            .namespace_labels(namespace)
            .and_then(|it| it.value(ENFORCE_LABEL)?.parse().ok());
        let level = level.filter(|&level: &SecurityLevel| new.spec.security_level < level);
        let by_security = level.map(|level| {
            format!(
                "its Namespace enforces the Pod Security level {level}, which its pod does not meet"
            )
        });
        let by_reviewer = || {
            let mut reviewers = world.reviewers.iter().filter(|reviewer| {
                reviewer.reviews(PodWrite::Creation, new, inventory)
                    && !world.policy.trusted.has_admission(reviewer.name())
            });
            if pod.replacement.is_unproven() && new.spec.requests != old.spec.requests {
                return Some(format!("{} may refuse its new size", reviewers.next()?.title()));
            }
            let newer = reviewers.find(|reviewer| reviewer.since >= old.meta.created_at.max(1));
            Some(format!("{} is newer than its pod", newer?.title()))
        };
        let answer = pod.answers.and_then(|answers| answers.creation.as_ref());
        let (cause, fix) = match by_security.or_else(|| self.quotas.may_refuse(world, pod)) {
            Some(cause) => (cause, "mend that, or rehearse on the live cluster".to_owned()),
            // A quota is asked last, so a refusal by a full one has passed the others.
            None if pod.replacement.needs_freed_quota && answer.is_some() => return None,
            None => (by_reviewer()?, rehearsal_advice(answer)),
        };
        Some((Code::UntriedAdmission, format!("its replacement was not tried, and {cause}"), fix))
    }
}

fn unread_controller(world: &World, pod: &Pod) -> Option<Doubt> {
    let kind = pod.object.meta.creator_kind()?;
    (kind.has_template() && !world.inventory.knows(kind)).then(|| {
        let message = format!("its {kind} was not read, and may make a different pod or none");
        (Code::IncompleteInput, message, unread_advice(kind))
    })
}

/// Where its budget selects it by a label that neither its template nor its controller gives it, and
/// that no rehearsal has shown admission to add.
fn budget_label(world: &World, pod: &Pod) -> Option<Doubt> {
    let Budgets::One(pdb) = pod.budgets else { return None };
    let holder =
        template_holder(pod.object, pod.creator).filter(|it| !it.pod_labels().is_empty())?;
    let made = match pod.answers.and_then(|answers| answers.creation.as_ref()) {
        Some(DryRunAnswer::Admitted(Some(admitted))) => admitted.pod_labels(),
        _ => holder.pod_labels(),
    };
    let budget = world.budget_states[pdb].budget;
    let mut requirements = budget.selector.iter().flat_map(Selector::requirements);
    let lacking = requirements.find(|requirement| {
        !requirement.allows(made.value(&requirement.key))
            && !holder.generated_labels().contains(&requirement.key.as_str())
    });
    let key = &lacking.filter(|_| !pod.leaves_budget)?.key;
    let message = format!(
        "{} selects by the label {key}, which its template does not give a replacement",
        budget.meta.id.short()
    );
    Some((Code::BudgetLabel, message, "select by labels that the template has".to_owned()))
}

fn scheduler(simulation: &Simulation, pod: &Pod) -> Option<Doubt> {
    let name = pod.as_replaced().spec.scheduler.as_ref();
    let name = name.filter(|name| !simulation.world.policy.trusted.has_scheduler(name))?;
    let fix =
        "if it places pods as the default one does, list it under trusted.schedulers in the policy";
    Some((
        Code::OtherScheduler,
        format!("the scheduler {name} places its replacement"),
        fix.to_owned(),
    ))
}

fn gang(_: &Simulation, pod: &Pod) -> Option<Doubt> {
    let meta = &pod.object.meta;
    let key = GANG_KEYS
        .iter()
        .find(|key| meta.labels.value(key).or(meta.annotations.get(key)).is_some())?;
    let message =
        format!("its pods are scheduled as a gang ({key}), so one replacement may wait for all");
    Some((
        Code::GangScheduling,
        message,
        "let it finish first, or check that its gang admits a single pod".to_owned(),
    ))
}

fn devices(simulation: &Simulation, pod: &Pod) -> Option<Doubt> {
    let object = simulation.scheduler.uncounted_devices(pod.as_replaced())?;
    let message =
        format!("its devices depend on {object}, which was not found or is more than a count");
    Some((Code::ResourceClaim, message, "check that another node has such devices free".to_owned()))
}

fn missing_volume(simulation: &Simulation, pod: &Pod) -> Option<Doubt> {
    let inventory = simulation.world.inventory;
    // A claim that waits for its first pod has no volume yet.
    let is_unbound =
        |id: &ObjectId| inventory.claim(id).is_some_and(|it| it.volume_name().is_empty());
    let mut claims = pod.as_replaced().claim_ids().filter(|(_, is_ephemeral)| !is_ephemeral);
    let (claim, _) =
        claims.find(|(id, _)| inventory.bound_volume(id).is_none() && !is_unbound(id))?;
    let message = format!(
        "the volume of its claim {} was not found, and may tie it to a node or zone",
        claim.name
    );
    Some((
        Code::MissingVolume,
        message,
        "let the forecast read persistentvolumeclaims and persistentvolumes".to_owned(),
    ))
}

/// As when a StatefulSet was deleted without its pods, and made again.
fn added_claim(_: &Simulation, pod: &Pod) -> Option<Doubt> {
    let templates = &pod.creator?.stateful.as_ref()?.claim_templates;
    let mut claims =
        templates.iter().map(|template| format!("{template}-{}", pod.object.meta.id.name));
    let added = claims.find(|name| pod.object.claim_ids().all(|(id, _)| id.name != *name))?;
    let message = format!("its replacement needs the claim {added}, which its pod does not have");
    Some((
        Code::MissingVolume,
        message,
        "delete the pod first, and see it get ready again".to_owned(),
    ))
}
