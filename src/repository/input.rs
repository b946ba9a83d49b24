//! One thing that is deployed, as it was rendered.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::gap::{Gap, Severity};
use super::helm::{locate_piped, template_above};
use super::kustomize::Lineage;
use super::provenance::Provenance;
use super::recipe::Renderer;
use super::setting::Setting;
use super::shut_budget::ShutBudget;
use crate::document::{Position, steps};
use crate::manifest::{Field, InputError, Location, Manifests, UnreadObject, is_deployer};

pub struct Input {
    pub name: String,
    /// Whether it is the files that nothing else claims.
    pub is_plain: bool,
    pub manifests: Manifests,
    pub record: Record,
    /// For each source of its manifests that a program wrote, by index.
    pub(super) provenances: HashMap<usize, Arc<Provenance>>,
    /// Of a kustomization that was not rendered, and whose plain files stand in for it.
    pub(super) unapplied: Option<Arc<Provenance>>,
    /// Its objects that deploy others, and those that they may refer to.
    pub(super) gitops_objects: Vec<Setting>,
}

/// What rendering learns beside the output.
#[derive(Default)]
pub struct Record {
    /// The real paths of the charts and directories that were asked for.
    pub directories: Vec<PathBuf>,
    /// The real paths of the files that went into it. A chart counts as its `Chart.yaml`.
    pub reads: HashSet<PathBuf>,
    pub gaps: Vec<Gap>,
    pub shut_budgets: Vec<ShutBudget>,
    pub renamings: Vec<Renaming>,
}

/// How a deployer changes objects' names, against those that the directory gives them by itself.
#[derive(Clone)]
pub enum Renaming {
    Replaces { own: String, with: String },
    Wraps { prefix: String, suffix: String },
}

impl Renaming {
    pub fn undo(&self, name: &str) -> Option<String> {
        match self {
            Self::Replaces { own, with } => {
                name.contains(with).then(|| name.replacen(with, own, 1))
            }
            Self::Wraps { prefix, suffix } => {
                Some(name.strip_prefix(prefix)?.strip_suffix(suffix)?.to_owned())
            }
        }
    }
}

impl Input {
    pub(super) fn new(name: String, manifests: Manifests) -> Self {
        Self {
            name,
            is_plain: false,
            manifests,
            record: Record::default(),
            provenances: HashMap::default(),
            unapplied: None,
            gitops_objects: Vec::new(),
        }
    }

    pub(super) fn plain(name: &str, renderer: &Renderer) -> Self {
        let manifests = renderer.manifests(None, &renderer.variables(&Default::default()));
        Self { is_plain: true, ..Self::new(name.to_owned(), manifests) }
    }

    /// Whether all of it was rendered, remote parts aside.
    pub fn is_rendered(&self) -> bool {
        self.record.gaps.iter().all(|gap| gap.severity == Severity::Part)
    }

    /// Its objects that lead to pods and are not judged, here or in a set that they deploy.
    pub fn unread(&self) -> impl Iterator<Item = &UnreadObject> {
        self.manifests.unread.iter().filter(|unread| {
            let source = self.manifests.source(unread.origin);
            let is_pipe =
                || self.is_plain && !source.is_stdin && !Path::new(&source.name).is_file();
            !is_deployer(&unread.name) || self.unapplied.is_some() || is_pipe()
        })
    }

    /// Where in the repository each field is set.
    pub fn locate(&self, fields: &[Field]) -> Vec<Option<Location>> {
        let provenance = |field: &Field| self.provenances.get(&field.origin.source);
        let (rendered, written): (Vec<Field>, Vec<Field>) =
            fields.iter().partition(|field| provenance(field).is_some());
        let traced = self.manifests.map_trees(&rendered, |field, object| {
            let text = &self.manifests.source(field.origin).text;
            let path: Vec<&str> = steps(field.path).collect();
            Some(provenance(&field)?.locate(
                object,
                template_above(text, field.origin.offset),
                &path,
            ))
        });
        let mut traced = traced.into_iter().map(Option::flatten);
        let mut written = locate_piped(&self.manifests, &written).into_iter();
        let next =
            |field| if provenance(field).is_some() { traced.next()? } else { written.next()? };
        fields.iter().map(next).collect()
    }

    /// The patches that its manifests lack, if it is a kustomization that was not rendered.
    pub fn unapplied_patches(&self) -> Option<&Lineage> {
        match self.unapplied.as_deref()? {
            Provenance::Kustomization { lineage, .. } => Some(lineage),
            Provenance::Chart(_) => None,
        }
    }

    /// A position in rendered output is none in the repository, so it moves into the message.
    pub fn in_repository(&self, mut error: InputError) -> InputError {
        if let Some(Position { line, .. }) =
            error.position.take_if(|_| !self.provenances.is_empty())
        {
            error.message = format!("line {line} of its rendered output: {}", error.message);
        }
        error
    }
}
