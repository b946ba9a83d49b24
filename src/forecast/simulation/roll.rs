//! An upgrade: batches of nodes go out and come back, with surge nodes beside them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Log, Simulation};
use crate::forecast::cluster::Fate;
use crate::forecast::question::Drainer;
use crate::scheduling::{Budgets, NodeId, PodId};

#[derive(Clone, Default)]
pub struct RollState<'a> {
    surge_nodes: Vec<SurgeNode>,
    /// The nodes that were added for a whole pool.
    pool_nodes: Vec<NodeId>,
    /// None before the first batch.
    pool: Option<Option<&'a str>>,
    /// The replacements of earlier batches that the drainer has not waited for, with their seconds to go.
    pub starting: HashMap<PodId, u64>,
    /// The pods that can run only on a machine that has been replaced.
    orphans: HashSet<PodId>,
    /// The pods that were Pending for want of room before any drain, highest priority first.
    unplaced: Option<Vec<PodId>>,
}

/// A node that is added for a drain.
#[derive(Clone, Copy)]
struct SurgeNode {
    id: NodeId,
    original: NodeId,
    /// Whether it has replaced a node that stays cordoned, and so is no longer extra.
    is_permanent: bool,
}

impl Simulation<'_> {
    pub(super) fn forget_roll(&mut self) {
        let unplaced = self.roll.unplaced.take();
        let ended =
            std::mem::replace(&mut self.roll, RollState { unplaced, ..RollState::default() });
        let added = ended.surge_nodes.iter().map(|surge| surge.id).chain(ended.pool_nodes);
        added.for_each(|node| self.scheduler.remove_copy(node));
    }

    /// Does what the drainer does to the nodes that wait. `to_do` starts with the next batch.
    pub fn prepare(&mut self, to_do: &[NodeId]) {
        let (world, question) = (self.world, self.question);
        let pool_of = |node: NodeId| world.nodes[node].pool(question.pool_label.as_deref());
        let earlier = self.roll.pool.replace(pool_of(to_do[0]));
        if earlier.is_none() && question.drainer.marks_waiting_nodes() {
            to_do.iter().for_each(|&node| self.scheduler.set_avoided(node, true));
            self.drained.extend(to_do);
        }
        let in_each_zone = question.drainer.platform().and_then(|it| it.surge_in_each_zone);
        if let Some(in_each_zone) = in_each_zone.filter(|_| earlier != self.roll.pool) {
            let pool = to_do.iter().copied().filter(|&node| pool_of(node) == pool_of(to_do[0]));
            self.cordon_pool(
                &Vec::from_iter(pool),
                if question.surge.is_none() { in_each_zone } else { 0 },
            );
        }
    }

    /// The nodes that were added for an earlier pool are on their way out, and take no more pods.
    fn cordon_pool(&mut self, pool: &[NodeId], in_each_zone: usize) {
        self.note_unplaced();
        self.roll.pool_nodes.iter().for_each(|&node| self.scheduler.set_cordoned(node, true));
        let zones: BTreeMap<_, _> =
            pool.iter().rev().map(|&node| (self.world.nodes[node].zone(), node)).collect();
        let copies =
            zones.into_values().flat_map(|node| (1..=in_each_zone).map(move |n| (node, n)));
        let added = Vec::from_iter(copies.map(|(node, number)| self.add_copy(node, number)));
        pool.iter().for_each(|&node| self.scheduler.set_cordoned(node, true));
        self.drained.extend(pool);
        self.place_unplaced(&added);
        self.roll.pool_nodes.extend(added);
    }

    fn add_copy(&mut self, original: NodeId, number: usize) -> NodeId {
        let name = format!("{}-surge-{number}", self.scheduler.node(original).name());
        self.scheduler.add_copy(original, &name)
    }

    /// A Pending pod that fits now is held by something else than room, and is left as it is.
    fn note_unplaced(&mut self) {
        let Self { world, scheduler, roll, .. } = self;
        roll.unplaced.get_or_insert_with(|| {
            let mut lacks_room = HashMap::default();
            let mut unplaced = Vec::from_iter((0..world.pods.len()).filter(|&pod| {
                let (spec, group) = (&world.pods[pod].object.spec, world.pods[pod].group);
                spec.node_name.is_none()
                    && world.pods[pod].home.is_none()
                    && spec.scheduling_gates.is_empty()
                    && *lacks_room.entry(group).or_insert_with(|| scheduler.choose(pod, 0).is_err())
            }));
            unplaced.sort_by_key(|&pod| Reverse(world.pods[pod].object.spec.priority));
            unplaced
        });
    }

    /// Pods that are Pending already take new room before any replacement does.
    fn place_unplaced(&mut self, new_room: &[NodeId]) {
        let mut without_room = HashSet::default();
        for pod in self.roll.unplaced.clone().into_iter().flatten() {
            let group = self.world.pods[pod].group;
            if self.moved.contains(&pod) || without_room.contains(&group) {
                continue;
            }
            match new_room.iter().find(|&&node| self.scheduler.fits(pod, node)) {
                Some(&node) => {
                    self.moved.insert(pod);
                    self.start(pod, node);
                }
                None => drop(without_room.insert(group)),
            }
        }
    }

    /// Whether it is an earlier batch's replacement that does not serve yet. One with a budget is waited
    /// for.
    pub fn is_still_starting(&self, pod: PodId) -> bool {
        self.roll.starting.contains_key(&pod) && self.budgets_of(pod) == Budgets::None
    }

    /// Cordons the nodes, and adds surge nodes. Those that earlier batches still need count too.
    pub fn take_out(&mut self, batch: &[NodeId]) {
        if self.surge > 0 || self.question.is_roll() || self.question.drainer == Drainer::Karpenter
        {
            self.note_unplaced();
        }
        let extra = self.roll.surge_nodes.iter().filter(|node| !node.is_permanent).count();
        let replacements =
            if self.question.drainer == Drainer::Karpenter { batch.len() } else { 0 };
        let missing = self.surge.max(replacements).saturating_sub(extra);
        let mut added = Vec::new();
        for (index, &original) in batch.iter().cycle().take(missing).enumerate() {
            let id = *added.push_mut(self.add_copy(original, index / batch.len() + 1));
            self.roll.surge_nodes.push(SurgeNode { id, original, is_permanent: false });
        }
        batch.iter().for_each(|&node| self.scheduler.set_cordoned(node, true));
        self.drained.extend(batch);
        if !added.is_empty() {
            self.place_unplaced(&added);
        }
    }

    /// The nodes return, and Pending pods get another try.
    pub fn bring_back(&mut self, batch: &[NodeId], log: &Log) {
        self.let_time_pass(log);
        for &(pod, node) in &log.evicted {
            let is_down =
                self.pending.contains_key(&pod) || self.world.pods[pod].fate == Fate::WaitsForNode;
            if is_down && self.replaces_machines() && self.scheduler.is_tied_to_machine(pod, node) {
                self.roll.orphans.insert(pod);
            }
        }
        for &node in batch {
            self.uncordon(node);
            let mut due_back = self.due_back.remove(&node).unwrap_or_default();
            due_back.retain(|pod| !self.roll.orphans.contains(pod));
            due_back.into_iter().for_each(|pod| self.send_home(pod));
            self.replace_by_surge_node(node);
        }
        let is_unused = |surge: &mut SurgeNode| {
            !surge.is_permanent && self.scheduler.pods_on(surge.id).is_empty()
        };
        for unused in self.roll.surge_nodes.extract_if(.., is_unused).collect::<Vec<_>>() {
            self.scheduler.remove_copy(unused.id);
        }
        self.place_unplaced(batch);
        let waiting = self.pending.keys().filter(|pod| !self.roll.orphans.contains(pod));
        for pod in Vec::from_iter(waiting.copied()) {
            self.try_to_start(pod, batch[0]);
        }
    }

    /// Whether a new machine takes the place of each that is drained.
    pub fn replaces_machines(&self) -> bool {
        self.surge > 0 || self.question.replaces_nodes || self.question.drainer.replaces_nodes()
    }

    /// A platform goes on after its pause, whether or not the replacements are ready.
    fn let_time_pass(&mut self, log: &Log) {
        let Some(platform) = self.question.drainer.platform() else { return };
        let emptied = log.clock.all_departures().map(|it| it.gone.expected).max().unwrap_or(0);
        let started = log.clock.all_departures().filter(|it| self.is_ready[it.pod]);
        self.roll.starting.extend(started.map(|it| (it.pod, it.replaced.expected)));
        self.roll.starting.retain(|_, left| {
            *left = left.saturating_sub(emptied + platform.pause_seconds);
            *left > 0
        });
    }

    /// A managed pool keeps the surge node and deletes the old one once that is empty. Here the
    /// surge node's pods move to the old one, which comes to the same.
    fn replace_by_surge_node(&mut self, node: NodeId) {
        let Some(index) = self.roll.surge_nodes.iter().position(|surge| surge.original == node)
        else {
            return;
        };
        let stays_with_node = |&pod: &PodId| {
            let pod = &self.world.pods[pod];
            pod.object.meta.belongs_to_node() || pod.fate == Fate::WaitsForNode
        };
        if !self.scheduler.pods_on(node).iter().all(stays_with_node) {
            return;
        }
        if self.world.nodes[node].is_cordoned || !self.world.nodes[node].is_ready {
            self.roll.surge_nodes[index].is_permanent = true;
        } else {
            let surge = self.roll.surge_nodes.remove(index).id;
            self.scheduler
                .pods_on(surge)
                .into_iter()
                .for_each(|pod| self.scheduler.assign(pod, Some(node)));
            self.scheduler.remove_copy(surge);
        }
    }
}
