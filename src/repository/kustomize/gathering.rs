//! Follows what a kustomization includes, at any depth, and renders its `helmCharts`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::reference::{ReferenceTarget, resolve};
use super::{DEEPEST, Kustomization, file_in};
use crate::manifest::real;
use crate::repository::gap::{Failure, Gap, REMOTE, Severity};
use crate::repository::helm::{ChartSource, FILE_NAME, HelmRelease, RemoteChart};
use crate::repository::input::Record;
use crate::repository::recipe::Renderer;
use crate::repository::setting::Setting;
use crate::text::clip;

pub struct Gathered {
    /// The directory of the one that is built.
    pub top: PathBuf,
    /// By directory.
    pub all: BTreeMap<PathBuf, GatheredKustomization>,
    /// Whether a resource, a component or a chart was left out because it is remote.
    pub is_partial: bool,
    /// The first one.
    pub failure: Option<Failure>,
}

pub struct GatheredKustomization {
    pub kustomization: Kustomization,
    pub resources: Vec<Included>,
    pub components: Vec<Included>,
}

pub struct Included {
    pub as_written: String,
    pub target: ReferenceTarget,
}

struct Gathering<'a> {
    gathered: Gathered,
    renderer: &'a Renderer<'a>,
    record: &'a mut Record,
}

impl Gathered {
    pub fn from(top: Kustomization, renderer: &Renderer, record: &mut Record) -> Self {
        let (directory, all) = (top.directory.clone(), BTreeMap::new());
        let gathered = Self { top: directory, all, is_partial: false, failure: None };
        let mut gathering = Gathering { gathered, renderer, record };
        gathering.add(top, &mut Vec::new());
        gathering.gathered
    }

    pub fn resource_files(&self) -> Vec<PathBuf> {
        let resources = self.all.values().flat_map(|member| &member.resources);
        let file = |included: &Included| match &included.target {
            ReferenceTarget::File(file) => Some(file.clone()),
            _ => None,
        };
        resources.filter_map(file).collect()
    }
}

impl Gathering<'_> {
    /// `open` has the directories of the kustomizations that lead to it.
    fn add(&mut self, mut kustomization: Kustomization, open: &mut Vec<PathBuf>) {
        let directory = kustomization.directory.clone();
        self.record.reads.extend(file_in(&directory).map(|file| real(&file)));
        open.push(directory.clone());
        let mut follow = |entries: Vec<Setting>| {
            let followed = entries.iter().filter_map(|entry| {
                let included = self.follow(entry, open);
                self.note(included)
            });
            followed.flatten().collect()
        };
        let resources =
            follow([kustomization.list("resources"), kustomization.list("bases")].concat());
        let components = follow(kustomization.list("components"));
        open.pop();
        for entry in kustomization.list("helmcharts") {
            let objects = self.render_chart(&kustomization, &entry);
            kustomization.rendered.extend(self.note(objects).unwrap_or_default());
        }
        self.gathered
            .all
            .insert(directory, GatheredKustomization { kustomization, resources, components });
    }

    /// It goes on after a failure, so that the other files are still known to be its own.
    fn note<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.gathered.failure.get_or_insert(failure)).ok()
    }

    /// None if it is left out.
    fn follow(
        &mut self,
        entry: &Setting,
        open: &mut Vec<PathBuf>,
    ) -> Result<Option<Included>, Failure> {
        let (files, as_written) = (&self.renderer.files, entry.text("").unwrap_or_default());
        let target = resolve(&as_written, open.last().unwrap_or(&self.gathered.top), files)?;
        match &target {
            ReferenceTarget::Remote if !self.renderer.programs.allows_remote() => {
                self.leave_out(Gap::of_part(
                    "Resource",
                    &clip(&as_written, 200),
                    REMOTE,
                    entry.clone(),
                ));
                return Ok(None);
            }
            ReferenceTarget::Directory(directory) if open.contains(directory) => {
                return Err(Failure::broken(format!("{} includes itself", files.name(directory))));
            }
            ReferenceTarget::Directory(_) if open.len() > DEEPEST => {
                return Err(Failure::broken(format!(
                    "its references nest more than {DEEPEST} deep"
                )));
            }
            ReferenceTarget::Directory(directory) if !self.gathered.all.contains_key(directory) => {
                self.record.reads.extend(file_in(directory).map(|file| real(&file)));
                self.add(Kustomization::read(directory, files)?, open);
            }
            _ => {}
        }
        Ok(Some(Included { as_written, target }))
    }

    fn leave_out(&mut self, gap: Gap) {
        self.gathered.is_partial = true;
        self.record.gaps.push(gap);
    }

    fn render_chart(
        &mut self,
        kustomization: &Kustomization,
        entry: &Setting,
    ) -> Result<Vec<Setting>, Failure> {
        let (files, directory) = (&self.renderer.files, &kustomization.directory);
        let (name, version) = (entry.text("name").unwrap_or_default(), entry.text("version"));
        let home =
            kustomization.values("helmglobals").find_map(|globals| globals.text("chartHome"));
        let home = directory.join(home.as_deref().unwrap_or("charts"));
        // Kustomize keeps what it has pulled under the version's name.
        let pulled = version.as_ref().map(|version| home.join(format!("{name}-{version}/{name}")));
        let local =
            pulled.into_iter().chain([home.join(&name)]).find(|it| it.join(FILE_NAME).exists());
        let chart = match (local, entry.text("repo")) {
            (None, Some(repository)) => {
                ChartSource::Remote(RemoteChart { repository, name: name.clone(), version })
            }
            (local, _) => ChartSource::Local(files.admit(&local.unwrap_or(home.join(&name)))?),
        };
        let at = entry.get("name").unwrap_or(entry.clone());
        let mut release = HelmRelease::new(Ok(chart), at.clone());
        release.name = entry.text("releaseName");
        release.namespace = entry.text("namespace").or_else(|| kustomization.text("namespace"));
        release.kube_version = entry.text("kubeVersion");
        release.api_versions =
            entry.list("apiVersions").iter().filter_map(|it| it.text("")).collect();

        let mut read = |file: Setting| {
            let file = files.admit(&directory.join(file.text("").unwrap_or_default()))?;
            self.record.reads.insert(file.clone());
            files.documents(&file)
        };
        let from_file = entry.get("valuesFile").map(&mut read).transpose()?.unwrap_or_default();
        let inline = Vec::from_iter(entry.get("valuesInline"));
        release.values = match entry.text("valuesMerge").as_deref() {
            Some("merge") => [inline, from_file].concat(),
            Some("replace") => inline,
            _ => [from_file, inline].concat(),
        };
        for file in entry.list("additionalValuesFiles") {
            release.values.extend(read(file)?);
        }
        match release.render(self.renderer, self.record) {
            Ok(output) => Ok(self.renderer.objects_in(&output, |_, _| true, |_| {})),
            Err(failure) if failure.severity == Severity::Set => {
                self.leave_out(Gap::of_part("Chart", &name, &failure.reason, at));
                Ok(Vec::new())
            }
            Err(failure) => Err(failure),
        }
    }
}
