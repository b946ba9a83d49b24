//! Budgets that are known to be shut although they could not be rendered.

use serde::de::DeserializeSeed;
use serde_json::{Value, json};

use super::setting::Setting;
use crate::model::{Kinds, Object, ObjectType};

/// What values or a patch say of a budget in a remote chart or base.
pub struct ShutBudget {
    pub namespace: Option<String>,
    /// Our guess. The chart may give it another.
    pub name: String,
    /// `minAvailable` or `maxUnavailable`.
    pub field: String,
    pub amount: Setting,
    /// Of its workload, where that is said too.
    pub replicas: Option<Setting>,
}

impl ShutBudget {
    /// The budget and its workload, with no more in them than is known.
    pub fn objects(&self, kinds: Kinds, namespace: &str) -> Vec<Object> {
        let namespace = self.namespace.as_deref().unwrap_or(namespace);
        let labels = json!({"app": "inferred"});
        let object = |api_version, kind, mut spec: Value| {
            spec["selector"] = json!({"matchLabels": labels});
            let metadata = json!({"name": self.name, "namespace": namespace});
            let object_type = ObjectType::identify(kinds, api_version, kind)?;
            object_type.deserialize(json!({"metadata": metadata, "spec": spec})).ok()
        };
        // A template writes the text of a value without its quotes.
        let amount = |setting: &Setting| {
            let number = setting.text("").and_then(|text| text.parse::<u32>().ok());
            number.map_or_else(|| setting.json(), Value::from)
        };
        let budget =
            object("policy/v1", "PodDisruptionBudget", json!({&self.field: amount(&self.amount)}));
        let workload = self.replicas.as_ref().and_then(|replicas| {
            let template = json!({"metadata": {"labels": labels}});
            object(
                "apps/v1",
                "Deployment",
                json!({"replicas": amount(replicas), "template": template}),
            )
        });
        budget.into_iter().chain(workload).collect()
    }
}

/// The one field that limits a budget, and its value. `get` looks a field up.
pub fn sole_limit(get: impl Fn(&str) -> Option<Setting>) -> Option<(String, Setting)> {
    let mut limits = ["minAvailable", "maxUnavailable"].into_iter().filter_map(|field| {
        Some((field.to_owned(), get(field).filter(|amount| amount.text("").is_some())?))
    });
    limits.next().filter(|_| limits.next().is_none())
}
