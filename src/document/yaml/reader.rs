//! YAML events to trees: anchors, merge keys and limits.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle, Tag};

use super::dialect::{self, Offsets};
use crate::document::allowance::BYTES_PER_VALUE;
use crate::document::{Entry, Error, MAX_DEPTH, Span, Tree, Value, scalar};

/// Called with each element of a document's `items`. It returns the element if it must stay in the
/// tree.
type ItemFilter<'f, 'a> = &'f mut dyn FnMut(Tree<'a>) -> Option<Tree<'a>>;

pub struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    offsets: Offsets,
    anchors: HashMap<usize, Tree<'a>>,
    pub alias_allowance: usize,
    pub refuse_repeated_keys: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, offsets: Offsets, alias_allowance: usize) -> Self {
        Self {
            parser: dialect::parser(text),
            offsets,
            anchors: HashMap::default(),
            alias_allowance,
            refuse_repeated_keys: false,
        }
    }

    /// The next document that is not empty. List items go through `keep` one at a time, so that a
    /// cluster dump is never in memory as one tree.
    pub fn next_document(&mut self, keep: ItemFilter<'_, 'a>) -> Result<Option<Tree<'a>>, Error> {
        loop {
            match self.next_event()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::StreamStart | Event::DocumentStart(..), _) => {}
                (Event::DocumentEnd, _) => self.anchors.clear(),
                (event, span) => {
                    let document = self.node(event, span, 0, keep)?;
                    if !matches!(document.value, Value::Null) {
                        return Ok(Some(document));
                    }
                }
            }
        }
    }

    fn next_event(&mut self) -> Result<(Event<'a>, Span), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let Span { start, end } = span.byte_range().unwrap_or_default();
                Ok((event, self.offsets.in_file(start)..self.offsets.in_file(end)))
            }
            Some(Err(error)) => Err(Error::at(
                self.offsets.in_file(error.marker().byte_offset().unwrap_or_default()),
                format!("invalid YAML: {}", error.info()),
            )),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
        keep: ItemFilter<'_, 'a>,
    ) -> Result<Tree<'a>, Error> {
        if depth > MAX_DEPTH {
            return Err(Error::too_deep(span.start));
        }
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (Tree { span, value: resolve(text, style, tag.as_deref()) }, anchor)
            }
            // An anchored list has to stay whole for its aliases.
            Event::SequenceStart(style, 0, _) => (self.list(style, span, depth, keep)?, 0),
            Event::SequenceStart(style, anchor, _) => {
                (self.list(style, span, depth, &mut Some)?, anchor)
            }
            Event::MappingStart(style, anchor, _) => (self.map(style, span, depth, keep)?, anchor),
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor);
                let target = target.ok_or_else(|| Error::at(span.start, "an alias to itself"))?;
                (copy(target, depth, &mut self.alias_allowance, span.start)?, 0)
            }
            _ => return Err(Error::at(span.start, "invalid YAML: expected a value")),
        };
        if anchor != 0 {
            let target = copy(&node, depth, &mut self.alias_allowance, node.span.start)?;
            self.anchors.insert(anchor, target);
        }
        Ok(node)
    }

    fn list(
        &mut self,
        style: StructureStyle,
        mut span: Span,
        depth: usize,
        keep: ItemFilter<'_, 'a>,
    ) -> Result<Tree<'a>, Error> {
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next_event()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(Tree { span: close(span, style, at), value: Value::List(items) });
            }
            let item = self.node(event, at, depth + 1, &mut Some)?;
            span.end = span.end.max(item.span.end);
            items.extend(if depth == 1 { keep(item) } else { Some(item) });
        }
    }

    fn map(
        &mut self,
        style: StructureStyle,
        mut span: Span,
        depth: usize,
        keep: ItemFilter<'_, 'a>,
    ) -> Result<Tree<'a>, Error> {
        let mut entries = Vec::new();
        let mut written = HashSet::default();
        loop {
            let (event, key_span) = self.next_event()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(Tree { span: close(span, style, key_span), value: Value::map(entries) });
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = key_text(self.node(event, key_span.clone(), depth + 1, &mut Some)?)?;
            let (event, at) = self.next_event()?;
            let node = if depth == 0 && key == "items" {
                self.node(event, at, 1, keep)?
            } else {
                self.node(event, at, depth + 1, &mut Some)?
            };
            span.end = span.end.max(key_span.end).max(node.span.end);
            if is_merge {
                merge(node, &mut entries)?;
            } else if self.refuse_repeated_keys && !written.insert(key.clone()) {
                return Err(Error::at(key_span.start, format!("the key `{key}` is given twice")));
            } else {
                entries.push(Entry { key, key_span, node });
            }
        }
    }
}

/// A block collection's span ends with its last value. Its end event is not used, because that
/// comes after any comments.
fn close(span: Span, style: StructureStyle, end: Span) -> Span {
    if style == StructureStyle::Flow { span.start..end.end.max(span.end) } else { span }
}

fn resolve<'a>(text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Value<'a> {
    match tag.map(standard_name) {
        Some(Some("int" | "float" | "bool" | "null")) => scalar::resolve(text),
        Some(Some("binary")) => Value::String(decode_binary(&text).map_or(text, Cow::Owned)),
        None if style == ScalarStyle::Plain => scalar::resolve(text),
        _ => Value::String(text),
    }
}

/// `int` for `!!int`.
fn standard_name(tag: &Tag) -> Option<&str> {
    (tag.handle() == "tag:yaml.org,2002:").then(|| tag.suffix())
}

fn decode_binary(text: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn key_text(key: Tree<'_>) -> Result<Cow<'_, str>, Error> {
    match key.value {
        Value::String(text) => Ok(text),
        Value::Null => Ok("null".into()),
        Value::Bool(value) => Ok(value.to_string().into()),
        Value::Int(value) => Ok(value.to_string().into()),
        Value::Float(value) => Ok(value.to_string().into()),
        Value::List(_) | Value::Map(_) => {
            Err(Error::at(key.span.start, "a key must be a scalar, not a list or a map"))
        }
    }
}

/// As in kubectl, merged keys replace those written above the merge. If several merged maps have
/// the same key, the first wins.
fn merge<'a>(source: Tree<'a>, into: &mut Vec<Entry<'a>>) -> Result<(), Error> {
    match source.value {
        Value::Map(entries) => into.extend(entries),
        Value::List(maps) => maps.into_iter().rev().try_for_each(|map| merge(map, into))?,
        _ => return Err(Error::at(source.span.start, "`<<` needs a map or a list of maps")),
    }
    Ok(())
}

fn copy<'a>(
    node: &Tree<'a>,
    depth: usize,
    allowance: &mut usize,
    offset: usize,
) -> Result<Tree<'a>, Error> {
    charge(node, depth, allowance, offset)?;
    Ok(node.clone())
}

fn charge(node: &Tree, depth: usize, allowance: &mut usize, offset: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(Error::too_deep(offset));
    }
    let text_bytes = match &node.value {
        Value::String(text) => text.len(),
        Value::Map(entries) => entries.iter().map(|entry| entry.key.len()).sum(),
        _ => 0,
    };
    *allowance = allowance
        .checked_sub(1 + text_bytes / BYTES_PER_VALUE)
        .ok_or_else(|| Error::over_allowance(offset))?;
    let mut charge_child = |child| charge(child, depth + 1, allowance, offset);
    match &node.value {
        Value::List(items) => items.iter().try_for_each(charge_child),
        Value::Map(entries) => entries.iter().try_for_each(|entry| charge_child(&entry.node)),
        _ => Ok(()),
    }
}
