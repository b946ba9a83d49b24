//! Values that know where they were written.

use std::sync::Arc;

use super::provenance::{Parameters, Provenance};
use crate::document::{self, CopyAllowance, Span, Tree, Value, steps, yaml};
use crate::manifest::Location;

/// A value in a file or in rendered output. It can be followed to its line in the repository, through
/// any number of charts and kustomizations.
#[derive(Clone)]
pub struct Setting {
    document: Arc<Document>,
    /// At each level, the index of the entry or item that leads to it.
    route: Vec<usize>,
}

struct Document {
    tree: Tree<'static>,
    source: SettingSource,
}

pub enum SettingSource {
    /// The tree's spans are in this file.
    File(Arc<SourceFile>),
    Rendered {
        by: Arc<Provenance>,
        /// The template that Helm names.
        template: Option<String>,
    },
    /// It stands in the place of `outer`: as the YAML in that string, or as that template filled in.
    Inside { outer: Setting, parameters: Parameters },
    /// We made it up from that setting.
    Derived(Setting),
}

pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl Setting {
    pub fn new(tree: Tree<'static>, source: SettingSource) -> Self {
        Self { document: Arc::new(Document { tree, source }), route: Vec::new() }
    }

    /// Stands for a file or directory as a whole.
    pub fn whole_file(name: String) -> Self {
        let file = SourceFile { name, text: String::new() };
        Self::new(
            Tree { span: Span::default(), value: Value::Null },
            SettingSource::File(file.into()),
        )
    }

    /// Another value, which is shown at this one's line.
    pub fn derive(&self, value: &serde_json::Value) -> Self {
        Self::new(Tree::from(value), SettingSource::Derived(self.clone()))
    }

    pub fn tree(&self) -> &Tree<'static> {
        self.route.iter().fold(&self.document.tree, |tree, &index| nth_child(tree, index))
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::to_value(self.tree()).unwrap_or_default()
    }

    /// By key or by index.
    pub fn child(&self, step: &str) -> Option<Self> {
        let tree = self.tree();
        let as_index = || step.parse().ok().filter(|&index| index < tree.items().len());
        let index = tree.entries().iter().position(|entry| entry.key == step).or_else(as_index)?;
        Some(self.nth(index))
    }

    fn nth(&self, index: usize) -> Self {
        Self { document: self.document.clone(), route: [&self.route[..], &[index]].concat() }
    }

    /// By a path such as `spec.source`. A null counts as absent.
    pub fn get(&self, path: &str) -> Option<Self> {
        let found = steps(path).try_fold(self.clone(), |setting, step| setting.child(step));
        found.filter(|setting| !setting.tree().is_null())
    }

    /// The scalar at this path, unless it is empty.
    pub fn text(&self, path: &str) -> Option<String> {
        let text = self.tree().descend(steps(path))?.scalar()?;
        (!text.is_empty()).then(|| text.into_owned())
    }

    pub fn is_true(&self, path: &str) -> bool {
        self.text(path).is_some_and(|text| text == "true")
    }

    /// The items of the list at this path.
    pub fn list(&self, path: &str) -> Vec<Self> {
        let items = |list: Self| (0..list.tree().items().len()).map(|n| list.nth(n)).collect();
        self.get(path).map(items).unwrap_or_default()
    }

    /// The entries of the map at this path.
    pub fn entries(&self, path: &str) -> Vec<(String, Self)> {
        let entries = |map: Self| {
            let keys = map.tree().entries().iter().map(|entry| entry.key.to_string());
            keys.enumerate().map(|(index, key)| (key, map.nth(index))).collect()
        };
        self.get(path).map(entries).unwrap_or_default()
    }

    /// The YAML documents in this string, such as an inline patch.
    pub fn documents(&self, allowance: &CopyAllowance) -> Result<Vec<Self>, document::Error> {
        let string = self.tree();
        let inner = string.as_str().unwrap_or_default();
        let line_starts = self.file().map(|file| file.line_starts(inner, &string.span));
        let relocate = |offset: usize| {
            let lines = line_starts.as_deref().unwrap_or_default();
            let line = lines[..lines.partition_point(|line| line.0 <= offset)].last();
            let moved = line.map(|(in_string, in_file)| in_file + offset - in_string);
            moved.unwrap_or(string.span.start).min(string.span.end)
        };
        let source =
            || SettingSource::Inside { outer: self.clone(), parameters: Parameters::default() };
        let mut documents = Vec::new();
        yaml::for_each_document(inner, allowance, |_| false, &mut |document| {
            documents.push(document.map(|tree| Self::new(tree.to_static(&relocate), source())));
        });
        documents.into_iter().collect()
    }

    /// The file in which its spans are, if they are in one.
    fn file(&self) -> Option<&SourceFile> {
        match &self.document.source {
            SettingSource::File(file) => Some(file),
            SettingSource::Inside { outer, .. } => outer.file(),
            SettingSource::Rendered { .. } | SettingSource::Derived(_) => None,
        }
    }

    pub fn location(&self) -> Location {
        self.location_of(&[])
    }

    /// Of a field below it. For one that is absent, it is that of the nearest parent's key.
    pub fn location_of(&self, field: &[&str]) -> Location {
        self.locate_in(&self.document.tree, field)
    }

    /// `document` is its own, perhaps with strings replaced by the YAML in them.
    fn locate_in(&self, document: &Tree<'static>, field: &[&str]) -> Location {
        let keys = self.keys();
        let path: Vec<&str> =
            keys.iter().map(String::as_str).chain(field.iter().copied()).collect();
        match &self.document.source {
            SettingSource::File(file) if file.text.is_empty() => {
                Location::of_file(file.name.clone())
            }
            SettingSource::File(file) => {
                Location::in_text(&file.name, &file.text, document.locate_steps(path))
            }
            SettingSource::Rendered { by, template } => {
                by.locate(document, template.as_deref(), &path)
            }
            SettingSource::Inside { outer, parameters } => {
                let mut whole = outer.document.tree.clone();
                *outer.route.iter().fold(&mut whole, |tree, &n| nth_child_mut(tree, n)) =
                    document.clone();
                parameters.follow(outer.locate_in(&whole, &path))
            }
            SettingSource::Derived(origin) => origin.location(),
        }
    }

    fn keys(&self) -> Vec<String> {
        let mut tree = &self.document.tree;
        let key = |&index: &usize| {
            let key = tree.entries().get(index).map(|entry| entry.key.to_string());
            tree = nth_child(tree, index);
            key.unwrap_or_else(|| index.to_string())
        };
        self.route.iter().map(key).collect()
    }
}

