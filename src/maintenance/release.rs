//! Taking a pod from its ReplicaSet, and giving it back. Each is one write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{CallError, Cluster, Pod, Stored, Write};
use crate::forecast::{LeftAlone, check_consent};
use crate::model::{Kind, RELEASED_LABEL, TEMPLATE_HASH_LABEL, Workload};

const ANNOTATION: &str = "drainable.io/release";
/// Of this mark and of a node's. Every later release has to read it.
pub const MARK_VERSION: u32 = 1;

/// The mark on a released pod.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    version: u32,
    pub deployment: String,
    pub replica_set: OwnerReference,
    pod_template_hash: String,
    /// How many ready pods the Deployment needs, without this one, before this one may go.
    pub ready_needed: u32,
}

pub fn parse_mark<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mark: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if mark["version"] != MARK_VERSION {
        return Err(format!(
            "its version is {}, and this release reads {MARK_VERSION}",
            mark["version"]
        ));
    }
    T::deserialize(mark).map_err(|error| error.to_string())
}

impl Release {
    pub fn of(pod: &Pod) -> Result<Self, CallError> {
        let mark = pod.annotation(ANNOTATION).ok_or_else(|| "it is missing".to_owned());
        mark.and_then(parse_mark).map_err(|cause| {
            let what = format!("read the annotation {ANNOTATION} of {}", pod.name());
            CallError::lasting(
                &what,
                format!("{cause}. Delete that pod once its replacement is ready"),
            )
        })
    }
}

impl Cluster {
    /// Reads it afresh, since the owners may have changed their minds after the plan was made. True
    /// means that they have opted in, and false that they have not objected.
    pub(super) async fn consent(
        &self,
        deployment: &Stored<Workload>,
        pod: &Pod,
    ) -> Result<Result<bool, LeftAlone>, CallError> {
        let surroundings = self.surroundings(&pod.model.meta.id.namespace).await?;
        Ok(check_consent(&surroundings, &deployment.model, &pod.model))
    }

    /// Returns false if the pod has changed since it was read.
    ///
    /// The Deployment becomes the pod's controller, which it never acts on. That has the pod collected
    /// if the Deployment is deleted, keeps other ReplicaSets from adopting it, and lets a
    /// `kubectl drain` without `--force` evict it.
    pub(super) async fn release(
        &self,
        pod: &Pod,
        deployment: &Stored<Workload>,
        ready_needed: u32,
        write: Write,
    ) -> Result<bool, CallError> {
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
            "labels": {TEMPLATE_HASH_LABEL: null, RELEASED_LABEL: "true"},
            "annotations": {ANNOTATION: json!(mark).to_string()},
        }});
        let controller = OwnerReference {
            api_version: "apps/v1".to_owned(),
            kind: Kind::DEPLOYMENT.name().to_owned(),
            name: mark.deployment,
            uid: deployment.uid().to_owned(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        self.change_controller(pod, &controller, changes, write).await
    }

    /// Returns false if the pod has changed since it was read. If its ReplicaSet is gone, Kubernetes
    /// collects it, as it would have without the hand-over.
    pub(super) async fn give_back(&self, pod: &Pod) -> Result<bool, CallError> {
        let Release { replica_set, pod_template_hash, .. } = Release::of(pod)?;
        let changes = json!({"metadata": {
            "labels": {TEMPLATE_HASH_LABEL: pod_template_hash, RELEASED_LABEL: null},
            "annotations": {ANNOTATION: null},
        }});
        self.change_controller(pod, &replica_set, changes, Write::Stored).await
    }

    /// OpenShift lets only those who may delete a pod change its owners. There the other changes are
    /// made alone, and the ReplicaSet lets go of the pod or adopts it by itself.
    async fn change_controller(
        &self,
        pod: &Pod,
        controller: &OwnerReference,
        changes: Value,
        write: Write,
    ) -> Result<bool, CallError> {
        let others = pod
            .metadata
            .owner_references
            .iter()
            .flatten()
            .filter(|owner| owner.controller != Some(true));
        let mut with_owners = changes.clone();
        with_owners["metadata"]["ownerReferences"] =
            json!(Vec::from_iter(others.chain([controller])));
        let can_do_without = pod.model.meta.controller_kind() != Some(Kind::DEPLOYMENT);
        match self.patch(Kind::POD, &pod.metadata, with_owners, write).await {
            Err(CallError { code: Some(403), .. }) if can_do_without => {
                self.patch(Kind::POD, &pod.metadata, changes, write).await
            }
            answer => answer,
        }
    }
}
