//! The words for what both autoscalers check.

use crate::fix::{Edit, Fix, Remedy};
use crate::forecast::question::Code;
use crate::forecast::question::Verdict::Blocked;
use crate::forecast::simulation::Simulation;
use crate::forecast::verdicts::outcome::Reason;
use crate::forecast::verdicts::refusals;
use crate::model::{Annotations, Node};
use crate::scheduling::PodId;

pub fn held_node(node: &Node, message: String, fix: impl Into<Fix>) -> Reason {
    Reason::about(&node.meta.id, (Blocked, Code::NodeHeld), message, fix)
}

pub fn annotated_node(node: &Node, key: &str, autoscaler: &str) -> Option<Reason> {
    let message = format!("its annotation {key} keeps {autoscaler} from removing it");
    (node.meta.annotations.get(key) == Some("true"))
        .then(|| held_node(node, message, "remove the annotation"))
}

pub fn opted_out(simulation: &Simulation, pod: PodId, key: &str, autoscaler: &str) -> Reason {
    let value = simulation.world.pods[pod].object.meta.annotations.get(key).unwrap_or_default();
    let message =
        format!("the annotation {key}: {value} keeps {autoscaler} from removing its node");
    let workload = simulation
        .world
        .group_of(pod)
        .workload
        .filter(|workload| workload.pod_annotations().get(key).is_some());
    let removal = workload.and_then(|workload| {
        let path = workload.pod_path(&Annotations::path(key))?;
        Some(Remedy::edit(&workload.meta, Edit::Remove { path, description: "the annotation" }))
    });
    simulation.reason(
        (Blocked, Code::OptedOut),
        pod,
        message,
        removal.unwrap_or_else(|| "remove the annotation".into()),
    )
}

/// An autoscaler reads budgets before it taints, and so no operator learns that it should open one.
pub fn shut_budget(simulation: &Simulation, pod: PodId, autoscaler: &str) -> Option<Reason> {
    let mut reason = refusals::explain(simulation, pod, &Default::default())?;
    if reason.code == Code::OperatorBudget {
        reason.message = format!(
            "its operator opens its budget only on a tainted node, and {autoscaler} does not taint while it is shut"
        );
        reason.fix = "cordon the node first".into();
    }
    Some(reason)
}
