//! An upgrade: batches of nodes go out and come back, with surge nodes beside them.

use super::simulation::Simulation;
use super::world::{Budgets, Fate, Group, World};
use super::{NodeForecast, ProgressCallback, Roll, balance};
use crate::scheduling::{NodeId, PodId};

/// A node that is added for a drain.
#[derive(Clone, Copy)]
pub struct SurgeNode {
    pub id: NodeId,
    original: NodeId,
    /// Whether it has replaced a node that stays cordoned, and so is no longer extra.
    is_permanent: bool,
}

impl Simulation<'_> {
    pub(super) fn roll(
        &mut self,
        chosen: &[NodeId],
        batch_size: usize,
        progress: ProgressCallback,
    ) -> (Vec<NodeForecast>, Roll) {
        let mut nodes = Vec::new();
        for batch in chosen.chunks(batch_size) {
            nodes.extend(self.drain(batch));
            self.bring_back(batch);
            progress("draining", nodes.len(), chosen.len());
        }
        let known = (batch_size.min(chosen.len()), nodes.iter().all(NodeForecast::has_room));
        let roll = Roll {
            batch_size,
            bunched_after: balance::bunched(self),
            largest_batch: self.largest_batch(chosen, known, progress),
            at_risk: at_risk_without_waiting(self.world, chosen),
        };
        (nodes, roll)
    }

    /// Cordons the nodes, and adds surge nodes. Those that earlier batches still need count too.
    pub(super) fn take_out(&mut self, batch: &[NodeId]) {
        let extra = self.surge_nodes.iter().filter(|node| !node.is_permanent).count();
        let missing = self.question.surge.saturating_sub(extra);
        for (index, &original) in batch.iter().cycle().take(missing).enumerate() {
            let name = format!(
                "{}-surge-{}",
                self.scheduler.node(original).name(),
                index / batch.len() + 1
            );
            let id = self.scheduler.add_copy(original, &name);
            self.surge_nodes.push(SurgeNode { id, original, is_permanent: false });
        }
        batch.iter().for_each(|&node| self.scheduler.set_cordoned(node, true));
        self.drained.extend(batch);
    }

    /// The nodes return, and Pending pods get another try.
    fn bring_back(&mut self, batch: &[NodeId]) {
        for &node in batch {
            self.uncordon(node);
            self.due_back.remove(&node).into_iter().flatten().for_each(|pod| self.send_home(pod));
            self.replace_by_surge_node(node);
        }
        let is_unused = |surge: &mut SurgeNode| {
            !surge.is_permanent && self.scheduler.pods_on(surge.id).is_empty()
        };
        for unused in self.surge_nodes.extract_if(.., is_unused).collect::<Vec<_>>() {
            self.scheduler.remove_copy(unused.id);
        }
        for pod in self.pending.keys().copied().collect::<Vec<_>>() {
            self.try_to_start(pod, batch[0]);
        }
    }

    /// A managed pool keeps the surge node and deletes the old one once that is empty. Here the
    /// surge node's pods move to the old one, which comes to the same.
    fn replace_by_surge_node(&mut self, node: NodeId) {
        let Some(index) = self.surge_nodes.iter().position(|surge| surge.original == node) else {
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
            self.surge_nodes[index].is_permanent = true;
        } else {
            let surge = self.surge_nodes.remove(index).id;
            self.scheduler
                .pods_on(surge)
                .into_iter()
                .for_each(|pod| self.scheduler.assign(pod, Some(node)));
            self.scheduler.remove_copy(surge);
        }
    }

    /// Searches from a size whose outcome is known. Larger sizes may work by luck; none is tried.
    ///
    /// Each try is a whole roll, so this starts at the size that the cluster's resources suggest,
    /// and moves away in growing steps until it can bisect.
    fn largest_batch(
        &mut self,
        chosen: &[NodeId],
        (known_size, worked): (usize, bool),
        progress: ProgressCallback,
    ) -> usize {
        let (mut works, mut fails) =
            if worked { (known_size, chosen.len() + 1) } else { (0, known_size) };
        self.reset();
        let (mut size, mut step) = (self.scheduler.nodes_to_spare(chosen) + self.question.surge, 1);
        while works + 1 < fails {
            size = size.clamp(works + 1, fails - 1);
            if self.rolls_with_room(chosen, size, progress) {
                works = size;
                size = works.midpoint(fails).min(size + step);
            } else {
                fails = size;
                size = works.midpoint(fails).max(size.saturating_sub(step));
            }
            step = (step * 4).min(chosen.len());
        }
        works
    }

    fn rolls_with_room(
        &mut self,
        chosen: &[NodeId],
        size: usize,
        progress: ProgressCallback,
    ) -> bool {
        let step = format!("trying batches of {size}");
        self.reset();
        chosen.chunks(size).enumerate().all(|(index, batch)| {
            progress(&step, index * size, chosen.len());
            let has_room = self.drain(batch).iter().all(NodeForecast::has_room);
            self.bring_back(batch);
            has_room
        })
    }
}

/// The workloads that lose every ready pod if a roll goes on before replacements are ready. No
/// budget holds it back for them, and none of their pods is on another node.
fn at_risk_without_waiting(world: &World, chosen: &[NodeId]) -> Vec<String> {
    let is_chosen = world.mark(chosen);
    let is_at_risk = |group: &&Group| {
        let ready =
            group.pods.iter().map(|&pod| &world.pods[pod]).filter(|pod| pod.object.is_ready);
        ready.clone().count() > 1
            && ready.into_iter().all(|pod| {
                let is_moved =
                    pod.fate == Fate::Replaced && pod.home.is_some_and(|node| is_chosen[node]);
                is_moved && pod.object.is_long_running() && pod.budgets == Budgets::None
            })
    };
    world.groups.iter().filter(is_at_risk).map(|group| group.name.clone()).collect()
}
