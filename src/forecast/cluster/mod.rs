//! The first stage: the cluster as a drain sees it, with each pod's workload, budget and replacement.
//! It never changes.

mod admission;
mod budget_state;
mod choice;
mod group;
mod match_conditions;
mod operators;
mod pod;
pub(super) mod quotas;
mod replacement;
mod reviewers;
mod revisions;
mod samples;
mod time;
mod webhooks;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use admission::Admission;
pub use budget_state::BudgetState;
pub use choice::{ChoiceError, choose};
use foldhash::HashMap;
pub use group::Group;
use operators::Operators;
pub use operators::{HeldRow, Unread};
pub use pod::{Fate, Pod, StartOrder};
pub use quotas::QuotaLine;
use quotas::Quotas;
use replacement::Evidence;
pub use replacement::Hindrance;
use reviewers::Reviewer;
use revisions::ReadyRevisions;
pub use time::{ASSUMED_START, Time};
use webhooks::{Gatekeeper, HandOverWebhook};

use super::question::Rehearsal;
use crate::evacuation::HashReaders;
use crate::inventory::{Inventory, View};
use crate::model::{KARPENTER_POOL_LABEL, Kind, Node, Object, ObjectId, Service, Workload};
use crate::policy::{OperatorEffect, Policy};
use crate::scheduling::{Budgets, NodeId, PodId};

pub type BudgetId = usize;

pub struct World<'a> {
    pub inventory: &'a Inventory,
    pub policy: &'a Policy,
    /// By name.
    pub nodes: Vec<&'a Node>,
    /// Those that are neither finished nor terminating.
    pub pods: Vec<Pod<'a>>,
    pub terminating: Vec<&'a Arc<Workload>>,
    pub terminating_on: HashMap<NodeId, Vec<&'a Arc<Workload>>>,
    /// The pods on each node that have a finalizer which Kubernetes does not remove, finished ones too.
    pub finalized_on: HashMap<NodeId, Vec<&'a Arc<Workload>>>,
    pub groups: Vec<Group<'a>>,
    pub operators: Operators<'a>,
    pub quotas: Quotas<'a>,
    pub reviewers: Vec<Reviewer<'a>>,
    pub gatekeepers: Vec<Gatekeeper<'a>>,
    pub holder: Option<HandOverWebhook<'a>>,
    pub rehearsal: Option<&'a Rehearsal>,
    pub has_karpenter_nodes: bool,
    /// The pods of each claim whose volume attaches to one node at a time, if there are several.
    claim_sharers: HashMap<ObjectId, Vec<PodId>>,
    pub budget_states: Vec<BudgetState<'a>>,
    budget_ids: HashMap<&'a ObjectId, BudgetId>,

    priorities_and_budgets: OnceLock<BTreeSet<(i32, Budgets)>>,
    hash_readers: OnceLock<HashReaders<'a>>,
}

/// Whether something outside the cluster may send requests to its nodes.
pub fn has_load_balancer(inventory: &Inventory) -> bool {
    inventory.all::<Service>(Kind::SERVICE).any(|service| service.outside_route().is_some())
}

