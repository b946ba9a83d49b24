//! Helm charts.

mod templates;

use std::path::{Path, PathBuf};
use std::process::Command;

use foldhash::HashSet;
pub use templates::{locate_in_chart, locate_piped};
use walkdir::{DirEntry, WalkDir};

use super::Rendering;
use super::paths::{directory_of, real, repository_root};
use super::programs::{Failure, cut_off_network, output_of};
use super::yaml_file::YamlFile;
use crate::document::Tree;
use crate::manifest::{InputError, Walk, display_name, has_manifest_extension, read_text};
use crate::model::Kinds;

pub const FILE_NAME: &str = "Chart.yaml";
const FOLDERS: [&str; 3] = ["templates", "charts", "crds"];
/// A chart's schema can refer to others by URL. Helm has had this flag since 3.16.
const SKIP_SCHEMA: &str = "--skip-schema-validation";

pub struct Chart {
    /// Its `Chart.yaml`.
    pub file: PathBuf,
    metadata: Option<Tree<'static>>,
}

/// Whether the file is under `templates`, `charts` or `crds` in one of these real directories.
pub fn is_in_chart_folder(file: &Path, charts: &HashSet<PathBuf>) -> bool {
    let is_folder = |path: &&Path| FOLDERS.iter().any(|name| path.ends_with(name));
    file.ancestors().filter(is_folder).any(|folder| charts.contains(&real(directory_of(folder))))
}

/// A chart's directory may also hold plain manifests, as when it is the repository's root.
pub fn belongs_to_chart(file: &Path, charts: &HashSet<PathBuf>) -> bool {
    let is_in_chart = || real(directory_of(file)).ancestors().any(|parent| charts.contains(parent));
    // A manifest can have `{{` in a string, as a Prometheus rule does.
    let is_only_a_template = || has_actions(file) && YamlFile::read(file).is_err();
    is_in_chart_folder(file, charts)
        || (has_manifest_extension(file) && is_in_chart() && is_only_a_template())
}

fn has_actions(file: &Path) -> bool {
    read_text(file).is_ok_and(|text| text.contains("{{"))
}

/// Charts often make a budget only if the cluster serves that kind, and Helm by itself knows no kinds.
fn served_kinds() -> impl Iterator<Item = String> {
    Kinds::default().all().filter_map(|kind| {
        let qualified = format!("{}/{}/{}", kind.group(), kind.version()?, kind.name());
        Some(qualified.trim_start_matches('/').to_owned())
    })
}

impl Chart {
    pub fn read(file: PathBuf) -> Result<Self, InputError> {
        Ok(Self { metadata: YamlFile::read(&file)?.documents.into_iter().next(), file })
    }

    fn directory(&self) -> &Path {
        directory_of(&self.file)
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.text(key)
    }

    fn dependencies(&self) -> &[Tree<'static>] {
        self.metadata
            .as_ref()
            .and_then(|metadata| metadata.get("dependencies"))
            .map_or(&[], Tree::items)
    }

    pub fn is_library(&self) -> bool {
        self.field("type") == Some("library")
    }

    /// The entries of its `charts` folder: directories, links and archives.
    fn subcharts(&self) -> Vec<PathBuf> {
        let entries = self.directory().join("charts").read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// The real directories of the charts that are rendered with this one.
    pub fn subchart_sources(&self) -> Vec<PathBuf> {
        let subcharts = self.subcharts();
        let source_if_copied = |dependency: &Tree| {
            let source = dependency.text("repository")?.strip_prefix("file://")?;
            let name = dependency.text("name")?;
            let mut copies = subcharts.iter().filter_map(|subchart| subchart.file_name()?.to_str());
            copies.any(|copy| copy.starts_with(name)).then(|| self.directory().join(source))
        };
        let copied: Vec<_> = self.dependencies().iter().filter_map(source_if_copied).collect();
        subcharts.iter().chain(&copied).map(|directory| real(directory)).collect()
    }

    /// Files such as `values-prod.yaml`, which Helm reads only when it is told to.
    pub fn other_values(&self) -> Vec<PathBuf> {
        let is_values = |file: &PathBuf| {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            stem.contains("values")
                && stem != "values"
                && file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
        };
        let entries = self.directory().read_dir().into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_values).collect();
        files.sort();
        files
    }

    /// The templates that need no rendering.
    pub fn plain_templates(&self) -> Vec<PathBuf> {
        let mut files = Walk::default().files_under(&self.directory().join("templates"), |_| false);
        files.retain(|file| has_manifest_extension(file) && !has_actions(file));
        files
    }

    pub fn render(&self, rendering: &Rendering, namespace: &str) -> Result<Vec<u8>, String> {
        if let Some(link) = self.link_out_of_repository() {
            return Err(format!(
                "its link {} leads out of the repository's files",
                display_name(&link)
            ));
        }
        let template = |flags: &[&str]| {
            let no_plugins = tempfile::tempdir()?;
            let mut helm = Command::new("helm");
            helm.args(["template", "--skip-tests", &format!("--namespace={namespace}")])
                .args(flags);
            helm.args(served_kinds().map(|kind| format!("--api-versions={kind}")));
            // Helm reads this flag as CSV. An absolute path cannot be taken for a flag or a URL.
            let quoted = |file: &PathBuf| real(file).display().to_string().replace('"', "\"\"");
            helm.args(
                rendering.helm_values.iter().map(|file| format!("--values=\"{}\"", quoted(file))),
            );
            helm.args(rendering.helm_settings.iter().map(|setting| format!("--set={setting}")));
            helm.arg(real(self.directory())).env("HELM_PLUGINS", no_plugins.path());
            cut_off_network(&mut helm);
            output_of(&mut helm, rendering.time_limit)
        };
        let output = match template(&[SKIP_SCHEMA]) {
            Err(Failure::Refused(cause)) if cause == format!("unknown flag: {SKIP_SCHEMA}") => {
                template(&[])
            }
            output => output,
        };
        output.map_err(|failure| format!("helm {failure}"))
    }

    /// Helm follows links, and a template can print a file. So a pull request could have a CI job's
    /// credentials shown in its log.
    fn link_out_of_repository(&self) -> Option<PathBuf> {
        let root = repository_root(self.directory())?;
        let mut directories = vec![self.directory().to_owned()];
        let mut searched = HashSet::default();
        while let Some(directory) = directories.pop() {
            let entries = WalkDir::new(directory).min_depth(1).into_iter().flatten();
            for link in entries.filter(DirEntry::path_is_symlink).map(DirEntry::into_path) {
                let Ok(target) = link.canonicalize() else { continue };
                if !target.starts_with(&root)
                    || target == root
                    || target.starts_with(root.join(".git"))
                {
                    return Some(link);
                }
                if target.is_dir() && searched.insert(target) {
                    directories.push(link);
                }
            }
        }
        None
    }
}
