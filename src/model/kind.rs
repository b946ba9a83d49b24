//! The table of kinds: one row for each kind that is read.
//!
//! Kubernetes' own kinds are here. Custom resources are declared in the policy, and `declaration`
//! turns each into a row. The cache, the commands and the chart take their lists from the table.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::Declaration;

/// A row of the table. Two kinds are equal if their groups and names are.
#[derive(Clone, Copy)]
pub struct Kind(pub(super) &'static KindRow);

pub(super) struct KindRow {
    pub group: &'static str,
    /// None where discovery has to tell, since the cluster may not serve the kind at all.
    pub version: Option<&'static str>,
    pub name: &'static str,
    /// As in URLs and RBAC: `deployments`.
    pub resource: &'static str,
    pub role: Role,
}

/// What a kind means for a drain, which decides the type that it is decoded into.
pub enum Role {
    Workload(Shape),
    Budget,
    Autoscaler,
    Revision,
    Service,
    NetworkPolicy,
    Claim,
    Volume,
    Namespace,
    Node,
    CsiNode,
    Webhooks,
    /// A policy, or its binding.
    AdmissionPolicy,
    ServiceAccount,
    PriorityClass,
    Quota,
    LimitRange,
    Ingress,
    VerticalAutoscaler,
    DeviceClass,
    ResourceSlice,
    /// A claim, or its template.
    DeviceClaim,
    /// With the paths that are read.
    OperatorState(&'static [String]),
}

/// Where a kind of workload keeps its pods' description, and how it runs them.
pub struct Shape {
    pub sizing: Sizing,
    pub size_path: &'static str,
    /// Empty for a Pod. None where an operator builds the pods from a few separate fields.
    pub template_path: Option<&'static str>,
    /// Whether its pods' controller has the `/scale` subresource that some budgets need.
    pub has_scale: bool,
    pub creates: Creates,
    /// The pod label whose value ends the names of the ReplicaSets that it creates.
    pub revision_label: Option<&'static str>,
    /// Labels that its pods get with values which the workload does not tell.
    pub generated_labels: &'static [&'static str],
    /// None for Kubernetes' own kinds.
    pub declaration: Option<&'static Declaration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sizing {
    OnePod,
    Replicas,
    OnEachNode,
    /// A number of pods that run to completion.
    Parallelism,
}

pub enum Creates {
    Nothing,
    Only(Kind),
    /// Whichever pods and long-running workloads it controls. An operator's Jobs are other work.
    AnyButJobs,
}

pub const REVISION_LABEL: &str = "controller-revision-hash";
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
pub const JOB_NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

const REPLICATED: Shape = Shape {
    sizing: Sizing::Replicas,
    size_path: "spec.replicas",
    template_path: Some("spec.template"),
    has_scale: true,
    creates: Creates::Only(Kind::POD),
    revision_label: None,
    generated_labels: &[],
    declaration: None,
};

const BATCH: Shape = Shape {
    sizing: Sizing::Parallelism,
    size_path: "spec.parallelism",
    has_scale: false,
    generated_labels: &[
        JOB_NAME_LABELS[0],
        JOB_NAME_LABELS[1],
        "controller-uid",
        "batch.kubernetes.io/controller-uid",
    ],
    ..REPLICATED
};

macro_rules! table {
    ($($constant:ident: $group:literal, $version:expr, $name:literal, $resource:literal, $role:expr;)*) => {
        impl Kind {
            $(pub const $constant: Self = Self(&KindRow {
                group: $group, version: $version, name: $name, resource: $resource, role: $role,
            });)*
            pub(super) const CORE: &[Self] = &[$(Self::$constant),*];
        }
    };
}

table! {
    POD: "", Some("v1"), "Pod", "pods", Role::Workload(Shape {
        sizing: Sizing::OnePod,
        size_path: "",
        template_path: Some(""),
        has_scale: false,
        creates: Creates::Nothing,
        revision_label: None,
        generated_labels: &[],
        declaration: None,
    });
    DEPLOYMENT: "apps", Some("v1"), "Deployment", "deployments", Role::Workload(Shape {
        creates: Creates::Only(Kind::REPLICA_SET),
        revision_label: Some(TEMPLATE_HASH_LABEL),
        generated_labels: &[TEMPLATE_HASH_LABEL],
        ..REPLICATED
    });
    STATEFUL_SET: "apps", Some("v1"), "StatefulSet", "statefulsets", Role::Workload(Shape {
        generated_labels: &[REVISION_LABEL, POD_NAME_LABEL, POD_INDEX_LABEL],
        ..REPLICATED
    });
    REPLICA_SET: "apps", Some("v1"), "ReplicaSet", "replicasets", Role::Workload(REPLICATED);
    REPLICATION_CONTROLLER: "", Some("v1"), "ReplicationController", "replicationcontrollers",
        Role::Workload(REPLICATED);
    DAEMON_SET: "apps", Some("v1"), "DaemonSet", "daemonsets", Role::Workload(Shape {
        sizing: Sizing::OnEachNode,
        size_path: "status.desiredNumberScheduled",
        has_scale: false,
        generated_labels: &[REVISION_LABEL, "pod-template-generation"],
        ..REPLICATED
    });
    JOB: "batch", Some("v1"), "Job", "jobs", Role::Workload(BATCH);
    CRON_JOB: "batch", Some("v1"), "CronJob", "cronjobs", Role::Workload(Shape {
        size_path: "spec.jobTemplate.spec.parallelism",
        template_path: Some("spec.jobTemplate.spec.template"),
        creates: Creates::Only(Kind::JOB),
        ..BATCH
    });
    DEPLOYMENT_CONFIG: "apps.openshift.io", None, "DeploymentConfig", "deploymentconfigs",
        Role::Workload(Shape {
            creates: Creates::Only(Kind::REPLICATION_CONTROLLER),
            generated_labels: &["deployment", "deploymentconfig"],
            ..REPLICATED
        });
    REVISION: "apps", Some("v1"), "ControllerRevision", "controllerrevisions", Role::Revision;
    BUDGET: "policy", Some("v1"), "PodDisruptionBudget", "poddisruptionbudgets", Role::Budget;
    HPA: "autoscaling", Some("v2"), "HorizontalPodAutoscaler", "horizontalpodautoscalers",
        Role::Autoscaler;
    SCALED_OBJECT: "keda.sh", None, "ScaledObject", "scaledobjects", Role::Autoscaler;
    SERVICE: "", Some("v1"), "Service", "services", Role::Service;
    NETWORK_POLICY: "networking.k8s.io", Some("v1"), "NetworkPolicy", "networkpolicies",
        Role::NetworkPolicy;
    CLAIM: "", Some("v1"), "PersistentVolumeClaim", "persistentvolumeclaims", Role::Claim;
    VOLUME: "", Some("v1"), "PersistentVolume", "persistentvolumes", Role::Volume;
    NAMESPACE: "", Some("v1"), "Namespace", "namespaces", Role::Namespace;
    NODE: "", Some("v1"), "Node", "nodes", Role::Node;
    CSI_NODE: "storage.k8s.io", Some("v1"), "CSINode", "csinodes", Role::CsiNode;
    MUTATING_WEBHOOKS: "admissionregistration.k8s.io", Some("v1"), "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations", Role::Webhooks;
    VALIDATING_WEBHOOKS: "admissionregistration.k8s.io", Some("v1"),
        "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", Role::Webhooks;
    ADMISSION_POLICY: "admissionregistration.k8s.io", None, "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies", Role::AdmissionPolicy;
    POLICY_BINDING: "admissionregistration.k8s.io", None, "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings", Role::AdmissionPolicy;
    SERVICE_ACCOUNT: "", Some("v1"), "ServiceAccount", "serviceaccounts", Role::ServiceAccount;
    PRIORITY_CLASS: "scheduling.k8s.io", Some("v1"), "PriorityClass", "priorityclasses",
        Role::PriorityClass;
    QUOTA: "", Some("v1"), "ResourceQuota", "resourcequotas", Role::Quota;
    LIMIT_RANGE: "", Some("v1"), "LimitRange", "limitranges", Role::LimitRange;
    INGRESS: "networking.k8s.io", Some("v1"), "Ingress", "ingresses", Role::Ingress;
    VPA: "autoscaling.k8s.io", None, "VerticalPodAutoscaler", "verticalpodautoscalers",
        Role::VerticalAutoscaler;
    DEVICE_CLASS: "resource.k8s.io", None, "DeviceClass", "deviceclasses", Role::DeviceClass;
    RESOURCE_SLICE: "resource.k8s.io", None, "ResourceSlice", "resourceslices", Role::ResourceSlice;
    RESOURCE_CLAIM: "resource.k8s.io", None, "ResourceClaim", "resourceclaims", Role::DeviceClaim;
    RESOURCE_CLAIM_TEMPLATE: "resource.k8s.io", None, "ResourceClaimTemplate",
        "resourceclaimtemplates", Role::DeviceClaim;
}

/// The group of an `apiVersion`: `apps` of `apps/v1`, and nothing of `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.0.group
    }

    /// None for an API that a healthy cluster may lack.
    pub fn version(self) -> Option<&'static str> {
        self.0.version
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn resource(self) -> &'static str {
        self.0.resource
    }

    /// As RBAC and kubectl spell it: `deployments.apps`.
    pub fn qualified_resource(self) -> String {
        match self.group() {
            "" => self.resource().to_owned(),
            group => format!("{}.{group}", self.resource()),
        }
    }

    pub fn role(self) -> &'static Role {
        &self.0.role
    }

    /// None unless it is a kind of workload.
    pub fn shape(self) -> Option<&'static Shape> {
        match self.role() {
            Role::Workload(shape) => Some(shape),
            _ => None,
        }
    }

    pub fn declaration(self) -> Option<&'static Declaration> {
        self.shape()?.declaration
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self.role(),
            Role::Volume
                | Role::Namespace
                | Role::Node
                | Role::CsiNode
                | Role::Webhooks
                | Role::AdmissionPolicy
                | Role::PriorityClass
                | Role::DeviceClass
                | Role::ResourceSlice
        )
    }

    /// Whether no rule reads it.
    pub(super) fn is_for_forecast_only(self) -> bool {
        !matches!(
            self.role(),
            Role::Workload(_)
                | Role::Budget
                | Role::Autoscaler
                | Role::Service
                | Role::Claim
                | Role::Volume
                | Role::Namespace
                | Role::Node
        )
    }

    pub fn is_operator_state(self) -> bool {
        matches!(self.role(), Role::OperatorState(_))
    }

    pub fn is_sized_by(self, sizing: Sizing) -> bool {
        self.shape().is_some_and(|shape| shape.sizing == sizing)
    }

    pub fn has_replicas(self) -> bool {
        self.is_sized_by(Sizing::Replicas)
    }

    pub fn has_scale(self) -> bool {
        self.shape().is_some_and(|shape| shape.has_scale)
    }

    /// Whether its objects describe their pods in full, and not just a few fields of them.
    pub fn has_template(self) -> bool {
        self.shape().is_some_and(|shape| shape.template_path.is_some())
    }

    /// Whether an object of kind `child` that it controls holds its pods.
    pub fn creates(self, child: Self) -> bool {
        match self.shape().map(|shape| &shape.creates) {
            None | Some(Creates::Nothing) => false,
            Some(Creates::Only(kind)) => *kind == child,
            Some(Creates::AnyButJobs) => {
                child.shape().is_some_and(|shape| shape.sizing != Sizing::Parallelism)
            }
        }
    }

    /// The webhook caches what its rules need. Pods are too many, and their workloads speak for them.
    pub fn is_cached(self) -> bool {
        self != Self::POD
            && matches!(
                self.role(),
                Role::Workload(_) | Role::Budget | Role::Autoscaler | Role::Namespace
            )
    }

    /// Whether old manifests have it in this group.
    pub(super) fn was_in(self, group: &str) -> bool {
        match group {
            "extensions" => {
                [Self::DEPLOYMENT, Self::REPLICA_SET, Self::DAEMON_SET, Self::JOB].contains(&self)
            }
            "" => self == Self::DEPLOYMENT_CONFIG,
            _ => false,
        }
    }

    fn identity(self) -> (&'static str, &'static str) {
        (self.name(), self.group())
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self::POD
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kind {}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

/// With the group where the name alone would mean Kubernetes' own kind, as with OpenKruise's.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())?;
        if self.declaration().is_some() && Self::CORE.iter().any(|core| core.name() == self.name())
        {
            write!(f, ".{}", self.group())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
