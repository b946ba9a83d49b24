//! Plays a roll, batch by batch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::batch_search::{self, BatchSearch};
use super::judge::Judge;
use super::outcome::{Batch, NodeForecast, Roll};
use super::{ProgressCallback, balance};
use crate::forecast::cluster::{Fate, Group, World};
use crate::forecast::simulation::Simulation;
use crate::inventory::WorkloadId;
use crate::scheduling::{Budgets, NodeId};

/// With a second thread, the search for a larger batch runs beside the roll that was asked for.
pub fn play(
    judge: &Judge,
    mut simulation: Simulation,
    chosen: &[NodeId],
    batch_size: usize,
    progress: ProgressCallback,
) -> (Vec<NodeForecast>, Roll) {
    let (question, has_failed) = (simulation.question, AtomicBool::new(false));
    let size = batch_size.min(chosen.len());
    let search = BatchSearch { chosen, progress, is_called_off: &has_failed };
    let has_helper = question.finds_largest_batch && question.threads_for(chosen.len()) > 1;
    thread::scope(|scope| {
        let helper = has_helper.then(|| simulation.clone()).map(|mut copy| {
            let unseen = BatchSearch { progress: &|_, _, _| {}, ..search };
            scope.spawn(move || unseen.largest(&mut copy, size, chosen.len() + 1))
        });
        let (mut nodes, mut batches) = (Vec::new(), Vec::new());
        while nodes.len() < chosen.len() {
            let drained = judge.next_batch(&mut simulation, &chosen[nodes.len()..], size);
            has_failed.fetch_or(!batch_search::works(&drained), Ordering::Relaxed);
            batches.push(Batch::of(&drained));
            nodes.extend(drained);
            progress("draining", nodes.len(), chosen.len());
        }
        let bunched_after = balance::bunched(&simulation);
        let largest_batch = question.finds_largest_batch.then(|| {
            if has_failed.load(Ordering::Relaxed) {
                BatchSearch { is_called_off: &AtomicBool::new(false), ..search }.largest(
                    &mut simulation,
                    0,
                    size,
                )
            } else if let Some(helper) = helper {
                progress("trying larger batches", chosen.len(), chosen.len());
                joined(helper)
            } else {
                search.largest(&mut simulation, size, chosen.len() + 1)
            }
        });
        // A platform's roll is played without waiting, and ours is sure to wait.
        let may_hurry = question.drainer.platform().is_none() && !question.is_ours();
        let at_risk = may_hurry.then(|| at_risk_without_waiting(simulation.world, chosen));
        let at_risk = at_risk.unwrap_or_default();
        (nodes, Roll { batch_size, largest_batch, bunched_after, at_risk, batches })
    })
}

/// Waits for the thread's result, and passes on its panic.
pub fn joined<T>(worker: thread::ScopedJoinHandle<T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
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
