//! An operator's custom resource, of which only the fields that the policy names are kept.

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value;

use super::kind::{KindRow, Role};
use super::{Kind, Labels, Meta};
use crate::document::Tree;

/// A kind that holds an operator's state.
#[derive(Debug, Clone, PartialEq)]
pub struct StateKind {
    pub group: String,
    pub kind: String,
    pub resource: String,
    pub paths: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct OperatorState {
    pub meta: Meta,
    /// By path.
    fields: Labels,
}

impl StateKind {
    pub(super) fn to_kind(&'static self) -> Kind {
        Kind(Box::leak(Box::new(KindRow {
            group: &self.group,
            version: None,
            name: &self.kind,
            resource: &self.resource,
            role: Role::OperatorState(&self.paths),
        })))
    }
}

impl OperatorState {
    pub(super) fn decode<'de, D: Deserializer<'de>>(
        paths: &[String],
        from: D,
    ) -> Result<Self, D::Error> {
        let whole = Value::deserialize(from)?;
        let meta = Meta::deserialize(&Tree::from(&whole["metadata"])).map_err(D::Error::custom)?;
        let field = |path: &String| {
            let text = match path.split('.').try_fold(&whole, child)? {
                Value::String(text) => text.clone(),
                Value::Null => return None,
                other => other.to_string(),
            };
            Some((path.clone(), text))
        };
        Ok(Self { meta, fields: paths.iter().filter_map(field).collect() })
    }

    /// Empty where it is absent.
    pub fn field(&self, path: &str) -> &str {
        self.fields.value(path).unwrap_or_default()
    }
}

/// In a list, such as `conditions`, it is the item of that `type`.
fn child<'v>(parent: &'v Value, key: &str) -> Option<&'v Value> {
    match parent {
        Value::Array(items) => items.iter().find(|item| item["type"] == key),
        _ => parent.get(key),
    }
}
