//! One drain of one batch of nodes.
//!
//! A drainer asks to evict all pods at once and retries the refused ones. So each round evicts all
//! that budgets allow, and only then do the replacements start and refill those budgets.

mod evacuations;
mod plan;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use evacuations::Evacuations;
use foldhash::{HashMap, HashSet};
use plan::Journal;

use super::simulation::{Simulation, Wait};
use super::timing::Clock;
use super::world::Fate;
use super::{
    Code, Mode, Move, NodeForecast, Reason, Verdict, delays, lingering, reasons, refusals,
};
use crate::model::Kind;
use crate::scheduling::{Budgets, NodeId, PodId};

struct Drain<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    forecasts: BTreeMap<NodeId, NodeForecast>,
    /// Pods still to be evicted, unless they were stopped in another way meanwhile.
    queues: BTreeMap<QueueKey<'a>, VecDeque<(PodId, NodeId)>>,
    stopped: HashSet<PodId>,
    /// Those that the drainer has evicted, and waits to see gone.
    evicted: Vec<(PodId, NodeId)>,
    clock: Clock,
    /// Stopped pods that have no running replacement, and the node whose drain is to blame.
    down: BTreeMap<PodId, NodeId>,
    evacuations: Evacuations,
    journal: Journal,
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
    pub fn drain(&mut self, batch: &[NodeId]) -> Vec<NodeForecast> {
        self.take_out(batch);
        let mut drain = Drain {
            simulation: self,
            forecasts: BTreeMap::new(),
            queues: BTreeMap::new(),
            stopped: HashSet::default(),
            evicted: Vec::new(),
            clock: Clock::default(),
            down: BTreeMap::new(),
            evacuations: Evacuations::default(),
            journal: Journal::default(),
        };
        batch.iter().for_each(|&node| drain.list(node));
        while drain.evict_round() || drain.retry_pending() || drain.last_resort_round() {}
        drain.report_undeletable(batch);
        drain.explain_what_is_left();
        if drain.is_ours() {
            drain.write_plan();
        } else {
            drain.list_hand_overs();
        }
        batch.iter().for_each(|&node| drain.conclude(node));
        batch.iter().filter_map(|node| drain.forecasts.remove(node)).collect()
    }
}

impl Drain<'_, '_> {
    fn list(&mut self, node: NodeId) {
        let simulation = &*self.simulation;
        let (world, drainer) = (simulation.world, simulation.question.drainer);
        let mut pods = simulation.scheduler.pods_on(node);
        pods.retain(|&pod| simulation.question.flags.selects(world.pods[pod].object));
        let skipped: Vec<PodId> =
            pods.extract_if(.., |pod| drainer.skips(world.pods[*pod].object)).collect();
        let objections = drainer.objections(simulation, node);
        let of_skipped =
            skipped.into_iter().filter_map(|pod| drainer.consequence_of_skipping(simulation, pod));
        let of_skipped: Vec<Reason> = of_skipped.collect();
        let name = world.nodes[node].name().to_owned();
        let forecast = NodeForecast { name, pods: pods.len(), ..NodeForecast::default() };
        self.forecasts.insert(node, forecast);
        // A drainer that objects refuses the whole node before it evicts anything. Our own plan goes
        // on, so that it shows all that its user would have to accept.
        if self.is_ours() || world.holder.is_some() {
            self.journal.list(world, &pods, node);
        }
        if objections.is_empty() || self.is_ours() {
            pods.iter().for_each(|&pod| self.enqueue(pod, node));
            self.simulation.was_drained[node] = true;
        }
        objections.into_iter().chain(of_skipped).for_each(|reason| self.report(node, reason));
        for reason in lingering::reasons(world, self.simulation.question, node, &pods) {
            self.report(node, reason);
        }
    }

