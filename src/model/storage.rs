//! PersistentVolumeClaims and PersistentVolumes.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Meta, NodeSelector};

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
}

impl Claim {
    /// Its access mode, if that lets only one node use it at a time.
    pub fn single_node_mode(&self) -> Option<&str> {
        let modes = &self.spec.access_modes;
        let is_single =
            |mode: &String| matches!(mode.as_str(), "ReadWriteOnce" | "ReadWriteOncePod");
        modes.first().filter(|_| modes.iter().all(is_single)).map(String::as_str)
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
    node_affinity: VolumeAffinity,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl Volume {
    pub fn node_affinity(&self) -> Option<&NodeSelector> {
        self.spec.node_affinity.required.as_ref()
    }

    /// Whether its data exists on one node only.
    pub fn is_local(&self) -> bool {
        self.spec.local.is_some()
            || self.spec.host_path.is_some()
            || self.node_affinity().and_then(NodeSelector::only_node).is_some()
    }
}
