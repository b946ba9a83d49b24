//! What keeps each drainer from beginning with a node, or from evicting a pod.

mod cluster_autoscaler;
mod gates;
mod karpenter;

use super::outcome::Reason;
use super::reasons;
use crate::forecast::cluster::World;
use crate::forecast::question::Verdict::Blocked;
use crate::forecast::question::{CLUSTER_API_LABEL, Code, Drainer, is_awaited_by_cluster_api};
use crate::forecast::simulation::Simulation;
use crate::scheduling::{NodeId, PodId};

/// The autoscalers of which the cluster shows signs, with their names.
pub fn suspected(world: &World) -> impl Iterator<Item = (Drainer, &'static str)> {
    let karpenter = world.has_karpenter_nodes.then_some((Drainer::Karpenter, karpenter::NAME));
    let other = (Drainer::ClusterAutoscaler, cluster_autoscaler::NAME);
    karpenter.into_iter().chain(cluster_autoscaler::is_present(world).then_some(other))
}

/// What comes of a pod that the drainer skips. None where its owner asked for that.
pub fn consequence_of_skipping(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    match simulation.question.drainer {
        Drainer::Karpenter => Some(karpenter::killed(simulation, pod)),
        Drainer::Relist if is_awaited_by_cluster_api(simulation.world.pods[pod].object) => {
            let message = format!(
                "the drain waits for the pod to end, because of its label {CLUSTER_API_LABEL}"
            );
            let fix = "let it finish first, or remove the label";
            Some(simulation.reason((Blocked, Code::OptedOut), pod, message, fix))
        }
        _ => None,
    }
}

/// Why the drainer does not even begin with the node.
pub fn objections(simulation: &Simulation, node: NodeId) -> Vec<Reason> {
    let pods = || simulation.scheduler.pods_on(node).into_iter();
    let (world, question) = (simulation.world, simulation.question);
    match question.drainer {
        Drainer::Kubectl | Drainer::Drainable => {
            let selected = pods().filter(|&pod| question.flags.selects(world.pods[pod].object));
            selected.flat_map(|pod| reasons::objections(simulation, pod)).collect()
        }
        Drainer::Karpenter => {
            let of_pods = pods().filter_map(|pod| karpenter::pod_gate(simulation, pod));
            of_pods.chain(karpenter::node_gate(world, world.nodes[node])).collect()
        }
        Drainer::ClusterAutoscaler => {
            let of_pods = pods().filter_map(|pod| cluster_autoscaler::pod_gate(simulation, pod));
            of_pods.chain(cluster_autoscaler::node_gate(world.nodes[node])).collect()
        }
        _ => Vec::new(),
    }
}

pub fn assumptions(drainer: Drainer, world: &World) -> Vec<&'static str> {
    match drainer {
        Drainer::Karpenter => karpenter::assumptions(world),
        Drainer::ClusterAutoscaler => cluster_autoscaler::ASSUMPTIONS.to_vec(),
        _ => Vec::new(),
    }
}
