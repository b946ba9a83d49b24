//! Why a pod fits on no node, and how to say it.

use std::cmp::Reverse;

use super::Scheduler;
use super::plan::ResourceId;

/// The plugin that rejected a node. InterPodAffinity has a second variant for anti-affinity.
///
/// The order matters. Variants whose nodes need the smallest change to fit come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    /// Holds the resource that the node lacks.
    NodeResourcesFit(ResourceId),
    NodePorts,
    VolumeBinding,
    PodTopologySpread,
    InterPodAffinity,
    InterPodAntiAffinity,
    NodeAffinity,
    TaintToleration,
    NodeUnschedulable,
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

    /// The fix that needs the least change. It is for the nodes that came closest to fitting.
    pub fn fix(&self) -> &'static str {
        let nearest = self.0.iter().map(|&(rejection, _)| rejection).min();
        match nearest {
            Some(Rejection::NodeResourcesFit(_)) => {
                "add a node first, or free room by lowering requests"
            }
            Some(Rejection::NodePorts) => "add a node first, or stop using a hostPort",
            Some(Rejection::VolumeBinding) => {
                "add a node that can reach the volume, or move the data"
            }
            Some(Rejection::PodTopologySpread) => {
                "add a node to the same domain, or use whenUnsatisfiable: ScheduleAnyway"
            }
            Some(Rejection::InterPodAffinity) => {
                "make the pod affinity preferred, or move its partner first"
            }
            Some(Rejection::InterPodAntiAffinity) => {
                "add a node first, or make the anti-affinity preferred"
            }
            Some(Rejection::NodeAffinity | Rejection::TaintToleration) => {
                "add a node that the pod selects and tolerates, or loosen its selector"
            }
            Some(Rejection::NodeUnschedulable) | None => "add a node first, or drain fewer at once",
        }
    }
}

impl Scheduler<'_> {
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
        let nodes =
            crate::text::count(counts.iter().map(|(_, nodes)| nodes).sum::<usize>(), "node");
        format!("0 of {nodes}: {}", reasons.collect::<Vec<_>>().join(", "))
    }
}
