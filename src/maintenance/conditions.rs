//! The conditions for a hand-over, read from the cluster as it is now.

use std::sync::Arc;

use futures_util::future::try_join_all;
use kube::api::ListParams;

use super::api::{StoredPod, unless_unreadable};
use super::owners::Owners;
use super::replicas::Replicas;
use super::session::Session;
use crate::evacuation::{
    Consent, HashReaders, LeftAlone, check_consent, check_sharing, consent_of,
};
use crate::inventory::Inventory;
use crate::live::ApiError;
use crate::model::{Kind, ObjectId, Workload};

/// A failed call, or else the answer.
type Checked<T> = Result<Result<T, LeftAlone>, ApiError>;

impl Owners {
    /// By the annotations and the policy alone.
    pub async fn consent(&self, session: &Session<'_>, pod: &StoredPod) -> Checked<Consent> {
        let inventory = self.with_namespace(session, pod).await?;
        let view = inventory.view(&pod.model.meta.id.namespace);
        Ok(self.living_deployment(pod).and_then(|it| consent_of(view, session.policy, it)))
    }

    fn living_deployment(&self, pod: &StoredPod) -> Result<&Arc<Workload>, LeftAlone> {
        let deployment = self.deployment_of(pod).map(|found| &found.model);
        deployment.filter(|found| !found.meta.is_terminating).ok_or(LeftAlone::NotADeployment)
    }

    async fn with_namespace(
        &self,
        session: &Session<'_>,
        pod: &StoredPod,
    ) -> Result<Inventory, ApiError> {
        let id = ObjectId::new(Kind::NAMESPACE, "", &pod.model.meta.id.namespace);
        let mut inventory = self.inventory.clone();
        if let Some(namespace) = unless_unreadable(session.cluster.object(&id).await)? {
            inventory.insert(namespace);
        }
        Ok(inventory)
    }
}

impl Replicas {
    /// The owners may have changed their minds since a plan was made.
    pub async fn check_consent(&self, session: &Session<'_>, pod: &StoredPod) -> Checked<Consent> {
        let inventory = self.owners.with_namespace(session, pod).await?;
        let view = inventory.view(&pod.model.meta.id.namespace);
        let deployment = self.owners.living_deployment(pod);
        Ok(deployment.and_then(|it| check_consent(view, session.policy, it, &pod.model)))
    }

    /// What a plan would have checked, for a hand-over that has none. Whether the replacement finds
    /// room and is admitted shows once it is made.
    pub async fn check_surroundings(&self, session: &Session<'_>, pod: &StoredPod) -> Checked<()> {
        if self.owners.deployment_of(pod).is_some_and(|it| it.model.spec.node_name.is_some()) {
            return Ok(Err(LeftAlone::ReturnsToNode));
        } else if !self.replacement_opens_budget(pod) {
            return Ok(Err(LeftAlone::BudgetStaysShut));
        }
        let (cluster, namespace) = (session.cluster, pod.model.meta.id.namespace.as_str());
        let list = |kind| {
            let scope = Some(namespace).filter(|_| kind != Kind::NETWORK_POLICY);
            cluster.objects(kind, scope, ListParams::default())
        };
        let kinds = HashReaders::SELECTING.into_iter().chain(HashReaders::ADOPTING);
        let mut inventory = Inventory::default();
        let listed = try_join_all(kinds.map(list)).await?;
        listed.into_iter().flatten().for_each(|object| inventory.insert(object));
        for (id, _) in pod.model.claim_ids() {
            cluster.object(&id).await?.into_iter().for_each(|claim| inventory.insert(claim));
        }
        let selection = HashReaders::of(&inventory).check(&pod.model.meta);
        Ok(selection.and_then(|()| check_sharing(&inventory, &pod.model)))
    }
}
