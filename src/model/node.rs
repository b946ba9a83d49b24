//! Nodes.

use std::time::SystemTime;

use compact_str::CompactString;
use serde::Deserialize;

use super::{Annotations, Effect, Meta, Resources, Taint, toleration};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const KARPENTER_POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
pub const SCALE_DOWN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// The last is Karpenter's before 1.0.
const REMOVAL_TAINTS: [&str; 3] = [KARPENTER_TAINT, SCALE_DOWN_TAINT, "karpenter.sh/disruption"];
const POOL_LABELS: [&str; 8] = [
    KARPENTER_POOL_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "pool",
];

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node {
    pub meta: Meta,
    pub is_cordoned: bool,
    /// Leaves out the `node.kubernetes.io/unschedulable` taint, which only mirrors `is_cordoned`.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub is_ready: bool,
    /// Whether its kubelet has stopped reporting.
    pub is_unreachable: bool,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.meta.id.name
    }

    pub fn zone(&self) -> Option<&str> {
        self.meta.labels.value(ZONE_LABEL)
    }

    pub fn is_control_plane(&self) -> bool {
        let has_role = |role| self.meta.labels.get(&format!("node-role.kubernetes.io/{role}"));
        has_role("control-plane").or(has_role("master")).is_some()
    }

    /// Whether our roll may have both out at once. A control-plane node goes alone.
    pub fn may_roll_beside(&self, other: &Self) -> bool {
        self.zone() == other.zone() && !self.is_control_plane() && !other.is_control_plane()
    }

    /// Without a `label`, it goes by a provider's label, else by Cluster API's owner, else by its role,
    /// as OpenShift does.
    pub fn pool(&self, label: Option<&str>) -> Option<&str> {
        let Meta { labels, annotations, .. } = &self.meta;
        if let Some(key) = label {
            return labels.value(key);
        }
        let roles =
            labels.iter().filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
        let by_label = POOL_LABELS.iter().find_map(|key| labels.value(key));
        by_label
            .or(annotations.get(Annotations::MACHINE_OWNER))
            .or_else(|| roles.min_by_key(|&role| role == "worker"))
    }

    /// Whether it is cordoned, or has the taint of a program that is about to remove it.
    pub fn is_leaving(&self) -> bool {
        let is_removal = |taint: &Taint| {
            taint.effect != Effect::PreferNoSchedule && REMOVAL_TAINTS.contains(&taint.key.as_str())
        };
        self.is_cordoned || self.taints.iter().any(is_removal)
    }

    /// A new node of the same pool.
    pub fn fresh_copy(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.meta.id.name = name.to_owned();
        // CSI drivers put the node's name in labels of their own, so every such value is replaced.
        let hostname = self.meta.labels.value(HOSTNAME_LABEL);
        let rename = |(key, value): (_, String)| {
            let names_node = value == self.name() || Some(&*value) == hostname;
            (key, if names_node { name.to_owned() } else { value })
        };
        copy.meta.labels = copy.meta.labels.into_iter().map(rename).collect();
        (copy.is_cordoned, copy.is_ready, copy.is_unreachable) = (false, true, false);
        // It inherits no taint that reports the old one's conditions, or announces its removal.
        copy.taints.retain(|Taint { key, .. }| {
            !(key.starts_with("node.kubernetes.io/")
                || key.ends_with("ClusterAutoscaler")
                || REMOVAL_TAINTS.contains(&key.as_str()))
        });
        copy
    }

    /// Whether nothing confirms the deletion of its pods. The `out-of-service` taint has Kubernetes
    /// delete them by force.
    pub fn keeps_deleted_pods(&self) -> bool {
        self.is_unreachable && self.taints.iter().all(|taint| taint.key != OUT_OF_SERVICE_TAINT)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: Meta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Option<Resources>,
    capacity: Resources,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    pub r#type: String,
    status: String,
    pub reason: CompactString,
    #[serde(rename = "lastTransitionTime")]
    since: CompactString,
}

impl Condition {
    /// When the condition of this type turned true.
    pub(super) fn true_since(conditions: &[Self], name: &str) -> Option<SystemTime> {
        let found = conditions
            .iter()
            .find(|condition| condition.r#type == name && condition.status == "True");
        humantime::parse_rfc3339(&found?.since).ok()
    }

    /// Whether the condition of this type is true. None if it is not reported.
    pub(super) fn find(conditions: &[Self], name: &str) -> Option<bool> {
        conditions
            .iter()
            .find(|condition| condition.r#type == name)
            .map(|condition| condition.status == "True")
    }
}

impl From<WireNode> for Node {
    fn from(WireNode { metadata, mut spec, status }: WireNode) -> Self {
        spec.taints.retain(|taint| taint.key != toleration::CORDON);
        Self {
            meta: metadata,
            is_cordoned: spec.unschedulable,
            taints: spec.taints,
            allocatable: status.allocatable.unwrap_or(status.capacity),
            is_ready: Condition::find(&status.conditions, "Ready").unwrap_or(true),
            is_unreachable: status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "Unknown"),
        }
    }
}
