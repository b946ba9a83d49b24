//! Sorts the files of the input into charts, kustomizations and plain files.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::Options;
use super::helm::{self, Chart};
use super::kustomize::{self, Kustomization};
use super::paths::{directory_of, real};
use crate::manifest::{InputError, Strictness, Walk, has_manifest_extension};

/// The charts and kustomizations are those that no other one includes.
pub struct Discovery {
    pub files: Vec<(PathBuf, Strictness)>,
    pub charts: Vec<Chart>,
    pub kustomizations: Vec<Kustomization>,
    pub errors: Vec<InputError>,
}

impl Discovery {
    pub fn of(paths: &[PathBuf], options: &Options) -> Self {
        let mut walk = Walk::default();
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() && path != Path::new("-") {
                let found = walk.files_under(path, |entry| options.exclusions.matches(path, entry));
                files.extend(found.into_iter().map(|file| (file, Strictness::AnyYaml)));
            } else {
                files.push((path.clone(), Strictness::ObjectsOnly));
            }
        }
        let mut discovery =
            Self { files, charts: Vec::new(), kustomizations: Vec::new(), errors: walk.errors };
        let named: HashSet<PathBuf> = paths.iter().map(|path| real(path)).collect();
        let is_named =
            |file: &Path| named.contains(&real(file)) || named.contains(&real(directory_of(file)));
        discovery.find_charts(is_named);
        let allows_remote =
            options.rendering.as_ref().is_some_and(|rendering| rendering.allows_remote);
        discovery.find_kustomizations(is_named, allows_remote);
        discovery.files.retain(|(file, strictness)| {
            *strictness == Strictness::ObjectsOnly || has_manifest_extension(file)
        });
        discovery
    }

    /// Removes the files with one of these names from the plain files, and returns one for each
    /// directory.
    fn take_files_named(&mut self, names: &[&str]) -> Vec<PathBuf> {
        let has_name = |(file, _): &mut (PathBuf, _)| names.iter().any(|name| file.ends_with(name));
        let mut directories = HashSet::default();
        let taken = self.files.extract_if(.., has_name).map(|(file, _)| file);
        taken.filter(|file| directories.insert(real(directory_of(file)))).collect()
    }

    fn find_charts(&mut self, is_named: impl Fn(&Path) -> bool) {
        let found = self.take_files_named(&[helm::FILE_NAME]);
        let directories: HashSet<PathBuf> =
            found.iter().map(|file| real(directory_of(file))).collect();
        self.files.retain(|(file, _)| {
            directories.is_empty() || !helm::belongs_to_chart(file, &directories)
        });
        let mut charts = Vec::new();
        for file in found {
            if is_named(&file) || !helm::is_in_chart_folder(&file, &directories) {
                charts.extend(Chart::read(file).map_err(|error| self.errors.push(error)));
            }
        }
        let subcharts: HashSet<PathBuf> = charts.iter().flat_map(Chart::subchart_sources).collect();
        charts.retain(|chart| {
            is_named(&chart.file)
                || !(chart.is_library() || subcharts.contains(&real(directory_of(&chart.file))))
        });
        self.charts = charts;
    }

    fn find_kustomizations(&mut self, is_named: impl Fn(&Path) -> bool, allows_remote: bool) {
        let mut all = Vec::new();
        for file in self.take_files_named(&kustomize::FILE_NAMES) {
            all.extend(Kustomization::read(file).map_err(|error| self.errors.push(error)));
        }
        let claimed: HashSet<&PathBuf> = all.iter().flat_map(|found| &found.files).collect();
        self.files.retain(|(file, _)| claimed.is_empty() || !claimed.contains(&real(file)));

        let included_by = |counts: &dyn Fn(&Kustomization) -> bool| -> HashSet<PathBuf> {
            let includers =
                all.iter().filter(|found| counts(found) && !found.falls_apart(allows_remote));
            includers.flat_map(|includer| includer.included.iter().cloned()).collect()
        };
        let included = included_by(&|_| true);
        let is_top =
            |found: &Kustomization| is_named(&found.file) || !included.contains(&real(&found.file));
        // Those that include each other have no top, and an unused component renders nothing.
        let rendered = included_by(&|found| is_top(found) && !found.is_component);
        all.retain(|found| is_named(&found.file) || !rendered.contains(&real(&found.file)));
        self.kustomizations = all;
    }
}
