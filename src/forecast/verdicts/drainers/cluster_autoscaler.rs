//! The cluster autoscaler's scale-down with its default flags, from the source of
//! kubernetes-sigs/cluster-autoscaler at 33c3f97bf.

use super::gates::{annotated_node, opted_out, shut_budget};
use crate::forecast::cluster::{Pod, World};
use crate::forecast::question::Verdict::Blocked;
use crate::forecast::question::{Code, is_expendable};
use crate::forecast::simulation::Simulation;
use crate::forecast::verdicts::outcome::Reason;
use crate::model::{Annotations, Node};
use crate::scheduling::{Budgets, PodId};
use crate::text::listing;

pub const NAME: &str = "the cluster autoscaler";
/// It compares only the kind's name.
const KNOWN_CONTROLLERS: [&str; 4] = ["ReplicationController", "ReplicaSet", "StatefulSet", "Job"];

pub const ASSUMPTIONS: [&str; 3] = [
    "the cluster autoscaler has its default flags, which some providers change",
    "it wants each node gone: under half of its cpu and memory are requested, and its group is above its minimum",
    "pods in kube-system are over an hour old",
];

/// It leaves no lasting mark on nodes, and a provider may run it outside the cluster.
pub fn is_present(world: &World) -> bool {
    let is_marked = |node: &Node| {
        node.taints.iter().any(|taint| taint.key.ends_with("ClusterAutoscaler"))
            || node
                .meta
                .annotations
                .keys()
                .any(|key| key.starts_with("cluster-autoscaler.kubernetes.io/"))
    };
    world.nodes.iter().any(|node| is_marked(node))
        || world.groups.iter().any(|group| group.owner.name.contains("cluster-autoscaler"))
}

pub fn node_gate(node: &Node) -> Option<Reason> {
    annotated_node(node, Annotations::SCALE_DOWN_DISABLED, NAME)
}

/// The first rule that answers wins, so the order is that of the source.
pub fn pod_gate(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let Pod { object, budgets, .. } = simulation.world.pods[pod];
    let annotation = |key| object.meta.annotations.get(key).unwrap_or_default();
    let controller = object.meta.controller().map(|owner| &*owner.kind);
    let is_daemon =
        controller == Some("DaemonSet") || annotation(Annotations::DAEMON_SET_POD) == "true";
    if is_expendable(object) || object.meta.is_mirror_pod() || is_daemon {
        return None;
    }
    let opted_out = || Some(opted_out(simulation, pod, Annotations::SAFE_TO_EVICT, NAME));
    match annotation(Annotations::SAFE_TO_EVICT) {
        "true" => return None,
        "on-completion" => return opted_out(),
        _ => {}
    }
    let mark_safe = format!("annotate the pod with {}: \"true\"", Annotations::SAFE_TO_EVICT);
    if controller.is_none_or(|kind| !KNOWN_CONTROLLERS.contains(&kind)) {
        let (code, what) = match controller {
            Some(kind) => (Code::UnknownController, format!("the pods of a {kind}")),
            None => (Code::OwnerlessPod, "a pod with no controller".to_owned()),
        };
        return Some(simulation.reason(
            (Blocked, code),
            pod,
            format!("{NAME} does not move {what}"),
            mark_safe,
        ));
    }
    if object.meta.id.namespace == "kube-system" && budgets == Budgets::None {
        return None;
    }
    if annotation(Annotations::SAFE_TO_EVICT) == "false" {
        return opted_out();
    }
    let safe_volumes: Vec<&str> = annotation(Annotations::SAFE_LOCAL_VOLUMES).split(',').collect();
    let local = listing(
        object.spec.local_volumes.iter().filter(|name| !safe_volumes.contains(&name.as_str())),
    );
    if !local.is_empty() {
        let message = format!("{NAME} does not move a pod with local storage: {local}");
        let fix = format!(
            "list those volumes in the annotation {}, if their data can go",
            Annotations::SAFE_LOCAL_VOLUMES
        );
        return Some(simulation.reason((Blocked, Code::LocalStorage), pod, message, fix));
    }
    let is_shut = simulation.world.budgets_selecting(pod).any(|pdb| simulation.allowance(pdb) == 0);
    is_shut.then(|| shut_budget(simulation, pod, NAME))?
}
