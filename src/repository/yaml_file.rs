//! A YAML file that is kept with its trees, because it is searched more than once.

use std::path::Path;

use crate::document::{Cursor, Span, Tree, yaml};
use crate::manifest::{InputError, Location, display_name, read_text};

pub struct YamlFile {
    pub name: String,
    pub text: String,
    pub documents: Vec<Tree<'static>>,
}

impl YamlFile {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        // A link may lead to a device or a pipe, which has no end.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(InputError::in_file(path, "cannot read: it is not a file".to_owned()));
        }
        let text = read_text(path).map_err(|cause| InputError::in_file(path, cause))?;
        let mut documents = Vec::new();
        yaml::for_each_document(&text, |_| false, &mut |document| {
            documents.push(document.map(|tree| tree.to_static(&|offset| offset)));
        });
        let name = display_name(path);
        match documents.into_iter().collect::<Result<_, _>>() {
            Ok(documents) => Ok(Self { name, text, documents }),
            Err(error) => {
                let position = Some(Cursor::new(&text).seek(error.offset()));
                Err(InputError { file: name, position, message: error.to_string() })
            }
        }
    }

    pub fn location(&self, span: Span) -> Location {
        Location::in_text(&self.name, &self.text, span)
    }

    /// The documents in one of its strings, such as an inline patch, with their spans in this file.
    pub fn documents_in(&self, string: &Tree) -> Vec<Tree<'static>> {
        let inner = string.as_str().unwrap_or_default();
        // Where each line starts in the string and in the file, if it is written there unescaped.
        let mut line_starts = Vec::new();
        let (mut in_string, mut in_file) = (0, string.span.start);
        for line in inner.split_inclusive('\n') {
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            let Some(found) =
                self.text.get(in_file..string.span.end).and_then(|rest| rest.find(content))
            else {
                break;
            };
            line_starts.push((in_string + indent, in_file + found));
            (in_string, in_file) = (in_string + line.len(), in_file + found + content.len());
        }
        let relocate = |offset: usize| {
            let lines_so_far = &line_starts[..line_starts.partition_point(|line| line.0 <= offset)];
            let moved =
                lines_so_far.last().map(|(in_string, in_file)| in_file + offset - in_string);
            moved.unwrap_or(string.span.start).min(string.span.end)
        };
        let mut documents = Vec::new();
        yaml::for_each_document(inner, |_| false, &mut |document| {
            documents.extend(document.map(|tree| tree.to_static(&relocate)));
        });
        documents
    }
}