fn nth_child<'t>(tree: &'t Tree<'static>, index: usize) -> &'t Tree<'static> {
    tree.entries().get(index).map_or_else(|| &tree.items()[index], |entry| &entry.node)
}

fn nth_child_mut<'t>(tree: &'t mut Tree<'static>, index: usize) -> &'t mut Tree<'static> {
    match tree.value {
        Value::List(ref mut items) => &mut items[index],
        Value::Map(ref mut entries) => &mut entries[index].node,
        _ => tree,
    }
}

impl SourceFile {
    /// Where each line of a string starts in the string and in the file. A line that is not written
    /// as it reads, because of an escape or a variable, is taken to be the file's next line.
    fn line_starts(&self, string: &str, span: &Span) -> Vec<(usize, usize)> {
        const MOST_INDENTATION: usize = 200;
        let mut starts = Vec::new();
        let (mut in_string, mut in_file) = (0, span.start);
        for line in string.split_inclusive('\n') {
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            let rest = self.text.get(in_file..span.end).unwrap_or_default();
            let near = &rest[..rest.floor_char_boundary(content.len() + MOST_INDENTATION)];
            let (skipped, length) = match near.find(content) {
                Some(found) => (found, content.len()),
                None => {
                    let next_line = rest.trim_start().lines().next().unwrap_or_default();
                    (rest.len() - rest.trim_start().len(), next_line.len())
                }
            };
            starts.push((in_string + indent, in_file + skipped));
            (in_string, in_file) = (in_string + line.len(), in_file + skipped + length);
        }
        starts
    }
}
