//! Finds where a field path is in the source. Files are parsed a second time for this, so that no
//! tree has to be kept for the many objects without a finding.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::documents::{self, Strictness};
use super::{Manifests, Origin};
use crate::document::{CopyAllowance, Cursor, Position, Span, Tree};
use crate::model::ObjectId;

/// Limits on how much source is shown, because a whole file can be one line of JSON.
const CONTEXT_BYTES: usize = 120;
const MARKED_BYTES: usize = 400;
const MARKED_LINES: usize = 5;

/// A field of one object, by a path such as `spec.tolerations[1]`.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub origin: Origin,
    pub path: &'a str,
}

#[derive(Debug, Clone)]
pub struct Location {
    pub file: String,
    pub position: Position,
    /// None where only the file is known. The position is then its start.
    pub excerpt: Option<Excerpt>,
}

/// The source lines of a location, split into the text before it, in it and after it.
#[derive(Debug, Clone)]
pub struct Excerpt {
    pub before: String,
    pub marked: String,
    pub after: String,
}

impl Location {
    pub fn of_file(file: String) -> Self {
        Self { file, position: Position::START, excerpt: None }
    }

    pub fn in_text(file: &str, text: &str, span: Span) -> Self {
        Self::at(file, Cursor::new(text).seek(span.start), Excerpt::of(text, span))
    }

    fn at(file: &str, position: Position, excerpt: Excerpt) -> Self {
        Self { file: file.to_owned(), position, excerpt: Some(excerpt) }
    }
}

impl Excerpt {
    fn of(text: &str, Span { start, end }: Span) -> Self {
        let slice = |from, to| &text[text.floor_char_boundary(from)..text.floor_char_boundary(to)];
        let marked = slice(start, end.clamp(start, start + MARKED_BYTES));
        let cut = marked.match_indices('\n').nth(MARKED_LINES - 1).map(|(at, _)| &marked[..at]);
        let marked = cut.unwrap_or(marked).trim_end();
        let end = start + marked.len();
        let before = slice(start.saturating_sub(CONTEXT_BYTES), start).rsplit(['\n', '\r']).next();
        let after = slice(end, end + CONTEXT_BYTES).split(['\n', '\r']).next();
        let [before, marked, after] =
            [before, Some(marked), after].map(|part| part.unwrap_or_default().to_owned());
        Self { before, marked, after }
    }
}

impl Manifests {
    pub fn locate(&self, fields: &[Field]) -> Vec<Option<Location>> {
        let spans = self.map_trees(fields, |field, tree| tree.locate(field.path));
        let mut in_order: Vec<_> = spans
            .into_iter()
            .enumerate()
            .filter_map(|(index, span)| Some((index, span?)))
            .collect();
        in_order.sort_by_key(|(_, span)| span.start);
        let mut cursors: Vec<_> =
            self.sources.iter().map(|source| Cursor::new(&source.text)).collect();
        let mut locations = vec![None; fields.len()];
        for (index, span) in in_order {
            let origin = fields[index].origin;
            let (source, position) = (self.source(origin), cursors[origin.source].seek(span.start));
            locations[index] =
                Some(Location::at(&source.name, position, Excerpt::of(&source.text, span)));
        }
        locations
    }

    /// The last definitions of those of the objects that it has, with all their fields.
    pub fn as_json(&self, ids: &HashSet<&ObjectId>) -> HashMap<ObjectId, serde_json::Value> {
        self.json_at(
            (0..self.objects.len()).filter(|&index| ids.contains(self.objects[index].id())),
        )
    }

    /// The same, for the definitions with these indexes.
    pub fn json_at(
        &self,
        indexes: impl Iterator<Item = usize>,
    ) -> HashMap<ObjectId, serde_json::Value> {
        let field = |index: usize| Field { origin: self.origins[index], path: "" };
        let (ids, fields): (Vec<_>, Vec<_>) =
            indexes.map(|index| (self.objects[index].id().clone(), field(index))).unzip();
        let values = self.map_trees(&fields, |_, tree| {
            let mut tree = tree.clone();
            self.variables.iter().for_each(|variables| variables.fill(&mut tree, |_| {}));
            serde_json::Value::deserialize(&tree).ok()
        });
        ids.into_iter().zip(values).filter_map(|(id, value)| Some((id, value??))).collect()
    }

    /// Calls `read` with each field and the tree of its object. Parses each source at most once.
    pub fn map_trees<T>(
        &self,
        fields: &[Field],
        mut read: impl FnMut(Field, &Tree) -> T,
    ) -> Vec<Option<T>> {
        let mut wanted: BTreeMap<usize, BTreeMap<usize, Vec<usize>>> = BTreeMap::new();
        for (index, Field { origin, .. }) in fields.iter().enumerate() {
            wanted.entry(origin.source).or_default().entry(origin.offset).or_default().push(index);
        }
        let mut results: Vec<_> = fields.iter().map(|_| None).collect();
        // The first reading has paid for these aliases.
        let allowance = CopyAllowance::default();
        for (source, by_offset) in wanted {
            documents::for_each(
                &self.sources[source].text,
                self.kinds,
                Strictness::AnyYaml,
                &allowance,
                &mut |item| {
                    if let Ok(item) = item
                        && let Some(indexes) = by_offset.get(&item.offset())
                    {
                        // An object that has no tree gets no result.
                        let _ = item.with_tree(|tree| {
                            indexes.iter().for_each(|&index| {
                                results[index] = Some(read(fields[index], tree))
                            });
                        });
                    }
                },
            );
        }
        results
    }
}
