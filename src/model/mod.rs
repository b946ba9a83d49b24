//! The slice of Kubernetes' API that bears on a drain. Each type decodes only the fields in use.

mod admission;
mod admission_policy;
mod affinity;
mod autoscaler;
mod budget;
#[cfg(test)]
mod chart;
mod container;
mod core_workload;
mod custom_workload;
mod declaration;
mod devices;
mod ingress;
mod job;
mod kind;
mod kinds;
mod labels;
mod meta;
mod network_policy;
mod node;
mod object;
mod operator_state;
mod pod;
mod quantity;
mod reference;
mod release;
mod requests;
mod revision;
mod security;
mod selector;
mod service;
mod storage;
mod strategy;
#[cfg(test)]
mod tests;
pub mod toleration;
mod vertical_autoscaler;
mod webhook;
mod workload;

pub use admission::{LimitRange, Quota};
pub use admission_policy::AdmissionPolicy;
pub use affinity::{
    NodeAffinity, NodeSelector, PodAffinityTerm, SpreadConstraint, WeightedPodTerm,
};
pub use autoscaler::Autoscaler;
pub use budget::{Amount, Budget, Limit, Observed};
pub use container::HostPort;
pub use declaration::{Declaration, FieldPath, check_names, plural_of};
pub use devices::{DeviceClaim, DeviceClass, ResourceSlice};
pub use ingress::Ingress;
pub use kind::{
    Creates, Kind, POD_INDEX_LABEL, POD_NAME_LABEL, Role, Sizing, TEMPLATE_HASH_LABEL, group_of,
};
pub use kinds::Kinds;
pub use labels::Labels;
pub use meta::{Annotations, Meta, ObjectId, ObjectName, OwnerReference};
pub use network_policy::NetworkPolicy;
pub use node::{
    HOSTNAME_LABEL, KARPENTER_POOL_LABEL, KARPENTER_TAINT, Node, OUT_OF_SERVICE_TAINT,
    SCALE_DOWN_TAINT, ZONE_LABEL,
};
pub use object::{Object, ObjectType, Variant};
pub use operator_state::{OperatorState, StateKind};
pub use pod::{PodSpec, PreStop, VolumeSource};
pub use quantity::{Quantity, Resources};
pub use reference::Reference;
pub use release::{MARK_VERSION, OLD_RELEASED_LABEL, RELEASED_HASH, Release, parse_mark};
pub use revision::Revision;
pub use security::{ENFORCE_LABEL, SecurityLevel};
pub use selector::{Requirement, Selector, SelectorOperator};
pub use service::Service;
pub use storage::{Claim, CsiNode, Volume};
pub use strategy::Surge;
pub use toleration::{Effect, Taint, Toleration};
pub use vertical_autoscaler::VerticalAutoscaler;
pub use webhook::{MatchCondition, PodWrite, Webhook, WebhookConfiguration};
pub use workload::{Coverage, Phase, Workload};
