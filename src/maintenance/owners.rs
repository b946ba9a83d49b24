//! The controllers above some pods, read so that the one owner chain can be followed through them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::api::ListParams;

use super::api::{Cluster, Stored, StoredPod, unless_unreadable};
use crate::inventory::{Inventory, View, WorkloadId};
use crate::live::ApiError;
use crate::model::{Kind, Meta, Object, ObjectId, Workload};

/// Beyond this many of a kind, one list of the namespace is cheaper than a call for each.
const MOST_READ_BY_NAME: usize = 4;

#[derive(Default)]
pub struct Owners {
    pub inventory: Inventory,
    /// None for one that is gone or cannot be read.
    looked_up: BTreeMap<ObjectId, Option<Stored<Workload>>>,
}

impl Owners {
    pub fn get(&self, id: &ObjectId) -> Option<&Stored<Workload>> {
        self.looked_up.get(id)?.as_ref()
    }

    pub fn view(&self, pod: &StoredPod) -> View<'_> {
        self.inventory.view(&pod.model.meta.id.namespace)
    }

    pub fn workload_of(&self, pod: &StoredPod) -> WorkloadId {
        self.view(pod).serving_workload_of(&pod.model).into()
    }

    pub fn deployment_of(&self, pod: &StoredPod) -> Option<&Stored<Workload>> {
        self.get(&self.view(pod).deployment_of(&pod.model.meta)?.meta.id)
    }

    pub fn min_ready_of(&self, pod: &StoredPod) -> Duration {
        let ancestors = self.view(pod).ancestors(&pod.model.meta);
        let controllers = ancestors.filter_map(|ancestor| self.get(&ancestor.meta.id));
        let seconds = (controllers.chain(self.deployment_of(pod)))
            .filter_map(|controller| controller.spec["minReadySeconds"].as_u64());
        Duration::from_secs(seconds.max().unwrap_or(0))
    }

    pub fn add(&mut self, owner: Stored<Workload>) {
        self.inventory.insert(Object::Workload(owner.model.clone()));
        self.looked_up.insert(owner.model.meta.id.clone(), Some(owner));
    }

    /// Reads the chains above the pods, as far as they are not known yet.
    pub async fn read_above(
        &mut self,
        cluster: &Cluster,
        pods: &[&StoredPod],
    ) -> Result<(), ApiError> {
        loop {
            let known = self.looked_up.values().flatten();
            let metas = pods.iter().copied().chain(known).map(|object| &object.model.meta);
            let mut wanted: BTreeMap<_, BTreeSet<ObjectId>> = BTreeMap::new();
            for id in metas.flat_map(named_by).filter(|id| !self.looked_up.contains_key(id)) {
                wanted.entry((id.kind, id.namespace.clone())).or_default().insert(id);
            }
            if wanted.is_empty() {
                return Ok(());
            }
            for ((kind, namespace), ids) in wanted {
                let found = read(cluster, kind, &namespace, &ids).await;
                // Without these a pod that can be handed over would be taken for one that cannot.
                let is_needed = [Kind::DEPLOYMENT, Kind::REPLICA_SET].contains(&kind);
                let found = if is_needed { found? } else { unless_unreadable(found)? };
                self.looked_up.extend(ids.into_iter().map(|id| (id, None)));
                found.into_iter().for_each(|owner| self.add(owner));
            }
        }
    }
}

fn named_by(meta: &Meta) -> impl Iterator<Item = ObjectId> + use<> {
    meta.creator().into_iter().chain(meta.released_from().into_iter().flatten())
}

async fn read(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    ids: &BTreeSet<ObjectId>,
) -> Result<Vec<Stored<Workload>>, ApiError> {
    let mut found = Vec::new();
    if ids.len() > MOST_READ_BY_NAME {
        found = cluster.workloads(kind, Some(namespace), ListParams::default()).await?;
        found.retain(|owner| ids.contains(&owner.model.meta.id));
    } else {
        for id in ids {
            found.extend(cluster.workload(id).await?);
        }
    }
    Ok(found)
}