impl<'a> World<'a> {
    pub fn new(
        inventory: &'a Inventory,
        policy: &'a Policy,
        rehearsal: Option<&'a Rehearsal>,
    ) -> Self {
        let mut world = Self {
            inventory,
            policy,
            nodes: inventory.nodes().map(Arc::as_ref).collect(),
            pods: Vec::new(),
            terminating: Vec::new(),
            terminating_on: HashMap::default(),
            finalized_on: HashMap::default(),
            groups: Vec::new(),
            operators: Operators::of(inventory, policy),
            quotas: Quotas::default(),
            reviewers: Reviewer::all(inventory),
            gatekeepers: Vec::new(),
            holder: None,
            rehearsal,
            has_karpenter_nodes: inventory
                .nodes()
                .any(|node| node.meta.labels.get(KARPENTER_POOL_LABEL).is_some()),
            claim_sharers: HashMap::default(),
            budget_states: Vec::new(),
            budget_ids: HashMap::default(),

            priorities_and_budgets: OnceLock::new(),
            hash_readers: OnceLock::new(),
        };
        for object in inventory.of_kind(Kind::BUDGET) {
            let Object::Budget(budget) = object else { continue };
            world.budget_ids.insert(object.id(), world.budget_states.len());
            world.budget_states.push(BudgetState::new(object, budget, &world));
        }
        let (mut groups, admission) = (HashMap::default(), Admission::of(inventory));
        let revisions = ReadyRevisions::of(inventory);
        for pod in inventory.of_kind(Kind::POD).filter_map(Object::as_workload) {
            if pod.meta.foreign_finalizers().next().is_some()
                && let Some(node) = world.home_of(pod)
            {
                world.finalized_on.entry(node).or_default().push(pod);
            }
            if pod.meta.is_terminating {
                world.terminating.push(pod);
                if let Some(node) = world.home_of(pod) {
                    world.terminating_on.entry(node).or_default().push(pod);
                }
            } else if pod.is_active_pod() {
                let workload = world.view_of(pod).serving_workload_of(pod);
                let group = *groups.entry(workload.key()).or_insert_with(|| {
                    world.groups.push(Group::of(pod, &world));
                    world.groups.len() - 1
                });
                world.add_pod(pod, group, &admission, &revisions);
            }
        }
        // A controller that is short of a terminating pod is about to replace it.
        let mut replaced = vec![0; world.groups.len()];
        for pod in world.terminating.clone() {
            if let Some(&group) = groups.get(&world.view_of(pod).serving_workload_of(pod).key())
                && replaced[group] < world.groups[group].missing()
                && world.is_replaced_while_terminating(pod)
            {
                replaced[group] += 1;
                for pdb in world.look_up_budgets(pod).collect::<Vec<_>>() {
                    world.budget_states[pdb].arriving += 1;
                }
            }
        }
        for group in &mut world.groups {
            group.start = Time::to_start(group.pods.iter().map(|&pod| &**world.pods[pod].object));
            let first = &world.pods[group.pods[0]].object;
            let subject = inventory
                .view(&first.meta.id.namespace)
                .subject_of(&first.meta, first.pod_labels());
            let size = group.pods.len() as u64 + group.missing();
            group.needed = policy.pods_needed(&subject, size.try_into().unwrap_or(u32::MAX)).into();
        }
        world.claim_sharers.retain(|_, pods| pods.len() > 1);
        if webhooks::configurations(inventory).next().is_some() {
            let ids = world.pods.iter().enumerate().map(|(id, pod)| (&pod.object.meta.id, id));
            let ids = ids.collect();
            world.gatekeepers = webhooks::gatekeepers(inventory, &ids);
            world.holder = webhooks::holder(inventory, &ids);
        }
        world
    }

    /// Whether it is terminating, and will never be gone.
    fn is_stuck(&self, pod: &Workload) -> bool {
        let is_kept =
            || self.home_of(pod).is_some_and(|node| self.nodes[node].keeps_deleted_pods());
        pod.meta.is_terminating && (pod.meta.is_held_by_finalizer() || is_kept())
    }

