//! Finds what a repository deploys, and renders it.
//!
//! `discovery` lists what may be deployed: charts, kustomizations, and files with the objects of
//! Argo CD or Flux. `family` renders one of those and all that it deploys in turn. `roots` leaves out
//! those that something else deploys or includes. What remains are plain files.

mod argo;
mod checkout;
mod discovery;
mod exclusions;
mod family;
mod files;
mod flux;
mod foreign;
mod gap;
mod helm;
mod input;
mod kustomize;
mod paths;
mod programs;
mod provenance;
mod recipe;
mod roots;
mod setting;
mod shut_budget;
mod stage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use discovery::Discovery;
pub use exclusions::Exclusions;
pub use family::DEPLOYS;
use files::Files;
pub use gap::{Gap, Severity, in_words};
pub use input::{Input, Record, Renaming};
pub use kustomize::Lineage;
pub use paths::name_from_working_directory;
use recipe::Renderer;
pub use shut_budget::ShutBudget;

use crate::manifest::{STDIN_NAME, read_stdin, real, repository_root};
use crate::model::Kinds;

/// The set of the files that nothing else claims.
pub const PLAIN_FILES: &str = "(plain files)";

pub struct Options<'a> {
    /// As the command line names them.
    pub paths: &'a [PathBuf],
    pub kinds: Kinds,
    /// For objects that name none.
    pub namespace: String,
    pub exclusions: &'a Exclusions,
    pub stdin_name: Option<String>,
    /// None turns rendering off.
    pub rendering: Option<Rendering>,
}

pub struct Rendering {
    pub allows_remote: bool,
    /// For each run of a program.
    pub time_limit: Duration,
    pub total_time_limit: Duration,
    pub kube_version: Option<String>,
    pub helm_values: Vec<PathBuf>,
    pub helm_settings: Vec<String>,
}

/// The plain files come first.
pub fn read(options: &Options) -> anyhow::Result<Vec<Input>> {
    let (piped, mut named): (Vec<&Path>, _) =
        options.paths.iter().map(PathBuf::as_path).partition(|&path| path == "-");
    // What an object on standard input refers to is looked for in the repository that we are in.
    if !piped.is_empty() && repository_root(Path::new(".")).is_some() {
        named.push(Path::new("."));
    }
    let files = Arc::new(Files::around(&named));
    let stdin_name = options.stdin_name.as_deref().unwrap_or(STDIN_NAME);
    let stdin = (!piped.is_empty()).then(read_stdin);

    let mut discovery = Discovery::of(options, &files);
    if let Some(Ok(text)) = &stdin {
        discovery.add_stdin(stdin_name, text);
    }
    let renderer = Renderer::new(options, files).map_err(|error| anyhow!("{error}"))?;
    ensure!(
        discovery.has_charts() || !options.has_values(),
        "--values and --set are for charts, and the input has none"
    );
    let rendered = roots::render(&discovery, &renderer);

    let name = options.stdin_name.as_deref().filter(|_| options.paths.len() == 1);
    let mut plain = Input::plain(name.unwrap_or(PLAIN_FILES), &renderer);
    let claimed: foldhash::HashSet<_> = rendered.iter().flat_map(|set| &set.record.reads).collect();
    let is_left = |file: &Path| claimed.is_empty() || !claimed.contains(&real(file));
    for (file, strictness) in discovery.files.iter().filter(|(file, _)| is_left(file)) {
        plain.manifests.add_file(file, *strictness);
    }
    if let Some(text) = stdin {
        plain.manifests.add_stdin(stdin_name, text);
    }
    plain.manifests.errors.extend(discovery.errors);
    plain.record.gaps = discovery.foreign.into_gaps(is_left, &renderer.files, options.kinds);
    Ok([plain].into_iter().chain(rendered).collect())
}

impl Options<'_> {
    fn has_values(&self) -> bool {
        self.rendering.as_ref().is_some_and(|rendering| {
            !(rendering.helm_values.is_empty() && rendering.helm_settings.is_empty())
        })
    }
}
