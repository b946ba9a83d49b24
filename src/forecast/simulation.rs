//! The state that drains change, and the ways back from them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Question;
use super::world::{Budgets, Fate, World};
use crate::model::Phase;
use crate::scheduling::{NoFit, NodeId, PodId, Scheduler};

pub struct Simulation<'a> {
    pub world: &'a World<'a>,
    pub question: &'a Question,
    pub scheduler: Scheduler<'a>,
    pub is_ready: Vec<bool>,
    /// Ready pods, by group and by ledger.
    pub ready_in_group: Vec<u64>,
    pub healthy: Vec<u64>,
    pub was_drained: Vec<bool>,
    /// Replacements that could not start so far.
    pub pending: BTreeMap<PodId, Wait>,
    /// Surge nodes, and the node that each is a copy of.
    copies: Vec<(NodeId, NodeId)>,
    /// Pods that start again when their node is back: preempted daemons, and those that wait for it.
    due_back: Vec<PodId>,
    moved: BTreeSet<PodId>,
    drained: Vec<NodeId>,
}

pub enum Wait {
    ForRoom(NoFit),
    /// Its StatefulSet creates it only after an earlier pod is ready.
    ForPredecessor,
}

impl<'a> Simulation<'a> {
    pub fn new(world: &'a World<'a>, question: &'a Question) -> Self {
        let objects: Vec<_> = world.pods.iter().map(|pod| pod.object).collect();
        let mut simulation = Self {
            world,
            question,
            scheduler: Scheduler::new(world.inventory, &objects),
            is_ready: vec![false; world.pods.len()],
            ready_in_group: vec![0; world.groups.len()],
            healthy: world.ledgers.iter().map(|ledger| ledger.arriving).collect(),
            was_drained: vec![false; world.nodes.len()],
            pending: BTreeMap::new(),
            copies: Vec::new(),
            due_back: Vec::new(),
            moved: BTreeSet::new(),
            drained: Vec::new(),
        };
        (0..world.pods.len()).for_each(|pod| simulation.send_home(pod));
        simulation
    }

    /// Back to the present state, in time proportional to what has changed.
    pub fn reset(&mut self) {
        std::mem::take(&mut self.moved).into_iter().for_each(|pod| self.send_home(pod));
        self.pending.clear();
        self.due_back.clear();
        self.copies.drain(..).for_each(|(copy, _)| self.scheduler.remove_copy(copy));
        for node in std::mem::take(&mut self.drained) {
            self.was_drained[node] = false;
            self.uncordon(node);
        }
    }

    /// Cordons the nodes, and adds surge nodes. Copies left over from earlier batches may be of
    /// another pool, so they count only towards the surge that exceeds this batch.
    pub fn take_out(&mut self, batch: &[NodeId]) {
        let surge = self.question.surge;
        let missing = surge.saturating_sub(self.copies.len()).max(surge.min(batch.len()));
        for (index, &node) in batch.iter().cycle().take(missing).enumerate() {
            let name =
                format!("{}-surge-{}", self.scheduler.node(node).name(), index / batch.len() + 1);
            self.copies.push((self.scheduler.add_copy(node, &name), node));
        }
        batch.iter().for_each(|&node| self.scheduler.set_cordoned(node, true));
        self.drained.extend(batch);
    }

    /// The nodes of a roll return, and Pending pods get another try.
    pub fn bring_back(&mut self, batch: &[NodeId]) {
        for &node in batch {
            self.uncordon(node);
            let is_here = |pod: &mut PodId| self.world.pods[*pod].home == Some(node);
            for pod in self.due_back.extract_if(.., is_here).collect::<Vec<_>>() {
                self.send_home(pod);
            }
            // A managed pool keeps the surge node and deletes the old one. Here the surge node
            // takes over the old one's name, which comes to the same.
            let is_movable = |&pod: &PodId| {
                !self.world.pods[pod].object.meta.belongs_to_node()
                    && self.world.pods[pod].fate != Fate::WaitsForNode
            };
            let is_empty = !self.scheduler.pods_on(node).iter().any(is_movable);
            let copy = self.copies.iter().position(|&(_, original)| original == node);
            if let Some(index) = copy.filter(|_| is_empty && !self.scheduler.node(node).is_cordoned)
            {
                let (copy, _) = self.copies.remove(index);
                self.scheduler
                    .pods_on(copy)
                    .into_iter()
                    .for_each(|pod| self.scheduler.assign(pod, Some(node)));
                self.scheduler.remove_copy(copy);
            }
        }
        for pod in self.pending.keys().copied().collect::<Vec<_>>() {
            self.try_to_start(pod, batch[0]);
        }
    }

