//! Why a pod fits on no node, and how to say it.

use std::cmp::Reverse;

use super::plan::ResourceId;
use super::plugins::pod_topology_spread::counts_cordoned_domain;
use super::{PodId, Scheduler};

/// The plugin that rejected a node. Some plugins have two variants.
///
/// The order matters. Variants whose nodes need the smallest change to fit come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    /// Holds the resource that the node lacks.
    NodeResourcesFit(ResourceId),
    NodeVolumeLimits,
    NodePorts,
    InterPodAntiAffinity,
    InterPodAffinity,
    PodTopologySpread,
    VolumeRestrictions,
    NoSpareVolume,
    /// Also VolumeZone.
    VolumeBinding,
    NodeAffinity,
    TaintToleration,
    NodeUnschedulable,
}

impl Rejection {
    /// Whether removing pods from the node can help.
    pub fn is_caused_by_pods(self) -> bool {
        self <= Self::InterPodAntiAffinity || self == Self::PodTopologySpread
    }
}

/// What keeps a pod off the nodes that come closest to fitting.
pub struct NearestMisfit {
    pub advice: &'static str,
    /// Whether more room on some node would be enough.
    pub is_room: bool,
    /// The index of a spread constraint that `nodeTaintsPolicy: Honor` would mend.
    pub spread_to_mend: Option<usize>,
}

/// How many nodes were rejected for each reason.
#[derive(Debug, Clone, Default)]
pub struct NoFit(Vec<(Rejection, usize)>);

impl NoFit {
    pub(super) fn count(&mut self, rejection: Rejection) {
        match self.0.iter_mut().find(|(counted, _)| *counted == rejection) {
            Some((_, nodes)) => *nodes += 1,
            None => self.0.push((rejection, 1)),
        }
    }

    pub(super) fn uncount(&mut self, rejection: Rejection) {
        self.0.retain_mut(|(counted, nodes)| {
            *nodes -= usize::from(*counted == rejection);
            *nodes > 0
        });
    }

    pub(super) fn nodes(&self) -> usize {
        self.0.iter().map(|(_, nodes)| nodes).sum()
    }
}

impl Scheduler<'_> {
    /// For a pod that fits nowhere. More room is advised only where it would be enough.
    pub fn obstacle(&self, pod: PodId) -> NearestMisfit {
        let (filters, plan) = (self.pre_filter(pod), self.plan(pod));
        let mut present = (0..self.nodes.len()).filter(|&node| self.nodes[node].is_present);
        let nearest = present.try_fold(Rejection::NodeUnschedulable, |nearest, node| {
            filters.run_without_resources(node).err().map(|rejection| nearest.min(rejection))
        });
        let is_tied_by_volume =
            plan.volumes.as_ref().is_some_and(|volumes| !volumes.placed.is_empty());
        let advice = match nearest {
            None | Some(Rejection::NodeResourcesFit(_)) if is_tied_by_volume => {
                "add a node that can reach its volume, or free room on one that can"
            }
            None | Some(Rejection::NodeResourcesFit(_)) => {
                "add a node first, or free room by lowering requests"
            }
            Some(Rejection::NodeVolumeLimits) => "add a node first, to have attachment slots free",
            Some(Rejection::NodePorts) => "add a node first, or stop using a hostPort",
            Some(Rejection::InterPodAntiAffinity) => {
                "add a node first, or make the anti-affinity preferred"
            }
            Some(Rejection::InterPodAffinity) => {
                "make the pod affinity preferred, or move its partner first"
            }
            Some(Rejection::PodTopologySpread) => {
                "add a node to the same domain, or use whenUnsatisfiable: ScheduleAnyway"
            }
            Some(Rejection::VolumeRestrictions) => "give each pod a claim of its own",
            Some(Rejection::NoSpareVolume) => "add a volume of its storage class on another node",
            Some(Rejection::VolumeBinding) => {
                "add a node that can reach the volume, or move the data"
            }
            Some(Rejection::NodeAffinity) => {
                "add a node that the pod selects and tolerates, or loosen its selector"
            }
            Some(Rejection::TaintToleration) => {
                "add a node first, or see why the others are tainted"
            }
            Some(Rejection::NodeUnschedulable) => "add a node first, or drain fewer at once",
        };
        let is_spread = nearest == Some(Rejection::PodTopologySpread);
        NearestMisfit {
            advice,
            is_room: matches!(nearest, None | Some(Rejection::NodeResourcesFit(_))),
            spread_to_mend: is_spread.then(|| counts_cordoned_domain(self, plan)).flatten(),
        }
    }

    /// The resource that most nodes lack.
    pub fn scarcest(&self, no_fit: &NoFit) -> Option<&str> {
        let lacks = no_fit.0.iter().filter_map(|&(rejection, nodes)| match rejection {
            Rejection::NodeResourcesFit(resource) => Some((nodes, Reverse(resource))),
            _ => None,
        });
        lacks.max().map(|(_, Reverse(resource))| self.resources[resource])
    }

    /// For example, "0 of 12 nodes: 8 lack cpu, 3 anti-affinity, 1 cordoned".
    pub fn describe(&self, no_fit: &NoFit) -> String {
        let mut counts = no_fit.0.clone();
        counts.sort_by_key(|&(rejection, nodes)| (Reverse(nodes), rejection));
        let reasons = counts.iter().map(|&(rejection, nodes)| {
            let reason = match rejection {
                Rejection::NodeResourcesFit(resource) => {
                    let verb = if nodes == 1 { "lacks" } else { "lack" };
                    let name = self.resources[resource];
                    return format!(
                        "{nodes} {verb} {}",
                        if name == "pods" { "pod slots" } else { name }
                    );
                }
                Rejection::NodePorts => "host port in use",
                Rejection::NodeVolumeLimits => "attachment limit",
                Rejection::VolumeRestrictions => "claim in use by another pod",
                Rejection::NoSpareVolume => "no volume for its new claim",
                Rejection::VolumeBinding => "volume out of reach",
                Rejection::PodTopologySpread => "topology spread",
                Rejection::InterPodAffinity => "pod affinity",
                Rejection::InterPodAntiAffinity => "anti-affinity",
                Rejection::NodeAffinity => "node selector or affinity",
                Rejection::TaintToleration => "tainted",
                Rejection::NodeUnschedulable => "cordoned",
            };
            format!("{nodes} {reason}")
        });
        let nodes = crate::text::count(no_fit.nodes(), "node");
        format!("0 of {nodes}: {}", reasons.collect::<Vec<_>>().join(", "))
    }
}
