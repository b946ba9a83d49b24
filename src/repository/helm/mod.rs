//! Helm charts.

mod chart;
mod lineage;
mod pull;
mod staging;
mod templates;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use chart::{Chart, FILE_NAME, belongs_to_chart, is_in_chart_folder, other_values};
pub use lineage::{ChartLineage, locate_piped};
pub use pull::{Pulls, RemoteChart};
use staging::ChartStaging;
pub use templates::template_above;
use values::Values;

use super::files::Files;
use super::gap::Failure;
use super::input::{Record, Renaming};
use super::kustomize::Kustomization;
use super::programs::Network;
use super::provenance::{Parameters, Provenance};
use super::recipe::{Output, Renderer};
use super::setting::Setting;
use super::stage::Stage;
use crate::document::steps;
use crate::manifest::has_variable;
use crate::model::Kinds;

/// What `helm template` calls a release that has no name.
const UNNAMED: &str = "release-name";

/// A chart, and all that it is rendered with.
pub struct HelmRelease {
    pub chart: Result<ChartSource, Failure>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// Later ones win.
    pub values: Vec<Setting>,
    /// Whether `values` stand in the place of the chart's own `values.yaml`.
    pub replaces_defaults: bool,
    /// They win over `values`.
    pub assignments: Vec<Assignment>,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Each has the fields of a kustomization, and is applied to the output of the one before.
    pub post_renderers: Vec<Setting>,
    /// What asks for it. A field that cannot be traced further is shown there.
    pub at: Setting,
    /// Whether no deployer asks for it, so that `--set` applies.
    is_by_itself: bool,
}

pub enum ChartSource {
    /// A real path.
    Local(PathBuf),
    Remote(RemoteChart),
}

/// A value for one key, as on Helm's command line.
pub struct Assignment {
    /// `--set`, `--set-string` or `--set-literal`.
    pub flag: &'static str,
    pub key: String,
    pub value: Setting,
}

impl HelmRelease {
    pub fn new(chart: Result<ChartSource, Failure>, at: Setting) -> Self {
        Self {
            chart,
            name: None,
            namespace: None,
            values: Vec::new(),
            replaces_defaults: false,
            assignments: Vec::new(),
            kube_version: None,
            api_versions: Vec::new(),
            post_renderers: Vec::new(),
            at,
            is_by_itself: false,
        }
    }

    /// With the values of the command line, or with one of its own values files.
    pub fn by_itself(
        directory: &Path,
        values_file: Option<&Path>,
        renderer: &Renderer,
    ) -> Result<Self, Failure> {
        let at = Setting::whole_file(renderer.files.name(&directory.join(FILE_NAME)));
        Chart::read(directory, &renderer.files)?;
        let values = match values_file {
            Some(file) => renderer.files.documents(file)?,
            None => renderer.named_values.clone(),
        };
        let release = Self::new(Ok(ChartSource::Local(directory.to_owned())), at);
        Ok(Self { values, is_by_itself: true, ..release })
    }

    pub fn local_directory(&self) -> Option<&Path> {
        match &self.chart {
            Ok(ChartSource::Local(directory)) => Some(directory),
            _ => None,
        }
    }

    /// The real paths of the templates that need no rendering.
    pub fn plain_templates(&self, files: &Files) -> Vec<PathBuf> {
        let directory = self.local_directory();
        directory.map(|directory| chart::plain_templates(directory, files)).unwrap_or_default()
    }

    pub fn render(&self, renderer: &Renderer, record: &mut Record) -> Result<Output, Failure> {
        let mut staging = ChartStaging::new(self, renderer, record)?;
        let staged = staging.add_release();
        let ChartStaging { mut stage, values, chart, missing, .. } = staging;
        for key in &missing {
            record.shut_budgets.extend(values.shut_budgets(key, self));
        }
        let staged = staged?;
        record.renamings.extend(self.renamings(chart.as_ref(), &values));

        let text = self
            .run(renderer, &mut stage, &staged, chart.as_ref())
            .map_err(|failure| self.explain(failure, !missing.is_empty()))?;
        let (files, at) = (renderer.files.clone(), self.at.clone());
        let provenance = Arc::new(Provenance::Chart(ChartLineage { chart, values, at, files }));
        self.post_renderers.iter().try_fold(Output { text, provenance }, |output, changes| {
            let build = Kustomization::over(output, changes, renderer);
            let build = build.build(renderer, &Parameters::default(), record);
            Ok(Output { text: build.text?, provenance: build.provenance })
        })
    }

