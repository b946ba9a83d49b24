//! Copies a chart with its dependencies, as `helm dependency build` would leave it.

use std::path::{Path, PathBuf};

use globset::GlobSet;
use serde_json::{Map, Value as Json};

use super::chart::{Chart, FILE_NAME, OLD_DEPENDENCIES, alias_of, entries_of};
use super::values::Values;
use super::{ChartSource, HelmRelease, RemoteChart};
use crate::manifest::real;
use crate::repository::exclusions::glob_set;
use crate::repository::gap::{Failure, Gap, REMOTE, Severity};
use crate::repository::input::Record;
use crate::repository::recipe::Renderer;
use crate::repository::setting::Setting;
use crate::repository::stage::Stage;

/// Of directories, and of dependencies. Only a circle is deeper.
const DEEPEST: usize = 32;
const DEFAULTS: &str = "values.yaml";

pub struct ChartStaging<'a> {
    release: &'a HelmRelease,
    renderer: &'a Renderer<'a>,
    record: &'a mut Record,
    pub stage: Stage,
    /// The release's, over the defaults of each chart that was copied.
    pub values: Values,
    /// None unless it is in the repository.
    pub chart: Option<Chart>,
    /// The keys of the values of each chart that could not be had. The release's own has none.
    pub missing: Vec<Vec<String>>,
}

impl<'a> ChartStaging<'a> {
    pub fn new(
        release: &'a HelmRelease,
        renderer: &'a Renderer,
        record: &'a mut Record,
    ) -> Result<Self, Failure> {
        let (stage, values) = (Stage::new()?, Values::of(release));
        Ok(Self { release, renderer, record, stage, values, chart: None, missing: Vec::new() })
    }

    /// Returns what to give Helm.
    pub fn add_release(&mut self) -> Result<PathBuf, Failure> {
        let pulled = match &self.release.chart {
            Ok(ChartSource::Local(directory)) => {
                let chart = Chart::read(directory, &self.renderer.files)?;
                let copy = self.stage.mirror(directory);
                self.add_chart(&chart, &copy, &[])?;
                if self.release.replaces_defaults {
                    self.stage.write(&copy.join(DEFAULTS), "{}")?;
                }
                self.chart = Some(chart);
                return Ok(copy);
            }
            Ok(ChartSource::Remote(chart)) => {
                self.renderer.pulls.get(chart, &self.renderer.programs)
            }
            Err(failure) => Err(failure.clone()),
        };
        let pulled = pulled.inspect_err(|_| self.missing.push(Vec::new()))?;
        Ok(pulled.archive.clone())
    }

    /// `key` is where its values are among the release's.
    fn add_chart(&mut self, chart: &Chart, to: &Path, key: &[String]) -> Result<(), Failure> {
        if key.len() > DEEPEST {
            return Err(Failure::broken("its dependencies form a circle"));
        }
        let files = &self.renderer.files;
        self.note(chart, key);
        self.copy_directory(
            &chart.directory,
            to,
            (&ignored_by(chart, self.renderer), Path::new("")),
        )?;

        let mut available = Vec::new();
        for (index, dependency) in chart.dependencies.iter().enumerate() {
            let name = dependency.text("name").unwrap_or_default();
            let own_key = [key, &[alias_of(dependency)]].concat();
            let copy = to.join(format!("charts/dependency-{index}"));
            let source = chart.source_of(dependency);
            if let Some(subchart) = chart.unpacked(&name, files) {
                self.note(&subchart, &own_key);
            } else if chart.has_packed(&name) {
                // It was made from its source, which is thus not deployed by itself.
                self.record.reads.extend(source.map(|source| real(&source.join(FILE_NAME))));
            } else if let Some(source) = source {
                self.add_chart(&Chart::read(&source, files)?, &copy, &own_key)?;
            } else if !self.add_remote(chart, dependency, &copy, own_key)? {
                continue;
            }
            available.push(dependency.json());
        }
        if available.len() < chart.dependencies.len() {
            let (file, mut content) = if to.join(OLD_DEPENDENCIES).exists() {
                (OLD_DEPENDENCIES, Map::new())
            } else {
                (FILE_NAME, chart.metadata.json().as_object().cloned().unwrap_or_default())
            };
            content.insert("dependencies".to_owned(), available.into());
            self.stage.write(&to.join(file), &Json::from(content).to_string())?;
        }
        Ok(())
    }

