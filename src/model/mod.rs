//! The slice of Kubernetes' API that bears on a drain. Each type decodes only the fields in use.

mod affinity;
mod autoscaler;
mod budget;
mod container;
mod kind;
mod labels;
mod meta;
mod node;
mod object;
mod pod;
mod quantity;
mod selector;
mod service;
mod storage;
#[cfg(test)]
mod tests;
pub mod toleration;
mod workload;

pub use affinity::{
    NodeAffinity, NodeSelector, PodAffinityTerm, SpreadConstraint, WeightedPodTerm,
};
pub use autoscaler::Autoscaler;
pub use budget::{Amount, Budget, Limit};
pub use container::HostPort;
pub use kind::{Kind, group_of};
pub use labels::Labels;
pub use meta::{Annotations, Meta, ObjectId, Owner};
pub use node::{HOSTNAME_LABEL, Node, ZONE_LABEL};
pub use object::{Object, ObjectType};
pub use pod::{PodSpec, VolumeSource};
pub use quantity::Resources;
pub use selector::{Requirement, Selector, SelectorOperator};
pub use service::Service;
pub use storage::{Claim, Volume};
pub use toleration::{Effect, Taint, Toleration};
pub use workload::{Coverage, Phase, Workload};
