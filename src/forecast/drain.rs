//! One drain of one batch of nodes.
//!
//! A drainer asks to evict all pods at once and retries the refused ones. So each round evicts all
//! that budgets allow, and only then do the replacements start and refill those budgets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::simulation::Simulation;
use super::world::Fate;
use super::{Drainer, Move, NodeForecast, Reason, reasons};
use crate::scheduling::{NodeId, PodId};

struct Drain<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    forecasts: BTreeMap<NodeId, NodeForecast>,
    /// Pods still to be evicted.
    waiting: Vec<(PodId, NodeId)>,
    /// Stopped pods that have no running replacement, and the node whose drain is to blame.
    down: BTreeMap<PodId, NodeId>,
}

impl Simulation<'_> {
    pub fn drain(&mut self, batch: &[NodeId]) -> Vec<NodeForecast> {
        self.take_out(batch);
        let mut drain = Drain {
            simulation: self,
            forecasts: BTreeMap::new(),
            waiting: Vec::new(),
            down: BTreeMap::new(),
        };
        batch.iter().for_each(|&node| drain.list(node));
        while drain.evict_round() || drain.retry_pending() {}
        drain.explain_what_is_left();
        batch.iter().filter_map(|node| drain.forecasts.remove(node)).collect()
    }
}

impl Drain<'_, '_> {
    fn list(&mut self, node: NodeId) {
        let simulation = &mut *self.simulation;
        let mut pods = simulation.scheduler.pods_on(node);
        pods.retain(|&pod| simulation.world.pods[pod].fate != Fate::Stays);
        let is_careful = simulation.question.drainer == Drainer::Kubectl;
        let refusals =
            pods.iter().filter(|_| is_careful).filter_map(|&pod| reasons::refusal(simulation, pod));
        let reasons: Vec<Reason> = refusals.collect();
        // kubectl refuses the whole node before it evicts anything.
        if reasons.is_empty() {
            self.waiting.extend(pods.iter().map(|&pod| (pod, node)));
            simulation.was_drained[node] = true;
        }
        let name = simulation.scheduler.node(node).name().to_owned();
        self.forecasts
            .insert(node, NodeForecast { name, pods: pods.len(), reasons, moves: Vec::new() });
    }

    /// Whether any pod went.
    fn evict_round(&mut self) -> bool {
        let mut evicted = Vec::new();
        for (pod, node) in std::mem::take(&mut self.waiting) {
            if self.simulation.may_evict(pod) {
                self.stop(pod, node);
                evicted.push(pod);
            } else {
                self.waiting.push((pod, node));
            }
        }
        let any_went = !evicted.is_empty();
        self.replace(evicted);
        any_went
    }

    /// Whether any pod found a place, now that others have moved.
    fn retry_pending(&mut self) -> bool {
        let pending = self.pending();
        self.replace(pending.clone());
        pending.iter().any(|pod| !self.down.contains_key(pod))
    }

    fn pending(&self) -> Vec<PodId> {
        self.down.keys().copied().filter(|pod| self.simulation.pending.contains_key(pod)).collect()
    }

    fn stop(&mut self, pod: PodId, blamed: NodeId) {
        let world = self.simulation.world;
        let was_ready = self.simulation.is_ready[pod];
        self.simulation.stop(pod);
        self.down.insert(pod, blamed);
        let own = &world.pods[pod];
        if own.fate == Fate::Lost {
            self.report(blamed, reasons::lost(self.simulation, pod));
        } else if was_ready && self.simulation.ready_in_group[own.group] == 0 {
            for &sibling in &world.groups[own.group].pods {
                if let Some(&node) = self.down.get(&sibling) {
                    self.report(node, reasons::outage(self.simulation, sibling));
                }
            }
        }
    }

    /// Places replacements as the scheduler's queue hands them out: highest priority first.
    fn replace(&mut self, mut pods: Vec<PodId>) {
        let world = self.simulation.world;
        pods.sort_by_key(|&pod| Reverse(world.pods[pod].object.spec.priority));
        let mut queue = VecDeque::from(pods);
        while let Some(pod) = queue.pop_front() {
            let Some(&blamed) = self.down.get(&pod) else { continue };
            let node = match world.pods[pod].fate {
                Fate::Lost | Fate::Stays => None,
                Fate::ReplacedInPlace => world.pods[pod].home,
                Fate::Replaced => self.schedule(pod, blamed, &mut queue),
            };
            if let Some(node) = node {
                self.start(pod, node, blamed);
            }
        }
    }

    fn schedule(
        &mut self,
        pod: PodId,
        blamed: NodeId,
        queue: &mut VecDeque<PodId>,
    ) -> Option<NodeId> {
        let no_fit = match self.simulation.scheduler.choose(pod, blamed) {
            Ok(node) => return Some(node),
            Err(no_fit) => no_fit,
        };
        let Some((node, victims)) = self.simulation.preemption_for(pod, blamed) else {
            self.simulation.pending.insert(pod, no_fit);
            return None;
        };
        self.waiting.retain(|(waiting, _)| !victims.contains(waiting));
        for victim in victims {
            self.report(blamed, reasons::preempted(self.simulation, victim, pod));
            self.stop(victim, blamed);
            queue.push_back(victim);
        }
        Some(node)
    }

    fn start(&mut self, pod: PodId, node: NodeId, blamed: NodeId) {
        self.down.remove(&pod);
        self.simulation.start(pod, node);
        self.record_move(pod, blamed, Some(node));
        if self.forecasts.contains_key(&node) {
            self.report(node, reasons::returns(self.simulation, pod));
        }
    }

    fn explain_what_is_left(&mut self) {
        for (pod, node) in std::mem::take(&mut self.waiting) {
            self.report(node, reasons::refused_eviction(self.simulation, pod));
        }
        for pod in self.pending() {
            let blamed = self.down[&pod];
            self.record_move(pod, blamed, None);
            self.report(blamed, reasons::left_pending(self.simulation, pod));
        }
    }

    fn record_move(&mut self, pod: PodId, blamed: NodeId, to: Option<NodeId>) {
        let to = to.map(|node| self.simulation.scheduler.node(node).name().to_owned());
        let pod = self.simulation.world.pods[pod].object.meta.id.qualified_name();
        if let Some(forecast) = self.forecasts.get_mut(&blamed) {
            // A replacement can be preempted in turn; its last place counts.
            forecast.moves.retain(|earlier| earlier.pod != pod);
            forecast.moves.push(Move { pod, to });
        }
    }

    /// A node gets each code once for each workload, which is the first and the gravest.
    fn report(&mut self, node: NodeId, reason: Reason) {
        let Some(NodeForecast { reasons, .. }) = self.forecasts.get_mut(&node) else { return };
        if !reasons.iter().any(|own| own.code == reason.code && own.workload == reason.workload) {
            reasons.push(reason);
        }
    }
}
