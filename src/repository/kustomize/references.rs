//! Follows every field from which Kustomize loads something, without running it.

use std::path::{Path, PathBuf};

use super::{DEEPEST, FILE_NAMES, Kustomization, file_in, folded};
use crate::document::{Tree, Value};
use crate::manifest::InputError;
use crate::repository::paths::{directory_of, join, real};
use crate::repository::yaml_file::YamlFile;
use crate::text::clip;

/// What a reference leads to.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Objects,
    /// The configuration of a built-in plugin, which has references of its own.
    Plugins,
    /// A patch, a schema or a generator's data.
    Other,
}

/// Where a reference stands.
#[derive(Clone, Copy)]
struct Context<'a> {
    file: &'a YamlFile,
    /// That of the kustomization, from which paths start.
    directory: &'a Path,
    /// What its `resources` are.
    resources: Content,
    depth: usize,
}

impl Kustomization {
    pub fn read(path: PathBuf) -> Result<Self, InputError> {
        let file = YamlFile::read(&path)?;
        let is_component = file.documents.iter().any(|tree| tree.text("kind") == Some("Component"));
        let is_mere_list = is_mere_list(&file);
        let mut kustomization = Self { is_component, is_mere_list, ..Self::default() };
        let context = Context {
            file: &file,
            directory: directory_of(&path),
            resources: Content::Objects,
            depth: 0,
        };
        kustomization.search_all(&file.documents, context);
        Ok(Self { file: path, ..kustomization })
    }

    fn search_all(&mut self, documents: &[Tree], context: Context) {
        if context.depth > DEEPEST {
            self.unreadable = Some(format!("its references nest more than {DEEPEST} deep"));
            return;
        }
        let context = Context { depth: context.depth + 1, ..context };
        documents.iter().for_each(|document| self.search(document, None, context));
    }

    /// `content` is what the strings of `tree` lead to, if they are references.
    fn search(&mut self, tree: &Tree, content: Option<Content>, context: Context) {
        match (&tree.value, content) {
            (Value::String(reference), Some(content)) => {
                // A generator's file may be given as KEY=PATH.
                let after_key = reference.split_once('=').filter(|_| content == Content::Other);
                for reference in [&**reference].into_iter().chain(after_key.map(|(_, path)| path)) {
                    self.follow(reference, content, context);
                }
                if content == Content::Plugins {
                    self.search_all(&context.file.documents_in(tree), context);
                }
            }
            (Value::List(items), _) => {
                items.iter().for_each(|item| self.search(item, content, context))
            }
            (Value::Map(entries), _) => {
                for entry in entries {
                    let content = match &*folded(&entry.key) {
                        "resources" | "bases" | "components" => Some(context.resources),
                        "generators" | "transformers" | "validators" => Some(Content::Plugins),
                        "configurations"
                        | "crds"
                        | "env"
                        | "envs"
                        | "files"
                        | "patches"
                        | "patchesstrategicmerge"
                        | "path"
                        | "paths"
                        | "targetfilepath" => Some(Content::Other),
                        // Their keys are the user's own.
                        "annotations" | "commonannotations" | "commonlabels" | "labels" => continue,
                        _ => None,
                    };
                    self.search(&entry.node, content, context);
                }
            }
            _ => {}
        }
    }

    fn follow(&mut self, reference: &str, content: Content, context: Context) {
        let path = join(context.directory, reference);
        if is_url(reference)
            || (content != Content::Other && is_git_address(reference) && !path.is_file())
        {
            self.remote.get_or_insert_with(|| clip(reference, 200));
        } else if path.is_file() {
            let is_new = self.files.insert(real(&path));
            match content {
                Content::Objects if is_new => self.resource_files.push(path),
                Content::Plugins
                    if self.searched.insert((real(&path), real(context.directory))) =>
                {
                    self.search_file(&path, context)
                }
                _ => {}
            }
        } else if let Some(file) = file_in(&path).filter(|_| content != Content::Other) {
            let is_new = self.included.insert(real(&file));
            let is_new_as_plugins = content == Content::Plugins
                && self.searched.insert((real(&file), real(context.directory)));
            if is_new || is_new_as_plugins {
                self.search_file(
                    &file,
                    Context { directory: &path, resources: content, ..context },
                );
            }
        }
    }

    fn search_file(&mut self, path: &Path, context: Context) {
        match YamlFile::read(path) {
            Ok(file) => {
                let is_kustomization = FILE_NAMES.iter().any(|name| path.ends_with(name));
                if is_kustomization && context.resources == Content::Plugins && !is_mere_list(&file)
                {
                    let unknown = || {
                        format!(
                            "{}, which changes plugins' settings and could give them a URL",
                            file.name
                        )
                    };
                    self.remote.get_or_insert_with(unknown);
                }
                self.search_all(&file.documents, Context { file: &file, ..context });
            }
            Err(error) => self.unreadable = Some(error.to_string()),
        }
    }
}

fn is_mere_list(kustomization: &YamlFile) -> bool {
    let changes_nothing = ["apiversion", "kind", "metadata", "resources", "bases", "sortoptions"];
    let mut entries = kustomization.documents.iter().flat_map(Tree::entries);
    entries.all(|entry| changes_nothing.contains(&&*folded(&entry.key)))
}

/// Kustomize downloads these from any field.
fn is_url(reference: &str) -> bool {
    let reference = reference.to_lowercase();
    ["http:", "https:"].iter().any(|scheme| reference.starts_with(scheme))
}

/// Kustomize clones these, even if there is a directory of that name.
fn is_git_address(reference: &str) -> bool {
    let reference = reference.to_lowercase();
    let is_user = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    ["ssh://", "file://", "git::", "github.com/", "github.com:"]
        .iter()
        .any(|start| reference.starts_with(start))
        || reference.split_once('@').is_some_and(|(user, _)| is_user(user))
}
