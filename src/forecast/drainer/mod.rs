//! The programs that drain nodes, and how they differ.

mod cluster_autoscaler;
mod karpenter;
#[cfg(test)]
mod tests;

use super::Verdict::Blocked;
use super::simulation::Simulation;
use super::world::World;
use super::{Code, OwnerName, Reason, reasons, refusals};
use crate::fix::{Edit, Fix, Remedy};
use crate::model::{Annotations, Effect, Node, Phase, Taint, Workload};
use crate::model::{KARPENTER_TAINT, SCALE_DOWN_TAINT};
use crate::scheduling::{NodeId, PodId};

const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/drain";

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Drainer {
    /// kubectl drain --force --ignore-daemonsets --delete-emptydir-data
    #[default]
    Force,
    /// kubectl drain --ignore-daemonsets
    Kubectl,
    /// As force, but lists again until the node is empty, like Cluster API
    Relist,
    /// Karpenter's consolidation or drift, which can add nodes
    Karpenter,
    /// The cluster autoscaler's scale-down, which cannot
    ClusterAutoscaler,
    /// drainable drain, which starts a replacement first where that is needed
    Drainable,
}

/// The flags without which kubectl and `drainable drain` refuse a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, clap::Args)]
pub struct Permits {
    /// Go on even if a pod has no controller, and so is lost
    #[arg(long)]
    pub force: bool,
    /// Go on even if a pod has an emptyDir, whose data is lost
    #[arg(long)]
    pub delete_emptydir_data: bool,
}

impl Permits {
    /// Why the pod may not be evicted, as `Code::OwnerlessPod` or `Code::EmptyDir`.
    pub fn objections_to(self, pod: &Workload) -> impl Iterator<Item = Code> + use<> {
        let is_exempt = pod.meta.is_skipped_by_drains() || pod.phase == Phase::Finished;
        let ownerless =
            (pod.meta.controller().is_none() && !self.force).then_some(Code::OwnerlessPod);
        let empty_dir =
            (pod.spec.has_empty_dir() && !self.delete_emptydir_data).then_some(Code::EmptyDir);
        ownerless.into_iter().chain(empty_dir).filter(move |_| !is_exempt)
    }

    /// As `drainable drain` applies them: it knows that a released pod is not lost.
    pub fn with_hand_overs(self, pod: &Workload) -> Self {
        Self { force: self.force || pod.meta.is_released(), ..self }
    }
}

impl Drainer {
    /// The autoscalers of which the cluster shows signs: their names, and their values of `--drainer`.
    pub(super) fn suspected(world: &World) -> Vec<(&'static str, &'static str)> {
        let signs = [
            (karpenter::is_present(world), (karpenter::NAME, "karpenter")),
            (
                cluster_autoscaler::is_present(world),
                (cluster_autoscaler::NAME, "cluster-autoscaler"),
            ),
        ];
        signs.into_iter().filter_map(|(is_present, names)| is_present.then_some(names)).collect()
    }

    /// An autoscaler does not begin unless every pod would find a place.
    pub(super) fn is_autoscaler(self) -> bool {
        matches!(self, Self::Karpenter | Self::ClusterAutoscaler)
    }

    /// What it gives a node besides the cordon, or in its place.
    pub(super) fn taint(self) -> Option<Taint> {
        let key = match self {
            Self::Karpenter => KARPENTER_TAINT,
            Self::ClusterAutoscaler => SCALE_DOWN_TAINT,
            _ => return None,
        };
        Some(Taint { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule })
    }

    /// How long it waits before it repeats a refused eviction.
    pub(super) fn retry_seconds(self) -> u64 {
        match self {
            Self::Drainable => 2,
            Self::Force | Self::Kubectl => 5,
            Self::Karpenter | Self::ClusterAutoscaler => 10,
            Self::Relist => 20,
        }
    }

    pub(super) fn grace_seconds(self, pod: &Workload) -> u64 {
        let most = if self == Self::ClusterAutoscaler {
            cluster_autoscaler::LONGEST_GRACE_SECONDS
        } else {
            u64::from(u32::MAX)
        };
        pod.spec.grace_seconds.unsigned_abs().min(most)
    }

