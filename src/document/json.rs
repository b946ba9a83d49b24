//! JSON to trees. serde_json does the parsing. Its raw values borrow from the text, so their
//! addresses give their positions.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::tree::Entry;
use super::{Error, MAX_DEPTH, Span, Tree, Value, scalar};

/// The span of `raw` in `text`. `raw` must borrow from `text`.
pub fn span_of(text: &str, raw: &RawValue) -> Span {
    let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + raw.get().len()
}

/// The tree of `raw`, which borrows from `text`.
pub fn read<'a>(text: &'a str, raw: &'a RawValue) -> Result<Tree<'a>, Error> {
    read_at(text, raw, 0)
}

fn read_at<'a>(text: &'a str, raw: &'a RawValue, depth: usize) -> Result<Tree<'a>, Error> {
    let span = span_of(text, raw);
    if depth > MAX_DEPTH {
        return Err(Error::too_deep(span.start));
    }
    let invalid = |error| Error::at(span.start, describe(&error));
    let source = raw.get();
    let value = match source.as_bytes().first() {
        Some(b'{') => {
            let Members(members) = serde_json::from_str(source).map_err(invalid)?;
            let entries = members.into_iter().map(|(key, value)| {
                Ok(Entry {
                    key: unquote(key).map_err(invalid)?,
                    key_span: span_of(text, key),
                    node: read_at(text, value, depth + 1)?,
                })
            });
            Value::map(entries.collect::<Result<_, Error>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(source).map_err(invalid)?;
            let items = items.into_iter().map(|item| read_at(text, item, depth + 1));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        Some(b'"') => Value::String(unquote(raw).map_err(invalid)?),
        _ => scalar::resolve(source.into()),
    };
    Ok(Tree { span, value })
}

fn unquote(raw: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    let borrowed = serde_json::from_str(raw.get()).map(Cow::Borrowed);
    borrowed.or_else(|_| serde_json::from_str(raw.get()).map(Cow::Owned))
}

/// Converts a serde_json error. Its line and column must refer to the whole of `text`.
pub fn syntax_error(text: &str, error: &serde_json::Error) -> Error {
    let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let line_start: usize = lines_before.map(str::len).sum();
    Error::at(line_start + error.column().saturating_sub(1), describe(error))
}

fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    format!("invalid JSON: {cause}")
}

/// An object's members in order, repeated keys included.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
