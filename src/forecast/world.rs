//! The cluster as a drain sees it: pods, with their workloads and budgets. It never changes.

use std::sync::Arc;

use foldhash::HashMap;

use super::ledger::Ledger;
use crate::inventory::{Inventory, Owner, View};
use crate::model::{Kind, Node, Object, ObjectId, Workload};
use crate::policy::{Operator, Policy};
use crate::scheduling::{NodeId, PodId};

pub type LedgerId = usize;

pub struct World<'a> {
    pub inventory: &'a Inventory,
    pub policy: &'a Policy,
    /// By name.
    pub nodes: Vec<&'a Arc<Node>>,
    /// Those that are neither finished nor terminating.
    pub pods: Vec<Pod<'a>>,
    pub terminating: Vec<&'a Arc<Workload>>,
    pub groups: Vec<Group<'a>>,
    pub ledgers: Vec<Ledger<'a>>,
    ledger_ids: HashMap<&'a ObjectId, LedgerId>,
}

pub struct Pod<'a> {
    pub object: &'a Workload,
    /// Its controller, if that is among the objects.
    creator: Option<&'a Workload>,
    pub home: Option<NodeId>,
    pub group: usize,
    pub budgets: Budgets,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Budgets {
    None,
    One(LedgerId),
    /// They are looked up when needed: N budgets on N pods would take quadratic memory.
    Several,
}

/// What follows a pod's eviction.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Replaced,
    /// The replacement skips the scheduler, or is made for that very node.
    ReplacedInPlace,
    /// Its operator ties it to its node on purpose, and starts it again when the node is back.
    WaitsForNode,
    Lost,
    /// A DaemonSet or mirror pod, which drains skip.
    Stays,
}

/// The pods of one workload.
pub struct Group<'a> {
    /// "Deployment shop/web".
    pub name: String,
    /// The top of its pods' owner chain, which may be an operator's resource above the workload.
    pub owner: Owner<'a>,
    /// None for an ownerless pod, and where the controller is not among the objects.
    pub workload: Option<&'a Arc<Workload>>,
    pub operator: Option<Operator>,
    pub pods: Vec<PodId>,
}

impl Group<'_> {
    /// How many of its replicas have no pod.
    fn missing(&self) -> u64 {
        let replicated = self.workload.filter(|workload| workload.kind().has_replicas());
        replicated
            .map_or(0, |workload| u64::from(workload.replicas))
            .saturating_sub(self.pods.len() as u64)
    }
}

impl<'a> World<'a> {
    pub fn new(inventory: &'a Inventory, policy: &'a Policy) -> Self {
        let mut world = Self {
            inventory,
            policy,
            nodes: inventory.nodes().collect(),
            pods: Vec::new(),
            terminating: Vec::new(),
            groups: Vec::new(),
            ledgers: Vec::new(),
            ledger_ids: HashMap::default(),
        };
        for object in inventory.of_kind(Kind::BUDGET) {
            let Object::Budget(budget) = object else { continue };
            world.ledger_ids.insert(object.id(), world.ledgers.len());
            world.ledgers.push(Ledger::new(object, budget, &world));
        }
        let mut groups = HashMap::default();
        for pod in inventory.of_kind(Kind::POD).filter_map(Object::as_workload) {
            if pod.meta.is_terminating {
                world.terminating.push(pod);
            } else if pod.is_active_pod() {
                let workload = world.view_of(pod).workload_of(pod);
                let group =
                    *groups.entry(workload.key()).or_insert_with(|| world.add_group(workload, pod));
                world.add_pod(pod, group);
            }
        }
        // A controller that is short of a terminating pod is about to replace it.
        let mut replaced = vec![0; world.groups.len()];
        for pod in world.terminating.clone() {
            if let Some(&group) = groups.get(&world.view_of(pod).workload_of(pod).key())
                && replaced[group] < world.groups[group].missing()
            {
                replaced[group] += 1;
                for ledger in world.look_up_ledgers(pod).collect::<Vec<_>>() {
                    world.ledgers[ledger].arriving += 1;
                }
            }
        }
        world
    }

