//! What `kubectl apply` makes of a stored object and a manifest.

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::document::wire::Wire;
use crate::model::{Kind, Kinds, Object, ObjectId, ObjectType};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Lists whose items have one of these are merged item by item. Any other list is replaced.
const MERGE_KEYS: [&str; 2] = ["name", "topologyKey"];

/// Whole objects as JSON, which the model is too slim to merge or patch.
pub type Originals = HashMap<ObjectId, Value>;

#[derive(Debug, thiserror::Error)]
#[error("{id} would be invalid: {cause}")]
pub struct Invalid {
    id: ObjectId,
    cause: String,
}

pub fn decode(id: &ObjectId, json: &Value, kinds: Kinds) -> Result<Object, Invalid> {
    let invalid = |cause: serde_json::Error| Invalid { id: id.clone(), cause: cause.to_string() };
    let raw = serde_json::value::to_raw_value(json).map_err(invalid)?;
    // A budget's empty selector means another thing in policy/v1beta1.
    let as_written = json["apiVersion"]
        .as_str()
        .and_then(|version| ObjectType::identify(kinds, version, id.kind.name()));
    let object_type = as_written.unwrap_or(ObjectType::new(kinds, id.kind));
    let mut object = Wire(object_type).deserialize(&*raw).map_err(invalid)?;
    object.default_namespace(&id.namespace);
    Ok(object)
}

/// Turns `manifests` into the objects that applying them would store. Returns those that have no
/// record of an earlier apply, and whose manifest is therefore taken for their whole spec.
pub fn lay_over(manifests: &mut Originals, stored: &Originals) -> Vec<ObjectId> {
    let mut unrecorded = Vec::new();
    for (id, manifest) in manifests {
        let Some(mut object) = stored.get(id).cloned() else { continue };
        let record = object["metadata"]["annotations"][LAST_APPLIED].as_str();
        let last_applied =
            record.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_else(|| {
                // Controllers write most of a Node's, a claim's and a volume's spec.
                if [Kind::NODE, Kind::CLAIM, Kind::VOLUME].contains(&id.kind) {
                    return Value::Null;
                }
                unrecorded.push(id.clone());
                let mut spec = object["spec"].clone();
                spec.as_object_mut().and_then(|fields| fields.remove("replicas"));
                Value::from_iter([("spec", spec)])
            });
        merge(&mut object, &last_applied, manifest);
        *manifest = object;
    }
    unrecorded.sort();
    unrecorded
}

/// Sets what the manifest has, removes what only the last one had, and keeps what others have set.
fn merge(stored: &mut Value, last_applied: &Value, manifest: &Value) {
    match (stored, manifest) {
        (Value::Object(fields), Value::Object(new)) => {
            fields.retain(|key, _| new.contains_key(key) || last_applied.get(key).is_none());
            for (key, value) in new {
                merge(fields.entry(key).or_insert(Value::Null), &last_applied[key], value);
            }
        }
        (Value::Array(items), Value::Array(new)) if let Some(key) = merge_key(new) => {
            let earlier = last_applied.as_array().map_or(&[][..], Vec::as_slice);
            let namesake = |list: &[Value], item: &Value| {
                list.iter().position(|other| other[key] == item[key])
            };
            items.retain(|item| namesake(new, item).is_some() || namesake(earlier, item).is_none());
            for item in new {
                match namesake(items, item) {
                    Some(index) => merge(
                        &mut items[index],
                        namesake(earlier, item).map_or(&Value::Null, |at| &earlier[at]),
                        item,
                    ),
                    None => items.push(item.clone()),
                }
            }
        }
        (stored, _) => *stored = manifest.clone(),
    }
}

/// A key by which all items differ.
fn merge_key(items: &[Value]) -> Option<&'static str> {
    MERGE_KEYS.into_iter().find(|&key| {
        let values: HashSet<&str> = items.iter().filter_map(|item| item[key].as_str()).collect();
        // A pod affinity term has a `topologyKey` too, and no `maxSkew`.
        let is_merged = |item: &Value| key == "name" || item.get("maxSkew").is_some();
        !items.is_empty() && values.len() == items.len() && items.iter().all(is_merged)
    })
}

/// In the order of their ids.
pub fn objects(originals: &Originals, kinds: Kinds) -> Result<Vec<Object>, Invalid> {
    let mut all: Vec<_> = originals.iter().collect();
    all.sort_by_key(|&(id, _)| id);
    all.into_iter().map(|(id, json)| decode(id, json, kinds)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    #[test]
    fn a_budget_is_read_at_the_version_that_it_was_written_in() {
        for (version, selects_all) in [("policy/v1", true), ("policy/v1beta1", false)] {
            let json = serde_json::json!({"apiVersion": version, "spec": {"selector": {}}});
            let object =
                decode(&ObjectId::new(Kind::BUDGET, "shop", ""), &json, crate::testing::kinds());
            assert_eq!(object.unwrap().as_budget().unwrap().selector.is_some(), selects_all);
        }
    }
}
