//! Names the sources of manifests that are not read.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::gap::{Failure, Gap};
use super::paths::name_from_working_directory;
use super::setting::Setting;
use crate::manifest::{OutOfBounds, Walk, has_kind, has_manifest_extension, is_vendored};
use crate::model::{Kinds, Role};

const RENDER_IT: &str = "no renderer for it is built in; pipe its output into `drainable check -`";
const NAME_IT: &str = "it is hidden; name it to have it judged";
const TEMPLATE_ENDINGS: [&str; 9] =
    ["envsubst", "erb", "gotmpl", "j2", "jinja", "jinja2", "template", "tmpl", "tpl"];
/// Tools keep large trees in hidden directories, and people keep manifests near the top.
const DEEPEST_IN_HIDDEN: usize = 3;

/// What the walk came across and did not take.
#[derive(Default)]
pub struct Foreign {
    /// Those outside charts.
    pub files: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub refused: Vec<(PathBuf, OutOfBounds)>,
}

pub fn is_helmfile(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    (name.starts_with("helmfile") && name.contains(".y"))
        || file.parent().is_some_and(|directory| directory.ends_with("helmfile.d"))
}

impl Foreign {
    /// `is_left` tells whether no set has used a file.
    pub fn into_gaps(
        self,
        is_left: impl Fn(&Path) -> bool,
        files: &Files,
        kinds: Kinds,
    ) -> Vec<Gap> {
        let gap = |kind: &str, path: &Path, reason: &str| {
            let name = name_from_working_directory(path);
            Gap::of_part(kind, &name, reason, Setting::whole_file(name.clone()))
        };
        let of_files = self.files.iter().filter_map(|file| {
            Some(gap(kind_of(file, files, kinds).filter(|_| is_left(file))?, file, RENDER_IT))
        });
        let hides_manifests = |entry: &&PathBuf| {
            let is_skipped = |path: &Path| {
                is_vendored(path) || path.iter().count() > entry.iter().count() + DEEPEST_IN_HIDDEN
            };
            let under = if entry.is_dir() {
                Walk::within(&files.boundary).files_under(entry, is_skipped)
            } else {
                vec![entry.to_path_buf()]
            };
            under.iter().any(|file| {
                has_manifest_extension(file)
                    && is_left(file)
                    && has_workload_or_budget(file, files, kinds)
            })
        };
        // GitHub's workflows often have a manifest in a script.
        let hidden = self.hidden.iter().filter(|entry| !entry.ends_with(".github"));
        let of_hidden = hidden.filter(hides_manifests).map(|entry| gap("Path", entry, NAME_IT));
        let of_links =
            self.refused.iter().map(|(link, refusal)| gap("Link", link, &refusal.to_string()));
        of_files.chain(of_hidden).chain(of_links).collect()
    }
}

fn kind_of(file: &Path, files: &Files, kinds: Kinds) -> Option<&'static str> {
    let has_any = |words: &[&str]| {
        files.text(file).is_ok_and(|file| words.iter().any(|word| file.text.contains(word)))
    };
    match file.extension()?.to_str()? {
        _ if is_helmfile(file) => Some("Helmfile"),
        "jsonnet" => Some("JsonnetFile"),
        "cue" if has_any(&["apiVersion"]) => Some("CueFile"),
        "tf" if has_any(&["resource \"helm_release", "resource \"kube"]) => Some("TerraformFile"),
        ending
            if TEMPLATE_ENDINGS.contains(&ending) && has_workload_or_budget(file, files, kinds) =>
        {
            Some("Template")
        }
        _ => None,
    }
}

fn has_workload_or_budget(file: &Path, files: &Files, kinds: Kinds) -> bool {
    let judged = kinds.all().filter(|kind| matches!(kind.role(), Role::Workload(_) | Role::Budget));
    let is_judged = |name: &str| judged.clone().any(|kind| kind.name() == name);
    files.text(file).is_ok_and(|file| has_kind(&file.text, is_judged))
}

/// A `Chart.yaml` or a kustomization that cannot be parsed may be a template for making one.
pub fn excuse_template(failure: Failure, file: &Path, files: &Files) -> Failure {
    let is_template = files.text(file).is_ok_and(|file| file.text.contains("{{"));
    if is_template && files.documents(file).is_err() {
        return Failure::out_of_reach("it is another tool's template");
    }
    failure
}
