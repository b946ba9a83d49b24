//! Allows the evictions that plainly need no hand-over, with no write and at most one call.

use std::sync::Arc;
use std::time::Duration;

use super::{EvictionHolder, is_of_concern, node_of};
use crate::evacuation::{Readiness, consent_of};
use crate::inventory::Inventory;
use crate::live::ApiError;
use crate::maintenance::api::StoredPod;
use crate::model::{Kind, Object, ObjectId, Requirement, SelectorOperator, Workload};
use crate::policy::Policy;

/// The API server cuts a generated name to this, before it adds the random part.
const GENERATED_PREFIX: usize = 58;

impl EvictionHolder {
    pub(super) async fn is_plainly_safe(
        &self,
        id: &ObjectId,
        policy: &Policy,
    ) -> Result<bool, ApiError> {
        let Some(known) = self.known(&id.namespace) else { return Ok(false) };
        match opted_in_namesakes(&known, id, policy)[..] {
            [] => Ok(true),
            [deployment] => self.has_staying_siblings(&known, id, deployment, policy).await,
            _ => Ok(false),
        }
    }

    /// A watch shows cordons in their order. If it shows the pod's node as leaving and a sibling's as
    /// staying, any review of that sibling knows that this pod is leaving, and does not count on it.
    async fn has_staying_siblings(
        &self,
        known: &Inventory,
        id: &ObjectId,
        deployment: &Workload,
        policy: &Policy,
    ) -> Result<bool, ApiError> {
        let is_label = |(key, value): (&str, &_)| {
            Requirement::one(key, SelectorOperator::In, AsRef::<str>::as_ref(value))
        };
        let selector = deployment.pod_labels().iter().map(is_label).collect();
        let mut pods = self.cluster.pods_matching(Some(&id.namespace), &selector).await?;
        pods.retain(|pod| pod.model.is_active_pod());
        if pods.iter().any(|pod| pod.is_in_hand_over() || pod.is_claimed()) {
            return Ok(false);
        }
        let owner = Some((Kind::DEPLOYMENT, deployment.meta.id.name.as_str()));
        pods.retain(|pod| pod.model.meta.presumed_grandparent() == owner);
        let Some(pod) = pods.iter().find(|pod| pod.model.meta.id == *id) else { return Ok(false) };
        let now = self.cluster.now().await?;
        let min_ready = Duration::from_secs(deployment.min_ready_seconds.into());
        let is_leaving = |pod: &StoredPod| node_of(known, pod).map(|node| pod.is_barred_from(node));
        let stays = |pod: &&StoredPod| {
            is_leaving(pod) == Some(false) && pod.readiness(min_ready, now) == Readiness::Available
        };
        // Its controllers may be about to delete that many.
        let surplus = pods.len().saturating_sub(deployment.replicas as usize);
        let view = known.view(&id.namespace);
        let subject = view.subject_of(&pod.model.meta, pod.model.pod_labels());
        let needed = policy.pods_needed(&subject, deployment.replicas) as usize;
        let mut budgets = view.each_budget_matching(&pod.model);
        Ok(is_leaving(pod) == Some(true)
            && pods.iter().filter(stays).count() >= surplus + needed
            && budgets.all(|budget| budget.observed.is_some_and(|observed| observed.allowed > 0)))
    }
}

/// The Deployments that have opted in, and that could have made a pod of this name.
fn opted_in_namesakes<'a>(
    known: &'a Inventory,
    pod: &ObjectId,
    policy: &Policy,
) -> Vec<&'a Arc<Workload>> {
    let all = known.with_prefix(ObjectId::new(Kind::DEPLOYMENT, &pod.namespace, ""));
    let is_namesake = |deployment: &&Arc<Workload>| {
        let name = &deployment.meta.id.name;
        pod.name.starts_with(name.get(..GENERATED_PREFIX).unwrap_or(name))
    };
    let has_opted_in = |deployment: &&Arc<Workload>| {
        is_of_concern(&consent_of(known.view(&pod.namespace), policy, deployment))
    };
    all.filter_map(Object::as_workload).filter(is_namesake).filter(has_opted_in).collect()
}
