//! The two decoders: the tree's for files, and the wire's for reviews, lists and watches.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::Deserialize;
use serde::de::DeserializeSeed;
use serde_json::{Value, json};

use super::*;
use crate::document::wire::{self, Wire};
use crate::document::yaml;
use crate::rules::RULES;
use crate::testing::{kinds, seeded};

/// Between them, these have every field that the model reads.
fn samples() -> Vec<Value> {
    let examples =
        RULES.iter().flat_map(|rule| [rule.bad, rule.good]).flat_map(|text| text.split("---\n"));
    let others = include_str!("../../tests/fixtures/every-field.yaml").split("---\n");
    let parse = |text| Value::deserialize(&yaml::read_strict(text).unwrap()).unwrap();
    let dump: Value =
        serde_json::from_str(include_str!("../../tests/recorded/drains/one-of-one.json")).unwrap();
    let all = examples.chain(others).map(parse).chain(dump["items"].as_array().unwrap().clone());
    all.filter(|object| type_of(object).is_some()).collect()
}

fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child))
            .collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    for (step, child) in children {
        let pointer = format!("{at}/{step}");
        pointers(child, &pointer, found);
        found.push(pointer);
    }
}

fn type_of(object: &Value) -> Option<ObjectType> {
    ObjectType::identify(kinds(), object["apiVersion"].as_str()?, object["kind"].as_str()?)
}

fn from_wire(object_type: ObjectType, text: &str) -> serde_json::Result<Object> {
    Wire(object_type).deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// What each decoder makes of the object with these values set to null. None for an error.
fn decode_with_nulls<'a>(
    object: &Value,
    nulls: impl IntoIterator<Item = &'a String>,
) -> [Option<String>; 2] {
    let mut changed = object.clone();
    for pointer in nulls {
        changed.pointer_mut(pointer).map(Value::take);
    }
    let text = changed.to_string();
    let object_type = type_of(object).unwrap();
    let from_tree = object_type.deserialize(&yaml::read_strict(&text).unwrap()).ok();
    [from_tree, from_wire(object_type, &text).ok()]
        .map(|decoded| decoded.map(|object| format!("{object:?}")))
}

#[test]
fn both_decoders_agree_on_a_null_in_any_one_place() {
    let mut decoded = 0;
    for object in samples() {
        let mut places = Vec::new();
        pointers(&object, "", &mut places);
        assert!(decode_with_nulls(&object, [])[0].is_some(), "{object}");
        for place in &places {
            let [from_tree, from_wire] = decode_with_nulls(&object, [place]);
            assert_eq!(from_tree, from_wire, "{place} of {object}");
            decoded += usize::from(from_wire.is_some());
        }
    }
    assert!(decoded > 1000, "{decoded}");
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn both_decoders_agree_on_any_nulls(object in select(samples()), picks: [Index; 5]) {
        let mut places = Vec::new();
        pointers(&object, "", &mut places);
        let [from_tree, from_wire] = decode_with_nulls(&object, picks.map(|pick| pick.get(&places)));
        prop_assert_eq!(from_tree, from_wire);
    }
}

#[test]
fn the_wire_takes_the_densest_valid_object_and_refuses_denser_ones() {
    let term =
        json!({"matchExpressions": [{"key": "a", "operator": "In", "values": vec![""; 1 << 20]}]});
    let densest = json!({"spec": {"selector": term}}).to_string();
    assert!(densest.len() > 3 << 20);
    assert!(from_wire(ObjectType::new(kinds(), Kind::BUDGET), &densest).is_ok());

    let list = |field| format!(r#"{{"spec": {{"{field}": [{}{{}}]}}}}"#, "{},".repeat(1 << 20));
    let error = from_wire(ObjectType::new(kinds(), Kind::POD), &list("tolerations")).unwrap_err();
    assert!(wire::has_too_many_values(&error), "{error}");
    assert!(from_wire(ObjectType::new(kinds(), Kind::POD), &list("hostAliases")).is_ok());
}
