//! Nodes.

use serde::Deserialize;

use super::{Meta, Resources, Taint, toleration};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node {
    pub meta: Meta,
    pub is_cordoned: bool,
    /// Leaves out the `node.kubernetes.io/unschedulable` taint, which only mirrors `is_cordoned`.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub is_ready: bool,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.meta.id.name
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
}

impl Condition {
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
        }
    }
}
