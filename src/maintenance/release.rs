//! Taking a pod from its ReplicaSet, and giving it back. Each is one write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::api::{Cluster, Stored, StoredPod, WriteMode};
use super::hold::HELD_SINCE;
use super::replicas::Replicas;
use super::session::Stop;
use crate::evacuation::Readiness;
use crate::live::ApiError;
use crate::model::{
    Annotations, Kind, MARK_VERSION, OLD_RELEASED_LABEL, RELEASED_HASH, Release,
    TEMPLATE_HASH_LABEL, Workload,
};

impl StoredPod {
    /// None for a pod that is not released.
    pub fn release(&self) -> Result<Option<Release>, Stop> {
        self.model.meta.release().transpose().map_err(|cause| Stop::DamagedMark {
            mark: format!("{} of {}", Annotations::RELEASE, self.name()),
            cause,
            remedy: "Delete that pod once its replacement is ready".to_owned(),
        })
    }
}

impl Replicas {
    /// How many available pods the workload has once `pod` is replaced. None if releasing `pod` would
    /// bring no replacement, as when its ReplicaSet has too many pods already.
    pub fn needed_once_released(&self, pod: &StoredPod) -> Option<u32> {
        let needed =
            self.owned_available() + u32::from(self.readiness(pod) != Readiness::Available);
        self.size.is_none_or(|size| size >= needed).then_some(needed)
    }
}

impl Cluster {
    /// Returns false if the pod has changed since it was read.
    ///
    /// The Deployment becomes the pod's controller, which it never acts on. That has the pod collected
    /// if the Deployment is deleted, keeps other ReplicaSets from adopting it, and lets a
    /// `kubectl drain` without `--force` evict it.
    pub(super) async fn release(
        &self,
        pod: &StoredPod,
        deployment: &Stored<Workload>,
        ready_needed: u32,
        write: WriteMode,
    ) -> Result<bool, ApiError> {
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let replica_set = owners.find(|owner| owner.controller == Some(true));
        let hash = pod.model.meta.labels.value(TEMPLATE_HASH_LABEL);
        let Some((replica_set, hash)) = replica_set.zip(hash) else { return Ok(false) };
        let mark = Release {
            version: MARK_VERSION,
            deployment: deployment.model.meta.id.name.clone(),
            replica_set: replica_set.clone(),
            pod_template_hash: hash.to_owned(),
            ready_needed,
        };
        let changes = json!({"metadata": {
            "labels": {TEMPLATE_HASH_LABEL: RELEASED_HASH},
            // A hand-over gets its full time, whatever its eviction has waited for before.
            "annotations": {Annotations::RELEASE: json!(mark).to_string(), HELD_SINCE: null},
        }});
        let controller = OwnerReference {
            api_version: "apps/v1".to_owned(),
            kind: Kind::DEPLOYMENT.name().to_owned(),
            name: mark.deployment,
            uid: deployment.uid().to_owned(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        self.change_controller(pod, controller, changes, write).await
    }

    /// Returns false if the pod has changed since it was read. If its ReplicaSet is gone, Kubernetes
    /// collects it, as it would have without the hand-over.
    pub(super) async fn give_back(
        &self,
        pod: &StoredPod,
        release: Release,
    ) -> Result<bool, ApiError> {
        let changes = json!({"metadata": {
            "labels": {TEMPLATE_HASH_LABEL: release.pod_template_hash, OLD_RELEASED_LABEL: null},
            "annotations": {Annotations::RELEASE: null},
        }});
        self.change_controller(pod, release.replica_set, changes, WriteMode::Stored).await
    }

    /// Under `OwnerReferencesPermissionEnforcement`, as on OpenShift, `blockOwnerDeletion` takes a
    /// right on the owner, and any change of owners takes the right to delete the pod. Without that
    /// the other changes are made alone, and the ReplicaSet lets go of the pod or adopts it by itself.
    async fn change_controller(
        &self,
        pod: &StoredPod,
        controller: OwnerReference,
        changes: Value,
        write: WriteMode,
    ) -> Result<bool, ApiError> {
        let patch = async |changes| self.patch(Kind::POD, &pod.metadata, changes, write).await;
        let with_controller = |controller: &OwnerReference| {
            let owners = pod.metadata.owner_references.iter().flatten();
            let others = owners.filter(|owner| owner.controller != Some(true));
            let mut changes = changes.clone();
            changes["metadata"]["ownerReferences"] =
                json!(Vec::from_iter(others.chain([controller])));
            changes
        };
        let is_forbidden =
            |answer: &Result<_, ApiError>| answer.as_ref().is_err_and(ApiError::is_forbidden);
        let mut answer = patch(with_controller(&controller)).await;
        if is_forbidden(&answer) && controller.block_owner_deletion.is_some() {
            answer = patch(with_controller(&OwnerReference {
                block_owner_deletion: None,
                ..controller
            }))
            .await;
        }
        if is_forbidden(&answer) && pod.model.meta.controller_kind() != Some(Kind::DEPLOYMENT) {
            answer = patch(changes).await;
        }
        answer
    }
}
