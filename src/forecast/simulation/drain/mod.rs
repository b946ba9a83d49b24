//! One drain of one batch of nodes.
//!
//! A drainer asks to evict all pods at once and retries the refused ones. So each round evicts all
//! that budgets allow, and only then do the replacements start and refill those budgets.

mod evacuations;
mod log;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use evacuations::Evacuations;
use foldhash::HashSet;
pub use log::{Incident, Log};

use super::clock::Clock;
use super::{Opening, PendingReason, Simulation};
use crate::forecast::cluster::Fate;
use crate::model::{Kind, PodWrite};
use crate::scheduling::{Budgets, NodeId, PodId};

struct SimulatedDrain<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    /// Pods still to be evicted, unless they were stopped in another way meanwhile.
    queues: BTreeMap<QueueKey<'a>, VecDeque<(PodId, NodeId)>>,
    stopped: HashSet<PodId>,
    /// Stopped pods that have no running replacement, and the node whose drain is to blame.
    down: BTreeMap<PodId, NodeId>,
    /// Those that went down with their group in this round.
    restarted: Vec<PodId>,
    evacuations: Evacuations,
    log: Log,
}

/// The pods of one queue all get the same answer, so a round tries each queue only until a refusal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueKey<'a> {
    goes_last: bool,
    /// Evictions race. In the worst case a webhook's own pods go first.
    serves_no_webhook: bool,
    budgets: Budgets,
    is_ready: bool,
    has_started: bool,
    is_refused: bool,
    namespace: &'a str,
}

impl Simulation<'_> {
    /// The nodes have been taken out. The drainer does not begin with those that are `refused`.
    pub fn drain(&mut self, batch: &[NodeId], refused: impl Fn(NodeId) -> bool) -> Log {
        let log = Log { clock: Clock::start(self), ..Log::default() };
        let (queues, stopped, down, restarted, evacuations) = Default::default();
        let mut drain =
            SimulatedDrain { simulation: self, queues, stopped, down, restarted, evacuations, log };
        batch.iter().for_each(|&node| drain.list(node, refused(node)));
        while drain.evict_round() || drain.retry_pending() || drain.last_resort_round() {}
        drain.finish()
    }
}

impl SimulatedDrain<'_, '_> {
    fn list(&mut self, node: NodeId, is_refused: bool) {
        let (world, question) = (self.simulation.world, self.simulation.question);
        let mut pods = self.simulation.scheduler.pods_on(node);
        pods.retain(|&pod| question.flags.selects(world.pods[pod].object));
        let skipped = pods.extract_if(.., |pod| question.drainer.skips(world.pods[*pod].object));
        self.log.incidents.extend(skipped.map(|pod| (node, pod, Incident::Skipped)));
        if !is_refused {
            pods.iter().for_each(|&pod| self.enqueue(pod, node));
            self.simulation.was_drained[node] = true;
        }
        self.log.listed.insert(node, pods);
    }

    fn enqueue(&mut self, pod: PodId, node: NodeId) {
        let (world, drainer) = (self.simulation.world, self.simulation.question.drainer);
        let key = QueueKey {
            goes_last: drainer.evicts_last(world.pods[pod].object),
            serves_no_webhook: !world.serves_webhook(pod),
            budgets: self.simulation.budgets_of(pod),
            is_ready: self.simulation.is_ready[pod],
            has_started: self.simulation.has_started(pod),
            is_refused: self.simulation.is_refused_for_good(pod),
            namespace: &world.pods[pod].object.meta.id.namespace,
        };
        self.queues.entry(key).or_default().push_back((pod, node));
    }

    /// Whether any pod went.
    fn evict_round(&mut self) -> bool {
        self.enqueue_held();
        let mut evicted = Vec::new();
        let mut queues = std::mem::take(&mut self.queues);
        let has_earlier_wave = queues.keys().any(|key| !key.goes_last);
        queues.retain(|key, queue| {
            if key.goes_last && has_earlier_wave {
                return true;
            }
            while let Some(&(pod, node)) = queue.front() {
                if !self.stopped.contains(&pod) {
                    if !self.simulation.may_evict(pod) {
                        return true;
                    }
                    if !self.hold_back(pod, node) {
                        self.note_opening(pod, node);
                        self.stop(pod, node);
                        evicted.push((pod, node));
                    }
                }
                queue.pop_front();
            }
            false
        });
        self.queues = queues;
        self.end_round();
        let has_evicted = !evicted.is_empty();
        self.follow_up(evicted);
        has_evicted
    }

    /// Starts the replacements of pods that went at the same moment.
    fn follow_up(&mut self, mut evicted: Vec<(PodId, NodeId)>) {
        evicted.sort_by_key(|&(pod, node)| (self.queue_rank(pod), node, pod));
        self.log.evicted.extend(&evicted);
        self.replace_early(&evicted);
        self.log.clock.record_round(self.simulation, &evicted);
        let restarted = std::mem::take(&mut self.restarted);
        self.replace(evicted.iter().map(|&(pod, _)| pod).chain(restarted).collect());
    }

    /// The scheduler's queue hands out the highest priority first.
    fn queue_rank(&self, pod: PodId) -> Reverse<i32> {
        Reverse(self.simulation.world.replacement_of(pod).spec.priority)
    }

