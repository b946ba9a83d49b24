//! NetworkPolicies, as far as they select pods.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Meta, Selector};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: NetworkPolicySpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkPolicySpec {
    pod_selector: Selector,
    ingress: Vec<TrafficRule>,
    egress: Vec<TrafficRule>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct TrafficRule {
    #[serde(rename = "from", alias = "to")]
    peers: Vec<Peer>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Peer {
    pod_selector: Selector,
    namespace_selector: Option<IgnoredAny>,
}

impl NetworkPolicy {
    /// Each with whether it reaches beyond the policy's own namespace.
    pub fn pod_selectors(&self) -> impl Iterator<Item = (&Selector, bool)> {
        let NetworkPolicySpec { pod_selector, ingress, egress } = &self.spec;
        let peers = ingress.iter().chain(egress).flat_map(|rule| &rule.peers);
        let of_peers = peers.map(|peer| (&peer.pod_selector, peer.namespace_selector.is_some()));
        std::iter::once((pod_selector, false)).chain(of_peers)
    }
}
