//! One file for each plugin of kube-scheduler's default profile that the forecast models.
//!
//! A plugin's `filter` accepts or rejects one node. Its `score` gives each feasible node up to
//! `MAX_NODE_SCORE`, in the order of the nodes. It gives no scores if the pod has nothing that it
//! reads. A plugin that prepares something once for each pod keeps it in a type with the plugin's
//! name, which `pre_filter` makes.

mod default_preemption;
pub mod inter_pod_affinity;
pub mod node_affinity;
pub mod node_ports;
pub mod node_resources_balanced_allocation;
pub mod node_resources_fit;
mod node_unschedulable;
pub mod node_volume_limits;
pub mod pod_topology_spread;
pub mod taint_toleration;
pub mod volume_binding;
pub mod volume_restrictions;
pub mod volume_zone;

pub use default_preemption::{BudgetAllowance, Budgets};
pub use inter_pod_affinity::InterPodAffinity;
pub use node_unschedulable::NodeUnschedulable;
pub use pod_topology_spread::PodTopologySpread;

const MAX_NODE_SCORE: i64 = 100;

/// Scales the values so that the highest becomes `MAX_NODE_SCORE`, if it is above zero.
fn normalize(mut values: Vec<i64>) -> Vec<i64> {
    if let Some(highest @ 1..) = values.iter().copied().max() {
        values.iter_mut().for_each(|value| *value = MAX_NODE_SCORE * *value / highest);
    }
    values
}
