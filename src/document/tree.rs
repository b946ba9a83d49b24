//! The tree, and look-ups in it by field path.

use std::borrow::Cow;

use foldhash::HashSet;

use super::Span;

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
    pub fn locate(&self, mut path: &str) -> Span {
        let mut node = self;
        let mut named_at = self.entry("kind").map_or(&self.span, |kind| &kind.key_span);
        while !path.is_empty() {
            let (step, rest) = split_step(path);
            let child = match &node.value {
                Value::List(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item, &item.span)),
                _ => node.entry(step).map(|entry| (&entry.node, &entry.key_span)),
            };
            let Some(child) = child else { return named_at.clone() };
            (node, named_at) = child;
            path = rest;
        }
        if matches!(node.value, Value::Null) { named_at.clone() } else { node.span.clone() }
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
