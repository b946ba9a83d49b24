//! The programs that drain nodes, and how they differ.

use super::Code;
use crate::model::{Effect, KARPENTER_TAINT, Phase, SCALE_DOWN_TAINT, Taint, Workload};

pub const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/drain";
/// The cluster autoscaler does not see pods of lower priority.
const LOWEST_SEEN_PRIORITY: i32 = -10;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Drainer {
    /// kubectl drain --force --ignore-daemonsets --delete-emptydir-data
    #[default]
    Force,
    /// kubectl drain --ignore-daemonsets
    Kubectl,
    /// Cluster API, which lists again until the node is empty
    Relist,
    /// Karpenter's consolidation or drift, which can add nodes
    Karpenter,
    /// The cluster autoscaler's scale-down, which cannot
    ClusterAutoscaler,
    /// drainable drain and roll, which start a replacement first where that is needed
    Drainable,
    /// The upgrade of an EKS managed node group
    Eks,
    /// GKE's surge upgrade
    Gke,
    /// The upgrade of an AKS node pool
    Aks,
    /// OpenShift's Machine Config Operator
    #[value(name = "openshift")]
    #[strum(serialize = "openshift")]
    OpenShift,
}

/// What a drainer does when a webhook denies an eviction with another code than 429.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDenial {
    Fails,
    Retries,
    NotKnown,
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

pub fn is_expendable(pod: &Workload) -> bool {
    pod.spec.priority < LOWEST_SEEN_PRIORITY
}

pub fn is_awaited_by_cluster_api(pod: &Workload) -> bool {
    matches!(pod.meta.labels.value(CLUSTER_API_LABEL), Some("wait-completed" | "WaitCompleted"))
}

impl Drainer {
    /// As people call it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Force => "kubectl with --force",
            Self::Relist => "Cluster API",
            Self::Karpenter => "Karpenter",
            Self::ClusterAutoscaler => "the cluster autoscaler",
            Self::Drainable => "drainable",
            _ => self.platform().map_or("kubectl", |platform| platform.name),
        }
    }

    /// An autoscaler does not begin unless every pod would find a place.
    pub fn is_autoscaler(self) -> bool {
        matches!(self, Self::Karpenter | Self::ClusterAutoscaler)
    }

    /// Whether a new machine takes the place of each that it drains.
    pub fn replaces_nodes(self) -> bool {
        matches!(self, Self::Eks | Self::Gke | Self::Aks)
    }

    /// Whether it evicts a replacement that has come back to the node.
    pub fn lists_again(self) -> bool {
        matches!(self, Self::Relist | Self::Eks)
    }

    pub fn on_denial(self) -> OnDenial {
        match self {
            Self::Force | Self::Kubectl | Self::Aks => OnDenial::Fails,
            Self::Eks | Self::Gke => OnDenial::NotKnown,
            _ => OnDenial::Retries,
        }
    }

    /// Whether it waits for a pod that has stopped, and that a finalizer holds. Karpenter stops after a
    /// minute.
    pub fn awaits_finalizers(self) -> bool {
        self != Self::Karpenter
    }

    /// What it gives a node besides the cordon, or in its place.
    pub fn taint(self) -> Option<Taint> {
        let key = match self {
            Self::Karpenter => KARPENTER_TAINT,
            Self::ClusterAutoscaler => SCALE_DOWN_TAINT,
            _ => return None,
        };
        Some(Taint { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule })
    }

    /// Whether its roll gives the nodes that are still to do a PreferNoSchedule taint.
    pub fn marks_waiting_nodes(self) -> bool {
        matches!(self, Self::Drainable | Self::OpenShift)
    }

    /// How long it waits before it repeats a refused eviction.
    pub fn retry_seconds(self) -> u64 {
        match self {
            Self::Drainable => 2,
            Self::Karpenter | Self::ClusterAutoscaler => 10,
            Self::Relist => 20,
            _ => 5,
        }
    }

    pub fn grace_seconds(self, pod: &Workload) -> u64 {
        let most = if self == Self::ClusterAutoscaler { 600 } else { u64::from(u32::MAX) };
        pod.spec.grace_seconds.unsigned_abs().min(most)
    }

    /// How long it goes on asking for one eviction, if it ever gives up.
    pub fn patience_seconds(self) -> Option<u64> {
        (self == Self::ClusterAutoscaler).then_some(120)
    }

    /// Whether the pod is evicted only when all others are gone.
    pub fn evicts_last(self, pod: &Workload) -> bool {
        self == Self::Karpenter && pod.spec.is_critical()
    }

    /// Whether it never evicts the pod, though that is no DaemonSet's.
    pub fn skips(self, pod: &Workload) -> bool {
        let tolerates = |taint| pod.spec.tolerations.iter().any(|it| it.tolerates(&taint));
        match self {
            Self::Relist => {
                matches!(pod.meta.labels.value(CLUSTER_API_LABEL), Some("skip" | "Skip"))
                    || is_awaited_by_cluster_api(pod)
            }
            Self::Karpenter => self.taint().is_some_and(tolerates),
            Self::ClusterAutoscaler => is_expendable(pod),
            _ => false,
        }
    }
}