    /// For each StatefulSet that starts its pods in order, the first one that is missing or stuck.
    pub fn absent_turns(&self) -> impl Iterator<Item = StartOrder<'a>> {
        let sets = self.inventory.of_kind(Kind::STATEFUL_SET).filter_map(Object::as_workload);
        sets.filter_map(|set| {
            let first = set.stateful.as_ref().filter(|set| set.starts_in_order)?.first_ordinal;
            let ObjectId { namespace, name, .. } = &set.meta.id;
            let is_absent = |ordinal: &u32| {
                let id = ObjectId::new(Kind::POD, namespace, &format!("{name}-{ordinal}"));
                self.inventory
                    .get(&id)
                    .is_none_or(|pod| pod.as_workload().is_some_and(|pod| self.is_stuck(pod)))
            };
            let ordinal = (first..first.saturating_add(set.replicas)).find(is_absent)?;
            Some(StartOrder { set: &set.meta.id, ordinal })
        })
    }

    fn is_replaced_while_terminating(&self, pod: &'a Workload) -> bool {
        self.view_of(pod).ancestors(&pod.meta).next().is_none_or(|creator| {
            creator.creation_failure.is_none()
                && !(self.is_stuck(pod) && creator.stateful.is_some())
        })
    }

    fn add_pod(
        &mut self,
        object: &'a Arc<Workload>,
        group: usize,
        admission: &Admission<'a>,
        revisions: &ReadyRevisions<'a>,
    ) {
        let (id, view) = (self.pods.len(), self.view_of(object));
        let budgets = match self.look_up_budgets(object).take(2).collect::<Vec<_>>()[..] {
            [] => Budgets::None,
            [only] => Budgets::One(only),
            _ => Budgets::Several,
        };
        if let Budgets::One(pdb) = budgets {
            self.budget_states[pdb].pods.push(id);
        }
        self.groups[group].pods.push(id);
        for (claim, _) in object.claim_ids() {
            if self
                .inventory
                .bound_volume(&claim)
                .is_some_and(|volume| volume.attaches_to_one_node())
            {
                self.claim_sharers.entry(claim).or_default().push(id);
            }
        }
        let creator = view.ancestors(&object.meta).next().map(Arc::as_ref);
        // The scheduler keeps the room that it is making for a pod.
        let nominated = || self.node_named(object.nominated_node.as_deref()?);
        let home = if object.spec.node_name.is_some() { self.home_of(object) } else { nominated() };
        let answers = self.rehearsal.and_then(|rehearsal| rehearsal.about(object, creator));
        let node = home.map(|node| self.nodes[node]);
        let (workload, inventory) = (self.groups[group].workload.map(Arc::as_ref), self.inventory);
        let trusted = &self.policy.trusted;
        let evidence = Evidence {
            pod: object,
            creator,
            workload,
            node,
            answers,
            revision_change: creator.and_then(|set| revisions.change_of(object, set)),
            admission,
            inventory,
            trusted,
        };
        let ordered_set =
            creator.filter(|set| set.stateful.as_ref().is_some_and(|set| set.starts_in_order));
        let replacement = evidence.replacement();
        let leaves_budget = match (budgets, &replacement.pod) {
            (Budgets::One(only), Some(new)) => self.look_up_budgets(new).all(|other| other != only),
            _ => false,
        };
        if let (Budgets::One(pdb), true) = (budgets, leaves_budget) {
            self.budget_states[pdb].leavers.push(id);
        }
        let new = replacement.pod.as_deref().unwrap_or(object);
        let rows = &self.groups[group].state_rows;
        let migration =
            self.operators.find(rows, OperatorEffect::Migrates, (object, view), |_| true);
        self.pods.push(Pod {
            quota_shares: self.quotas.shares(admission, object, new),
            migrates: matches!(migration, Ok(Some(_))),
            object,
            creator,
            home,
            group,
            budgets,
            fate: Fate::of(object, view, self.groups[group].operator),
            replacement,
            leaves_budget,
            turn: ordered_set
                .and_then(|set| Some(StartOrder { set: &set.meta.id, ordinal: object.ordinal()? })),
            answers,
        });
    }

    /// For each node, whether it is one of these.
    pub fn mark(&self, nodes: &[NodeId]) -> Vec<bool> {
        let mut marks = vec![false; self.nodes.len()];
        nodes.iter().for_each(|&node| marks[node] = true);
        marks
    }

    pub fn pods_to_evict(&self, nodes: &[NodeId]) -> Vec<PodId> {
        let is_chosen = self.mark(nodes);
        let is_evicted =
            |pod: &Pod| pod.fate != Fate::Stays && pod.home.is_some_and(|node| is_chosen[node]);
        (0..self.pods.len()).filter(|&pod| is_evicted(&self.pods[pod])).collect()
    }

    /// The pairs that pods and their replacements have, lowest priority first.
    pub fn priorities_and_budgets(&self) -> &BTreeSet<(i32, Budgets)> {
        let of_both = |(id, pod): (PodId, &Pod)| {
            [&**pod.object, self.replacement_of(id)]
                .map(|version| (version.spec.priority, pod.budgets))
        };
        self.priorities_and_budgets
            .get_or_init(|| self.pods.iter().enumerate().flat_map(of_both).collect())
    }

    pub fn hash_readers(&self) -> &HashReaders<'a> {
        self.hash_readers.get_or_init(|| HashReaders::of(self.inventory))
    }

    pub fn replacement_of(&self, pod: PodId) -> &Workload {
        self.pods[pod].as_replaced()
    }

    /// The names of the pod's ReadWriteOnce claims that other pods use too, each with all its pods.
    pub fn shared_claims_of(&self, pod: PodId) -> impl Iterator<Item = (&str, &[PodId])> {
        let shared = self.pods[pod]
            .object
            .claim_ids()
            .filter_map(|(id, _)| self.claim_sharers.get_key_value(&id));
        shared.map(|(claim, pods)| (claim.name.as_str(), pods.as_slice()))
    }

    pub fn view_of(&self, workload: &Workload) -> View<'a> {
        self.inventory.view(&workload.meta.id.namespace)
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name().cmp(name)).ok()
    }

    pub fn home_of(&self, pod: &Workload) -> Option<NodeId> {
        self.node_named(pod.spec.node_name.as_deref()?)
    }

    pub fn group_of(&self, pod: PodId) -> &Group<'a> {
        &self.groups[self.pods[pod].group]
    }

    pub fn budgets_selecting(&self, pod: PodId) -> impl Iterator<Item = BudgetId> {
        self.budgets_among(self.pods[pod].budgets, pod)
    }

    /// For a caller that has the pod's `budgets` at hand, and need not fetch the pod.
    pub fn budgets_among(&self, budgets: Budgets, pod: PodId) -> impl Iterator<Item = BudgetId> {
        let (only, several) = match budgets {
            Budgets::None => (None, Vec::new()),
            Budgets::One(pdb) => (Some(pdb), Vec::new()),
            Budgets::Several => (None, self.look_up_budgets(self.pods[pod].object).collect()),
        };
        only.into_iter().chain(several)
    }

    fn look_up_budgets(&self, pod: &Workload) -> impl Iterator<Item = BudgetId> {
        self.view_of(pod).each_budget_matching(pod).map(|budget| self.budget_ids[&budget.meta.id])
    }

    /// A pod that is unready on a healthy node is taken to be so wherever it runs.
    pub fn replacement_gets_ready(&self, pod: PodId) -> bool {
        let Pod { object, home, .. } = &self.pods[pod];
        object.is_ready || home.is_none_or(|node| !self.nodes[node].is_ready)
    }
}
