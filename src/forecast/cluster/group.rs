//! The pods of one workload.

use std::sync::Arc;

use super::World;
use super::time::{ASSUMED_START, Time};
use crate::forecast::question::Drainer;
use crate::inventory::{Owner, WorkloadId};
use crate::model::Workload;
use crate::policy::Operator;
use crate::scheduling::PodId;

pub struct Group<'a> {
    pub id: WorkloadId,
    /// The top of its pods' owner chain, which may be an operator's resource above the workload.
    pub owner: Owner<'a>,
    /// None for an ownerless pod, and where the controller is not among the objects.
    pub workload: Option<&'a Arc<Workload>>,
    pub operator: Option<Operator>,
    /// The numbers of the policy's `operatorStates` that are about its pods.
    pub state_rows: Box<[usize]>,
    pub pods: Vec<PodId>,
    /// How many of them must be ready for it to serve.
    pub needed: u64,
    /// How long its pods took to get ready, where they show it.
    pub start: Option<Time>,
}

impl<'a> Group<'a> {
    /// The group that the pod belongs in, still without pods.
    pub fn of(pod: &'a Arc<Workload>, world: &World<'a>) -> Self {
        let view = world.view_of(pod);
        let (workload, subject) =
            (view.serving_workload_of(pod), view.subject_of(&pod.meta, pod.pod_labels()));
        let is_own_top = pod.meta.is_mirror_pod() || pod.meta.pod_group().is_some();
        let top = view.owners(&pod.meta).last().filter(|_| !is_own_top);
        Self {
            id: workload.into(),
            owner: top.unwrap_or(workload),
            workload: view
                .ancestors(&pod.meta)
                .last()
                .or(workload.object.filter(|_| pod.meta.is_released())),
            operator: world.policy.operator_of(&subject),
            state_rows: world.operators.rows_for(&subject),
            pods: Vec::new(),
            needed: 1,
            start: None,
        }
    }

    /// How long a new pod takes until the drainer counts on it. `drainable drain` waits until it is
    /// available, and a budget only until it is ready.
    pub fn start_time(&self, drainer: Drainer) -> Time {
        let counted = self.workload.filter(|_| drainer == Drainer::Drainable);
        let seconds = counted.map_or(0, |workload| workload.min_ready_seconds.into());
        self.start.unwrap_or(ASSUMED_START) + Time::exactly(seconds)
    }

    /// Only what its pods and its `minReadySeconds` show, with no guess.
    pub fn known_seconds_until_available(&self) -> u64 {
        let min_ready = self.workload.map_or(0, |workload| workload.min_ready_seconds.into());
        self.start.map_or(0, |start| start.expected) + min_ready
    }

    /// How many of its replicas have no pod.
    pub fn missing(&self) -> u64 {
        let replicated = self.workload.filter(|workload| workload.kind().has_replicas());
        replicated
            .map_or(0, |workload| u64::from(workload.replicas))
            .saturating_sub(self.pods.len() as u64)
    }
}
