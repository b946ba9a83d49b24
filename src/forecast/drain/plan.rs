//! The plan that `drainable drain` follows, written from one simulated drain.

use std::collections::{BTreeMap, BTreeSet};

use super::Drain;
use crate::forecast::Step;
use crate::forecast::world::World;
use crate::scheduling::{NodeId, PodId};

#[derive(Default)]
pub struct Journal {
    /// The pods to evict, each with its node.
    listed: Vec<(PodId, NodeId)>,
    /// Each time that a pod stopped or its replacement started, in order.
    history: Vec<PodId>,
    /// The pods that were a webhook's last ready one, each with its place in the history.
    webhook_outages: BTreeMap<PodId, usize>,
    /// The ready pods on other nodes that were preempted.
    bystanders: Vec<PodId>,
}

impl Journal {
    pub fn list(&mut self, pods: &[PodId], node: NodeId) {
        self.listed.extend(pods.iter().map(|&pod| (pod, node)));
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
    fn workloads_before(&self, world: &World, pod: PodId) -> Vec<String> {
        let Some(&outage) = self.webhook_outages.get(&pod) else { return Vec::new() };
        let workloads = |pods: &[PodId]| -> BTreeSet<&String> {
            pods.iter().map(|&pod| &world.group_of(pod).name).collect()
        };
        let (before, after) = self.history.split_at(outage);
        workloads(before).difference(&workloads(after)).map(|&name| name.clone()).collect()
    }
}

impl Drain<'_, '_> {
    pub(super) fn write_plan(&mut self) {
        let world = self.simulation.world;
        for &(pod, node) in &self.journal.listed {
            let action = self.action_for(pod);
            let stranded_elsewhere = self.count_stranded_bystanders(pod);
            let Some(forecast) = self.forecasts.get_mut(&node) else { continue };
            let workload = world.group_of(pod).name.clone();
            let reasons = forecast.reasons.iter().filter(|reason| reason.workload == workload);
            forecast.plan.push(Step {
                pod: world.pods[pod].object.meta.id.clone(),
                codes: reasons.map(|reason| reason.code).collect(),
                workload,
                action,
                is_stranded: self.stopped.contains(&pod) && !self.simulation.is_ready[pod],
                stranded_elsewhere,
                follows: self.journal.workloads_before(world, pod),
            });
        }
    }

    /// Among the pods of the same workload.
    fn count_stranded_bystanders(&self, pod: PodId) -> usize {
        let pods = &self.simulation.world.pods;
        let siblings =
            self.journal.bystanders.iter().filter(|&&it| pods[it].group == pods[pod].group);
        siblings.filter(|&&sibling| !self.simulation.is_ready[sibling]).count()
    }
}
