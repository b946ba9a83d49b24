//! YAML text to trees.

mod dialect;
#[cfg(test)]
mod differential;
mod reader;
#[cfg(test)]
mod tests;

use dialect::Offsets;
use reader::Reader;

use super::allowance::MOST_COPIED_VALUES;
use super::{CopyAllowance, Error, Span, Tree};

/// Reads a file that must have exactly one document and no repeated key. This is for our own
/// formats, where letting the last key win would silently drop a setting.
pub fn read_strict(text: &str) -> Result<Tree<'_>, Error> {
    let mut reader = Reader::new(text, Offsets::default(), MOST_COPIED_VALUES + text.len());
    reader.refuse_repeated_keys = true;
    let document = reader.next_document(&mut Some)?;
    match (document, reader.next_document(&mut Some)?) {
        (None, _) => Err(Error::at(0, "the file is empty")),
        (Some(document), None) => Ok(document),
        (_, Some(second)) => Err(Error::at(second.span.start, "expected only one document")),
    }
}

/// Visits each document that is not empty, or its syntax error.
///
/// An element of a document's `items` that `stands_alone` is visited by itself and left out of the
/// document. A cluster dump is thus never in memory as one tree.
///
/// Aliases may copy one value for each byte of the text. Only what they copy beyond that is taken
/// from the allowance.
pub fn for_each_document(
    text: &str,
    allowance: &CopyAllowance,
    stands_alone: fn(&Tree) -> bool,
    visit: &mut dyn FnMut(Result<&Tree, Error>),
) {
    let shared = allowance.left();
    let mut stream = Stream { stands_alone, visit, alias_allowance: shared + text.len() };
    for span in sections(text) {
        let (section, offsets) = (&text[span.clone()], Offsets::from(span.start));
        let Err((error, visited)) = stream.read(section, offsets.clone(), 0) else { continue };
        let second_try = match dialect::respell(section, offsets) {
            Some((respelled, offsets)) => stream.read(&respelled, offsets, visited),
            None => Err((error, visited)),
        };
        if let Err((error, _)) = second_try {
            (stream.visit)(Err(error));
        }
    }
    allowance.take(shared.saturating_sub(stream.alias_allowance));
}

struct Stream<'f> {
    stands_alone: fn(&Tree) -> bool,
    visit: &'f mut dyn FnMut(Result<&Tree, Error>),
    alias_allowance: usize,
}

impl Stream<'_> {
    /// Passes over the first `visited` trees. An error comes with the number of trees before it.
    fn read(&mut self, text: &str, offsets: Offsets, visited: usize) -> Result<(), (Error, usize)> {
        let mut reader = Reader::new(text, offsets, self.alias_allowance);
        let mut trees = 0;
        let mut visit = |tree: &Tree| {
            trees += 1;
            if trees > visited {
                (self.visit)(Ok(tree));
            }
        };
        let outcome = loop {
            let next = reader.next_document(&mut |item| {
                if !(self.stands_alone)(&item) {
                    return Some(item);
                }
                visit(&item);
                None
            });
            match next {
                Ok(Some(document)) => visit(&document),
                end => break end,
            }
        };
        self.alias_allowance = reader.alias_allowance;
        outcome.map(drop).map_err(|error| (error, trees))
    }
}

/// The stretches between the lines at which kubectl cuts a file, before it parses anything.
fn sections(text: &str) -> impl Iterator<Item = Span> {
    let is_separator = |line: &str| {
        let rest = line.strip_prefix("---").map(str::trim);
        rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('#') && !rest.contains('\r')))
    };
    // YAML's directives need the `---` that follows them.
    let mut follows_directive = false;
    let (mut start, mut offset) = (0, 0);
    let closed = text.split_inclusive('\n').chain(["---"]).filter_map(move |line| {
        let end = offset;
        offset += line.len();
        let is_cut = end == text.len() || (is_separator(line) && !follows_directive);
        follows_directive =
            line.starts_with('%') || (follows_directive && !line.starts_with("---"));
        is_cut.then(|| std::mem::replace(&mut start, offset)..end)
    });
    closed.filter(|span| !span.is_empty())
}
