//! Kustomizations.
//!
//! Kustomize never sees the repository. `gathering` follows what a kustomization includes, and
//! `staging` writes each kustomization anew beside copies of its files. So Kustomize can keep its own
//! load restrictor, while a kustomization may name any file within our boundary, as it may with Flux.

mod gathering;
mod layers;
mod lineage;
mod reference;
mod staging;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use gathering::Gathered;
pub use lineage::Lineage;

use super::files::Files;
use super::gap::Failure;
use super::input::{Record, Renaming};
use super::programs::{Network, is_installed};
use super::provenance::{Parameters, Provenance};
use super::recipe::{Output, Renderer};
use super::setting::Setting;
use super::stage::Stage;
use crate::manifest::real;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// How deep references may nest.
const DEEPEST: usize = 64;

#[derive(Clone)]
pub struct Kustomization {
    /// A real path, from which its references start.
    pub directory: PathBuf,
    /// Its file, or what asks for it.
    at: Setting,
    /// Those of its file, then those that a deployer adds. The keys are `folded`. Where one repeats,
    /// lists are joined, maps are merged, and any other value is replaced.
    fields: Vec<(String, Setting)>,
    /// Resources that no file has, such as a chart's.
    rendered: Vec<Setting>,
}

pub struct Build {
    pub text: Result<String, Failure>,
    pub provenance: Arc<Provenance>,
    /// The real paths of the files with whole objects, as opposed to patches.
    pub resource_files: Vec<PathBuf>,
}

pub fn file_in(directory: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| directory.join(name)).find(|file| file.is_file())
}

/// Kustomize takes a key in any case, as Go's JSON decoder does. That includes `ſ` for `s`.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

impl Kustomization {
    /// One without a file.
    pub fn empty(directory: PathBuf, at: Setting) -> Self {
        Self { directory, at, fields: Vec::new(), rendered: Vec::new() }
    }

    /// `directory` is a real path.
    pub fn read(directory: &Path, files: &Files) -> Result<Self, Failure> {
        let lacking =
            || Failure::broken(format!("{} has no kustomization.yaml", files.name(directory)));
        let file = file_in(directory).ok_or_else(lacking)?;
        let mut kustomization =
            Self::empty(directory.to_owned(), Setting::whole_file(files.name(&file)));
        let documents = files.documents(&file)?;
        for (key, value) in documents.iter().take(1).flat_map(|document| document.entries("")) {
            kustomization.add(&key, Some(value));
        }
        Ok(kustomization)
    }

    /// Applies the fields of `changes` to what another renderer wrote.
    pub fn over(output: Output, changes: &Setting, renderer: &Renderer) -> Self {
        let rendered = renderer.objects_in(&output, |_, _| true, |_| {});
        let mut kustomization = Self { rendered, ..Self::empty("/".into(), changes.clone()) };
        kustomization.add_from(changes, &["patches", "images"]);
        kustomization
    }

    pub fn add(&mut self, key: &str, value: Option<Setting>) {
        self.fields
            .extend(value.filter(|it| !it.tree().is_null()).map(|value| (folded(key), value)));
    }

    /// Adds those of a deployer's fields that are spelt as in a kustomization.
    pub fn add_from(&mut self, settings: &Setting, keys: &[&str]) {
        keys.iter().for_each(|key| self.add(key, settings.get(key)));
    }

    /// How these settings of a deployer change names.
    pub fn renaming(settings: &Setting) -> Renaming {
        let [prefix, suffix] =
            ["namePrefix", "nameSuffix"].map(|key| settings.text(key).unwrap_or_default());
        Renaming::Wraps { prefix, suffix }
    }

    fn values(&self, key: &str) -> impl DoubleEndedIterator<Item = &Setting> {
        self.fields.iter().filter(move |(own, _)| own == key).map(|(_, value)| value)
    }

    fn list(&self, key: &str) -> Vec<Setting> {
        self.values(key).flat_map(|list| list.list("")).collect()
    }

    fn text(&self, key: &str) -> Option<String> {
        self.values(key).next_back()?.text("")
    }

    pub fn is_component(&self) -> bool {
        self.text("kind").is_some_and(|kind| kind == "Component")
    }

    /// The real paths of what it names directly as resources or components.
    pub fn listed_paths(&self) -> Vec<PathBuf> {
        let named = ["resources", "bases", "components"].into_iter().flat_map(|key| self.list(key));
        named.filter_map(|entry| Some(real(&self.directory.join(entry.text("")?)))).collect()
    }

    /// `variables` are those that Flux will fill in.
    pub fn build(self, renderer: &Renderer, variables: &Parameters, record: &mut Record) -> Build {
        let is_component = self.is_component();
        let gathered = Arc::new(Gathered::from(self, renderer, record));
        let (files, shared) = (renderer.files.clone(), gathered.clone());
        let lineage: LazyLock<_, Box<dyn FnOnce() -> _ + Send>> =
            LazyLock::new(Box::new(move || Lineage::of(&shared, &files)));
        // Staging also notes the files that are read, which matters even if the build fails.
        let staged = staging::stage(&gathered, &lineage, renderer, record);
        let text = match &gathered.failure {
            _ if is_component => Err(Failure::out_of_reach(
                "it is a component, and no kustomization of the input includes it",
            )),
            Some(failure) => Err(failure.clone()),
            None => staged.and_then(|stage| run(&stage, &gathered.top, renderer)),
        };
        let provenance = Provenance::Kustomization { lineage, variables: variables.clone() };
        Build { text, provenance: provenance.into(), resource_files: gathered.resource_files() }
    }
}

/// Without further flags, neither program runs a plugin, a function or Helm.
fn run(stage: &Stage, top: &Path, renderer: &Renderer) -> Result<String, Failure> {
    let allows_remote = renderer.programs.rendering()?.allows_remote;
    let network = if allows_remote { Network::Allowed } else { Network::CutOff };
    let mut programs = [("kustomize", "build"), ("kubectl", "kustomize")].into_iter();
    let Some((program, verb)) = programs.find(|(program, _)| is_installed(program)) else {
        return Err(Failure::unfinished("neither kustomize nor kubectl is on PATH"));
    };
    // An absolute path cannot be taken for a flag or a URL.
    let arguments = [Path::new(verb), &stage.mirror(top)];
    renderer.programs.output_of(program, &arguments, network, stage)
}
