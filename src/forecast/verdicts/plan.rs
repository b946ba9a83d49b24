//! The plan that `drainable drain` follows, written from one simulated drain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::outcome::{Action, NodeForecast, PlannedPod, Reason};
use crate::evacuation::{HandOver, LeftAlone, State, Step, WorkloadPlan, next_step};
use crate::forecast::cluster::Fate;
use crate::forecast::question::{Code, DryRunAnswer, Verdict};
use crate::forecast::simulation::{Log, Simulation};
use crate::inventory::WorkloadId;
use crate::scheduling::{NodeId, PodId};
use crate::text::spoken;

struct DrainPlanner<'s, 'a> {
    simulation: &'s Simulation<'a>,
    log: &'s Log,
}

/// Of another drainer's plan, only the hand-over webhook's part is known.
pub fn write(forecast: &mut NodeForecast, simulation: &Simulation, log: &Log, node: NodeId) {
    let (planner, pods) = (DrainPlanner { simulation, log }, &log.listed[&node]);
    if simulation.question.is_ours() {
        return planner.write_ours(forecast, pods);
    }
    let needed = pods.iter().filter(|pod| log.hand_overs.contains_key(pod));
    let without_data = |&pod| PlannedPod { empty_dirs: Vec::new(), ..planner.planned_pod(pod) };
    forecast.plan.extend(needed.map(without_data));
}

impl DrainPlanner<'_, '_> {
    fn write_ours(&self, forecast: &mut NodeForecast, listed: &[PodId]) {
        let world = self.simulation.world;
        let mut by_group: BTreeMap<usize, Vec<PodId>> = BTreeMap::new();
        listed.iter().for_each(|&pod| by_group.entry(world.pods[pod].group).or_default().push(pod));
        // Pods are deleted one at a time, also where their budget covers several workloads.
        let mut deleting: Vec<WorkloadId> = Vec::new();
        for (group, pods) in by_group {
            if let Some(reason) = pods.iter().find_map(|&pod| self.too_slow(pod)) {
                forecast.add(reason);
            }
            let id = &world.groups[group].id;
            let planned: Vec<_> = pods.iter().map(|&pod| self.planned_pod(pod)).collect();
            let mut plan = self.workload_plan(forecast, &pods, &planned);
            if planned.iter().any(|pod| pod.action == Action::Delete) {
                plan.follows.extend(deleting.iter().cloned());
                deleting.push(id.clone());
            }
            forecast.plan.extend(planned);
            forecast.workloads.insert(id.clone(), plan);
        }
    }

    fn planned_pod(&self, pod: PodId) -> PlannedPod {
        let (original, hand_over) =
            (&self.simulation.world.pods[pod], self.log.hand_overs.get(&pod));
        let action = match hand_over {
            Some(Ok(())) => Action::HandOver,
            _ if self.log.deleted.contains(&pod) => Action::Delete,
            _ => Action::Evict,
        };
        PlannedPod {
            pod: original.object.meta.id.clone(),
            workload: self.simulation.world.group_of(pod).id.clone(),
            action,
            left_alone: hand_over.cloned().and_then(Result::err),
            lacks_readiness_probe: action == Action::HandOver
                && !original.object.spec.delays_readiness,
            empty_dirs: original.object.spec.empty_dirs().map(String::from).collect(),
        }
    }

    /// The reason, if the drain would give up on the pod's replacement before that is available.
    fn too_slow(&self, pod: PodId) -> Option<Reason> {
        let (simulation, world) = (self.simulation, self.simulation.world);
        let is_awaited = world.pods[pod].is_replaced_for_good() && simulation.is_ready[pod];
        let group = Some(world.group_of(pod)).filter(|_| is_awaited)?;
        let seconds = group.known_seconds_until_available();
        let state = State { missing: 1, waited: Duration::from_secs(seconds), ..State::default() };
        let limit = simulation.question.flags.ready_timeout;
        matches!(next_step(&state, &WorkloadPlan::cautious(limit)), Step::Stop(_)).then(|| {
            let (needed, limit) = (spoken(seconds), spoken(limit.as_secs()));
            let message =
                format!("its pods take {needed} to be available, and the drain waits {limit}");
            let fix = "drain with a longer --ready-timeout";
            simulation.reason((Verdict::Blocked, Code::Timeout), pod, message, fix)
        })
    }

