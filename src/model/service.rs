//! Services.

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
    session_affinity: String,
    selector: Labels,
}

impl Service {
    /// None where something other than a selector sets its endpoints.
    pub fn selector(&self) -> Option<Selector> {
        Selector::new(self.spec.selector.clone(), Vec::new()).ok().filter(|found| !found.is_empty())
    }

    pub fn is_sticky(&self) -> bool {
        self.spec.session_affinity == "ClientIP"
    }
}
