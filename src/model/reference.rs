//! A reference to a workload in the same namespace, as autoscalers and Argo Rollouts write it.

use serde::Deserialize;

use super::{Kind, Kinds, ObjectId, group_of};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    api_version: String,
    #[serde(rename = "kind")]
    kind_name: Option<String>,
    name: String,
    scale_down: String,
    #[serde(skip)]
    kind: Option<Kind>,
}

impl Reference {
    /// KEDA lets both the kind and the API version be left out.
    pub(super) fn resolved(self, kinds: Kinds) -> Self {
        let kind = match self.kind_name.as_deref() {
            None => Some(Kind::DEPLOYMENT),
            Some(name) if self.api_version.is_empty() => {
                kinds.all().find(|kind| kind.name() == name)
            }
            Some(name) => kinds.identify(group_of(&self.api_version), name),
        };
        Self { kind: kind.filter(|kind| kind.has_replicas()), ..self }
    }

    /// None unless it names a known kind that has replicas.
    pub fn id_in(&self, namespace: &str) -> Option<ObjectId> {
        Some(ObjectId::new(self.kind?, namespace, &self.name))
    }

    /// Whether the Rollout that holds it takes the referenced workload to 0.
    pub fn scales_down(&self) -> bool {
        matches!(self.scale_down.as_str(), "onsuccess" | "progressively")
    }

    /// "Deployment web".
    pub fn short(&self) -> String {
        format!("{} {}", self.kind_name.as_deref().unwrap_or(Kind::DEPLOYMENT.name()), self.name)
    }
}
