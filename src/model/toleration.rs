//! Taints, and the two different ways in which Kubernetes matches tolerations against them.

use serde::Deserialize;

pub const CORDON: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// The `tolerationSeconds` that the API server's `DefaultTolerationSeconds` plugin gives a pod.
pub const DEFAULT_SECONDS: u32 = 300;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum Effect {
    #[default]
    #[serde(rename = "")]
    Any,
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum TolerationOperator {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    Lt,
    Gt,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: TolerationOperator,
    pub value: String,
    pub effect: Effect,
    #[serde(rename = "tolerationSeconds")]
    pub seconds: Option<i64>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.matches(&taint.key, &taint.value, taint.effect)
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.matches(CORDON, "", Effect::NoSchedule)
    }

    /// Whether it delays the eviction caused by the NoExecute taint `key`, which a node condition
    /// sets.
    pub fn delays_eviction(&self, key: &str) -> bool {
        self.matches(key, "", Effect::NoExecute)
    }

    /// Whether this toleration stops `DefaultTolerationSeconds` from adding its default for `key`.
    /// Unlike the scheduler, that plugin ignores operator and value.
    pub fn suppresses_default(&self, key: &str) -> bool {
        self.addresses(key, Effect::NoExecute)
    }

    /// Whether it is identical to the entry that the plugin injects for `key`.
    pub fn is_default_for(&self, key: &str) -> bool {
        self.key == key
            && self.operator == TolerationOperator::Exists
            && self.value.is_empty()
            && self.effect == Effect::NoExecute
            && self.seconds == Some(DEFAULT_SECONDS.into())
    }

    fn addresses(&self, key: &str, effect: Effect) -> bool {
        (self.effect == Effect::Any || self.effect == effect)
            && (self.key.is_empty() || self.key == key)
    }

    fn matches(&self, key: &str, value: &str, effect: Effect) -> bool {
        let numbers = || Some((value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        self.addresses(key, effect)
            && match self.operator {
                TolerationOperator::Exists => true,
                TolerationOperator::Equal => self.value == value,
                TolerationOperator::Lt => numbers().is_some_and(|(taint, limit)| taint < limit),
                TolerationOperator::Gt => numbers().is_some_and(|(taint, limit)| taint > limit),
                TolerationOperator::Unknown => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn matches_as_the_scheduler_does() {
        let taint = Taint { key: "sla".into(), value: "950".into(), effect: Effect::NoSchedule };
        for (toleration, expected) in [
            (json!({"operator": "Exists"}), true),
            (json!({"operator": "Exists", "effect": "NoExecute"}), false),
            (json!({"key": "sla", "value": "950"}), true),
            (json!({"key": "sla", "operator": "", "value": "950", "effect": ""}), true),
            (json!({"key": "sla"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"key": "sla", "operator": "Gt", "value": "900"}), true),
            (json!({"key": "sla", "operator": "Lt", "value": "900"}), false),
            (json!({"key": "sla", "operator": "Resembles", "value": "950"}), false),
        ] {
            let parsed = Toleration::deserialize(&toleration).unwrap();
            assert_eq!(parsed.tolerates(&taint), expected, "{toleration}");
        }
    }
}
