//! One drain of one batch of nodes.
//!
//! A drainer asks to evict all pods at once and retries the refused ones. So each round evicts all
//! that budgets allow, and only then do the replacements start and refill those budgets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::simulation::{Simulation, Wait};
use super::world::Fate;
use super::{Drainer, Move, NodeForecast, Reason, reasons, refusals};
use crate::model::Kind;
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
        let objections = pods
            .iter()
            .filter(|_| is_careful)
            .filter_map(|&pod| reasons::kubectl_objection(simulation, pod));
        let reasons: Vec<Reason> = objections.collect();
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
                evicted.push((pod, node));
            } else {
                self.waiting.push((pod, node));
            }
        }
        evicted.sort_by_key(|&(pod, _)| self.queue_rank(pod));
        self.replace_early(&evicted);
        self.replace(evicted.iter().map(|&(pod, _)| pod).collect());
        !evicted.is_empty()
    }

    /// The scheduler's queue hands out the highest priority first.
    fn queue_rank(&self, pod: PodId) -> Reverse<i32> {
        Reverse(self.simulation.world.pods[pod].object.spec.priority)
    }

    /// Most controllers replace a pod while it is still terminating, so the scheduler's first
    /// try sees the evicted pods in their old places. A StatefulSet has to wait for the name, and
    /// a Job backs off for 10 s.
    fn replace_early(&mut self, evicted: &[(PodId, NodeId)]) {
        let world = self.simulation.world;
        let set_terminating = |drain: &mut Self, is_there| {
            evicted.iter().for_each(|&(pod, node)| {
                drain.simulation.scheduler.set_terminating(pod, node, is_there)
            });
        };
        set_terminating(self, true);
        for &(pod, origin) in evicted {
            let creator = world.pods[pod].object.meta.creator_kind();
            if world.pods[pod].fate == Fate::Replaced
                && ![Some(Kind::STATEFUL_SET), Some(Kind::JOB)].contains(&creator)
                && let Some(node) = self.simulation.try_to_start(pod, origin)
            {
                self.record_start(pod, node, origin);
            }
        }
        set_terminating(self, false);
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
        let stopped = &world.pods[pod];
        if stopped.fate == Fate::Lost {
            self.report(blamed, reasons::lost(self.simulation, pod));
        } else if was_ready
            && stopped.fate != Fate::WaitsForNode
            && !stopped.object.meta.belongs_to_node()
            && self.simulation.ready_in_group[stopped.group] == 0
        {
            for &sibling in &world.groups[stopped.group].pods {
                if let Some(&node) = self.down.get(&sibling) {
                    self.report(node, reasons::outage(self.simulation, sibling));
                }
            }
        }
    }

    fn replace(&mut self, mut pods: Vec<PodId>) {
        pods.sort_by_key(|&pod| self.queue_rank(pod));
        let mut queue = VecDeque::from(pods);
        while let Some(pod) = queue.pop_front() {
            if let Some(&blamed) = self.down.get(&pod)
                && !matches!(
                    self.simulation.world.pods[pod].fate,
                    Fate::Lost | Fate::Stays | Fate::WaitsForNode
                )
                && let Some(node) = (self.simulation.try_to_start(pod, blamed))
                    .or_else(|| self.preempt(pod, blamed, &mut queue))
            {
                self.record_start(pod, node, blamed);
            }
        }
    }

    /// Starts the pod in place of others, which join the queue.
    fn preempt(
        &mut self,
        pod: PodId,
        blamed: NodeId,
        queue: &mut VecDeque<PodId>,
    ) -> Option<NodeId> {
        let Wait::ForRoom(_) = self.simulation.pending.get(&pod)? else { return None };
        let (node, victims) = self.simulation.preemption_for(pod, blamed)?;
        self.waiting.retain(|(waiting, _)| !victims.contains(waiting));
        for victim in victims {
            self.report(blamed, reasons::preempted(self.simulation, victim, pod));
            self.stop(victim, blamed);
            queue.push_back(victim);
        }
        self.simulation.start(pod, node);
        Some(node)
    }

    fn record_start(&mut self, pod: PodId, node: NodeId, blamed: NodeId) {
        self.down.remove(&pod);
        self.record_move(pod, blamed, Some(node));
        if self.forecasts.contains_key(&node)
            && let Some(reason) = reasons::returns(self.simulation, pod)
        {
            self.report(node, reason);
        }
    }

    fn explain_what_is_left(&mut self) {
        for (pod, node) in std::mem::take(&mut self.waiting) {
            if let Some(reason) = refusals::explain(self.simulation, pod) {
                self.report(node, reason);
            }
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

    /// A node gets each code once for each workload. The first report is the gravest, so it stays.
    fn report(&mut self, node: NodeId, reason: Reason) {
        let Some(NodeForecast { reasons, .. }) = self.forecasts.get_mut(&node) else { return };
        if !reasons
            .iter()
            .any(|earlier| earlier.code == reason.code && earlier.workload == reason.workload)
        {
            reasons.push(reason);
        }
    }
}
