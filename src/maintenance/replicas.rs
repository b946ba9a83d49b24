//! A workload's pods on all nodes, as they are now.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use kube::api::ListParams;
use serde::Deserialize;

use super::api::{Cluster, StoredPod, unless_unreadable};
use super::owners::Owners;
use crate::evacuation::Readiness;
use crate::inventory::WorkloadId;
use crate::live::ApiError;
use crate::model::{Kind, ObjectId, Phase, Selector, TEMPLATE_HASH_LABEL, Workload};
use crate::policy::Policy;
use crate::text::clip;

/// Of a message that is quoted from a pod's status.
const QUOTE_CHARS: usize = 300;
/// A pod that runs unready for this long, beyond twice its siblings' time, is taken to be broken.
const START_UP_MARGIN: Duration = Duration::from_secs(60);

pub struct Replicas {
    /// Finished and terminating ones too. By name.
    pub pods: Vec<StoredPod>,
    /// Other workloads' pods under the same budgets.
    pub neighbours: Vec<StoredPod>,
    /// Its inventory also has the namespace's budgets.
    pub owners: Owners,
    /// How many pods it should have. None if that is not known.
    pub size: Option<u32>,
    pub now: SystemTime,
    min_ready: Duration,
    /// By uid.
    pub(super) neighbours_min_ready: HashMap<String, Duration>,
    ready_timeout: Duration,
}

impl Cluster {
    pub(super) async fn replicas(
        &self,
        workload: &WorkloadId,
        ready_timeout: Duration,
    ) -> Result<Replicas, ApiError> {
        let (namespace, mut owners) = (Some(workload.namespace.as_str()), Owners::default());
        let (size, selector) = self.read_controller(workload, &mut owners).await?;
        for budget in self.objects(Kind::BUDGET, namespace, ListParams::default()).await? {
            owners.inventory.insert(budget);
        }
        let candidates = match workload.object_id().filter(|id| id.kind == Kind::POD) {
            Some(itself) => Vec::from_iter(self.workload(&itself).await?),
            None => self.pods_matching(namespace, &selector).await?,
        };
        owners.read_above(self, &Vec::from_iter(&candidates)).await?;
        let (pods, others): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|pod| owners.workload_of(pod) == *workload || is_named_after(pod, workload));
        let min_ready = pods.iter().map(|pod| owners.min_ready_of(pod)).max().unwrap_or_default();
        let mut replicas = Replicas {
            pods,
            neighbours: Vec::new(),
            owners,
            size,
            now: self.now().await?,
            min_ready,
            neighbours_min_ready: HashMap::default(),
            ready_timeout,
        };
        let was_listed = Some(&selector).filter(|_| workload.kind != Some(Kind::POD));
        replicas.read_neighbours(self, was_listed, others).await?;
        Ok(replicas)
    }

    /// Returns its size, and a selector that at least its pods match.
    async fn read_controller(
        &self,
        workload: &WorkloadId,
        owners: &mut Owners,
    ) -> Result<(Option<u32>, Selector), ApiError> {
        let Some(id) = workload.object_id().filter(|id| id.kind != Kind::POD) else {
            return Ok((None, Selector::default()));
        };
        let Some(found) = unless_unreadable(self.workload(&id).await.map(Some))? else {
            return Ok((None, Selector::default()));
        };
        // A custom resource's `selector` can mean anything.
        let selector = found.as_ref().filter(|_| id.kind.declaration().is_none());
        let selector = selector.and_then(|it| Selector::deserialize(&it.spec["selector"]).ok());
        // A released pod has lost its hash.
        let without_hash = selector
            .iter()
            .flat_map(Selector::requirements)
            .filter(|it| it.key != TEMPLATE_HASH_LABEL);
        let living = found.as_ref().filter(|found| !found.model.meta.is_terminating);
        let size = match living {
            _ if !id.kind.has_replicas() => None,
            Some(controller) => Some(controller.model.replicas),
            None if id.kind == Kind::DEPLOYMENT => Some(self.size_of_orphans(&id).await?),
            None => Some(0),
        };
        found.into_iter().for_each(|controller| owners.add(controller));
        Ok((size, without_hash.cloned().collect()))
    }

    /// After `kubectl delete --cascade=orphan`, a Deployment's ReplicaSets go on without it.
    async fn size_of_orphans(&self, deployment: &ObjectId) -> Result<u32, ApiError> {
        let namespace = Some(deployment.namespace.as_str());
        let all = self.workloads(Kind::REPLICA_SET, namespace, ListParams::default()).await?;
        let is_orphan = |set: &&Workload| {
            let hash = set.pod_labels().value(TEMPLATE_HASH_LABEL).unwrap_or_default();
            !set.meta.is_terminating && set.meta.id.name == format!("{}-{hash}", deployment.name)
        };
        Ok(all.iter().map(|set| &*set.model).filter(is_orphan).map(|set| set.replicas).sum())
    }
}

/// Whether the pod itself names this Deployment, which may have left its ReplicaSet since.
fn is_named_after(pod: &StoredPod, workload: &WorkloadId) -> bool {
    let meta = &pod.model.meta;
    let named = match meta.released_from() {
        Some([_, deployment]) => Some(deployment),
        None => (meta.presumed_grandparent())
            .map(|(kind, name)| ObjectId::new(kind, &meta.id.namespace, name)),
    };
    named.is_some() && named == workload.object_id()
}

