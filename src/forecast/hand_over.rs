//! Whether a pod's replacement can be started while the pod still runs.

use strum::IntoStaticStr;

use super::simulation::Simulation;
use super::world::{Fate, World};
use crate::inventory::Inventory;
use crate::model::{Annotations, Kind, Labels, Meta, Object, ObjectId, Selector, Surge, Workload};
use crate::model::{RELEASED_LABEL, TEMPLATE_HASH_LABEL};
use crate::scheduling::{Budgets, NodeId, PodId};

/// Why a pod gets no hand-over.
#[derive(Debug, Clone, PartialEq, thiserror::Error, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LeftAlone {
    #[error("only a Deployment's pods can be handed over")]
    NotADeployment,
    #[error("its {0} is annotated {key}: {1:?}", key = Annotations::HAND_OVER)]
    OptedOut(Kind, String),
    #[error(
        "neither its Deployment nor its Namespace is annotated {}: \"true\"",
        Annotations::HAND_OVER
    )]
    NotOptedIn,
    #[error("its Namespace could not be read, and may opt out")]
    UnknownNamespace,
    #[error("its Deployment has {0}, so no extra pod may run")]
    NoSurge(&'static str),
    #[error(
        "{0} is shut at any size, which means \"ask me first\". Its owner can annotate the Deployment or Namespace {key}: \"true\"",
        key = Annotations::HAND_OVER
    )]
    AskFirst(String),
    #[error("{0} selects by a label that a hand-over changes")]
    SelectedByHash(String),
    #[error("{0} could not be read, and may select by {TEMPLATE_HASH_LABEL}")]
    Unverified(String),
    #[error("the claim {0} is not known to serve two nodes at once")]
    VolumeInUse(String),
    #[error("its quota has no room for an extra pod")]
    QuotaFull,
    #[error("its replacement cannot be created or started")]
    ReplacementRefused,
    #[error("it is not ready, so its replacement is not expected to be")]
    Unready,
    #[error("while it runs, its replacement fits on {0}")]
    NoRoom(String),
    #[error("its replacement would land on a node that is being drained")]
    ReturnsToNode,
    #[error("its budget would stay shut with one more ready pod")]
    BudgetStaysShut,
}

impl Simulation<'_> {
    /// Whether the pod's eviction would leave its workload without a ready pod.
    pub(super) fn is_last_ready(&self, pod: PodId) -> bool {
        self.is_ready[pod] && self.ready_in_group[self.world.pods[pod].group] == 1
    }

    /// The conditions that do not change during a drain.
    pub(super) fn check_hand_over(&self, pod: PodId) -> Result<(), LeftAlone> {
        let (world, original) = (self.world, &self.world.pods[pod]);
        let deployment = deployment_of(world, pod).ok_or(LeftAlone::NotADeployment)?;
        let ledgers = || world.ledgers_of(pod).map(|ledger| &world.ledgers[ledger]);
        let has_opted_in = check_consent(world.inventory, deployment, original.object)?;
        if !has_opted_in {
            if self.question.hands_over_only_if_opted_in {
                return Err(LeftAlone::NotOptedIn);
            } else if world.inventory.unlisted.contains_key(&Kind::NAMESPACE) {
                return Err(LeftAlone::UnknownNamespace);
            } else if let Some(held) =
                ledgers().find(|ledger| ledger.explanation(world).excuse.is_some())
            {
                return Err(LeftAlone::AskFirst(held.budget.meta.id.short()));
            }
        }
        check_selectors(world, original.object)?;
        check_volumes(world, original.object)?;
        if original.fate == Fate::ReplacedInPlace {
            Err(LeftAlone::ReturnsToNode)
        } else if original.replacement.needs_freed_quota {
            Err(LeftAlone::QuotaFull)
        } else if original.replacement.hindrance.is_some() {
            Err(LeftAlone::ReplacementRefused)
        } else if !world.replacement_gets_ready(pod) {
            Err(LeftAlone::Unready)
        } else {
            Ok(())
        }
    }

    /// Where the replacement of a pod on `node` would start, if a hand-over began now.
    pub(super) fn try_hand_over(&mut self, pod: PodId, node: NodeId) -> Result<NodeId, LeftAlone> {
        self.check_hand_over(pod)?;
        if let Budgets::One(ledger) = self.world.pods[pod].budgets {
            let with_replacement =
                self.healthy[ledger] + u64::from(!self.world.pods[pod].leaves_budget);
            let ledger = &self.world.ledgers[ledger];
            if !ledger.allows(self.is_ready[pod], with_replacement, &self.was_drained) {
                return Err(LeftAlone::BudgetStaysShut);
            }
        }
        if self.webhook_stopping_start(pod).is_some() {
            return Err(LeftAlone::ReplacementRefused);
        }
        match self.scheduler.choose_beside(pod, node) {
            Ok(place) if self.scheduler.is_cordoned(place) => Err(LeftAlone::ReturnsToNode),
            Ok(place) if !self.scheduler.node(place).is_ready => Err(LeftAlone::Unready),
            Ok(place) => Ok(place),
            Err(no_fit) => Err(LeftAlone::NoRoom(self.scheduler.describe(&no_fit))),
        }
    }
}

