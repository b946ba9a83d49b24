//! Pods that never go, though their eviction succeeds. A drainer waits until the object is gone.

use std::sync::Arc;

use super::delays::{WEBHOOK_ADVICE, outage_of, unreachable_node_advice, verdict_if};
use super::outcome::Reason;
use crate::forecast::cluster::{Group, World};
use crate::forecast::question::Verdict::Blocked;
use crate::forecast::question::{Code, Drainer, Question};
use crate::forecast::simulation::Simulation;
use crate::model::{Phase, PodWrite, Workload};
use crate::scheduling::{NodeId, PodId};
use crate::text::listing;

/// The reason, if a webhook that is down keeps the kubelet from deleting the pod. A kubelet keeps
/// trying, so only a webhook that is still down in the end counts.
pub fn undeletable<'a>(simulation: &Simulation<'a>, pod: &'a Arc<Workload>) -> Option<Reason> {
    let webhook = simulation.webhook_stopping(PodWrite::Deletion, pod);
    let webhook = webhook.filter(|_| !pod.meta.is_skipped_by_drains())?;
    let message = format!("its pod stops and cannot be deleted, because {}", outage_of(webhook));
    let group = Group::of(pod, simulation.world);
    Some(group.reason(
        (verdict_if(!webhook.has_match_conditions()), Code::WebhookDown),
        pod,
        message,
        WEBHOOK_ADVICE,
    ))
}

/// `evicted` are the node's pods that are not terminating yet.
pub fn reasons<'a>(
    world: &World<'a>,
    question: &Question,
    node: NodeId,
    evicted: &[PodId],
) -> Vec<Reason> {
    let is_unreachable = world.nodes[node].is_unreachable;
    // Cluster API does not wait for the pods of an unreachable node.
    let is_cluster_api = question.drainer == Drainer::Relist;
    if (is_unreachable && is_cluster_api) || question.flags.skip_wait_for_delete.is_some() {
        return Vec::new();
    }
    let terminating = world.terminating_on.get(&node).into_iter().flatten().copied();
    let pods = terminating.chain(evicted.iter().map(|&pod| world.pods[pod].object));
    let reason = |pod: &'a Arc<Workload>| {
        let (code, message, fix) = if pod.meta.is_held_by_finalizer()
            && question.drainer.awaits_finalizers()
        {
            let finalizers = listing(pod.meta.foreign_finalizers());
            (
                Code::StuckTerminating,
                format!("its pod has stopped, and the drain waits for the finalizer {finalizers}"),
                "mend the controller that owns the finalizer, or remove the finalizer".to_owned(),
            )
        } else if world.nodes[node].keeps_deleted_pods() && pod.phase != Phase::Finished {
            let message = "the node is unreachable, so no kubelet confirms that the pod is gone";
            (Code::NodeUnreachable, message.to_owned(), unreachable_node_advice())
        } else {
            return None;
        };
        Some(Group::of(pod, world).reason((Blocked, code), pod, message, fix))
    };
    pods.filter(|pod| question.flags.selects(pod)).filter_map(reason).collect()
}
