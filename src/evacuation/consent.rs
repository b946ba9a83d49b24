//! Whether a pod may run beside its replacement, and why not.

use strum::IntoStaticStr;

use crate::inventory::{Inventory, View};
use crate::model::TEMPLATE_HASH_LABEL;
use crate::model::{Annotations, Kind, Meta, Object, ObjectId, Selector, Surge, Workload};
use crate::policy::Policy;

/// Why a pod gets no hand-over.
#[derive(Debug, Clone, PartialEq, thiserror::Error, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LeftAlone {
    #[error("only a Deployment's pods can be handed over")]
    NotADeployment,
    #[error("its {0} is annotated {key}: {1:?}", key = Annotations::HAND_OVER)]
    OptedOut(Kind, String),
    #[error("its Namespace could not be read, and may opt out")]
    UnknownNamespace,
    #[error("its Deployment has {0}, so no extra pod may run")]
    NoSurge(&'static str),
    #[error(
        "{0} is shut at any size, which means \"ask me first\". Its owner can annotate the Deployment or Namespace {key}: \"true\"",
        key = Annotations::HAND_OVER
    )]
    AskFirst(String),
    #[error("{0} selects by {TEMPLATE_HASH_LABEL}, which a hand-over changes")]
    SelectedByHash(String),
    #[error("{0} could not be read, and may select by {TEMPLATE_HASH_LABEL}")]
    Unverified(String),
    #[error("{0} selects it too, and could adopt and delete it")]
    WouldBeAdopted(String),
    #[error("the {0} is not known to serve two nodes at once")]
    VolumeInUse(String),
    #[error("its replacement needs the ResourceClaim {0}, which it holds")]
    ResourceClaimInUse(String),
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consent {
    NoObjection,
    OptedIn,
}

/// Whether the pod's owners allow a hand-over: by their annotations, strategy and budgets.
pub fn check_consent(
    view: View,
    policy: &Policy,
    deployment: &Workload,
    pod: &Workload,
) -> Result<Consent, LeftAlone> {
    let consent = consent_of(view, policy, deployment)?;
    let mut budgets = view.each_budget_matching(pod);
    match (deployment.surge, budgets.find(|budget| budget.limit.allows_nothing()), consent) {
        (Surge::Recreate, ..) => Err(LeftAlone::NoSurge("the strategy Recreate")),
        (Surge::Zero, ..) => Err(LeftAlone::NoSurge("maxSurge: 0")),
        (_, Some(shut), Consent::NoObjection) => Err(LeftAlone::AskFirst(shut.meta.id.short())),
        _ => Ok(consent),
    }
}

/// The Deployment's annotation beats its Namespace's, and that the policy. An annotation that is not
/// "true" is a refusal.
pub fn consent_of(
    view: View,
    policy: &Policy,
    deployment: &Workload,
) -> Result<Consent, LeftAlone> {
    let meta = &deployment.meta;
    let namespace = view.inventory.get(&ObjectId::new(Kind::NAMESPACE, "", &meta.id.namespace));
    let mut annotated = [Some(meta), namespace.map(Object::meta)].into_iter().flatten();
    let nearest = annotated
        .find_map(|meta| Some((meta.id.kind, meta.annotations.get(Annotations::HAND_OVER)?)));
    match nearest {
        None if policy.opts_in_to_hand_overs(&view.subject_of(meta, deployment.pod_labels())) => {
            Ok(Consent::OptedIn)
        }
        None => Ok(Consent::NoObjection),
        Some((_, "true")) => Ok(Consent::OptedIn),
        Some((kind, value)) => Err(LeftAlone::OptedOut(kind, value.to_owned())),
    }
}