/// The pod must name it too, since that is how a running drain tells the Deployment's pods.
fn deployment_of<'a>(world: &World<'a>, pod: PodId) -> Option<&'a Workload> {
    let pod = world.pods[pod].object;
    let (kind, name) = pod.meta.presumed_grandparent()?;
    let mut ancestors = world.view_of(pod).ancestors(&pod.meta);
    let found = ancestors.find(|found| found.kind() == kind && found.meta.id.name == name)?;
    (kind == Kind::DEPLOYMENT).then_some(found)
}

/// Whether the pod's owners allow a hand-over: by their annotations, strategy and budgets. If so, it
/// tells whether they have asked for one.
pub fn check_consent(
    inventory: &Inventory,
    deployment: &Workload,
    pod: &Workload,
) -> Result<bool, LeftAlone> {
    let has_opted_in = has_opted_in(inventory, &deployment.meta)?;
    let mut budgets = inventory.view(&pod.meta.id.namespace).each_budget_matching(pod);
    match (deployment.surge, budgets.find(|budget| budget.limit.allows_nothing())) {
        (Surge::Recreate, _) => Err(LeftAlone::NoSurge("the strategy Recreate")),
        (Surge::Zero, _) => Err(LeftAlone::NoSurge("maxSurge: 0")),
        (_, Some(shut)) if !has_opted_in => Err(LeftAlone::AskFirst(shut.meta.id.short())),
        _ => Ok(has_opted_in),
    }
}

/// The Deployment's annotation beats its Namespace's. A value that is not "true" is a refusal.
pub fn has_opted_in(inventory: &Inventory, deployment: &Meta) -> Result<bool, LeftAlone> {
    let namespace = ObjectId::new(Kind::NAMESPACE, "", &deployment.id.namespace);
    let mut annotated =
        [Some(deployment), inventory.get(&namespace).map(Object::meta)].into_iter().flatten();
    let nearest = annotated
        .find_map(|meta| Some((meta.id.kind, meta.annotations.get(Annotations::HAND_OVER)?)));
    match nearest {
        None => Ok(false),
        Some((_, "true")) => Ok(true),
        Some((kind, value)) => Err(LeftAlone::OptedOut(kind, value.to_owned())),
    }
}

/// The Services and budgets that read a label which a release changes, each with its selector. One
/// that could not be read has none.
pub fn sensitive_selectors(inventory: &Inventory) -> Vec<(&ObjectId, Option<Selector>)> {
    let is_sensitive = |selector: &Selector| {
        let mut keys = selector.requirements().iter().map(|requirement| requirement.key.as_str());
        keys.any(|key| key == TEMPLATE_HASH_LABEL || key == RELEASED_LABEL)
    };
    let objects = inventory.of_kind(Kind::SERVICE).chain(inventory.of_kind(Kind::BUDGET));
    let sensitive = objects.filter_map(|object| {
        let selector = match object {
            Object::Service(service) => service.selector()?,
            Object::Budget(budget) => budget.selector.clone()?,
            _ => return Some((object.id(), None)),
        };
        is_sensitive(&selector).then_some((object.id(), Some(selector)))
    });
    sensitive.collect()
}

/// Each Service and budget has to select the pod after its release exactly if it did before.
fn check_selectors(world: &World, pod: &Workload) -> Result<(), LeftAlone> {
    if world.inventory.unlisted.contains_key(&Kind::SERVICE) {
        return Err(LeftAlone::Unverified("the Services".to_owned()));
    }
    let kept = pod.pod_labels().iter().filter(|&(key, _)| key != TEMPLATE_HASH_LABEL);
    let mut released: Labels = kept.map(|(key, value)| (key, value.clone())).collect();
    released.set(RELEASED_LABEL, "true".to_owned());
    let nearby =
        world.sensitive_selectors().iter().filter(|(id, _)| id.namespace == pod.meta.id.namespace);
    for (id, selector) in nearby {
        let selector = selector.as_ref().ok_or_else(|| LeftAlone::Unverified(id.short()))?;
        if selector.matches(pod.pod_labels()) != selector.matches(&released) {
            return Err(LeftAlone::SelectedByHash(id.short()));
        }
    }
    Ok(())
}

/// It goes by the access mode. Two writers may do harm even where the volume would let them in.
fn check_volumes(world: &World, pod: &Workload) -> Result<(), LeftAlone> {
    let is_shareable = |id: &ObjectId| {
        world.inventory.claim(id).is_some_and(|claim| claim.single_node_mode().is_none())
    };
    let exclusive = pod.claim_ids().find(|(id, is_ephemeral)| !is_ephemeral && !is_shareable(id));
    exclusive.map_or(Ok(()), |(claim, _)| Err(LeftAlone::VolumeInUse(claim.name)))
}