    fn note(&mut self, chart: &Chart, key: &[String]) {
        self.record.reads.insert(real(&chart.directory.join(FILE_NAME)));
        if key.is_empty() && self.release.replaces_defaults {
            return;
        }
        // Helm reports a fault in them.
        let defaults = self.renderer.files.documents(&chart.directory.join(DEFAULTS));
        self.values.lay_under(key, defaults.unwrap_or_default());
    }

    /// Returns whether it could be had.
    fn add_remote(
        &mut self,
        chart: &Chart,
        dependency: &Setting,
        to: &Path,
        key: Vec<String>,
    ) -> Result<bool, Failure> {
        let name = dependency.text("name").unwrap_or_default();
        let Some(repository) = dependency.text("repository") else {
            return Err(Failure::broken(format!(
                "its dependency {name} is not in its charts folder"
            )));
        };
        let version =
            chart.locked_version(&name, &self.renderer.files).or(dependency.text("version"));
        let remote = RemoteChart { repository, name: name.clone(), version };
        match self.renderer.pulls.get(&remote, &self.renderer.programs) {
            Ok(pulled) => {
                self.stage.copy(&pulled.archive, &to.with_extension("tgz"))?;
                return Ok(true);
            }
            Err(failure) if failure.severity > Severity::Set => return Err(failure),
            Err(_) if self.is_switched_off(dependency, &key) => {}
            Err(failure) => {
                let reason =
                    if self.renderer.programs.allows_remote() { &failure.reason } else { REMOTE };
                self.record.gaps.push(Gap::of_part(
                    "Subchart",
                    &name,
                    reason,
                    dependency.get("name").unwrap_or(dependency.clone()),
                ));
                self.missing.push(key);
            }
        }
        Ok(false)
    }

    /// Of the keys that its `condition` lists, the first that has a value decides.
    fn is_switched_off(&self, dependency: &Setting, key: &[String]) -> bool {
        let parent = key.iter().take(key.len() - 1).map(String::as_str);
        let conditions = dependency.text("condition").unwrap_or_default();
        let mut values = conditions.split(',').filter_map(|condition| {
            self.values.get(&parent.clone().chain(condition.trim().split('.')).collect::<Vec<_>>())
        });
        values.next().is_some_and(|value| value.text("").as_deref() == Some("false"))
    }

    /// Follows links, as Helm does. `within` is the directory's path from the chart's.
    fn copy_directory(
        &mut self,
        from: &Path,
        to: &Path,
        (ignored, within): (&GlobSet, &Path),
    ) -> Result<(), Failure> {
        self.stage.count(0)?;
        if within.iter().count() > DEEPEST {
            return Err(Failure::broken("its links form a circle"));
        }
        for entry in entries_of(from) {
            let name = entry.file_name().unwrap_or_default();
            let within = within.join(name);
            let is_ignored = ignored.is_match(&within) && (entry.is_dir() || entry.is_symlink());
            if name == ".git" || !entry.exists() || is_ignored {
                continue;
            }
            let source =
                if entry.is_symlink() { self.renderer.files.admit(&entry)? } else { entry.clone() };
            if source.is_dir() {
                self.copy_directory(&source, &to.join(name), (ignored, &within))?;
            } else if source.is_file() {
                self.stage.copy(&source, &to.join(name))?;
            }
        }
        Ok(())
    }
}

/// Helm applies `.helmignore` itself. This spares copying directories and links that it would leave out.
fn ignored_by(chart: &Chart, renderer: &Renderer) -> GlobSet {
    let file = renderer.files.text(&chart.directory.join(".helmignore"));
    let text = file.map(|file| file.text).unwrap_or_default();
    let is_pattern = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let patterns: Vec<&str> = text.lines().map(str::trim).filter(is_pattern).collect();
    let has_exceptions = patterns.iter().any(|pattern| pattern.starts_with('!'));
    glob_set(&patterns).ok().filter(|_| !has_exceptions).unwrap_or_else(GlobSet::empty)
}