    fn add_group(&mut self, workload: Owner<'a>, pod: &'a Arc<Workload>) -> usize {
        let view = self.view_of(pod);
        self.groups.push(Group {
            name: workload.to_string(),
            owner: view
                .owners(&pod.meta)
                .last()
                .filter(|_| !pod.meta.is_mirror_pod())
                .unwrap_or(workload),
            workload: view.ancestors(&pod.meta).last(),
            operator: self.policy.operator_of(&view.subject_of(&pod.meta, pod.pod_labels())),
            pods: Vec::new(),
        });
        self.groups.len() - 1
    }

    fn add_pod(&mut self, object: &'a Workload, group: usize) {
        let (id, view) = (self.pods.len(), self.view_of(object));
        let budgets = match self.look_up_ledgers(object).take(2).collect::<Vec<_>>()[..] {
            [] => Budgets::None,
            [only] => Budgets::One(only),
            _ => Budgets::Several,
        };
        if let Budgets::One(ledger) = budgets {
            self.ledgers[ledger].pods.push(id);
        }
        self.groups[group].pods.push(id);
        self.pods.push(Pod {
            object,
            creator: view.ancestors(&object.meta).next().map(Arc::as_ref),
            home: self.home_of(object),
            group,
            budgets,
            fate: fate(object, view, self.groups[group].operator),
        });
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

    pub fn ledgers_of(&self, pod: PodId) -> impl Iterator<Item = LedgerId> {
        let Pod { object, budgets, .. } = self.pods[pod];
        let only = if let Budgets::One(ledger) = budgets { Some(ledger) } else { None };
        let several = (budgets == Budgets::Several).then(|| self.look_up_ledgers(object));
        only.into_iter().chain(several.into_iter().flatten())
    }

    fn look_up_ledgers(&self, pod: &'a Workload) -> impl Iterator<Item = LedgerId> {
        self.view_of(pod).each_budget_matching(pod).map(|budget| self.ledger_ids[&budget.meta.id])
    }

    /// The pods that have to be ready before its StatefulSet recreates this one.
    pub fn predecessors(&self, pod: PodId) -> impl Iterator<Item = PodId> {
        let ordinal =
            |pod: PodId| self.pods[pod].object.meta.id.name.rsplit('-').next()?.parse::<u32>().ok();
        let set_of = |pod: PodId| self.pods[pod].creator.map(|creator| &creator.meta.id);
        let stateful = self.pods[pod].creator.and_then(|creator| creator.stateful.as_ref());
        let siblings =
            stateful.filter(|stateful| stateful.starts_in_order).map(|_| &self.group_of(pod).pods);
        siblings
            .into_iter()
            .flatten()
            .copied()
            .filter(move |&other| ordinal(other) < ordinal(pod) && set_of(other) == set_of(pod))
    }

    /// A pod that is unready on a healthy node is taken to be so wherever it runs.
    pub fn replacement_gets_ready(&self, pod: PodId) -> bool {
        let Pod { object, home, .. } = &self.pods[pod];
        object.is_ready || home.is_some_and(|node| !self.nodes[node].is_ready)
    }
}

fn fate<'a>(pod: &'a Workload, view: View<'a>, operator: Option<Operator>) -> Fate {
    let fails_its_job =
        |owner: &Arc<Workload>| owner.kind() == Kind::JOB && owner.fails_on_eviction;
    let is_tied_on_purpose = match operator {
        Some(Operator::OpenShift) => pod.meta.controller().is_none(),
        Some(Operator::Rook) => pod.spec.only_node().is_some(),
        _ => false,
    };
    if pod.meta.is_skipped_by_drains() {
        Fate::Stays
    } else if is_tied_on_purpose {
        Fate::WaitsForNode
    } else if pod.meta.controller().is_none() || view.ancestors(&pod.meta).any(fails_its_job) {
        Fate::Lost
    } else if pod.meta.belongs_to_node() || view.was_born_on_node(pod) == Some(true) {
        Fate::ReplacedInPlace
    } else {
        Fate::Replaced
    }
}