    fn run(
        &self,
        renderer: &Renderer,
        stage: &mut Stage,
        staged: &Path,
        chart: Option<&Chart>,
    ) -> Result<String, Failure> {
        let rendering = renderer.programs.rendering()?;
        let namespace = self.namespace.as_deref().filter(|name| is_plain_name(name));
        // A chart's schema can refer to others by URL.
        let mut arguments: Vec<String> =
            ["template", "--include-crds", "--skip-tests", "--skip-schema-validation"]
                .map(String::from)
                .into();
        arguments.push(format!("--namespace={}", namespace.unwrap_or(&renderer.options.namespace)));
        let api_versions = served_kinds().chain(self.api_versions.iter().cloned());
        arguments.extend(api_versions.map(|version| format!("--api-versions={version}")));
        for (index, values) in self.values.iter().enumerate() {
            let file = stage.root.join(format!("values-{index}.json"));
            stage.write(&file, &values.json().to_string())?;
            arguments.push(format!("--values={}", file.display()));
        }
        arguments.extend(self.assignments.iter().map(Assignment::argument));
        let settings = rendering.helm_settings.iter().filter(|_| self.is_by_itself);
        arguments.extend(settings.map(|setting| format!("--set={setting}")));
        arguments.extend([self.release_name().to_owned(), staged.display().to_string()]);

        let template = |version: Option<&String>| {
            let version = version.map(|version| format!("--kube-version={version}"));
            let arguments: Vec<_> = arguments.iter().chain(&version).collect();
            renderer.programs.output_of("helm", &arguments, Network::CutOff, stage)
        };
        let asked = self.kube_version.as_ref().or(rendering.kube_version.as_ref());
        let mut output = template(asked);
        let constraint = chart.and_then(|chart| chart.metadata.text("kubeVersion"));
        for version in
            constraint.iter().filter(|_| asked.is_none()).flat_map(|it| versions_near(it))
        {
            if output.as_ref().is_err_and(|failure| failure.reason.contains("requires kubeVersion"))
            {
                output = template(Some(&version));
            }
        }
        output
    }

    /// One that starts with a dash would be taken for a flag.
    fn release_name(&self) -> &str {
        self.name.as_deref().filter(|name| is_plain_name(name)).unwrap_or(UNNAMED)
    }

    fn explain(&self, failure: Failure, lacks_dependency: bool) -> Failure {
        let given = self.values.iter().chain(self.assignments.iter().map(|it| &it.value));
        if !failure.reason.starts_with("helm failed") {
            failure
        } else if given.into_iter().any(|values| has_variable(&values.json().to_string())) {
            let reason = "its chart does not render while a variable in its values has no value";
            Failure::out_of_reach(format!("{reason}: {}", failure.reason))
        } else if lacks_dependency {
            Failure::broken(format!(
                "{}; it may need --allow-remote for a dependency",
                failure.reason
            ))
        } else {
            failure
        }
    }

    /// Most charts name their objects after the release, or the release and the chart.
    fn renamings(&self, chart: Option<&Chart>, values: &Values) -> Vec<Renaming> {
        let Some(chart) = chart.filter(|_| !self.is_by_itself) else { return Vec::new() };
        let (release, value) = (self.release_name(), |key| values.get(&[key])?.text(""));
        let overridden = value("nameOverride").map(|name| format!("{release}-{name}"));
        let new_names = [Some(release.to_owned()), overridden, value("fullnameOverride")];
        let own_names = [UNNAMED.to_owned(), format!("{UNNAMED}-{}", chart.name())];
        let replacing = |with: String| {
            own_names.clone().map(|own| Renaming::Replaces { own, with: with.clone() })
        };
        new_names.into_iter().flatten().flat_map(replacing).collect()
    }
}

impl Assignment {
    fn argument(&self) -> String {
        let value = self.value.text("").unwrap_or_default();
        let is_list = value.starts_with('{') && value.ends_with('}');
        let value = if is_list || self.flag == "--set-literal" {
            value
        } else {
            value.replace("\\,", ",").replace(',', "\\,")
        };
        format!("{}={}={value}", self.flag, self.key)
    }

    fn path(&self) -> Vec<String> {
        steps(&self.key).map(String::from).collect()
    }
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
}

/// Charts often make a budget only if the cluster serves that kind, and Helm by itself knows no kinds.
fn served_kinds() -> impl Iterator<Item = String> {
    Kinds::default().all().filter_map(|kind| {
        let qualified = format!("{}/{}/{}", kind.group(), kind.version()?, kind.name());
        Some(qualified.trim_start_matches('/').to_owned())
    })
}

/// The versions of Kubernetes that a constraint names and those beside them, newest first. Helm
/// tells which of them meets it.
fn versions_near(constraint: &str) -> Vec<String> {
    const MOST: usize = 12;
    let near = |word: &str| {
        let mut numbers =
            word.strip_prefix("1.")?.split('.').map(|number| number.parse::<u16>().ok());
        let (minor, patch) = (numbers.next()??, numbers.next().flatten().unwrap_or(0));
        Some([(minor.saturating_add(1), 0), (minor, patch), (minor.saturating_sub(1), 0)])
    };
    let words = constraint.split(|c: char| !c.is_ascii_digit() && c != '.');
    let versions: std::collections::BTreeSet<_> = words.filter_map(near).flatten().collect();
    versions.iter().rev().take(MOST).map(|(minor, patch)| format!("1.{minor}.{patch}")).collect()
}
