//! An upgrade: batches of nodes go out and come back, with surge nodes beside them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::batch_search::BatchSearch;
use super::simulation::Simulation;
use super::world::{Fate, Group, World};
use super::{Batch, Drainer, NodeForecast, ProgressCallback, Roll, balance, joined};
use crate::inventory::WorkloadId;
use crate::scheduling::{Budgets, NodeId, PodId};

/// A node that is added for a drain.
#[derive(Clone, Copy)]
pub struct SurgeNode {
    pub id: NodeId,
    original: NodeId,
    /// Whether it has replaced a node that stays cordoned, and so is no longer extra.
    is_permanent: bool,
}

impl Simulation<'_> {
    /// With a second thread, the search for a larger batch runs beside the roll that was asked for.
    pub(super) fn roll(
        mut self,
        chosen: &[NodeId],
        batch_size: usize,
        progress: ProgressCallback,
    ) -> (Vec<NodeForecast>, Roll) {
        let (size, has_failed) = (batch_size.min(chosen.len()), AtomicBool::new(false));
        let search = BatchSearch { chosen, progress, is_called_off: &has_failed };
        let has_helper = self.question.threads_for(chosen.len()) > 1;
        thread::scope(|scope| {
            let helper = has_helper.then(|| self.clone()).map(|mut copy| {
                let unseen = BatchSearch { progress: &|_, _, _| {}, ..search };
                scope.spawn(move || unseen.largest(&mut copy, size, chosen.len() + 1))
            });
            let (mut nodes, mut batches) = (Vec::new(), Vec::new());
            for batch in chosen.chunks(size) {
                let drained = self.drain_and_bring_back(batch);
                has_failed.fetch_or(
                    !drained.iter().all(NodeForecast::loses_no_replica),
                    Ordering::Relaxed,
                );
                batches.push(Batch::of(&drained));
                nodes.extend(drained);
                progress("draining", nodes.len(), chosen.len());
            }
            let bunched_after = balance::bunched(&self);
            let largest_batch = if has_failed.load(Ordering::Relaxed) {
                BatchSearch { is_called_off: &AtomicBool::new(false), ..search }
                    .largest(&mut self, 0, size)
            } else if let Some(helper) = helper {
                progress("trying larger batches", chosen.len(), chosen.len());
                joined(helper)
            } else {
                search.largest(&mut self, size, chosen.len() + 1)
            };
            let at_risk = at_risk_without_waiting(self.world, chosen);
            (nodes, Roll { batch_size, largest_batch, bunched_after, at_risk, batches })
        })
    }

    pub(super) fn drain_and_bring_back(&mut self, batch: &[NodeId]) -> Vec<NodeForecast> {
        let nodes = self.drain(batch);
        self.bring_back(batch);
        nodes
    }

    /// Cordons the nodes, and adds surge nodes. Those that earlier batches still need count too.
    pub(super) fn take_out(&mut self, batch: &[NodeId]) {
        let extra = self.surge_nodes.iter().filter(|node| !node.is_permanent).count();
        let replacements =
            if self.question.drainer == Drainer::Karpenter { batch.len() } else { 0 };
        let missing = self.surge.max(replacements).saturating_sub(extra);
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
}

/// The workloads that lose every ready pod if a roll goes on before replacements are ready. No
/// budget holds it back for them, and none of their pods is on another node.
fn at_risk_without_waiting(world: &World, chosen: &[NodeId]) -> Vec<WorkloadId> {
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
    world.groups.iter().filter(is_at_risk).map(|group| group.id.clone()).collect()
}
