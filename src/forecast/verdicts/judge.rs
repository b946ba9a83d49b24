//! Has one batch of nodes drained, and turns what happened into each node's reasons.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::doubts::Doubts;
use super::outcome::{Move, NodeForecast, Reason};
use super::traffic::Balancers;
use super::{delays, drainers, lingering, overruns, plan, reasons, refusals};
use crate::forecast::cluster::{Fate, World};
use crate::forecast::question::{Code, Drainer, Question, Verdict, is_expendable};
use crate::forecast::simulation::{Incident, Log, Simulation};
use crate::scheduling::{NodeId, PodId};

/// Without its indexes, it tells only what the simulation shows.
pub struct Judge(Option<(Doubts, Balancers)>);

struct Hearing<'s, 'a> {
    simulation: &'s mut Simulation<'a>,
    log: &'s Log,
    forecasts: BTreeMap<NodeId, NodeForecast>,
}

impl Judge {
    pub const WITHOUT_DOUBTS: Self = Self(None);

    pub fn of(world: &World, question: &Question) -> Self {
        Self(Some((Doubts::of(world, question), Balancers::of(world.inventory))))
    }

    /// Drains the first `size` nodes of those that a roll has still to do, and brings them back.
    pub fn next_batch(
        &self,
        simulation: &mut Simulation,
        to_do: &[NodeId],
        size: usize,
    ) -> Vec<NodeForecast> {
        let batch = &to_do[..size.min(to_do.len())];
        simulation.prepare(to_do);
        let (nodes, log) = self.drain(simulation, batch);
        simulation.bring_back(batch, &log);
        nodes
    }

    pub fn drain(&self, simulation: &mut Simulation, batch: &[NodeId]) -> (Vec<NodeForecast>, Log) {
        simulation.take_out(batch);
        let (world, is_ours) = (simulation.world, simulation.question.is_ours());
        let mut forecasts = BTreeMap::new();
        for &node in batch {
            let name = world.nodes[node].name().to_owned();
            let is_control_plane = world.nodes[node].is_control_plane();
            let mut forecast = NodeForecast { name, is_control_plane, ..NodeForecast::default() };
            drainers::objections(simulation, node).into_iter().for_each(|it| forecast.add(it));
            for pod in simulation.scheduler.pods_on(node) {
                let outage = reasons::outage_by_operator(simulation, pod);
                let harms = outage.into_iter().chain(reasons::left_on_node(simulation, pod));
                harms.for_each(|it| forecast.add(it));
            }
            if let Some((doubts, balancers)) = &self.0 {
                doubts.about(simulation, node).into_iter().for_each(|it| forecast.add(it));
                balancers.dropped_requests(simulation, node).for_each(|it| forecast.add(it));
            }
            forecasts.insert(node, forecast);
        }
        // A drainer that objects refuses the whole node before it evicts anything. Our own plan goes
        // on, so that it shows all that its user would have to accept.
        let is_refused = |node| !is_ours && forecasts[&node].verdict() == Verdict::Blocked;
        let log = simulation.drain(batch, is_refused);

        let mut hearing = Hearing { simulation, log: &log, forecasts };
        log.incidents.iter().for_each(|&(node, pod, incident)| hearing.hear(node, pod, incident));
        hearing.explain_lingering();
        hearing.explain_refusals();
        hearing.explain_pending();
        hearing.explain_orphans();
        if self.0.is_some() && !is_ours {
            hearing.look_for_races();
        }
        batch.iter().for_each(|&node| hearing.conclude(node));
        let nodes = batch.iter().filter_map(|node| hearing.forecasts.remove(node)).collect();
        (nodes, log)
    }
}

impl Hearing<'_, '_> {
    fn report(&mut self, node: NodeId, reasons: impl IntoIterator<Item = Reason>) {
        if let Some(forecast) = self.forecasts.get_mut(&node) {
            reasons.into_iter().for_each(|reason| forecast.add(reason));
        }
    }

    fn hear(&mut self, node: NodeId, pod: PodId, incident: Incident) {
        let simulation = &*self.simulation;
        let reason = match incident {
            Incident::Skipped => drainers::consequence_of_skipping(simulation, pod),
            Incident::Opened => Some(refusals::opened(simulation, pod)),
            Incident::OpenedOnTrust(kind) => Some(refusals::may_stay_shut(simulation, pod, kind)),
            Incident::Lost => Some(reasons::lost(simulation, pod)),
            Incident::Outage { could_hand_over, is_hurried } => {
                let outage = reasons::outage(simulation, pod, is_hurried);
                let hand_over = could_hand_over.then(|| reasons::hand_over_advice(simulation, pod));
                Some(Reason { fix: outage.fix.or(hand_over), ..outage })
            }
            Incident::PreemptedFor(_) if is_unseen(simulation, pod) => None,
            Incident::PreemptedFor(other) => Some(reasons::preempted(simulation, pod, other)),
            Incident::Started(place) => return self.hear_of_start(node, pod, place),
        };
        self.report(node, reason);
    }

