//! Plays a roll, batch by batch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::batch_search::{self, BatchSearch};
use super::beside::Harms;
use super::judge::Judge;
use super::outcome::{Batch, NodeForecast, RollForecast};
use super::{ProgressCallback, balance};
use crate::forecast::cluster::{Fate, Group, Time, World, has_load_balancer};
use crate::forecast::question::Question;
use crate::forecast::simulation::Simulation;
use crate::inventory::WorkloadId;
use crate::scheduling::{Budgets, NodeId};

/// `drainable roll` looks about once a second, and each node has a few waits.
const OWN_OVERHEAD: Time = Time { expected: 3, longest: 10 };

/// Hands out a roll's batches.
struct Roller<'j> {
    judge: &'j Judge,
    to_do: Vec<NodeId>,
    size: usize,
    /// For our own roll of several nodes at a time: those of one at a time.
    harms: Option<Harms>,
    /// The least time that a node is out before its work begins.
    balancer_delay: Time,
}

impl<'j> Roller<'j> {
    fn new(judge: &'j Judge, simulation: &mut Simulation, chosen: &[NodeId], size: usize) -> Self {
        let Simulation { world, question, .. } = *simulation;
        let down = chosen.iter().filter(|&&node| !world.nodes[node].is_ready).count();
        let size = if question.is_ours() { size.saturating_sub(down).max(1) } else { size };
        let harms = (question.is_ours() && size > 1).then(|| {
            let singly =
                (0..chosen.len()).flat_map(|done| judge.next_batch(simulation, &chosen[done..], 1));
            let harms = Harms::of(&Vec::from_iter(singly));
            simulation.reset();
            harms
        });
        let has_delay = question.is_ours() && has_load_balancer(world.inventory);
        let delay = if has_delay { question.flags.balancer_delay.as_secs() } else { 0 };
        Self { judge, to_do: chosen.to_vec(), size, harms, balancer_delay: Time::exactly(delay) }
    }

    fn next_batch(&mut self, simulation: &mut Simulation) -> Option<Vec<NodeForecast>> {
        let (nodes, first) = (&simulation.world.nodes, *self.to_do.first()?);
        let mut size = self.size.min(self.to_do.len());
        if let Some(harms) = &self.harms {
            let beside =
                self.to_do[1..].iter().take_while(|&&it| nodes[first].may_roll_beside(nodes[it]));
            let candidates = &self.to_do[..=beside.count()];
            simulation.prepare(&self.to_do);
            let batch = harms.next_batch(self.judge, simulation, candidates, size);
            self.to_do.sort_by_key(|node| !batch.contains(node));
            size = batch.len();
        }
        let drained = self.judge.next_batch(simulation, &self.to_do, size);
        self.to_do.drain(..size);
        Some(drained)
    }

    fn time(&self, question: &Question, drained: &[NodeForecast]) -> Batch {
        let mut batch = Batch::of(drained);
        let pause = question.drainer.platform().map_or(0, |platform| platform.pause_seconds);
        let work = Time::exactly(question.work_time.map_or(pause, |time| time.as_secs()));
        let overhead = if question.is_ours() { OWN_OVERHEAD } else { Time::default() };
        if drained.iter().any(|node| node.time.is_some()) {
            let time = &mut batch.time;
            time.settled = time.settled.max(self.balancer_delay) + work + time.comeback + overhead;
        }
        batch
    }
}

/// With a second thread, the search for a larger batch runs beside the roll that was asked for.
pub fn play(
    judge: &Judge,
    mut simulation: Simulation,
    chosen: &[NodeId],
    batch_size: usize,
    progress: ProgressCallback,
) -> (Vec<NodeForecast>, RollForecast) {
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
        let mut roller = Roller::new(judge, &mut simulation, chosen, size);
        while let Some(drained) = roller.next_batch(&mut simulation) {
            // Our own roll makes its batches smaller, and so proves nothing of their size.
            let works = batch_search::works(&drained) && roller.harms.is_none();
            has_failed.fetch_or(!works, Ordering::Relaxed);
            batches.push(roller.time(question, &drained));
            nodes.extend(drained);
            progress("draining", nodes.len(), chosen.len());
        }
        let bunched_after = balance::bunched(&simulation);
        let largest_batch = question.finds_largest_batch.then(|| {
            if has_failed.load(Ordering::Relaxed) {
                let fails = if roller.harms.is_some() { chosen.len() + 1 } else { size };
                let anew = BatchSearch { is_called_off: &AtomicBool::new(false), ..search };
                anew.largest(&mut simulation, 0, fails)
            } else if let Some(helper) = helper {
                progress("trying larger batches", chosen.len(), chosen.len());
                joined(helper)
            } else {
                search.largest(&mut simulation, size, chosen.len() + 1)
            }
        });
        let hangs_singly = largest_batch == Some(0) && search.hangs_singly(&mut simulation);
        // A platform's roll is played without waiting, and ours is sure to wait.
        let may_hurry = question.drainer.platform().is_none() && !question.is_ours();
        let at_risk = may_hurry.then(|| at_risk_without_waiting(simulation.world, chosen));
        let at_risk = at_risk.unwrap_or_default();
        (
            nodes,
            RollForecast {
                batch_size,
                largest_batch,
                hangs_singly,
                bunched_after,
                at_risk,
                batches,
            },
        )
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
