//! The kinds that are read, and where the API serves them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator, IntoStaticStr};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
pub enum Kind {
    #[default]
    Pod,
    Deployment,
    StatefulSet,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    Job,
    CronJob,
    DeploymentConfig,
    PodDisruptionBudget,
    HorizontalPodAutoscaler,
    ScaledObject,
    Service,
    PersistentVolumeClaim,
    PersistentVolume,
    Namespace,
    Node,
}

/// The group of an `apiVersion`: `apps` of `apps/v1`, and nothing of `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    /// The group counts: Knative's Service and OpenKruise's StatefulSet are other things.
    pub fn identify(group: &str, name: &str) -> Option<Self> {
        let kind: Self = name.parse().ok()?;
        let is_retired_home = matches!(
            (group, kind),
            ("extensions", Self::Deployment | Self::ReplicaSet | Self::DaemonSet | Self::Job)
                | ("", Self::DeploymentConfig)
        );
        (group == kind.group() || is_retired_home).then_some(kind)
    }

    /// The kind behind a resource such as `deployments`.
    pub fn served_as(group: &str, plural: &str) -> Option<Self> {
        Self::iter().find(|kind| kind.plural() == plural && kind.group() == group)
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub fn api_version(self) -> &'static str {
        self.resource().0
    }

    pub fn plural(self) -> &'static str {
        self.resource().1
    }

    fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod => ("v1", "pods"),
            Self::Deployment => ("apps/v1", "deployments"),
            Self::StatefulSet => ("apps/v1", "statefulsets"),
            Self::ReplicaSet => ("apps/v1", "replicasets"),
            Self::ReplicationController => ("v1", "replicationcontrollers"),
            Self::DaemonSet => ("apps/v1", "daemonsets"),
            Self::Job => ("batch/v1", "jobs"),
            Self::CronJob => ("batch/v1", "cronjobs"),
            Self::DeploymentConfig => ("apps.openshift.io/v1", "deploymentconfigs"),
            Self::PodDisruptionBudget => ("policy/v1", "poddisruptionbudgets"),
            Self::HorizontalPodAutoscaler => ("autoscaling/v2", "horizontalpodautoscalers"),
            Self::ScaledObject => ("keda.sh/v1alpha1", "scaledobjects"),
            Self::Service => ("v1", "services"),
            Self::PersistentVolumeClaim => ("v1", "persistentvolumeclaims"),
            Self::PersistentVolume => ("v1", "persistentvolumes"),
            Self::Namespace => ("v1", "namespaces"),
            Self::Node => ("v1", "nodes"),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::PersistentVolume | Self::Namespace | Self::Node)
    }

    /// Whether a healthy cluster may lack this API.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::DeploymentConfig | Self::ScaledObject)
    }

    /// Whether it has `replicas` and a `/scale` subresource.
    pub fn is_scalable(self) -> bool {
        matches!(
            self,
            Self::Deployment
                | Self::StatefulSet
                | Self::ReplicaSet
                | Self::ReplicationController
                | Self::DeploymentConfig
        )
    }

    /// Whether its built-in controller creates objects of kind `child` from its template.
    pub fn creates(self, child: Self) -> bool {
        let made = match self {
            Self::Deployment => Self::ReplicaSet,
            Self::DeploymentConfig => Self::ReplicationController,
            Self::CronJob => Self::Job,
            Self::ReplicaSet
            | Self::ReplicationController
            | Self::StatefulSet
            | Self::DaemonSet
            | Self::Job => Self::Pod,
            _ => return false,
        };
        made == child
    }
}
