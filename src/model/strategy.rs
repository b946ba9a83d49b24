//! What a Deployment's strategy says about running one pod more than its replicas.

use serde_json::Value;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Surge {
    #[default]
    Allowed,
    Recreate,
    /// `maxSurge` is 0 or 0%. Any other percentage rounds up to a pod.
    Zero,
}

impl Surge {
    /// It takes any value, since manifests have stray `strategy` fields on other kinds too.
    pub(super) fn of(strategy: &Value) -> Self {
        let max_surge = &strategy["rollingUpdate"]["maxSurge"];
        let percent = max_surge.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok());
        if strategy["type"] == "Recreate" {
            Self::Recreate
        } else if percent.or(max_surge.as_u64()) == Some(0) {
            Self::Zero
        } else {
            Self::Allowed
        }
    }
}
