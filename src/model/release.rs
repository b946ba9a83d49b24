//! The marks on a pod that a hand-over has taken from its ReplicaSet.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Annotations, Kind, Labels, Meta, ObjectId, TEMPLATE_HASH_LABEL};

/// A released pod's `pod-template-hash`. Cilium leaves that label out of a pod's identity, and would
/// count a label of our own.
pub const RELEASED_HASH: &str = "released";
/// What 0.2.0 gave a released pod in place of its hash.
pub const OLD_RELEASED_LABEL: &str = "drainable.io/released";
/// Of the marks on pods and nodes. Every later release has to read it.
pub const MARK_VERSION: u32 = 1;

/// The value of the annotation `drainable.io/release`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub version: u32,
    pub deployment: String,
    pub replica_set: OwnerReference,
    pub pod_template_hash: String,
    /// How many available pods the Deployment needs, without this one, before this one may go.
    pub ready_needed: u32,
}

pub fn parse_mark<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mark: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if mark["version"] != MARK_VERSION {
        let version = &mark["version"];
        return Err(format!("its version is {version}, and this release reads {MARK_VERSION}"));
    }
    T::deserialize(mark).map_err(|error| error.to_string())
}

impl Meta {
    /// Whether it is a Pod whose replacement has been made already.
    pub fn is_released(&self) -> bool {
        self.id.kind == Kind::POD
            && (self.labels.value(TEMPLATE_HASH_LABEL) == Some(RELEASED_HASH)
                || self.labels.get(OLD_RELEASED_LABEL).is_some())
    }

    /// None for a pod that is not released. The error says what is wrong with the annotation.
    pub fn release(&self) -> Option<Result<Release, String>> {
        let read =
            || parse_mark(self.annotations.get(Annotations::RELEASE).ok_or("it is missing")?);
        self.is_released().then(read)
    }

    /// The ReplicaSet and the Deployment from which it was released.
    pub fn released_from(&self) -> Option<[ObjectId; 2]> {
        let Release { replica_set, deployment, .. } = self.release()?.ok()?;
        let id = |kind, name| ObjectId::new(kind, &self.id.namespace, name);
        Some([id(Kind::REPLICA_SET, &replica_set.name), id(Kind::DEPLOYMENT, &deployment)])
    }

    pub fn labels_before_release(&self) -> Labels {
        let mut labels = self.labels.clone();
        if let Some(Ok(release)) = self.release() {
            labels.set(TEMPLATE_HASH_LABEL, release.pod_template_hash);
        }
        labels
    }

    pub fn labels_once_released(&self) -> Labels {
        let mut labels = self.labels.clone();
        labels.set(TEMPLATE_HASH_LABEL, RELEASED_HASH.to_owned());
        labels
    }
}