/// Whether all that the pod uses is known to be safe to share or to lose. It goes by a claim's access
/// modes, since two writers may do harm even where the volume would let them in.
pub fn check_sharing(inventory: &Inventory, pod: &Workload) -> Result<(), LeftAlone> {
    let is_shareable =
        |id: &ObjectId| inventory.claim(id).is_some_and(|claim| claim.is_shareable());
    let exclusive = pod.claim_ids().find(|(id, is_ephemeral)| !is_ephemeral && !is_shareable(id));
    if let Some((claim, _)) = exclusive {
        Err(LeftAlone::VolumeInUse(format!("claim {}", claim.name)))
    } else if let Some(volume) = pod.spec.inline_disk() {
        Err(LeftAlone::VolumeInUse(format!("volume {volume}")))
    } else if let Some(claim) = pod.spec.named_resource_claim() {
        Err(LeftAlone::ResourceClaimInUse(claim.to_string()))
    } else {
        Ok(())
    }
}

/// The objects to which a change of a pod's `pod-template-hash` can matter. A cluster has few.
pub struct HashReaders<'a> {
    unlisted: Option<Kind>,
    readers: Vec<(&'a ObjectId, ConsentReader)>,
}

enum ConsentReader {
    Selector {
        selector: Selector,
        is_in_any_namespace: bool,
    },
    /// A controller that takes any pod which it selects and which has no controller.
    Adopter(Selector),
    Unreadable,
}

impl<'a> HashReaders<'a> {
    pub const SELECTING: [Kind; 3] = [Kind::SERVICE, Kind::BUDGET, Kind::NETWORK_POLICY];
    pub const ADOPTING: [Kind; 3] =
        [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::DAEMON_SET];

    pub fn of(inventory: &'a Inventory) -> Self {
        let kinds = Self::SELECTING.into_iter().chain(Self::ADOPTING);
        let objects = kinds.flat_map(|kind| inventory.of_kind(kind));
        let readers = objects.flat_map(|object| {
            ConsentReader::all_of(object).into_iter().map(|reader| (object.id(), reader))
        });
        Self {
            unlisted: Self::SELECTING
                .into_iter()
                .find(|kind| inventory.unlisted.contains_key(kind)),
            readers: readers.collect(),
        }
    }

    /// Whatever selects the pod has to select it after its release too, and nothing else may.
    pub fn check(&self, pod: &Meta) -> Result<(), LeftAlone> {
        if let Some(kind) = self.unlisted {
            return Err(LeftAlone::Unverified(format!("the {}", kind.resource())));
        }
        let released = pod.labels_once_released();
        self.readers.iter().try_for_each(|(id, reader)| {
            let is_near = id.namespace == pod.id.namespace;
            match reader {
                ConsentReader::Selector { selector, is_in_any_namespace }
                    if (is_near || *is_in_any_namespace)
                        && selector.matches(&pod.labels) != selector.matches(&released) =>
                {
                    Err(LeftAlone::SelectedByHash(id.short()))
                }
                ConsentReader::Adopter(selector) if is_near && selector.matches(&released) => {
                    Err(LeftAlone::WouldBeAdopted(id.short()))
                }
                ConsentReader::Unreadable if is_near => Err(LeftAlone::Unverified(id.short())),
                _ => Ok(()),
            }
        })
    }
}

impl ConsentReader {
    fn all_of(object: &Object) -> Vec<Self> {
        let in_own_namespace = |selector| (selector, false);
        let selectors: Vec<(Selector, bool)> = match object {
            Object::Service(service) => Vec::from_iter(service.selector().map(in_own_namespace)),
            Object::Budget(budget) => Vec::from_iter(budget.selector.clone().map(in_own_namespace)),
            Object::NetworkPolicy(policy) => policy
                .pod_selectors()
                .map(|(selector, is_wide)| (selector.clone(), is_wide))
                .collect(),
            Object::Workload(controller) => {
                return Vec::from_iter(controller.adopts.as_deref().cloned().map(Self::Adopter));
            }
            _ => return vec![Self::Unreadable],
        };
        let by_hash =
            selectors.into_iter().filter(|(selector, _)| selector.reads(TEMPLATE_HASH_LABEL));
        by_hash
            .map(|(selector, is_in_any_namespace)| Self::Selector { selector, is_in_any_namespace })
            .collect()
    }
}
