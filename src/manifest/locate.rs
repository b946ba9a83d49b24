//! Finds where a field path is in the source. Files are parsed a second time for this, so that no
//! tree has to be kept for the many objects without a finding.

use std::collections::BTreeMap;

use super::Manifests;
use super::documents::{self, Strictness};
use crate::document::{Cursor, Position, Span};
use crate::model::ObjectId;

/// Limits on how much source is shown, because a whole file can be one line of JSON.
const CONTEXT_BYTES: usize = 120;
const MARKED_BYTES: usize = 400;
const MARKED_LINES: usize = 5;

#[derive(Debug, Clone)]
pub struct Location<'a> {
    pub file: &'a str,
    pub position: Position,
    text: &'a str,
    span: Span,
}

/// The source lines of a location, split into the text before it, in it and after it.
pub struct Excerpt<'a> {
    pub before: &'a str,
    pub marked: &'a str,
    pub after: &'a str,
}

impl<'a> Location<'a> {
    pub fn excerpt(&self) -> Excerpt<'a> {
        let text = self.text;
        let slice = |from, to| &text[text.floor_char_boundary(from)..text.floor_char_boundary(to)];
        let start = self.span.start;
        let marked = slice(start, self.span.end.clamp(start, start + MARKED_BYTES));
        let cut = marked.match_indices('\n').nth(MARKED_LINES - 1).map(|(at, _)| &marked[..at]);
        let marked = cut.unwrap_or(marked).trim_end();
        let end = start + marked.len();
        let before = slice(start.saturating_sub(CONTEXT_BYTES), start).rsplit(['\n', '\r']).next();
        let after = slice(end, end + CONTEXT_BYTES).split(['\n', '\r']).next();
        Excerpt { before: before.unwrap_or_default(), marked, after: after.unwrap_or_default() }
    }
}

impl Manifests {
    /// The location of each field. It is None if the object did not come from a file.
    pub fn locate(&self, fields: &[(&ObjectId, &str)]) -> Vec<Option<Location<'_>>> {
        let mut wanted: BTreeMap<usize, BTreeMap<usize, Vec<usize>>> = BTreeMap::new();
        for (index, (id, _)) in fields.iter().enumerate() {
            if let Some(origin) = self.origins.get(id) {
                let by_offset = wanted.entry(origin.source).or_default();
                by_offset.entry(origin.offset).or_default().push(index);
            }
        }
        let mut locations = vec![None; fields.len()];
        for (source, by_offset) in wanted {
            let (file, text) = (&self.sources[source].name, &self.sources[source].text);
            let mut spans = Vec::new();
            documents::for_each(text, self.kinds, Strictness::AnyYaml, &mut |item| {
                if let Ok(item) = item
                    && let Some(indexes) = by_offset.get(&item.offset())
                {
                    let paths = indexes.iter().map(|&index| fields[index].1);
                    spans.extend(item.locate(paths).into_iter().zip(indexes));
                }
            });
            spans.sort_by_key(|(span, _)| span.start);
            let mut cursor = Cursor::new(text);
            for (span, &index) in spans {
                locations[index] =
                    Some(Location { file, position: cursor.seek(span.start), text, span });
            }
        }
        locations
    }
}
