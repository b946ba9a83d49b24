//! Finds what a repository deploys, and renders it: charts, kustomizations and plain files.

mod discovery;
mod exclusions;
mod helm;
mod kustomize;
mod paths;
mod programs;
mod yaml_file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use discovery::Discovery;
pub use exclusions::Exclusions;
use helm::Chart;
use kustomize::Kustomization;
pub use kustomize::Lineage;
use paths::directory_of;
pub use paths::{name_from_working_directory, repository_root};
use rayon::prelude::*;

use crate::document::Position;
use crate::manifest::{
    Field, InputError, Location, Manifests, STDIN_NAME, Strictness, display_name,
};
use crate::model::Kinds;

/// The set of the files that no chart or kustomization claims.
pub const PLAIN_FILES: &str = "(plain files)";

pub struct Options {
    pub kinds: Kinds,
    /// For objects that name none.
    pub namespace: String,
    pub exclusions: Exclusions,
    pub stdin_name: Option<String>,
    /// None turns rendering off.
    pub rendering: Option<Rendering>,
}

pub struct Rendering {
    pub allows_remote: bool,
    /// For each chart or kustomization.
    pub time_limit: Duration,
    pub helm_values: Vec<PathBuf>,
    pub helm_settings: Vec<String>,
}

/// One thing that is deployed.
pub struct Input {
    pub name: String,
    pub manifests: Manifests,
    /// Why it was not rendered. Its manifests are then those of its plain files.
    pub unrendered: Option<String>,
    /// A chart's other values files, if none was asked for.
    pub unused_values: Vec<PathBuf>,
    /// None for plain files.
    pub package: Option<Package>,
}

/// A directory that a program renders.
pub enum Package {
    Chart(Chart),
    Kustomization(Kustomization),
}

#[derive(Debug, thiserror::Error)]
#[error("--values and --set are for charts, and the input has none")]
pub struct NoChart;

/// The plain files come first.
pub fn read(paths: &[PathBuf], options: &Options) -> Result<Vec<Input>, NoChart> {
    let Discovery { files, charts, kustomizations, errors } = Discovery::of(paths, options);
    let has_values = |rendering: &Rendering| {
        !(rendering.helm_values.is_empty() && rendering.helm_settings.is_empty())
    };
    if charts.is_empty() && options.rendering.as_ref().is_some_and(has_values) {
        return Err(NoChart);
    }
    let mut manifests = Manifests::new(options.kinds, &options.namespace);
    for (file, strictness) in &files {
        if file == Path::new("-") {
            manifests.add_stdin(options.stdin_name.as_deref().unwrap_or(STDIN_NAME));
        } else {
            manifests.add_file(file, *strictness);
        }
    }
    manifests.errors.extend(errors);
    let name = options.stdin_name.as_deref().filter(|_| paths.len() == 1).unwrap_or(PLAIN_FILES);
    let plain = Input {
        name: name.to_owned(),
        manifests,
        unrendered: None,
        unused_values: Vec::new(),
        package: None,
    };

    let charts = charts.into_iter().map(Package::Chart);
    let packages: Vec<_> =
        charts.chain(kustomizations.into_iter().map(Package::Kustomization)).collect();
    let mut inputs = vec![plain];
    inputs
        .par_extend(packages.into_par_iter().with_max_len(1).map(|package| package.read(options)));
    Ok(inputs)
}

impl Package {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Chart(_) => "Chart",
            Self::Kustomization(_) => "Kustomization",
        }
    }

    /// Its `Chart.yaml` or `kustomization.yaml`.
    pub fn file(&self) -> &Path {
        match self {
            Self::Chart(chart) => &chart.file,
            Self::Kustomization(kustomization) => &kustomization.file,
        }
    }

    fn read(self, options: &Options) -> Input {
        let output = match (&self, &options.rendering) {
            (_, None) => Err("rendering is turned off".to_owned()),
            (Self::Chart(chart), Some(rendering)) => chart.render(rendering, &options.namespace),
            (Self::Kustomization(kustomization), Some(rendering)) => {
                kustomization.render(rendering)
            }
        };
        let mut manifests = Manifests::new(options.kinds, &options.namespace);
        let unrendered = match output {
            Ok(bytes) => {
                manifests.add_bytes(&display_name(self.file()), bytes);
                let is_empty = manifests.objects_read == 0 && manifests.errors.is_empty();
                is_empty.then(|| "it renders no object".to_owned())
            }
            Err(cause) => {
                let files = match &self {
                    Self::Chart(chart) => chart.plain_templates(),
                    Self::Kustomization(kustomization) => kustomization.resource_files.clone(),
                };
                files.iter().for_each(|file| manifests.add_file(file, Strictness::AnyYaml));
                let rest = if manifests.objects.is_empty() {
                    ""
                } else {
                    "; only its plain files were judged"
                };
                Some(format!("{cause}{rest}"))
            }
        };
        let name = name_from_working_directory(directory_of(self.file()));
        let unused_values = match (&self, &options.rendering) {
            (Self::Chart(chart), Some(rendering)) if rendering.helm_values.is_empty() => {
                chart.other_values()
            }
            _ => Vec::new(),
        };
        Input { name, manifests, unrendered, unused_values, package: Some(self) }
    }
}

impl Input {
    fn rendered_package(&self) -> Option<&Package> {
        self.package.as_ref().filter(|_| self.unrendered.is_none())
    }

    /// Where in the repository each field is set.
    pub fn locate(&self, fields: &[Field]) -> Vec<Option<Location>> {
        match self.rendered_package() {
            _ if fields.is_empty() => Vec::new(),
            Some(Package::Chart(chart)) => helm::locate_in_chart(chart, &self.manifests, fields),
            Some(Package::Kustomization(kustomization)) => {
                let lineage = Lineage::of(kustomization);
                self.manifests
                    .map_trees(fields, |field, rendered| lineage.locate(rendered, field.path))
            }
            None => helm::locate_piped(&self.manifests, fields),
        }
    }

    /// The patches that its manifests lack, if it is a kustomization that was not rendered.
    pub fn unapplied_patches(&self) -> Option<Lineage> {
        match (&self.package, &self.unrendered) {
            (Some(Package::Kustomization(kustomization)), Some(_)) => {
                Some(Lineage::of(kustomization))
            }
            _ => None,
        }
    }

    /// A position in rendered output is none in the repository, so it moves into the message.
    pub fn in_repository(&self, mut error: InputError) -> InputError {
        if let Some(Position { line, .. }) =
            error.position.take_if(|_| self.rendered_package().is_some())
        {
            error.message = format!("line {line} of its rendered output: {}", error.message);
        }
        error
    }
}
