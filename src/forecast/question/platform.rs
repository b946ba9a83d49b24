//! The managed upgrades, with their default settings. None waits for replacements between nodes.

use super::Drainer;
use crate::model::Node;

pub struct Platform {
    pub drainer: Drainer,
    pub name: &'static str,
    /// The key of a label or an annotation that its nodes have.
    mark: &'static str,
    pub surge: usize,
    /// If it cordons a whole pool at the start: how many nodes it first adds in each of its zones.
    pub surge_in_each_zone: Option<usize>,
    pub order: Order,
    /// For one node.
    pub limit_seconds: u64,
    /// What it does at the limit.
    pub at_limit: &'static str,
    /// From the end of one drain to the start of the next. Only that of EKS is documented. For the others
    /// it is a low guess at the time to add or reboot a machine.
    pub pause_seconds: u64,
}

/// How a roll goes through the nodes that are not named. In the end, it goes by name.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Name,
    Pool,
    PoolAndZone,
    PoolZoneAndAge,
    ControlPlaneAndZone,
}

const PLATFORMS: [Platform; 4] = [
    Platform {
        drainer: Drainer::Eks,
        name: "EKS",
        mark: "eks.amazonaws.com/nodegroup",
        surge: 0,
        surge_in_each_zone: Some(2),
        order: Order::Pool,
        limit_seconds: 15 * 60,
        at_limit: "fails the upgrade",
        pause_seconds: 60,
    },
    Platform {
        drainer: Drainer::Gke,
        name: "GKE",
        mark: "cloud.google.com/gke-nodepool",
        surge: 1,
        surge_in_each_zone: None,
        order: Order::PoolAndZone,
        limit_seconds: 60 * 60,
        at_limit: "deletes the pods in spite of their budgets",
        pause_seconds: 120,
    },
    Platform {
        drainer: Drainer::Aks,
        name: "AKS",
        mark: "kubernetes.azure.com/agentpool",
        surge: 1,
        surge_in_each_zone: None,
        order: Order::Pool,
        limit_seconds: 30 * 60,
        at_limit: "stops the upgrade",
        pause_seconds: 120,
    },
    Platform {
        drainer: Drainer::OpenShift,
        name: "OpenShift",
        mark: "machineconfiguration.openshift.io/currentConfig",
        surge: 0,
        surge_in_each_zone: None,
        order: Order::PoolZoneAndAge,
        limit_seconds: 60 * 60,
        at_limit: "reports a failure",
        pause_seconds: 120,
    },
];

impl Drainer {
    pub fn platform(self) -> Option<&'static Platform> {
        PLATFORMS.iter().find(|platform| platform.drainer == self)
    }

    /// The platform whose mark most of the nodes have.
    pub fn platform_of<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Option<Self> {
        let has_most = |platform: &&Platform| {
            let marked = nodes.clone().filter(|node| {
                let Node { meta, .. } = node;
                meta.labels.value(platform.mark).or(meta.annotations.get(platform.mark)).is_some()
            });
            marked.count() * 2 > nodes.clone().count()
        };
        PLATFORMS.iter().find(has_most).map(|platform| platform.drainer)
    }

    pub fn order(self) -> Order {
        match self.platform() {
            Some(platform) => platform.order,
            None if self == Self::Drainable => Order::ControlPlaneAndZone,
            None => Order::Name,
        }
    }
}
