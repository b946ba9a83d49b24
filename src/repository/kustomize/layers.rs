//! Finds the base or patch that gave a rendered field its value.

use std::rc::Rc;

use crate::document::{Span, Tree, Value, steps};
use crate::manifest::Location;
use crate::repository::yaml_file::YamlFile;

/// A value that a base or a patch puts into an object.
#[derive(Clone)]
pub struct Layer {
    pub file: Rc<YamlFile>,
    /// The keys and indexes that lead to the value. Empty for a whole object or a merge patch.
    pub mount: Vec<String>,
    pub value: Rc<Tree<'static>>,
    /// Whether it is known to apply to this object.
    pub is_certain: bool,
}

/// How far a layer spells out a field's path.
struct Reach {
    steps: usize,
    /// Whether it has the whole path, and the value that was rendered.
    agrees: bool,
    span: Span,
}

/// The last layer that has the rendered value. If the field is absent, it is the first layer that has
/// its nearest parent.
pub fn locate(layers: &[Layer], rendered: &Tree, path: &str) -> Option<Location> {
    let path: Vec<&str> = steps(path).collect();
    // Every merge patch repeats the name, but the base defines it.
    let layers =
        if path == ["metadata", "name"] || path == ["kind"] { layers.get(..1)? } else { layers };
    let reaches = layers
        .iter()
        .zip(0i64..)
        .filter_map(|(layer, order)| Some((layer, order, layer.reach(rendered, &path)?)));
    let (layer, _, reach) = reaches.max_by_key(|(layer, order, reach)| {
        (reach.steps, reach.agrees, layer.is_certain, if reach.agrees { *order } else { -order })
    })?;
    Some(layer.file.location(reach.span))
}

impl Layer {
    /// `pointer` is a JSON Pointer.
    pub fn at(file: &Rc<YamlFile>, pointer: &str, value: Tree<'static>) -> Self {
        let mount =
            pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        Self { file: file.clone(), mount: mount.collect(), value: Rc::new(value), is_certain: true }
    }

    /// One operation of a JSON Patch.
    pub fn of_operation(file: &Rc<YamlFile>, operation: &Tree<'static>) -> Option<Self> {
        let removal = || Tree { span: operation.span.clone(), value: Value::Null };
        let value = operation.get("value").cloned().unwrap_or_else(removal);
        (operation.text("op")? != "test").then_some(Self::at(file, operation.text("path")?, value))
    }

    /// Whether it may change the field, or anything in the list that holds it, or delete the object.
    pub fn touches(&self, path: &str) -> bool {
        let mut keys = steps(path).take_while(|step| step.parse::<usize>().is_err());
        if self.mount.iter().zip(&mut keys).any(|(mounted, key)| mounted != key) {
            return false;
        }
        let replaces_all = |tree: &Tree| tree.is_null() || tree.get("$patch").is_some();
        let mut tree = &*self.value;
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
    fn reach(&self, rendered: &Tree, path: &[&str]) -> Option<Reach> {
        let mut rendered = Some(rendered);
        for (depth, (mounted, &step)) in self.mount.iter().zip(path).enumerate() {
            let is_in_list = rendered.is_some_and(|tree| matches!(tree.value, Value::List(_)));
            rendered = rendered.and_then(|tree| tree.child(step));
            // Later patches can move an item, and `-` appends one.
            let is_added_item = is_in_list && depth + 1 == self.mount.len();
            let is_here =
                if is_added_item { is_same_item(&self.value, rendered?) } else { mounted == step };
            if !is_here {
                return None;
            }
        }
        let mut written = &*self.value;
        let Some(rest) = path.get(self.mount.len()..) else {
            return Some(Reach { steps: path.len(), agrees: true, span: written.span.clone() });
        };
        let mut named_at = written.entry("kind").map_or(&written.span, |kind| &kind.key_span);
        for (depth, &step) in rest.iter().enumerate() {
            rendered = rendered.and_then(|tree| tree.child(step));
            let item = rendered
                .and_then(|item| written.items().iter().find(|own| is_same_item(own, item)));
            let entry = written.entry(step).map(|entry| (&entry.node, &entry.key_span));
            let Some(next) = entry.or(item.map(|item| (item, &item.span))) else {
                return Some(Reach {
                    steps: self.mount.len() + depth,
                    agrees: false,
                    span: named_at.clone(),
                });
            };
            (written, named_at) = next;
        }
        let agrees = rendered.map_or(written.is_null(), |rendered| is_part_of(written, rendered));
        let span = if written.is_null() { named_at } else { &written.span };
        Some(Reach { steps: path.len(), agrees, span: span.clone() })
    }
}

/// Kustomize merges lists by name, and so changes their order.
fn is_same_item(written: &Tree, rendered: &Tree) -> bool {
    match written.text("name") {
        Some(name) => rendered.text("name") == Some(name),
        None => is_part_of(written, rendered),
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
        (Value::String(text), Value::String(other)) => text == other,
        (Value::Int(number), Value::Int(other)) => number == other,
        (Value::Float(number), Value::Float(other)) => number == other,
        (Value::Bool(value), Value::Bool(other)) => value == other,
        _ => written.is_null() && rendered.is_null(),
    }
}
