//! PersistentVolumeClaims, PersistentVolumes and CSINodes.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Annotations, Meta, Node, NodeSelector, Resources, ZONE_LABEL};

const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// Each label that places a volume, and the node label that has succeeded it.
const TOPOLOGY_LABELS: [(&str, &str); 4] = [
    (ZONE_LABEL, ZONE_LABEL),
    (REGION_LABEL, REGION_LABEL),
    ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
    ("failure-domain.beta.kubernetes.io/region", REGION_LABEL),
];

/// The first of the access modes, if they let only one node use the volume at a time.
fn single_node_mode(modes: &[String]) -> Option<&str> {
    let is_single = |mode: &String| matches!(mode.as_str(), "ReadWriteOnce" | "ReadWriteOncePod");
    modes.first().filter(|_| modes.iter().all(is_single)).map(String::as_str)
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: ClaimSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: String,
    access_modes: Vec<String>,
    resources: ClaimResources,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Resources,
}

impl Claim {
    /// Its access mode, if that lets only one node use it at a time.
    pub fn single_node_mode(&self) -> Option<&str> {
        single_node_mode(&self.spec.access_modes)
    }

    /// Whether pods on several nodes can use it at once, whatever they do with it.
    pub fn is_shareable(&self) -> bool {
        let modes = &self.spec.access_modes;
        modes.iter().any(|mode| mode == "ReadWriteMany") || *modes == ["ReadOnlyMany"]
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.single_node_mode() == Some("ReadWriteOncePod")
    }

    /// Empty while the claim is unbound.
    pub fn volume_name(&self) -> &str {
        &self.spec.volume_name
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: VolumeSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    local: Option<IgnoredAny>,
    host_path: Option<IgnoredAny>,
    nfs: Option<IgnoredAny>,
    csi: Option<CsiSource>,
    node_affinity: VolumeAffinity,
    access_modes: Vec<String>,
    capacity: Resources,
    storage_class_name: String,
    claim_ref: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct CsiSource {
    driver: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl Volume {
    fn node_affinity(&self) -> Option<&NodeSelector> {
        self.spec.node_affinity.required.as_ref()
    }

    pub fn affinity_allows(&self, node: &Node) -> bool {
        self.node_affinity().is_none_or(|affinity| affinity.matches(node))
    }

    /// By its zone and region labels. They do not bind a node that has no such label at all.
    pub fn zone_allows(&self, node: &Node) -> bool {
        let on_node = |key| node.meta.labels.value(key);
        let is_met = |&(key, successor): &(&'static str, &'static str)| {
            self.meta.labels.value(key).is_none_or(|values| {
                let value = on_node(key).or(on_node(successor));
                values.split("__").any(|allowed| Some(allowed.trim()) == value)
            })
        };
        TOPOLOGY_LABELS.iter().all(is_met)
            || TOPOLOGY_LABELS.iter().all(|(key, _)| on_node(key).is_none())
    }

    /// Whether some nodes cannot use it.
    pub fn has_topology(&self) -> bool {
        self.node_affinity().is_some()
            || TOPOLOGY_LABELS.iter().any(|(key, _)| self.meta.labels.get(key).is_some())
    }

    pub fn csi_driver(&self) -> Option<&str> {
        self.spec.csi.as_ref().map(|csi| csi.driver.as_str())
    }

    pub fn is_attached(&self) -> bool {
        self.spec.local.is_none() && self.spec.host_path.is_none() && self.spec.nfs.is_none()
    }

    /// Whether it has to leave one node before another can use it.
    pub fn attaches_to_one_node(&self) -> bool {
        self.is_attached() && single_node_mode(&self.spec.access_modes).is_some()
    }

    /// Whether a provisioner made it for its claim, and so can make another.
    pub fn was_provisioned(&self) -> bool {
        self.meta.annotations.get(Annotations::PROVISIONED_BY).is_some()
    }

    pub fn is_available(&self) -> bool {
        self.spec.claim_ref.is_none() && !self.meta.is_terminating
    }

    pub fn class(&self) -> &str {
        &self.spec.storage_class_name
    }

    pub fn is_large_enough_for(&self, claim: &Claim) -> bool {
        self.spec.capacity.thousandths("storage")
            >= claim.spec.resources.requests.thousandths("storage")
    }

    /// Whether its data exists on one node only.
    pub fn is_local(&self) -> bool {
        self.spec.local.is_some()
            || self.spec.host_path.is_some()
            || self.node_affinity().and_then(NodeSelector::only_node).is_some()
    }
}

/// How many volumes each CSI driver can attach to the node of the same name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: CsiNodeSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Vec<CsiDriver>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct CsiDriver {
    name: String,
    allocatable: Attachments,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Attachments {
    count: Option<usize>,
}

impl CsiNode {
    pub fn attachment_limit(&self, driver: &str) -> Option<usize> {
        self.spec.drivers.iter().find(|listed| listed.name == driver)?.allocatable.count
    }
}
