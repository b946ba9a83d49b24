//! The cluster as a drain sees it: pods, with their workloads and budgets. It never changes.

use std::sync::Arc;

use foldhash::HashMap;

use super::ledger::Ledger;
use crate::inventory::{Inventory, View};
use crate::model::{Kind, Node, Object, ObjectId, Phase, Workload};
use crate::policy::Policy;
use crate::scheduling::{NodeId, PodId};

pub struct World<'a> {
    pub inventory: &'a Inventory,
    /// By name.
    pub nodes: Vec<&'a Arc<Node>>,
    /// Those that are neither finished nor terminating.
    pub pods: Vec<Pod<'a>>,
    pub groups: Vec<Group<'a>>,
    pub ledgers: Vec<Ledger<'a>>,
    pub terminating: Vec<Terminating>,
}

pub struct Terminating {
    pub workload: String,
    ledgers: Vec<usize>,
}

pub struct Pod<'a> {
    pub object: &'a Workload,
    pub home: Option<NodeId>,
    pub group: usize,
    pub ledgers: Vec<usize>,
    pub fate: Fate,
}

/// What follows a pod's eviction.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Replaced,
    /// Its template has a `nodeName`, so the replacement skips the scheduler.
    ReplacedInPlace,
    Lost,
    /// A DaemonSet or mirror pod, which drains skip.
    Stays,
}

/// The pods of one workload.
pub struct Group<'a> {
    /// "Deployment shop/web".
    pub name: String,
    /// None for an ownerless pod, and where the controller is not among the objects.
    pub workload: Option<&'a Workload>,
    pub pods: Vec<PodId>,
}

impl Group<'_> {
    /// How many of its replicas have no pod.
    pub fn missing(&self) -> u64 {
        let wanted =
            self.workload.filter(|own| own.kind().has_replicas()).map_or(0, |own| own.replicas);
        u64::from(wanted).saturating_sub(self.pods.len() as u64)
    }
}

impl<'a> World<'a> {
    pub fn new(inventory: &'a Inventory, policy: &'a Policy) -> Self {
        let nodes = inventory.nodes().collect();
        let mut world = Self {
            inventory,
            nodes,
            pods: Vec::new(),
            groups: Vec::new(),
            ledgers: Vec::new(),
            terminating: Vec::new(),
        };
        let mut ledgers: HashMap<&ObjectId, usize> = HashMap::default();
        for object in inventory.objects() {
            if let Object::Budget(budget) = object {
                let subject = inventory.view(&object.id().namespace).subject(object);
                ledgers.insert(object.id(), world.ledgers.len());
                world.ledgers.push(Ledger::new(budget, policy, &subject));
            }
        }
        let mut groups = HashMap::default();
        for pod in inventory.objects().filter_map(Object::as_workload).filter(|own| own.is_pod()) {
            let view = inventory.view(&pod.meta.id.namespace);
            let budgets = view.budgets_matching(pod).into_iter();
            let ledgers = budgets.map(|budget| ledgers[&budget.meta.id]).collect();
            world.add_pod(pod, view, ledgers, &mut groups);
        }
        // A controller that is short of a terminating pod is about to replace it.
        let mut replaced = vec![0; world.groups.len()];
        for Terminating { workload, ledgers } in &world.terminating {
            if let Some(&group) = groups.get(workload)
                && replaced[group] < world.groups[group].missing()
            {
                replaced[group] += 1;
                ledgers.iter().for_each(|&ledger| world.ledgers[ledger].arriving += 1);
            }
        }
        for ledger in &mut world.ledgers {
            ledger.sum_scale(&world.pods, &world.groups);
        }
        world
    }

    fn add_pod(
        &mut self,
        object: &'a Arc<Workload>,
        view: View<'a>,
        ledgers: Vec<usize>,
        groups: &mut HashMap<String, usize>,
    ) {
        let home = object.spec.node_name.as_deref().and_then(|name| self.node_named(name));
        let workload = view.ancestors(&object.meta).last().map(Arc::as_ref);
        let name = view.workload_of(object).to_string();
        if object.meta.is_terminating {
            self.terminating.push(Terminating { workload: name, ledgers });
            return;
        }
        if object.phase == Phase::Finished {
            if object.meta.has_unscalable_controller() {
                ledgers
                    .iter()
                    .for_each(|&own| self.ledgers[own].leftovers.push((name.clone(), home)));
            }
            return;
        }
        let group = *groups.entry(name).or_insert_with_key(|name| {
            self.groups.push(Group { name: name.clone(), workload, pods: Vec::new() });
            self.groups.len() - 1
        });
        let id = self.pods.len();
        self.groups[group].pods.push(id);
        ledgers.iter().for_each(|&ledger| self.ledgers[ledger].pods.push(id));
        self.pods.push(Pod { object, home, group, ledgers, fate: fate(object, view) });
    }

    pub fn node_named(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name().cmp(name)).ok()
    }

    pub fn group_of(&self, pod: PodId) -> &Group<'a> {
        &self.groups[self.pods[pod].group]
    }

    /// The pods that have to be ready before its StatefulSet recreates this one.
    pub fn predecessors(&self, pod: PodId) -> impl Iterator<Item = PodId> {
        let ordinal =
            |pod: PodId| self.pods[pod].object.meta.id.name.rsplit('-').next()?.parse::<u32>().ok();
        let group = self.group_of(pod);
        let stateful = group.workload.and_then(|workload| workload.stateful.as_ref());
        let siblings = stateful.filter(|own| own.starts_in_order).map(|_| &group.pods);
        siblings.into_iter().flatten().copied().filter(move |&other| ordinal(other) < ordinal(pod))
    }

    /// A pod that is unready on a healthy node is taken to be so wherever it runs.
    pub fn replacement_gets_ready(&self, pod: PodId) -> bool {
        let Pod { object, home, .. } = &self.pods[pod];
        object.is_ready || home.is_some_and(|node| !self.nodes[node].is_ready)
    }
}

fn fate<'a>(pod: &'a Workload, view: View<'a>) -> Fate {
    let fails_its_job =
        |owner: &Arc<Workload>| owner.kind() == Kind::JOB && owner.fails_on_eviction;
    if pod.meta.belongs_to_node() {
        Fate::Stays
    } else if pod.meta.controller().is_none() || view.ancestors(&pod.meta).any(fails_its_job) {
        Fate::Lost
    } else if view.was_born_on_node(pod) == Some(true) {
        Fate::ReplacedInPlace
    } else {
        Fate::Replaced
    }
}
