//! The plan that `drainable drain` follows, written from one simulated drain.

use std::collections::{BTreeMap, BTreeSet};

use super::Drain;
use crate::evacuation::{HandOver, LeftAlone, WorkloadPlan};
use crate::forecast::world::{Fate, World};
use crate::forecast::{Action, Code, PlannedPod};
use crate::inventory::WorkloadId;
use crate::scheduling::{NodeId, PodId};

#[derive(Default)]
pub struct Journal {
    /// The pods to evict, by node and group.
    listed: BTreeMap<(NodeId, usize), Vec<PodId>>,
    /// Each time that a pod stopped or its replacement started, in order.
    history: Vec<PodId>,
    /// The pods that were a webhook's last ready one, each with its place in the history.
    webhook_outages: BTreeMap<PodId, usize>,
    /// The ready pods on other nodes that were preempted.
    bystanders: Vec<PodId>,
}

impl Journal {
    pub fn list(&mut self, world: &World, pods: &[PodId], node: NodeId) {
        for &pod in pods {
            self.listed.entry((node, world.pods[pod].group)).or_default().push(pod);
        }
    }

    pub fn record(&mut self, pod: PodId) {
        self.history.push(pod);
    }

    pub fn record_webhook_outage(&mut self, pod: PodId) {
        self.webhook_outages.insert(pod, self.history.len());
        self.record(pod);
    }

    pub fn record_bystander(&mut self, pod: PodId) {
        self.bystanders.push(pod);
    }

    /// If the pod takes a webhook down, the workloads that had finished moving by then.
    fn workloads_before(&self, world: &World, pod: PodId) -> Vec<WorkloadId> {
        let Some(&outage) = self.webhook_outages.get(&pod) else { return Vec::new() };
        let workloads = |pods: &[PodId]| -> BTreeSet<&WorkloadId> {
            pods.iter().map(|&pod| &world.group_of(pod).id).collect()
        };
        let (before, after) = self.history.split_at(outage);
        workloads(before).difference(&workloads(after)).map(|&id| id.clone()).collect()
    }
}

impl Drain<'_, '_> {
    pub(super) fn write_plan(&mut self) {
        let world = self.simulation.world;
        // Pods are deleted one at a time, also where their budget covers several workloads.
        let mut deleting: Vec<WorkloadId> = Vec::new();
        for ((node, group), pods) in std::mem::take(&mut self.journal.listed) {
            if let Some(reason) = pods.iter().find_map(|&pod| self.too_slow(pod)) {
                self.report(node, reason);
            }
            let id = &world.groups[group].id;
            let planned: Vec<_> = pods.iter().map(|&pod| self.planned_pod(pod)).collect();
            let mut plan = self.workload_plan(node, &pods, &planned);
            if planned.iter().any(|pod| pod.action == Action::Delete) {
                plan.follows.extend(deleting.iter().cloned());
                deleting.push(id.clone());
            }
            if let Some(forecast) = self.forecasts.get_mut(&node) {
                forecast.plan.extend(planned);
                forecast.workloads.insert(id.clone(), plan);
            }
        }
    }

    /// Of another drainer's plan, only the hand-over webhook's part is known.
    pub(super) fn list_hand_overs(&mut self) {
        for ((node, _), pods) in std::mem::take(&mut self.journal.listed) {
            let planned = pods.into_iter().map(|pod| self.planned_pod(pod));
            let needed =
                planned.filter(|it| it.action == Action::HandOver || it.left_alone.is_some());
            let needed =
                Vec::from_iter(needed.map(|it| PlannedPod { empty_dirs: Vec::new(), ..it }));
            if let Some(forecast) = self.forecasts.get_mut(&node) {
                forecast.plan.extend(needed);
            }
        }
    }

    fn planned_pod(&self, pod: PodId) -> PlannedPod {
        let original = &self.simulation.world.pods[pod];
        let (action, left_alone) = self.action_for(pod);
        PlannedPod {
            pod: original.object.meta.id.clone(),
            workload: self.simulation.world.group_of(pod).id.clone(),
            action,
            left_alone,
            lacks_readiness_probe: action == Action::HandOver
                && !original.object.spec.delays_readiness,
            empty_dirs: original.object.spec.empty_dirs().map(String::from).collect(),
        }
    }

    /// `pods` are one workload's on the node.
    fn workload_plan(&self, node: NodeId, pods: &[PodId], planned: &[PlannedPod]) -> WorkloadPlan {
        let (world, group) = (self.simulation.world, self.simulation.world.group_of(pods[0]));
        let reasons = self.forecasts.get(&node).into_iter().flat_map(|forecast| &forecast.reasons);
        let codes: Vec<_> = reasons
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
            moves_unready_pods: pods.iter().any(is_unready),
            is_below_strength: group.missing() > 0 || group.pods.iter().any(is_unready),
            foresees_return: codes.contains(&Code::ReturnsToNode),
            follows: pods
                .iter()
                .flat_map(|&pod| self.journal.workloads_before(world, pod))
                .collect(),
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
                && original.is_replaced_for_good()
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
        pods.iter().chain(&self.journal.bystanders).filter(is_lost).count() + owed
    }
}