    fn hear_of_start(&mut self, blamed: NodeId, pod: PodId, place: NodeId) {
        self.record_move(pod, blamed, Some(place));
        self.report(blamed, reasons::on_dead_node(self.simulation, pod, place));
        if self.forecasts.contains_key(&place) {
            self.report(place, reasons::returns(self.simulation, pod, None));
        } else if self.simulation.scheduler.is_cordoned(place) {
            self.report(blamed, reasons::returns(self.simulation, pod, Some(place)));
        }
    }

    fn explain_lingering(&mut self) {
        let (world, question) = (self.simulation.world, self.simulation.question);
        for (&node, pods) in &self.log.listed {
            self.report(node, lingering::reasons(world, question, node, pods));
            for &pod in world.terminating_on.get(&node).into_iter().flatten() {
                self.report(node, lingering::undeletable(self.simulation, pod));
            }
        }
        for &(pod, node) in &self.log.evicted {
            self.report(node, lingering::undeletable(self.simulation, world.pods[pod].object));
        }
    }

    fn explain_refusals(&mut self) {
        let world = self.simulation.world;
        let stuck = self.simulation.pending.keys().rev().filter(|_| !self.log.refused.is_empty());
        let stuck_by_budget: HashMap<_, _> = stuck
            .flat_map(|&pod| world.budgets_selecting(pod).map(move |pdb| (pdb, pod)))
            .collect();
        let racers = self.simulation.racing_a_webhook(self.log);
        for (&pod, &(node, webhook)) in &racers {
            self.report(node, [refusals::races(self.simulation, pod, webhook)]);
        }
        for &(pod, node) in self.log.refused.iter().filter(|(pod, _)| !racers.contains_key(pod)) {
            let Some(mut reason) = refusals::explain(self.simulation, pod, &stuck_by_budget) else {
                continue;
            };
            if matches!(reason.code, Code::BudgetTooTight | Code::BudgetNotMet)
                && self.simulation.could_hand_over(pod, node)
            {
                reason.fix = reason.fix.or([reasons::hand_over_advice(self.simulation, pod)]);
            }
            let name = world.pods[pod].object.meta.id.qualified_name();
            self.forecasts.get_mut(&node).into_iter().for_each(|it| it.stuck.push(name.clone()));
            self.report_of_room(node, pod, reason);
        }
    }

    /// Also adds up what the pods that lack room request.
    fn report_of_room(&mut self, node: NodeId, pod: PodId, reason: Reason) {
        if let Some((resource, forecast)) = reason.lacks.clone().zip(self.forecasts.get_mut(&node))
        {
            let requests = self.simulation.world.replacement_of(pod).spec.requests.total();
            let missing = forecast.missing.entry(reason.workload.clone()).or_default();
            for name in BTreeSet::from(["cpu", "memory", &resource]) {
                let amount =
                    if name == "pods" { 1000 } else { requests.get(name).copied().unwrap_or(0) };
                let sum = missing.entry(name.to_owned()).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        self.report(node, [reason]);
    }

    fn explain_pending(&mut self) {
        for &(pod, blamed) in &self.log.pending {
            self.record_move(pod, blamed, self.simulation.scheduler.node_of(pod));
            if !is_unseen(self.simulation, pod) {
                let was_deleted = self.log.deleted.contains(&pod);
                let reason = delays::left_pending(self.simulation, pod, blamed, was_deleted);
                self.report_of_room(blamed, pod, reason);
            }
        }
    }

    /// An operator's pod that waits for its node is no cause, unless that node never returns.
    fn explain_orphans(&mut self) {
        for &(pod, node) in &self.log.evicted {
            if self.simulation.world.pods[pod].fate == Fate::WaitsForNode
                && self.simulation.replaces_machines()
                && self.simulation.scheduler.is_tied_to_machine(pod, node)
            {
                self.report(node, [delays::orphaned(self.simulation, pod)]);
            }
        }
    }

    fn look_for_races(&mut self) {
        if self.log.refused.is_empty() {
            for (pod, node) in self.simulation.possible_losers(self.log) {
                self.report(node, [delays::may_lose_race(self.simulation, pod)]);
            }
        }
    }

    /// Writes the plan. It times a drain that ends, and holds that to the limits.
    fn conclude(&mut self, node: NodeId) {
        let (simulation, log) = (&*self.simulation, self.log);
        let Some(forecast) = self.forecasts.get_mut(&node) else { return };
        forecast.pods = log.listed[&node].len();
        plan::write(forecast, simulation, log, node);
        if simulation.question.drainer.is_autoscaler() {
            let reasons = forecast.reasons.iter_mut();
            for reason in
                reasons.filter(|it| matches!(it.code, Code::Unschedulable | Code::Preempted))
            {
                reason.verdict = Verdict::Blocked;
            }
        }
        if forecast.verdict() != Verdict::Blocked {
            forecast.time = Some(log.clock.time_of(simulation, node));
            overruns::of(simulation, log, node).into_iter().for_each(|reason| forecast.add(reason));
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
}

/// Whether it is a pod that the cluster autoscaler leaves out of its plans.
fn is_unseen(simulation: &Simulation, pod: PodId) -> bool {
    simulation.question.drainer == Drainer::ClusterAutoscaler
        && is_expendable(simulation.world.pods[pod].object)
}
