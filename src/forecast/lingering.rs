//! Pods that never go, though their eviction succeeds. A drainer waits until the object is gone.

use std::sync::Arc;

use super::Verdict::Blocked;
use super::delays::{WEBHOOK_ADVICE, outage_of};
use super::simulation::Simulation;
use super::world::{Group, World};
use super::{Code, Drainer, Question, Reason};
use crate::model::{OUT_OF_SERVICE_TAINT, Phase, PodWrite, Workload};
use crate::scheduling::{NodeId, PodId};
use crate::text::listing;

pub fn unreachable_node_advice() -> String {
    format!(
        "bring the node back or, once it is surely off, give it the taint {OUT_OF_SERVICE_TAINT}"
    )
}

pub fn is_held_by_finalizer(pod: &Workload) -> bool {
    pod.meta.awaits_only_finalizers && pod.meta.foreign_finalizers().next().is_some()
}

/// The reason, if a webhook that is down keeps the kubelet from deleting the pod.
pub fn undeletable<'a>(simulation: &Simulation<'a>, pod: &'a Arc<Workload>) -> Option<Reason> {
    let webhook = simulation.webhook_stopping(PodWrite::Deletion, pod)?;
    let message = format!("its pod stops and cannot be deleted, because {}", outage_of(webhook));
    let group = Group::of(pod, simulation.world);
    Some(group.reason((Blocked, Code::WebhookDown), pod, message, WEBHOOK_ADVICE))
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
        let (code, message, fix) = if is_held_by_finalizer(pod) {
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