    /// Starts a stopped pod's replacement where it fits, or else leaves it pending.
    pub fn try_to_start(&mut self, pod: PodId, origin: NodeId) -> Option<NodeId> {
        let original = &self.world.pods[pod];
        let place = match original.home {
            _ if self.world.predecessors(pod).any(|other| !self.is_ready[other]) => {
                Err(Wait::ForPredecessor)
            }
            Some(home) if original.fate == Fate::ReplacedInPlace => Ok(home),
            _ => self.scheduler.choose(pod, origin).map_err(Wait::ForRoom),
        };
        let node = place.map_err(|wait| self.pending.insert(pod, wait)).ok()?;
        self.start(pod, node);
        Some(node)
    }

    fn uncordon(&mut self, node: NodeId) {
        self.scheduler.set_cordoned(node, self.world.nodes[node].is_cordoned);
    }

    fn send_home(&mut self, pod: PodId) {
        let original = &self.world.pods[pod];
        self.scheduler.assign(pod, original.home);
        self.set_ready(pod, original.object.is_ready);
    }

    pub fn stop(&mut self, pod: PodId) {
        self.moved.insert(pod);
        self.due_back.extend(
            matches!(self.world.pods[pod].fate, Fate::Stays | Fate::WaitsForNode).then_some(pod),
        );
        self.scheduler.assign(pod, None);
        self.set_ready(pod, false);
    }

    /// Starts the replacement of a stopped pod.
    pub fn start(&mut self, pod: PodId, node: NodeId) {
        self.pending.remove(&pod);
        self.scheduler.assign(pod, Some(node));
        self.set_ready(pod, self.world.replacement_gets_ready(pod));
    }

    fn set_ready(&mut self, pod: PodId, is_ready: bool) {
        let change =
            i64::from(is_ready) - i64::from(std::mem::replace(&mut self.is_ready[pod], is_ready));
        let original = &self.world.pods[pod];
        let apply = |count: &mut u64| *count = count.saturating_add_signed(change);
        apply(&mut self.ready_in_group[original.group]);
        self.world.ledgers_of(pod).for_each(|ledger| apply(&mut self.healthy[ledger]));
    }

    /// What the eviction API would answer now.
    pub fn may_evict(&self, pod: PodId) -> bool {
        let original = &self.world.pods[pod];
        match original.budgets {
            _ if original.object.phase == Phase::Pending && !self.is_ready[pod] => true,
            Budgets::None => true,
            Budgets::One(ledger) => self.world.ledgers[ledger].allows(
                self.is_ready[pod],
                self.healthy[ledger],
                &self.was_drained,
            ),
            Budgets::Several => false,
        }
    }

    /// Finds room by preemption, and returns the node and the pods to remove from it.
    pub fn preemption_for(&mut self, pod: PodId, origin: NodeId) -> Option<(NodeId, Vec<PodId>)> {
        let Self { world, healthy, was_drained, .. } = self;
        let breaks_budget = |victims: &[PodId]| {
            let mut spent: HashMap<usize, u64> = HashMap::default();
            let mut overdraws = |ledger: usize| {
                let spent = *spent.entry(ledger).and_modify(|pods| *pods += 1).or_insert(1);
                spent > world.ledgers[ledger].allowance(healthy[ledger], was_drained)
            };
            let breaks =
                |&victim: &PodId| world.ledgers_of(victim).map(&mut overdraws).max() == Some(true);
            victims.iter().map(breaks).collect()
        };
        self.scheduler
            .find_preemption(pod, origin, breaks_budget)
            .map(|found| (found.node, found.victims))
    }
}