    /// Whether a webhook refuses its eviction while an operator is at work.
    fn is_refused_at_first(&self, pod: PodId) -> bool {
        let (world, original) = (self.simulation.world, &self.simulation.world.pods[pod]);
        let eviction = original.answers.and_then(|answers| answers.eviction.as_ref());
        original.migrates
            || world.has_drain_cleaner(original.object)
            || matches!(eviction, Some(DryRunAnswer::Delayed { has_retry_time: true, .. }))
    }

    /// If the pod takes a webhook down, the workloads that had finished moving by then.
    fn workloads_before(&self, pod: PodId) -> Vec<WorkloadId> {
        let Some(&outage) = self.log.webhook_outages.get(&pod) else { return Vec::new() };
        let workloads = |pods: &[PodId]| -> BTreeSet<&WorkloadId> {
            pods.iter().map(|&pod| &self.simulation.world.group_of(pod).id).collect()
        };
        let (before, after) = self.log.history.split_at(outage);
        workloads(before).difference(&workloads(after)).map(|&id| id.clone()).collect()
    }

    /// `pods` are one workload's on the node.
    fn workload_plan(
        &self,
        forecast: &NodeForecast,
        pods: &[PodId],
        planned: &[PlannedPod],
    ) -> WorkloadPlan {
        let (world, group) = (self.simulation.world, self.simulation.world.group_of(pods[0]));
        let codes: Vec<_> = (forecast.reasons.iter().chain(&forecast.notes))
            .filter(|reason| reason.workload == group.id)
            .map(|reason| reason.code)
            .collect();
        let is_unready = |pod: &PodId| !world.pods[*pod].object.is_ready;
        // An unready pod can turn ready, and may then be handed over.
        let is_ruled_out = |pod: &PlannedPod| {
            pod.left_alone.as_ref().is_some_and(|reason| *reason != LeftAlone::Unready)
        };
        let hand_over = if planned.iter().any(|pod| pod.action == Action::HandOver) {
            HandOver::Planned
        } else if planned.iter().any(is_ruled_out)
            || !pods.iter().any(|&pod| self.simulation.check_hand_over(pod).is_ok())
        {
            HandOver::Never
        } else {
            HandOver::IfNeeded
        };
        WorkloadPlan {
            hand_over,
            may_go_down: codes.contains(&Code::Outage)
                || codes.contains(&Code::PodLost)
                || !pods.iter().any(|&pod| world.pods[pod].serves_its_workload()),
            stranded: self.count_stranded(pods).try_into().unwrap_or(u32::MAX),
            waits_for_node: codes.contains(&Code::WaitsForNode)
                || pods.iter().any(|&pod| world.pods[pod].fate == Fate::WaitsForNode),
            moves_unready_pods: pods.iter().any(is_unready),
            is_below_strength: group.missing() > 0 || group.pods.iter().any(is_unready),
            foresees_return: codes.contains(&Code::ReturnsToNode),
            awaits_operator: codes.contains(&Code::OperatorBudget)
                || pods.iter().any(|&pod| self.is_refused_at_first(pod)),
            follows: pods.iter().flat_map(|&pod| self.workloads_before(pod)).collect(),
            ready_timeout: self.simulation.question.flags.ready_timeout,
        }
    }

    /// How many ready pods the workload of `pods` loses for good: of these, of those that are
    /// preempted elsewhere, and of the replacements that an unfinished hand-over is owed.
    fn count_stranded(&self, pods: &[PodId]) -> usize {
        let (world, group) = (self.simulation.world, self.simulation.world.pods[pods[0]].group);
        let is_lost = |&&pod: &&PodId| {
            let original = &world.pods[pod];
            original.group == group
                && original.object.is_ready
                && (original.is_replaced_for_good() || original.fate == Fate::WaitsForNode)
                && !self.simulation.is_ready[pod]
        };
        let releases = pods.iter().filter_map(|&pod| world.pods[pod].object.meta.release()?.ok());
        let owed =
            releases.map(|release| release.ready_needed as usize).max().map_or(0, |needed| {
                let siblings = world.groups[group].pods.iter().map(|&pod| &world.pods[pod]);
                let ready =
                    siblings.filter(|pod| pod.object.is_ready && pod.fate != Fate::Released);
                needed.saturating_sub(ready.count())
            });
        pods.iter().chain(&self.log.bystanders).filter(is_lost).count() + owed
    }
}