impl Replicas {
    pub fn find(&self, uid: &str) -> Option<&StoredPod> {
        self.pods.iter().find(|pod| pod.uid() == uid)
    }

    pub fn readiness(&self, pod: &StoredPod) -> Readiness {
        let min_ready = self.neighbours_min_ready.get(pod.uid()).unwrap_or(&self.min_ready);
        let own = pod.readiness(*min_ready, self.now);
        // A pod of a LeaderWorkerSet serves only while its whole group does.
        let Some(group) = pod.model.meta.pod_group() else { return own };
        let mates = self.active().filter(|other| other.model.meta.pod_group() == Some(group));
        let is_whole = count(mates.filter(|mate| mate.model.is_ready)) >= group.size;
        if is_whole { own } else { own.min(Readiness::Unready) }
    }

    /// How many pods must be available for it to serve.
    pub fn needed(&self, policy: &Policy) -> u32 {
        let size = self.size.unwrap_or_else(|| count(self.pods.iter()));
        self.pods.first().map_or(1, |pod| {
            let subject = self.owners.view(pod).subject_of(&pod.model.meta, pod.model.pod_labels());
            policy.pods_needed(&subject, size)
        })
    }

    fn active(&self) -> impl Iterator<Item = &StoredPod> + Clone {
        self.pods.iter().filter(|pod| pod.model.is_active_pod())
    }

    /// The active pods that its controllers count, which released ones are not.
    pub fn owned(&self) -> impl Iterator<Item = &StoredPod> + Clone {
        self.active().filter(|pod| !pod.model.meta.is_released())
    }

    pub fn count_available<'p>(&self, pods: impl Iterator<Item = &'p StoredPod>) -> u32 {
        count(pods.filter(|pod| self.readiness(pod) == Readiness::Available))
    }

    pub fn owned_available(&self) -> u32 {
        self.count_available(self.owned())
    }

    /// How far it is from having `goal` available pods, unless it is scaled below that.
    pub fn missing(&self, goal: u32) -> u32 {
        self.attainable(goal).saturating_sub(self.owned_available())
    }

    fn attainable(&self, goal: u32) -> u32 {
        goal.min(self.size.unwrap_or(goal))
    }

    /// "0 of 1 available: web-1 is in ImagePullBackOff".
    pub fn describe_shortfall(&self, goal: u32) -> String {
        let unavailable = self.owned().filter(|pod| self.readiness(pod) != Readiness::Available);
        let newest = unavailable.max_by_key(|pod| &pod.metadata.creation_timestamp);
        let trouble =
            newest.map(StoredPod::trouble).or_else(|| self.creation_failure().map(String::from));
        let trouble = trouble.map(|text| format!(": {}", clip(&text, QUOTE_CHARS)));
        let (available, goal) = (self.owned_available(), self.attainable(goal));
        format!("{available} of {goal} available{}", trouble.unwrap_or_default())
    }

    fn creation_failure(&self) -> Option<&str> {
        let mut controllers = self.owners.inventory.objects().filter_map(|it| it.as_workload());
        controllers.find_map(|controller| controller.creation_failure.as_deref())
    }

    /// Whether some of the `goal` pods have yet to get a node, and none has failed to.
    pub fn is_looking_for_room(&self, goal: u32) -> bool {
        let placed = count(self.owned().filter(|pod| pod.node_name().is_some()));
        placed < self.attainable(goal) && !self.is_short_of_room()
    }

    pub fn is_short_of_room(&self) -> bool {
        self.owned().any(StoredPod::is_unschedulable) || self.creation_failure().is_some()
    }

    /// How many pods its controllers are about to delete, as after a scale-down or in a rollout.
    pub fn surplus(&self) -> u32 {
        let mut held: BTreeMap<ObjectId, u32> = BTreeMap::new();
        for creator in self.owned().filter_map(|pod| pod.model.meta.creator()) {
            *held.entry(creator).or_default() += 1;
        }
        let excess =
            held.iter().filter(|(id, _)| id.kind.has_replicas()).filter_map(|(id, held)| {
                Some(held.saturating_sub(self.owners.get(id)?.model.replicas))
            });
        let beyond_size = self.owned_available().saturating_sub(self.size.unwrap_or(u32::MAX));
        beyond_size.max(excess.sum())
    }

    /// Whether the pod, or its replacement, can be expected to be available soon.
    pub fn is_starting(&self, pod: &StoredPod) -> bool {
        if !pod.model.is_active_pod() || !pod.gets_replacement() {
            return pod.is_making_way(self.now);
        }
        let allowed = if pod.model.phase == Phase::Pending {
            self.ready_timeout
        } else {
            let slowest = self.pods.iter().filter_map(|pod| pod.model.start_seconds).max();
            let usual = Duration::from_secs(slowest.unwrap_or(0).into());
            self.ready_timeout.min(START_UP_MARGIN + 2 * usual)
        };
        match self.readiness(pod) {
            Readiness::Ready => true,
            Readiness::Unready => !pod.is_failing() && pod.time_in_start_up(self.now) < allowed,
            Readiness::Available | Readiness::Finished => false,
        }
    }

    /// Its own, or a neighbour.
    pub fn starting_pod(&self) -> Option<&StoredPod> {
        self.pods.iter().chain(&self.neighbours).find(|pod| self.is_starting(pod))
    }
}

pub fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}
