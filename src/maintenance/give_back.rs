//! What a ReplicaSet does when it gets a released pod back.

use std::cmp::Reverse;
use std::time::Duration;

use super::api::{Stored, StoredPod};
use super::replicas::{Replicas, count};
use crate::evacuation::Released;
use crate::model::{Kind, ObjectId, Phase, Release, Workload};

/// A Deployment's controller takes a few passes to scale its ReplicaSets after each change.
const ROLLOUT_REACTION: Duration = Duration::from_secs(5);

impl Replicas {
    pub fn released(&self, pod: &StoredPod, release: &Release) -> Released {
        Released {
            victim: self.victim(pod, release).map(|victim| self.readiness(victim)),
            is_scaled_down: self.size.is_some_and(|size| size < release.ready_needed)
                && self.missing(release.ready_needed) == 0,
            is_rolling: self
                .owners
                .deployment_of(pod)
                .is_some_and(|it| self.is_rolling(it, release)),
        }
    }

    /// None if it is gone or going.
    pub fn replica_set_of(&self, pod: &StoredPod, release: &Release) -> Option<&Stored<Workload>> {
        let namespace = &pod.model.meta.id.namespace;
        let id = ObjectId::new(Kind::REPLICA_SET, namespace, &release.replica_set.name);
        self.owners.get(&id).filter(|set| !set.model.meta.is_terminating)
    }

    /// The pod that the ReplicaSet would delete. It takes one that has got least far, and of those
    /// it can be made to take the newest, which is the replacement.
    pub fn victim<'a>(&'a self, pod: &'a StoredPod, release: &Release) -> Option<&'a StoredPod> {
        let Some(set) = self.replica_set_of(pod, release) else { return Some(pod) };
        let held =
            self.owned().filter(|it| it.model.meta.creator().as_ref() == Some(&set.model.meta.id));
        if set.model.replicas == 0 {
            return Some(pod);
        } else if count(held.clone()) < set.model.replicas {
            return None;
        }
        held.chain([pod]).min_by_key(|it| {
            let progress =
                (it.node_name().is_some(), it.model.phase != Phase::Pending, it.model.is_ready);
            (progress, Reverse(&it.metadata.creation_timestamp), it.node_name() == pod.node_name())
        })
    }

    /// Whether its template may have changed since the release, and its controller may not have
    /// finished acting on that.
    fn is_rolling(&self, deployment: &Stored<Workload>, release: &Release) -> bool {
        let status = &deployment.status;
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let progress = conditions.find(|condition| condition["type"] == "Progressing");
        let updated =
            progress.and_then(|it| humantime::parse_rfc3339(it["lastUpdateTime"].as_str()?).ok());
        let has_just_moved = updated.is_some_and(|time| time + ROLLOUT_REACTION > self.now);
        let revision = |object: &Stored<Workload>| {
            object.annotation("deployment.kubernetes.io/revision").map(String::from)
        };
        let namespace = &deployment.model.meta.id.namespace;
        let set = self.owners.get(&ObjectId::new(
            Kind::REPLICA_SET,
            namespace,
            &release.replica_set.name,
        ));
        let is_outgoing = set.is_none_or(|set| revision(set) != revision(deployment));
        status["observedGeneration"].as_i64() != deployment.metadata.generation
            || (is_outgoing && has_just_moved)
    }
}