    /// Most controllers replace a pod while it is still terminating, so the scheduler's first
    /// try sees the evicted pods in their old places. A StatefulSet has to wait for the name, and
    /// a Job backs off for 10 s.
    fn replace_early(&mut self, evicted: &[(PodId, NodeId)]) {
        let world = self.simulation.world;
        let is_prompt = |pod: PodId| {
            let creator = world.pods[pod].object.meta.creator_kind();
            world.pods[pod].fate == Fate::Replaced
                && ![Some(Kind::STATEFUL_SET), Some(Kind::JOB)].contains(&creator)
        };
        evicted
            .iter()
            .for_each(|&(pod, node)| self.simulation.scheduler.add_terminating(pod, node));
        for &(pod, origin) in evicted.iter().filter(|&&(pod, _)| is_prompt(pod)) {
            if let Some(node) = self.simulation.try_to_start(pod, origin) {
                self.record_start(pod, node, origin);
            }
        }
        self.simulation.scheduler.remove_terminating();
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

    fn note_opening(&mut self, pod: PodId, node: NodeId) {
        let opening = (!self.simulation.budget_allows(pod)).then(|| self.simulation.opening(pod));
        let incident = match opening.flatten() {
            Some(Opening::NotKnown(kind)) => Incident::OpenedOnTrust(kind),
            Some(_) => Incident::Opened,
            None => return,
        };
        self.log.incidents.push((node, pod, incident));
    }

    fn stop(&mut self, pod: PodId, blamed: NodeId) {
        let world = self.simulation.world;
        let is_outage = self.simulation.is_last_needed(pod);
        let could_hand_over = is_outage && self.simulation.could_hand_over(pod, blamed);
        if is_outage && world.serves_webhook(pod) {
            self.log.webhook_outages.insert(pod, self.log.history.len());
        }
        self.take_down(pod, blamed);
        // Our own drain moves a webhook's last pod in a fixed order, and asks again.
        if world.serves_webhook(pod) && !self.simulation.question.is_ours() {
            self.note_exposed();
        }
        // Its controller restarts the whole group.
        for mate in self.simulation.group_mates(pod) {
            if self.simulation.scheduler.node_of(mate).is_some() && !self.stopped.contains(&mate) {
                self.take_down(mate, blamed);
                self.restarted.push(mate);
            }
        }
        if self.simulation.is_lost(pod) {
            self.log.incidents.push((blamed, pod, Incident::Lost));
            self.end_job_of(pod);
        } else if is_outage && world.pods[pod].serves_its_workload() {
            let siblings = &world.group_of(pod).pods;
            let is_hurried = siblings.iter().any(|&other| self.simulation.is_still_starting(other));
            let incident = Incident::Outage { could_hand_over, is_hurried };
            let down = siblings.iter().filter_map(|&it| Some((*self.down.get(&it)?, it, incident)));
            self.log.incidents.extend(down);
        }
    }

    fn note_exposed(&mut self) {
        let Self { simulation, stopped, log, .. } = self;
        for (&node, pods) in log.listed.iter().filter(|&(&node, _)| simulation.was_drained[node]) {
            for &pod in pods.iter().filter(|pod| !stopped.contains(pod)) {
                let object = simulation.world.pods[pod].object;
                let gatekeeper = simulation.gatekeeper_stopping(PodWrite::Eviction, object);
                log.exposed.extend(gatekeeper.map(|index| (pod, (node, index))));
            }
        }
    }

    fn take_down(&mut self, pod: PodId, blamed: NodeId) {
        self.log.history.push(pod);
        self.simulation.stop(pod);
        self.stopped.insert(pod);
        self.down.insert(pod, blamed);
    }

    /// A Job that fails deletes its other pods.
    fn end_job_of(&mut self, pod: PodId) {
        let world = self.simulation.world;
        let Some(job) = world.pods[pod].job() else { return };
        for &other in &world.group_of(pod).pods {
            if other != pod && world.pods[other].job() == Some(job) {
                self.simulation.stop(other);
                self.stopped.insert(other);
            }
        }
    }

    fn replace(&mut self, mut pods: Vec<PodId>) {
        pods.sort_by_key(|&pod| self.queue_rank(pod));
        let mut queue = VecDeque::from(pods);
        while let Some(pod) = queue.pop_front() {
            if let Some(&blamed) = self.down.get(&pod)
                && !self.simulation.is_lost(pod)
                && self.simulation.world.pods[pod].fate.has_replacement()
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
        let PendingReason::ForRoom(_) = self.simulation.pending.get(&pod)? else { return None };
        let (node, victims) = self.simulation.preemption_for(pod, blamed)?;
        for victim in victims {
            self.log.incidents.push((blamed, victim, Incident::PreemptedFor(pod)));
            if self.is_ready_bystander(victim) {
                self.log.bystanders.push(victim);
            }
            self.stop(victim, blamed);
            queue.push_back(victim);
            queue.extend(self.restarted.drain(..));
        }
        self.simulation.start(pod, node).then_some(node)
    }

    fn is_ready_bystander(&self, pod: PodId) -> bool {
        let node = self.simulation.scheduler.node_of(pod);
        let is_on_drained_node = node.is_some_and(|node| self.log.listed.contains_key(&node));
        self.simulation.is_ready[pod] && !is_on_drained_node && !self.stopped.contains(&pod)
    }

    fn record_start(&mut self, pod: PodId, node: NodeId, blamed: NodeId) {
        self.down.remove(&pod);
        self.log.history.push(pod);
        self.log.incidents.push((blamed, pod, Incident::Started(node)));
    }

    fn finish(mut self) -> Log {
        self.log.pending = self.pending().into_iter().map(|pod| (pod, self.down[&pod])).collect();
        // A later wave was never asked for.
        let has_earlier_wave = self.queues.keys().any(|key| !key.goes_last);
        self.queues.retain(|key, _| !(key.goes_last && has_earlier_wave));
        let left = self.queues.into_values().flatten();
        self.log.refused = left.filter(|(pod, _)| !self.stopped.contains(pod)).collect();
        self.log.refused.sort_unstable();
        self.log
    }
}
