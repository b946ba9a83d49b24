//! Services.

use serde::Deserialize;

use super::Meta;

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
}

impl Service {
    pub fn is_sticky(&self) -> bool {
        self.spec.session_affinity == "ClientIP"
    }
}
