//! A chart's directory.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::manifest::{InputError, Walk, directory_of, has_manifest_extension, real};
use crate::repository::discovery::has_deployers;
use crate::repository::files::Files;
use crate::repository::setting::Setting;

pub const FILE_NAME: &str = "Chart.yaml";
/// Where a chart of `apiVersion: v1` lists its dependencies.
pub const OLD_DEPENDENCIES: &str = "requirements.yaml";
const FOLDERS: [&str; 3] = ["templates", "charts", "crds"];

#[derive(Clone)]
pub struct Chart {
    /// A real path.
    pub directory: PathBuf,
    pub metadata: Setting,
    pub dependencies: Vec<Setting>,
}

/// Whether the file is under `templates`, `charts` or `crds` in one of these real directories.
pub fn is_in_chart_folder(file: &Path, charts: &HashSet<PathBuf>) -> bool {
    let is_folder = |path: &&Path| FOLDERS.iter().any(|name| path.ends_with(name));
    file.ancestors().filter(is_folder).any(|folder| charts.contains(&real(directory_of(folder))))
}

/// A chart's directory may also hold plain manifests, as when it is the repository's root.
pub fn belongs_to_chart(file: &Path, charts: &HashSet<PathBuf>, files: &Files) -> bool {
    let directory = real(directory_of(file));
    let is_values = || charts.contains(&directory) && is_named_like_values(file);
    let is_in_chart = || directory.ancestors().any(|parent| charts.contains(parent));
    // A manifest can have `{{` in a string, as a Prometheus rule does.
    let is_only_a_template = || has_actions(file, files) && files.documents(file).is_err();
    is_in_chart_folder(file, charts)
        || is_values()
        || (has_manifest_extension(file) && is_in_chart() && is_only_a_template())
}

fn has_actions(file: &Path, files: &Files) -> bool {
    files.text(file).is_ok_and(|file| file.text.contains("{{"))
}

fn is_named_like_values(file: &Path) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let words: Vec<&str> = stem.split(['-', '_', '.']).collect();
    [words.first(), words.last()].contains(&Some(&"values"))
        && !words.contains(&"schema")
        && file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
}

/// Files such as `values-prod.yaml`, which Helm reads only when it is told to.
pub fn other_values(directory: &Path) -> Vec<PathBuf> {
    let mut files = entries_of(directory);
    files.retain(|file| is_named_like_values(file) && file.file_stem() != Some("values".as_ref()));
    files
}

/// The real paths of the templates that need no rendering.
pub fn plain_templates(directory: &Path, files: &Files) -> Vec<PathBuf> {
    let plain = templates(directory, files).filter(|file| !has_actions(file, files));
    plain.map(|file| real(&file)).collect()
}

fn templates(directory: &Path, files: &Files) -> impl Iterator<Item = PathBuf> {
    let all = Walk::within(&files.boundary).files_under(&directory.join("templates"), |_| false);
    all.into_iter().filter(|file| has_manifest_extension(file))
}

/// By name. Empty if it is no directory.
pub fn entries_of(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

impl Chart {
    pub fn read(directory: &Path, files: &Files) -> Result<Self, InputError> {
        let (directory, file) = (files.admit(directory)?, directory.join(FILE_NAME));
        let metadata = files.documents(&file)?.into_iter().next();
        let metadata = metadata.unwrap_or_else(|| Setting::whole_file(files.name(&file)));
        let old = files.documents(&directory.join(OLD_DEPENDENCIES)).unwrap_or_default();
        let dependencies = old.first().unwrap_or(&metadata).list("dependencies");
        Ok(Self { directory, metadata, dependencies })
    }

    pub fn name(&self) -> String {
        self.metadata.text("name").unwrap_or_default()
    }

    pub fn is_library(&self) -> bool {
        self.metadata.text("type").is_some_and(|kind| kind == "library")
    }

    /// Whether a template spells out one of the objects with which Argo CD and Flux deploy.
    pub fn may_deploy(&self, files: &Files) -> bool {
        let mut texts = templates(&self.directory, files).filter_map(|file| files.text(&file).ok());
        texts.any(|file| has_deployers(&file.text))
    }

    /// The subchart of this name that is unpacked in its `charts` folder.
    pub fn unpacked(&self, name: &str, files: &Files) -> Option<Self> {
        let subcharts = entries_of(&self.directory.join("charts")).into_iter();
        subcharts
            .filter_map(|directory| Self::read(&directory, files).ok())
            .find(|it| it.name() == name)
    }

    pub fn has_packed(&self, name: &str) -> bool {
        entries_of(&self.directory.join("charts")).iter().any(|archive| {
            let file_name = archive.file_name().unwrap_or_default().to_string_lossy();
            let version = file_name.strip_prefix(name).and_then(|rest| rest.strip_suffix(".tgz"));
            version.is_some_and(|version| {
                !version.trim_start_matches(['-', 'v']).starts_with(char::is_alphabetic)
            })
        })
    }

    /// Where a dependency with a `file://` address is.
    pub fn source_of(&self, dependency: &Setting) -> Option<PathBuf> {
        Some(self.directory.join(dependency.text("repository")?.strip_prefix("file://")?))
    }

    /// The version that its lock file holds the dependency to.
    pub fn locked_version(&self, name: &str, files: &Files) -> Option<String> {
        let locks = ["Chart.lock", "requirements.lock"].map(|lock| self.directory.join(lock));
        let locks = locks.iter().flat_map(|lock| files.documents(lock).unwrap_or_default());
        let mut locked = locks.flat_map(|lock| lock.list("dependencies"));
        locked.find(|entry| entry.text("name").as_deref() == Some(name))?.text("version")
    }
}

/// The name under which a dependency's values and templates go.
pub fn alias_of(dependency: &Setting) -> String {
    dependency.text("alias").or_else(|| dependency.text("name")).unwrap_or_default()
}
