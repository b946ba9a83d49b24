//! The tree, and look-ups in it by field path.

use std::borrow::Cow;

use foldhash::HashSet;
use serde::{Serialize, Serializer};

use super::{Span, scalar};

#[derive(Debug, Clone)]
pub struct Tree<'a> {
    pub span: Span,
    pub value: Value<'a>,
}

#[derive(Debug, Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Cow<'a, str>),
    List(Vec<Tree<'a>>),
    Map(Vec<Entry<'a>>),
}

#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub key_span: Span,
    pub node: Tree<'a>,
}

impl<'a> Value<'a> {
    /// Makes a map. If a key is repeated, its last entry wins.
    pub(super) fn map(mut entries: Vec<Entry<'a>>) -> Self {
        let mut seen = HashSet::default();
        let mut is_last: Vec<bool> = entries.iter().rev().map(|e| seen.insert(&*e.key)).collect();
        entries.retain(|_| is_last.pop().unwrap_or(true));
        Self::Map(entries)
    }

    /// What the text would mean if it stood in a YAML file as it is.
    pub fn of_scalar(text: &str) -> Value<'static> {
        let unquoted =
            ['"', '\''].iter().find_map(|&mark| text.strip_prefix(mark)?.strip_suffix(mark));
        match unquoted {
            Some(inner) => Value::String(inner.to_owned().into()),
            None => scalar::resolve(text.to_owned().into()),
        }
    }
}

/// It has no text, and so all its spans are empty.
impl From<&serde_json::Value> for Tree<'static> {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        let entry = |(key, value): (&String, &Json)| Entry {
            key: key.clone().into(),
            key_span: Span::default(),
            node: value.into(),
        };
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(number) => Value::of_scalar(&number.to_string()),
            Json::String(text) => Value::String(text.clone().into()),
            Json::Array(items) => Value::List(items.iter().map(Self::from).collect()),
            Json::Object(entries) => Value::Map(entries.iter().map(entry).collect()),
        };
        Self { span: Span::default(), value }
    }
}

impl Serialize for Tree<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => to.serialize_unit(),
            Value::Bool(value) => to.serialize_bool(*value),
            Value::Int(value) => to.serialize_i64(*value),
            Value::Float(value) => to.serialize_f64(*value),
            Value::String(text) => to.serialize_str(text),
            Value::List(items) => to.collect_seq(items),
            Value::Map(entries) => {
                to.collect_map(entries.iter().map(|entry| (&entry.key, &entry.node)))
            }
        }
    }
}

impl<'a> Tree<'a> {
    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn get(&self, key: &str) -> Option<&Tree<'a>> {
        self.entry(key).map(|entry| &entry.node)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// By key or by index.
    pub fn child(&self, step: &str) -> Option<&Tree<'a>> {
        self.get(step).or_else(|| self.items().get(step.parse::<usize>().ok()?))
    }

    /// Empty unless it is a list.
    pub fn items(&self) -> &[Tree<'a>] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// Empty unless it is a map.
    pub fn entries(&self) -> &[Entry<'a>] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.value { Some(text) } else { None }
    }

    /// A string, a number or a boolean, as text.
    pub fn scalar(&self) -> Option<Cow<'_, str>> {
        match &self.value {
            Value::String(text) => Some(Cow::Borrowed(text)),
            Value::Bool(value) => Some(value.to_string().into()),
            Value::Int(value) => Some(value.to_string().into()),
            Value::Float(value) => Some(value.to_string().into()),
            Value::Null | Value::List(_) | Value::Map(_) => None,
        }
    }

    /// The value at the end of these keys and indexes.
    pub fn descend<'s>(&self, steps: impl IntoIterator<Item = &'s str>) -> Option<&Tree<'a>> {
        steps.into_iter().try_fold(self, Tree::child)
    }

    /// Visits each string at any depth, but no key.
    pub fn for_each_string(&mut self, visit: &mut impl FnMut(&mut Tree<'a>)) {
        match &mut self.value {
            Value::String(_) => visit(self),
            Value::List(items) => items.iter_mut().for_each(|item| item.for_each_string(visit)),
            Value::Map(entries) => {
                entries.iter_mut().for_each(|entry| entry.node.for_each_string(visit))
            }
            _ => {}
        }
    }

    /// A copy that outlives its text, with each offset passed through `relocate`.
    pub fn to_static(&self, relocate: &impl Fn(usize) -> usize) -> Tree<'static> {
        let span = |span: &Span| relocate(span.start)..relocate(span.end);
        let entry = |entry: &Entry| Entry {
            key: entry.key.to_string().into(),
            key_span: span(&entry.key_span),
            node: entry.node.to_static(relocate),
        };
        let value = match &self.value {
            Value::Null => Value::Null,
            Value::Bool(value) => Value::Bool(*value),
            Value::Int(value) => Value::Int(*value),
            Value::Float(value) => Value::Float(*value),
            Value::String(text) => Value::String(text.to_string().into()),
            Value::List(items) => {
                Value::List(items.iter().map(|item| item.to_static(relocate)).collect())
            }
            Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        };
        Tree { span: span(&self.span), value }
    }

    /// The span of the value at a path such as `spec.tolerations[1]` or `metadata.labels["a.b"]`.
    /// If the field is absent, it is the span that names the nearest parent that is present.
    pub fn locate(&self, path: &str) -> Span {
        self.locate_steps(steps(path))
    }

    pub fn locate_steps<'s>(&self, steps: impl IntoIterator<Item = &'s str>) -> Span {
        let mut node = self;
        let mut named_at = self.entry("kind").map_or(&self.span, |kind| &kind.key_span);
        for step in steps {
            let Some(child) = node.child(step) else { return named_at.clone() };
            named_at = node.entry(step).map_or(&child.span, |entry| &entry.key_span);
            node = child;
        }
        if node.is_null() { named_at.clone() } else { node.span.clone() }
    }
}

/// The keys and indexes of a path such as `spec.tolerations[1]`.
pub fn steps(mut path: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (step, rest) = (!path.is_empty()).then(|| split_step(path))?;
        path = rest;
        Some(step)
    })
}

fn split_step(path: &str) -> (&str, &str) {
    let (step, rest) = if let Some(quoted) = path.strip_prefix("[\"") {
        quoted.split_once("\"]").unwrap_or((quoted, ""))
    } else if let Some(index) = path.strip_prefix('[') {
        index.split_once(']').unwrap_or((index, ""))
    } else {
        path.split_at(path.find(['.', '[']).unwrap_or(path.len()))
    };
    (step, rest.strip_prefix('.').unwrap_or(rest))
}
