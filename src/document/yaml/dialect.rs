//! Spellings that kubectl accepts and the YAML specification does not.
//!
//! The parser follows the specification. Where it stops at such a spelling, the text is changed to
//! the standard one with the same meaning, and parsed again.

use granit_parser::{ErrorKind, Event, Parser, StrInput, StructureStyle};

use crate::document::Span;

/// Each change costs a pass over the document, so this bounds the bytes of all passes.
const MOST_BYTES_PARSED: usize = 1 << 28;

pub fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! { emit_comments: false };
    Parser::new_from_str_with_options(text, options)
}

/// Leads from a respelled part of a file back to the file.
#[derive(Clone, Default)]
pub struct Offsets {
    start: usize,
    /// For each change in turn: where it starts, and how many bytes it added.
    changes: Vec<(usize, isize)>,
}

impl From<usize> for Offsets {
    fn from(start: usize) -> Self {
        Self { start, changes: Vec::new() }
    }
}

impl Offsets {
    pub fn in_file(&self, offset: usize) -> usize {
        let undo = |offset: usize, &(at, added): &(usize, isize)| {
            if offset > at { offset.saturating_add_signed(-added).max(at) } else { offset }
        };
        self.start + self.changes.iter().rev().fold(offset, undo)
    }
}

/// None if the first error is at no such spelling. The result may still have other errors.
pub fn respell(text: &str, mut offsets: Offsets) -> Option<(String, Offsets)> {
    let mut text = text.to_owned();
    for _ in 0..(MOST_BYTES_PARSED / (text.len() + 1)).clamp(1, 2000) {
        let Some((span, standard)) = first_respelling(&text) else { break };
        offsets.changes.push((span.start, standard.len().cast_signed() - span.len().cast_signed()));
        text.replace_range(span, &standard);
    }
    (!offsets.changes.is_empty()).then_some((text, offsets))
}

/// What to replace at the text's first error, and with what.
fn first_respelling(text: &str) -> Option<(Span, String)> {
    let mut open_collections = Vec::new();
    let error = parser(text).find_map(|event| {
        match event {
            Ok((Event::SequenceStart(style, ..) | Event::MappingStart(style, ..), _)) => {
                open_collections.push(style);
            }
            Ok((Event::SequenceEnd | Event::MappingEnd, _)) => drop(open_collections.pop()),
            _ => return event.err(),
        }
        None
    })?;
    let is_in_brackets = open_collections.last() == Some(&StructureStyle::Flow);
    let at = error.marker().byte_offset()?;
    let (before, rest) = text.split_at_checked(at)?;
    let space_at = |at: usize| Some((at..at, " ".to_owned()));
    match error.kind() {
        // "a"#comment
        ErrorKind::CommentNotSeparated => space_at(at),
        // [-, a]
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some((at..at + 1, "'-'".to_owned())),
        // "it\'s"
        ErrorKind::UnknownQuotedScalarEscape => {
            without_escaped_apostrophes(rest).map(|(length, scalar)| (at..at + length, scalar))
        }
        // *alias: value
        ErrorKind::UnknownAnchor => {
            let name = rest.strip_prefix('*')?;
            let length = name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')?;
            space_at(at + 1 + length).filter(|_| name[length..].starts_with(':'))
        }
        // {*alias :value}
        ErrorKind::ExpectedFlowMappingSeparator
            if rest.starts_with(':') && !rest.starts_with(": ") =>
        {
            space_at(at + 1)
        }
        // Tabs that indent a line between brackets
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInPlainScalar if is_in_brackets => {
            let line = before.rfind('\n')? + 1;
            let tab = line + text[line..].find('\t')?;
            let tabs = text[tab..].len() - text[tab..].trim_start_matches('\t').len();
            Some((tab..tab + tabs, " ".repeat(tabs)))
        }
        _ => None,
    }
}

/// The length of the double-quoted scalar that `text` starts with, and its standard spelling.
fn without_escaped_apostrophes(text: &str) -> Option<(usize, String)> {
    let mut standard = String::from('"');
    let mut characters = text.strip_prefix('"')?.char_indices();
    loop {
        match characters.next()? {
            (_, '\\') => match characters.next()? {
                (_, '\'') => standard.push('\''),
                (_, escaped) => standard.extend(['\\', escaped]),
            },
            (index, '"') => return (standard.len() <= index).then_some((index + 1, standard)),
            (_, other) => standard.push(other),
        }
    }
}