    fn enqueue(&mut self, pod: PodId, node: NodeId) {
        let (world, drainer) = (self.simulation.world, self.simulation.question.drainer);
        let key = QueueKey {
            goes_last: drainer.evicts_last(world.pods[pod].object),
            serves_no_webhook: !world.serves_webhook(pod),
            budgets: self.simulation.budgets_of(pod),
            is_ready: self.simulation.is_ready[pod],
            has_started: self.simulation.has_started(pod),
            is_refused: world.pods[pod].eviction_refusal(drainer).is_some(),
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
        self.evicted.extend(&evicted);
        self.replace_early(&evicted);
        self.clock.record_round(self.simulation, &evicted);
        self.replace(evicted.iter().map(|&(pod, _)| pod).collect());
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

    fn stop(&mut self, pod: PodId, blamed: NodeId) {
        let world = self.simulation.world;
        let is_outage = self.simulation.is_last_ready(pod);
        let hand_over = is_outage.then(|| self.suggest_hand_over(pod, blamed)).flatten();
        if is_outage && world.serves_webhook(pod) {
            self.journal.record_webhook_outage(pod);
        } else {
            self.journal.record(pod);
        }
        self.simulation.stop(pod);
        self.stopped.insert(pod);
        self.down.insert(pod, blamed);
        let stopped = &world.pods[pod];
        if self.simulation.is_lost(pod) {
            self.report(blamed, reasons::lost(self.simulation, pod));
            self.end_job_of(pod);
        } else if is_outage && stopped.serves_its_workload() {
            for &sibling in &world.groups[stopped.group].pods {
                if let Some(&node) = self.down.get(&sibling) {
                    let outage = reasons::outage(self.simulation, sibling);
                    self.report(node, Reason { fix: outage.fix.or(hand_over.clone()), ..outage });
                }
            }
        }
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
        let Wait::ForRoom(_) = self.simulation.pending.get(&pod)? else { return None };
        let (node, victims) = self.simulation.preemption_for(pod, blamed)?;
        for victim in victims {
            self.report(blamed, reasons::preempted(self.simulation, victim, pod));
            if self.is_ready_bystander(victim) {
                self.journal.record_bystander(victim);
            }
            self.stop(victim, blamed);
            queue.push_back(victim);
        }
        self.simulation.start(pod, node).then_some(node)
    }

    fn is_ready_bystander(&self, pod: PodId) -> bool {
        let node = self.simulation.scheduler.node_of(pod);
        let is_on_drained_node = node.is_some_and(|node| self.forecasts.contains_key(&node));
        self.simulation.is_ready[pod] && !is_on_drained_node && !self.stopped.contains(&pod)
    }

    fn record_start(&mut self, pod: PodId, node: NodeId, blamed: NodeId) {
        self.down.remove(&pod);
        self.journal.record(pod);
        self.record_move(pod, blamed, Some(node));
        if let Some(reason) = reasons::on_dead_node(self.simulation, pod, node) {
            self.report(blamed, reason);
        }
        let is_in_batch = self.forecasts.contains_key(&node);
        let stays_drained =
            self.simulation.question.mode == Mode::InTurn && self.simulation.was_drained[node];
        if (is_in_batch || stays_drained)
            && let Some(reason) = reasons::returns(self.simulation, pod)
        {
            self.report(if is_in_batch { node } else { blamed }, reason);
        }
    }

    /// A kubelet keeps trying, so only a webhook that is still down in the end counts.
    fn report_undeletable(&mut self, batch: &[NodeId]) {
        let world = self.simulation.world;
        let terminating = batch.iter().flat_map(|&node| {
            world.terminating_on.get(&node).into_iter().flatten().map(move |&pod| (pod, node))
        });
        let evicted = std::mem::take(&mut self.evicted)
            .into_iter()
            .map(|(pod, node)| (world.pods[pod].object, node));
        for (pod, node) in evicted.chain(terminating) {
            if let Some(reason) = lingering::undeletable(self.simulation, pod)
                && !pod.meta.is_skipped_by_drains()
            {
                self.report(node, reason);
            }
        }
    }

    fn explain_what_is_left(&mut self) {
        let world = self.simulation.world;
        // A later wave was never asked for.
        let has_earlier_wave = self.queues.keys().any(|key| !key.goes_last);
        self.queues.retain(|key, _| !(key.goes_last && has_earlier_wave));
        let mut refused: Vec<_> =
            std::mem::take(&mut self.queues).into_values().flatten().collect();
        refused.retain(|(pod, _)| !self.stopped.contains(pod));
        refused.sort_unstable();
        let stuck = self.simulation.pending.keys().rev().filter(|_| !refused.is_empty());
        let stuck_by_ledger: HashMap<_, _> =
            stuck.flat_map(|&pod| world.ledgers_of(pod).map(move |ledger| (ledger, pod))).collect();
        for (pod, node) in refused {
            if let Some(mut reason) = refusals::explain(self.simulation, pod, &stuck_by_ledger) {
                if matches!(reason.code, Code::BudgetTooTight | Code::BudgetNotMet) {
                    reason.fix = reason.fix.or(self.suggest_hand_over(pod, node));
                }
                self.report(node, reason);
            }
        }
        for pod in self.pending() {
            let blamed = self.down[&pod];
            self.record_move(pod, blamed, self.simulation.scheduler.node_of(pod));
            let reason =
                delays::explain(self.simulation, pod, Verdict::Disruptive, "the replacement");
            let needs_consent = !(self.is_ours() && self.waits_for_its_node(pod, blamed));
            self.report(blamed, Reason { needs_consent, ..reason });
        }
    }

    /// Whether it can run only on the drained node, and its siblings serve until that is back.
    fn waits_for_its_node(&self, pod: PodId, node: NodeId) -> bool {
        let Simulation { world, scheduler, pending, ready_in_group, .. } = &*self.simulation;
        matches!(pending[&pod], Wait::ForRoom(_))
            && ready_in_group[world.pods[pod].group] > 0
            && !self.evacuations.was_deleted(pod)
            && scheduler.is_pinned_to(pod, node)
    }

    /// Times a drain that ends, and holds it to the limits.
    fn conclude(&mut self, node: NodeId) {
        let drainer = self.simulation.question.drainer;
        let Some(forecast) = self.forecasts.get_mut(&node) else { return };
        let lacks_room =
            |reason: &&mut Reason| matches!(reason.code, Code::Unschedulable | Code::Preempted);
        for reason in
            forecast.reasons.iter_mut().filter(lacks_room).filter(|_| drainer.is_autoscaler())
        {
            reason.verdict = Verdict::Blocked;
        }
        if forecast.verdict() != Verdict::Blocked {
            forecast.time =
                Some(self.clock.time_of(self.simulation.world, self.simulation.question, node));
            self.clock
                .overruns(self.simulation, node)
                .into_iter()
                .for_each(|reason| self.report(node, reason));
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
        let is_same = |earlier: &&mut Reason| {
            earlier.code == reason.code && earlier.workload == reason.workload
        };
        match reasons.iter_mut().find(is_same) {
            Some(earlier) => earlier.needs_consent |= reason.needs_consent,
            None => reasons.push(reason),
        }
    }
}
