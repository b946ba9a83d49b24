//! Finds the base or patch that gave a rendered field its value.

use crate::document::{CopyAllowance, Tree, Value, steps};
use crate::manifest::{Location, has_variable};
use crate::repository::setting::Setting;

/// A value that a base or a patch puts into an object.
#[derive(Clone)]
pub struct Layer {
    /// The keys and indexes that lead to the value. Empty for a whole object or a merge patch.
    pub mount: Vec<String>,
    pub value: Setting,
    /// Whether it is known to apply to this object.
    pub is_certain: bool,
}

/// How far a layer spells out a field's path.
struct Reach {
    steps: usize,
    /// Whether it has the whole path, and the value that was rendered.
    agrees: bool,
    /// The deepest value on the way.
    nearest: Setting,
}

/// The last layer that has the rendered value. If the field is absent, it is the first layer that has
/// its nearest parent.
pub fn locate(
    layers: &[Layer],
    rendered: &Tree,
    path: &[&str],
    allowance: &CopyAllowance,
) -> Option<Location> {
    // Every merge patch repeats the name, but the base defines it.
    let layers =
        if path == ["metadata", "name"] || path == ["kind"] { layers.get(..1)? } else { layers };
    let reaches = layers
        .iter()
        .zip(0i64..)
        .filter_map(|(layer, order)| Some((layer, order, layer.reach(rendered, path, allowance)?)));
    let (_, _, reach) = reaches.max_by_key(|(layer, order, reach)| {
        (reach.steps, reach.agrees, layer.is_certain, if reach.agrees { *order } else { -order })
    })?;
    // No list has such an item and no map such a key, so the parent is shown by its own key.
    let absent: &[&str] = if reach.steps < path.len() { &[""] } else { &[] };
    Some(reach.nearest.location_of(absent))
}

impl Layer {
    /// `pointer` is a JSON Pointer.
    pub fn at(pointer: &str, value: Setting) -> Self {
        let mount =
            pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        Self { mount: mount.collect(), value, is_certain: true }
    }

    /// One operation of a JSON Patch.
    pub fn of_operation(operation: &Setting) -> Option<Self> {
        let value =
            operation.child("value").unwrap_or_else(|| operation.derive(&serde_json::Value::Null));
        (operation.text("op")? != "test").then_some(Self::at(&operation.text("path")?, value))
    }

    /// Whether it may change the field, or anything in the list that holds it, or delete the object.
    pub fn touches(&self, path: &str) -> bool {
        let mut keys = steps(path).take_while(|step| step.parse::<usize>().is_err());
        if self.mount.iter().zip(&mut keys).any(|(mounted, key)| mounted != key) {
            return false;
        }
        let replaces_all = |tree: &Tree| tree.is_null() || tree.get("$patch").is_some();
        let mut tree = self.value.tree();
        for key in keys {
            match tree.get(key) {
                _ if replaces_all(tree) || !self.mount.is_empty() => return true,
                Some(child) => tree = child,
                None => return false,
            }
        }
        true
    }

    /// None if it is mounted elsewhere.
    fn reach(&self, rendered: &Tree, path: &[&str], allowance: &CopyAllowance) -> Option<Reach> {
        let mut rendered = Some(rendered);
        for (depth, (mounted, &step)) in self.mount.iter().zip(path).enumerate() {
            let is_in_list = rendered.is_some_and(|tree| matches!(tree.value, Value::List(_)));
            rendered = rendered.and_then(|tree| tree.child(step));
            // Later patches can move an item, and `-` appends one.
            let is_added_item = is_in_list && depth + 1 == self.mount.len();
            let is_here = if is_added_item {
                is_same_item(self.value.tree(), rendered?)
            } else {
                mounted == step
            };
            if !is_here {
                return None;
            }
        }
        let mut written = self.value.clone();
        let Some(rest) = path.get(self.mount.len()..) else {
            return Some(Reach { steps: path.len(), agrees: true, nearest: written });
        };
        for (depth, &step) in rest.iter().enumerate() {
            // A ConfigMap or an Application may have YAML in a string.
            if written.tree().as_str().is_some() {
                let inner = written.documents(allowance).unwrap_or_default().into_iter().next();
                written = inner.unwrap_or(written);
            }
            let is_in_list = matches!(written.tree().value, Value::List(_));
            rendered = rendered.and_then(|tree| tree.child(step));
            let is_rendered =
                |own: &Setting| rendered.is_some_and(|item| is_same_item(own.tree(), item));
            let next = if is_in_list {
                written.list("").into_iter().find(is_rendered)
            } else {
                written.child(step)
            };
            let Some(next) = next else {
                return Some(Reach {
                    steps: self.mount.len() + depth,
                    agrees: false,
                    nearest: written,
                });
            };
            written = next;
        }
        let own = written.tree();
        let agrees = rendered.map_or(own.is_null(), |rendered| is_part_of(own, rendered));
        Some(Reach { steps: path.len(), agrees, nearest: written })
    }
}

/// Kustomize merges lists by name, and so changes their order.
fn is_same_item(written: &Tree, rendered: &Tree) -> bool {
    match written.text("name") {
        Some(name) if !has_variable(name) => rendered.text("name") == Some(name),
        _ => is_part_of(written, rendered),
    }
}

fn is_part_of(written: &Tree, rendered: &Tree) -> bool {
    match (&written.value, &rendered.value) {
        (Value::Map(entries), Value::Map(_)) => entries.iter().all(|entry| {
            let is_directive = entry.key.starts_with('$') || entry.node.is_null();
            is_directive
                || rendered.get(&entry.key).is_some_and(|value| is_part_of(&entry.node, value))
        }),
        (Value::List(items), Value::List(others)) => {
            items.iter().all(|item| others.iter().any(|other| is_same_item(item, other)))
        }
        (Value::String(text), _) if has_variable(text) || text.contains("{{") => true,
        // It is the YAML in that string.
        (Value::String(_), Value::Map(_) | Value::List(_)) => true,
        (Value::Null, _) => rendered.is_null(),
        _ => written.scalar().is_some() && written.scalar() == rendered.scalar(),
    }
}
