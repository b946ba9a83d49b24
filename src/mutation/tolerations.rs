//! The patch that gives a pod its not-ready and unreachable tolerations.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, ReplaceOperation};
use serde_json::{Value, json};

use crate::model::Toleration;
use crate::model::toleration::{DEFAULT_SECONDS, NOT_READY, UNREACHABLE};
use crate::policy::Tolerations;

/// `spec` is the path to the pod spec that holds `existing`.
pub fn toleration_patch(spec: &[&str], existing: &[Toleration], wanted: Tolerations) -> Patch {
    let pointer = |tail: &[&str]| {
        PointerBuf::from_tokens(spec.iter().chain(&["tolerations"]).chain(tail).copied())
    };
    let mut operations = Vec::new();
    let mut missing = Vec::new();
    for (key, seconds) in
        [(NOT_READY, wanted.not_ready_seconds), (UNREACHABLE, wanted.unreachable_seconds)]
    {
        if !existing.iter().any(|entry| entry.suppresses_default(key)) {
            missing.push(json!({
                "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds
            }));
        }
        for (index, entry) in existing.iter().enumerate() {
            if seconds != DEFAULT_SECONDS && entry.is_default_for(key) {
                let path = pointer(&[&index.to_string(), "tolerationSeconds"]);
                let value = seconds.into();
                operations.push(PatchOperation::Replace(ReplaceOperation { path, value }));
            }
        }
    }
    let add = |path, value| PatchOperation::Add(AddOperation { path, value });
    if existing.is_empty() {
        // Appending to an absent array would fail the user's write.
        operations.push(add(pointer(&[]), Value::Array(missing)));
    } else {
        operations.extend(missing.into_iter().map(|entry| add(pointer(&["-"]), entry)));
    }
    Patch(operations)
}
