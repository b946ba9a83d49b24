//! Object metadata: identity, owners and the few annotations that matter.

use std::fmt;

use compact_str::CompactString;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::{Kind, Kinds, Labels, Sizing, group_of};
use kube::core::Duration as GoDuration;
use std::time::Duration;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub kind: Kind,
    /// For an object that has none yet, its `generateName`, which may be empty too.
    pub name: String,
    /// 0 for a named object. Tells objects without a name apart.
    pub unnamed: u32,
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), kind, name: name.to_owned(), unnamed: 0 }
    }

    pub fn shown_name(&self) -> &str {
        if self.name.is_empty() { "(unnamed)" } else { &self.name }
    }

    /// "Deployment web", where the namespace goes without saying.
    pub fn short(&self) -> String {
        format!("{} {}", self.kind, self.shown_name())
    }

    /// "shop/web".
    pub fn qualified_name(&self) -> String {
        match self.namespace.as_str() {
            "" => self.shown_name().to_owned(),
            namespace => format!("{namespace}/{}", self.shown_name()),
        }
    }
}

/// An object as JSON output and baselines name it. Unlike an `ObjectId`, it can be of any kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectName {
    /// Only for a custom resource, whose kind's name may be ambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl From<&ObjectId> for ObjectName {
    fn from(ObjectId { kind, namespace, name, .. }: &ObjectId) -> Self {
        Self {
            group: kind.declaration().map(|_| kind.group().to_owned()),
            kind: kind.name().to_owned(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.qualified_name())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WireMeta")]
pub struct Meta {
    pub id: ObjectId,
    pub labels: Labels,
    pub annotations: Annotations,
    pub owners: Vec<OwnerReference>,
    /// None where there is no controller, or its kind is not known.
    controller_kind: Option<Kind>,
    /// For a Pod of a ReplicaSet: the kind whose revision label it has.
    revised_kind: Option<Kind>,
    pub finalizers: Box<[String]>,
    pub is_terminating: bool,
    /// Whether its deletion waits only for finalizers. For a Pod, its kubelet is done.
    pub awaits_only_finalizers: bool,
    /// Whether it is a Pod that was resized in place, as far as `managedFields` tells.
    pub was_resized: bool,
    /// Whether it was read from a cluster, and not from a manifest or a CREATE.
    pub is_stored: bool,
    /// Whether a client wrote `spec.nodeName`, which binding does not. Unknown without
    /// `managedFields`.
    pub manages_node_name: Option<bool>,
    /// In seconds since 1970, or 0.
    pub created_at: u32,
    /// The same for the last change of its spec, as far as `managedFields` tells.
    pub changed_at: u32,
}

impl Meta {
    /// The label that the API server puts on every Namespace.
    pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

    pub fn with_id(id: ObjectId) -> Self {
        Self { id, ..Self::default() }
    }

    /// What is known of a Namespace's labels without the object.
    pub fn implied_namespace_labels(name: &str) -> Labels {
        [(Self::NAMESPACE_NAME_LABEL.to_owned(), name.to_owned())].into_iter().collect()
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller)
    }

    pub fn controller_kind(&self) -> Option<Kind> {
        self.controller_kind
    }

    /// Its controller, if that is a workload whose pods it holds or is one of.
    pub fn creator(&self) -> Option<ObjectId> {
        Some(ObjectId::new(self.creator_kind()?, &self.id.namespace, &self.controller()?.name))
    }

    pub fn creator_kind(&self) -> Option<Kind> {
        self.controller_kind.filter(|controller| controller.creates(self.id.kind))
    }

    /// Metadata does not carry the kind, so whoever decodes the object has to tell it.
    pub fn set_kind(&mut self, kind: Kind, kinds: Kinds) {
        self.id.kind = kind;
        self.controller_kind =
            self.controller().and_then(|owner| kinds.identify_owner(owner.group(), &owner.kind));
        if self.controller_kind == Some(Kind::REPLICA_SET) {
            self.revised_kind = kinds.all().find(|&kind| self.name_before_revision(kind).is_some());
        }
    }

    fn name_before_revision(&self, kind: Kind) -> Option<&str> {
        let revision = self.labels.value(kind.shape()?.revision_label?)?;
        self.controller()?.name.strip_suffix(revision)?.strip_suffix('-')
    }

    /// The kind and name of what made a Pod's controller, as far as the Pod's own labels tell.
    pub fn presumed_grandparent(&self) -> Option<(Kind, &str)> {
        if self.controller_kind == Some(Kind::REPLICATION_CONTROLLER) {
            return Some((Kind::DEPLOYMENT_CONFIG, self.labels.value("deploymentconfig")?));
        }
        Some((self.revised_kind?, self.name_before_revision(self.revised_kind?)?))
    }

    /// For a pod of a LeaderWorkerSet, whose group stops and starts as a whole.
    pub fn pod_group(&self) -> Option<PodGroup<'_>> {
        Some(PodGroup {
            set: self.labels.value("leaderworkerset.sigs.k8s.io/name")?,
            index: self.labels.value("leaderworkerset.sigs.k8s.io/group-index")?,
            size: self.annotations.get(Annotations::GROUP_SIZE)?.parse().ok()?,
        })
    }

    /// Those that Kubernetes does not remove by itself.
    pub fn foreign_finalizers(&self) -> impl Iterator<Item = &str> {
        const BUILT_IN: [&str; 3] =
            ["batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan"];
        self.finalizers.iter().map(String::as_str).filter(|name| !BUILT_IN.contains(name))
    }

    /// Whether its kubelet is done, and such a finalizer still holds it.
    pub fn is_held_by_finalizer(&self) -> bool {
        self.awaits_only_finalizers && self.foreign_finalizers().next().is_some()
    }

    pub fn is_mirror_pod(&self) -> bool {
        self.id.kind == Kind::POD && self.annotations.get(Annotations::MIRROR).is_some()
    }

    /// Whether drains leave its pods alone. Since 1.34 kubectl evicts other groups' DaemonSet pods.
    pub fn is_skipped_by_drains(&self) -> bool {
        self.id.kind == Kind::DAEMON_SET
            || self.creator_kind() == Some(Kind::DAEMON_SET)
            || self.is_mirror_pod()
    }

    /// Whether its replacement takes its name, and so is made only once it is gone.
    pub fn is_replaced_by_name(&self) -> bool {
        self.creator_kind().is_some_and(|kind| kind.name() == Kind::STATEFUL_SET.name())
    }

    /// Whether each of its pods is made for one node, and is not meant to move.
    pub fn belongs_to_node(&self) -> bool {
        self.id.kind.is_sized_by(Sizing::OnEachNode)
            || self.creator_kind().is_some_and(|kind| kind.is_sized_by(Sizing::OnEachNode))
            || self.is_mirror_pod()
            || self.controller().is_some_and(|owner| owner.kind == "DaemonSet")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PodGroup<'a> {
    /// The name of its LeaderWorkerSet.
    pub set: &'a str,
    pub index: &'a str,
    pub size: u32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    api_version: CompactString,
    pub kind: CompactString,
    pub name: String,
    pub controller: bool,
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

/// Every key, but only the values that are read: the others can be large and hold secrets.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Annotations(Labels);

impl Annotations {
    pub const IGNORE: &str = "drainable.io/ignore";
    pub const HAND_OVER: &str = "drainable.io/hand-over";
    /// On the hand-over webhook's configuration, for the forecast.
    pub const HAND_OVER_TIMEOUT: &str = "drainable.io/hand-over-timeout";
    pub const RELEASE: &str = "drainable.io/release";
    /// With "false", a pod opts out.
    pub const SHUTDOWN_DELAY: &str = "drainable.io/shutdown-delay";
    /// The seconds by which the webhook has lengthened a pod's grace period.
    pub const ADDED_SHUTDOWN_DELAY: &str = "drainable.io/added-shutdown-delay";
    pub const MIRROR: &str = "kubernetes.io/config.mirror";
    /// On a pod that has got defaults from a LimitRange.
    pub const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";
    pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
    pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub const PAUSED: &str = "autoscaling.keda.sh/paused";
    pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
    pub const SAFE_LOCAL_VOLUMES: &str =
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    pub const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
    pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    pub const MACHINE_OWNER: &str = "cluster.x-k8s.io/owner-name";
    pub const ALB_TARGET_TYPE: &str = "alb.ingress.kubernetes.io/target-type";
    /// How many pods each group of a LeaderWorkerSet has.
    pub const GROUP_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
    const READ: [&str; 16] = [
        Self::ALB_TARGET_TYPE,
        Self::GROUP_SIZE,
        Self::SHUTDOWN_DELAY,
        Self::ADDED_SHUTDOWN_DELAY,
        Self::HAND_OVER,
        Self::HAND_OVER_TIMEOUT,
        Self::RELEASE,
        Self::SAFE_LOCAL_VOLUMES,
        Self::DAEMON_SET_POD,
        Self::SCALE_DOWN_DISABLED,
        Self::MACHINE_OWNER,
        Self::PAUSED,
        Self::PAUSED_REPLICAS,
        Self::IGNORE,
        Self::SAFE_TO_EVICT,
        Self::DO_NOT_DISRUPT,
    ];

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.value(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key)
    }

    /// The field path of an annotation, as findings and fixes write it.
    pub fn path(key: &str) -> String {
        format!("metadata.annotations[\"{key}\"]")
    }

    pub fn opt_out_of_shutdown_delay(&self) -> bool {
        self.get(Self::SHUTDOWN_DELAY).is_some_and(|value| value != "true")
    }

    /// Whether a pod tells Karpenter to leave its node alone, for good or for a duration.
    pub fn opt_out_of_karpenter(&self) -> bool {
        let value = self.get(Self::DO_NOT_DISRUPT).unwrap_or_default();
        let is_positive = |time: GoDuration| !time.is_negative() && !Duration::from(time).is_zero();
        value == "true" || value.parse().is_ok_and(is_positive)
    }

    pub fn ignored_rules(&self) -> impl Iterator<Item = &str> {
        let list = self.get(Self::IGNORE).unwrap_or_default();
        list.split([',', ' ', '\t', '\n']).filter(|rule| !rule.is_empty())
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut pairs = Vec::new();
        while let Some(key) = map.next_key::<CompactString>()? {
            let value = if Self::READ.contains(&key.as_str()) {
                map.next_value()?
            } else {
                map.next_value::<IgnoredAny>().map(|_| String::new())?
            };
            pairs.push((key, value));
        }
        Ok(Self(pairs.into_iter().collect()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    name: String,
    generate_name: String,
    namespace: String,
    labels: Labels,
    annotations: Annotations,
    owner_references: Vec<OwnerReference>,
    finalizers: Vec<String>,
    creation_timestamp: CompactString,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
    resource_version: Option<IgnoredAny>,
    uid: Option<IgnoredAny>,
    managed_fields: Vec<ManagedFields>,
}

#[derive(Deserialize)]
struct ManagedFields {
    #[serde(rename = "fieldsV1")]
    fields: Option<ManagedRoot>,
    subresource: Option<CompactString>,
    time: Option<CompactString>,
}

#[derive(Deserialize)]
struct ManagedRoot {
    #[serde(rename = "f:spec")]
    spec: Option<ManagedSpec>,
}

#[derive(Deserialize)]
struct ManagedSpec {
    #[serde(rename = "f:nodeName")]
    node_name: Option<IgnoredAny>,
}

impl From<WireMeta> for Meta {
    fn from(mut wire: WireMeta) -> Self {
        let unnamed = wire.name.is_empty();
        let managed_specs =
            wire.managed_fields.iter().filter_map(|entry| entry.fields.as_ref()?.spec.as_ref());
        wire.owner_references.shrink_to_fit();
        let changes = wire
            .managed_fields
            .iter()
            .filter_map(|entry| entry.fields.as_ref()?.spec.as_ref().and(entry.time.as_ref()));
        // Such times sort as their texts do.
        let changed_at = seconds_of(changes.fold(&wire.creation_timestamp, Ord::max).as_str());
        Self {
            id: ObjectId {
                namespace: wire.namespace,
                kind: Kind::default(),
                name: if unnamed { wire.generate_name } else { wire.name },
                unnamed: unnamed.into(),
            },
            labels: wire.labels,
            annotations: wire.annotations,
            owners: wire.owner_references,
            controller_kind: None,
            revised_kind: None,
            finalizers: wire.finalizers.into(),
            is_terminating: wire.deletion_timestamp.is_some(),
            awaits_only_finalizers: wire.deletion_grace_period_seconds == Some(0),
            was_resized: wire
                .managed_fields
                .iter()
                .any(|entry| entry.subresource.as_deref() == Some("resize")),
            is_stored: wire.resource_version.is_some() || wire.uid.is_some(),
            manages_node_name: managed_specs.map(|spec| spec.node_name.is_some()).max(),
            created_at: seconds_of(&wire.creation_timestamp),
            changed_at,
        }
    }
}

fn seconds_of(timestamp: &str) -> u32 {
    let since_1970 = humantime::parse_rfc3339(timestamp).ok().and_then(|time| {
        time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs().try_into().ok()
    });
    since_1970.unwrap_or(0)
}
