//! Karpenter's voluntary disruption, from the source of kubernetes-sigs/karpenter at 226646810.

use super::gates::{annotated_node, held_node, opted_out, shut_budget};
use crate::forecast::cluster::World;
use crate::forecast::question::{Code, Drainer, Verdict};
use crate::forecast::simulation::Simulation;
use crate::forecast::verdicts::outcome::Reason;
use crate::model::{Annotations, KARPENTER_POOL_LABEL, KARPENTER_TAINT, Node};
use crate::scheduling::{Budgets, PodId};

pub const NAME: &str = "Karpenter";

pub fn assumptions(world: &World) -> Vec<&'static str> {
    let mut all = vec![
        "Karpenter can add a node like each one that it removes, and no other",
        "no NodePool's disruption budget or terminationGracePeriod intervenes, and no do-not-disrupt duration has run out",
    ];
    all.extend(
        (!world.has_karpenter_nodes)
            .then_some("Karpenter manages every node, although none has its label"),
    );
    all
}

pub fn node_gate(world: &World, node: &Node) -> Option<Reason> {
    let labels = &node.meta.labels;
    if world.has_karpenter_nodes && labels.value(KARPENTER_POOL_LABEL).is_none() {
        let message =
            format!("it lacks the label {KARPENTER_POOL_LABEL}, so {NAME} does not manage it");
        return Some(held_node(
            node,
            message,
            format!("leave it out, with -l {KARPENTER_POOL_LABEL}"),
        ));
    }
    if world.has_karpenter_nodes && labels.value("karpenter.sh/initialized") != Some("true") {
        let message = format!("{NAME} has not marked it as initialized");
        return Some(held_node(node, message, "see its NodeClaim's conditions"));
    }
    annotated_node(node, Annotations::DO_NOT_DISRUPT, NAME)
}

/// One allowed disruption passes any number of pods, since the gate spends no budget.
pub fn pod_gate(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let world = simulation.world;
    let object = world.pods[pod].object;
    if object.meta.annotations.opt_out_of_karpenter() {
        return Some(opted_out(simulation, pod, Annotations::DO_NOT_DISRUPT, NAME));
    }
    if object.meta.is_mirror_pod() || Drainer::Karpenter.skips(object) {
        return None;
    }
    let is_held = match world.pods[pod].budgets {
        Budgets::None => false,
        Budgets::Several => true,
        Budgets::One(pdb) => {
            let goes_free =
                world.budget_states[pdb].budget.always_allows_unready && !simulation.is_ready[pod];
            simulation.allowance(pdb) == 0 && !goes_free
        }
    };
    is_held.then(|| shut_budget(simulation, pod, NAME))?
}

pub fn killed(simulation: &Simulation, pod: PodId) -> Reason {
    let message = format!(
        "it tolerates {KARPENTER_TAINT}, so it is not evicted and dies with the machine, whatever its budget says"
    );
    simulation.reason(
        (Verdict::Disruptive, Code::KilledWithNode),
        pod,
        message,
        "stop tolerating that taint",
    )
}
