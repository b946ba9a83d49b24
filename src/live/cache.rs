//! What the watches have seen, and whether it can be trusted.

use std::collections::BTreeMap;

use foldhash::HashSet;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use strum::{EnumIter, IntoStaticStr};

use crate::cluster::Cluster;
use crate::model::{Kind, Object, ObjectId};

/// What the admission rules need. Pods are too many, and their workloads speak for them.
pub const CACHED_KINDS: [Kind; 12] = [
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::ReplicaSet,
    Kind::ReplicationController,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
    Kind::DeploymentConfig,
    Kind::PodDisruptionBudget,
    Kind::HorizontalPodAutoscaler,
    Kind::ScaledObject,
    Kind::Namespace,
];

#[derive(Debug, Clone, Copy, Default, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Not listed yet.
    #[default]
    Cold,
    Current,
    /// The cluster does not serve this optional API.
    Absent,
    /// The watch was lost, so changes may have been missed.
    Stale,
    Forbidden,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub state: State,
    /// The last one seen, if it is a number.
    pub resource_version: i64,
}

#[derive(Default)]
pub struct Cache(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    cluster: Cluster,
    progress: BTreeMap<Kind, Progress>,
    is_current: bool,
}

impl Cache {
    /// The objects, and whether every kind is current: one missing autoscaler is enough for a
    /// wrong verdict.
    pub fn read(&self) -> (MappedRwLockReadGuard<'_, Cluster>, bool) {
        let contents = self.0.read();
        let is_current = contents.is_current;
        (RwLockReadGuard::map(contents, |own| &own.cluster), is_current)
    }

    pub fn progress(&self, kind: Kind) -> Progress {
        self.0.read().progress.get(&kind).copied().unwrap_or_default()
    }

    pub(super) fn set_state(&self, kind: Kind, state: State) {
        let mut contents = self.0.write();
        contents.progress.entry(kind).or_default().state = state;
        let is_usable = |own: &Progress| matches!(own.state, State::Current | State::Absent);
        let is_current =
            CACHED_KINDS.iter().all(|kind| contents.progress.get(kind).is_some_and(is_usable));
        let changed = std::mem::replace(&mut contents.is_current, is_current) != is_current;
        drop(contents);
        match (changed, is_current) {
            (true, true) => tracing::info!("the cache is current; cross-object rules are on"),
            (true, false) => {
                tracing::warn!(%kind, "the cache is not current; cross-object rules are silent")
            }
            (false, _) => {}
        }
    }

    pub(super) fn set_version(&self, kind: Kind, version: &str) {
        let version = version.parse().unwrap_or_default();
        self.0.write().progress.entry(kind).or_default().resource_version = version;
    }

    pub(super) fn apply(&self, object: Object) {
        // Old revisions and a CronJob's finished runs pile up, and no admission rule reads them.
        let is_history = object.as_workload().is_some_and(|workload| {
            workload.meta.creator_kind().is_some() && workload.replicas == 0
        });
        if is_history {
            self.remove(object.id());
        } else {
            self.0.write().cluster.insert(object);
        }
    }

    pub(super) fn remove(&self, id: &ObjectId) {
        self.0.write().cluster.remove(id);
    }

    /// Drops the objects of a kind that a fresh list did not have.
    pub(super) fn keep_only(&self, kind: Kind, listed: &HashSet<ObjectId>) {
        let is_gone = |id: &&ObjectId| id.kind == kind && !listed.contains(*id);
        let gone: Vec<_> =
            self.0.read().cluster.objects().map(Object::id).filter(is_gone).cloned().collect();
        gone.iter().for_each(|id| self.remove(id));
    }
}
