//! Services.

use compact_str::CompactString;
use serde::Deserialize;

use super::{Labels, Meta, Selector};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: ServiceSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    r#type: CompactString,
    external_traffic_policy: CompactString,
    session_affinity: String,
    selector: Labels,
}

impl Service {
    /// None where something other than a selector sets its endpoints.
    pub fn selector(&self) -> Option<Selector> {
        Selector::new(self.spec.selector.clone(), Vec::new()).ok().filter(|found| !found.is_empty())
    }

    /// The setting that has something outside the cluster send traffic to its pods or their nodes.
    pub fn outside_route(&self) -> Option<&'static str> {
        if self.spec.external_traffic_policy == "Local" {
            Some("externalTrafficPolicy: Local")
        } else if self.meta.annotations.get("cloud.google.com/neg-status").is_some() {
            Some("a network endpoint group")
        } else {
            (self.spec.r#type == "LoadBalancer").then_some("type: LoadBalancer")
        }
    }

    pub fn is_sticky(&self) -> bool {
        self.spec.session_affinity == "ClientIP"
    }
}