    /// How long it goes on asking for one eviction, if it ever gives up.
    pub(super) fn patience_seconds(self) -> Option<u64> {
        (self == Self::ClusterAutoscaler).then_some(cluster_autoscaler::PATIENCE_SECONDS)
    }

    /// Whether the pod is evicted only when all others are gone.
    pub(super) fn evicts_last(self, pod: &Workload) -> bool {
        self == Self::Karpenter && pod.spec.is_critical()
    }

    /// Whether it never evicts the pod, though that is no DaemonSet's.
    pub(super) fn skips(self, pod: &Workload) -> bool {
        match self {
            Self::Relist => {
                matches!(pod.meta.labels.value(CLUSTER_API_LABEL), Some("skip" | "wait-completed"))
            }
            Self::Karpenter => karpenter::tolerates_taint(pod),
            _ => false,
        }
    }

    /// What comes of a pod that it skips. None where its owner asked for that.
    pub(super) fn consequence_of_skipping(
        self,
        simulation: &Simulation,
        pod: PodId,
    ) -> Option<Reason> {
        let object = simulation.world.pods[pod].object;
        if self == Self::Karpenter {
            return Some(karpenter::killed(simulation, pod));
        }
        let is_awaited = object.meta.labels.value(CLUSTER_API_LABEL) == Some("wait-completed");
        is_awaited.then(|| {
            let message = format!(
                "the drain waits for the pod to end, because of its label {CLUSTER_API_LABEL}"
            );
            simulation.reason(
                (Blocked, Code::OptedOut),
                pod,
                message,
                "let it finish first, or remove the label",
            )
        })
    }

    /// Why it does not even begin with the node.
    pub(super) fn objections(self, simulation: &Simulation, node: NodeId) -> Vec<Reason> {
        let pods = simulation.scheduler.pods_on(node).into_iter();
        let of_node = simulation.world.nodes[node];
        match self {
            Self::Force | Self::Relist => Vec::new(),
            Self::Kubectl | Self::Drainable => {
                let flags = &simulation.question.flags;
                let selected = pods.filter(|&pod| flags.selects(simulation.world.pods[pod].object));
                selected.flat_map(|pod| reasons::objections(simulation, pod)).collect()
            }
            Self::Karpenter => {
                let of_pods = pods.filter_map(|pod| karpenter::pod_gate(simulation, pod));
                of_pods.chain(karpenter::node_gate(simulation.world, of_node)).collect()
            }
            Self::ClusterAutoscaler => {
                let of_pods = pods.filter_map(|pod| cluster_autoscaler::pod_gate(simulation, pod));
                of_pods.chain(cluster_autoscaler::node_gate(of_node)).collect()
            }
        }
    }

    pub(super) fn assumptions(self, world: &World) -> Vec<&'static str> {
        match self {
            Self::Karpenter => karpenter::assumptions(world),
            Self::ClusterAutoscaler => cluster_autoscaler::ASSUMPTIONS.to_vec(),
            _ => Vec::new(),
        }
    }
}

fn held_node(node: &Node, message: String, fix: impl Into<Fix>) -> Reason {
    let owner = OwnerName {
        group: None,
        kind: "Node".to_owned(),
        namespace: String::new(),
        name: node.name().to_owned(),
        above_workload: None,
    };
    Reason {
        code: Code::NodeHeld,
        verdict: Blocked,
        pod: String::new(),
        workload: (&node.meta.id).into(),
        owner,
        budget: None,
        team: None,
        message,
        fix: fix.into(),
        needs_consent: true,
    }
}

fn annotated_node(node: &Node, key: &str, autoscaler: &str) -> Option<Reason> {
    let message = format!("its annotation {key} keeps {autoscaler} from removing it");
    (node.meta.annotations.get(key) == Some("true"))
        .then(|| held_node(node, message, "remove the annotation"))
}

fn opted_out(simulation: &Simulation, pod: PodId, key: &str, autoscaler: &str) -> Reason {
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
fn shut_budget(simulation: &Simulation, pod: PodId, autoscaler: &str) -> Option<Reason> {
    let mut reason = refusals::explain(simulation, pod, &Default::default())?;
    if reason.code == Code::OperatorBudget {
        reason.message = format!(
            "its operator opens its budget only on a tainted node, and {autoscaler} does not taint while it is shut"
        );
        reason.fix = "cordon the node first".into();
    }
    Some(reason)
}
