//! Sorts the files of the input into what may be deployed, and plain files.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::Options;
use super::files::Files;
use super::foreign::{Foreign, is_helmfile};
use super::helm::{self, Chart};
use super::kustomize::{self, Kustomization};
use super::paths::name_from_working_directory;
use super::setting::SourceFile;
use crate::manifest::{
    InputError, Strictness, Walk, directory_of, has_kind, has_manifest_extension, is_deployer_kind,
    is_hidden, is_vendored, read_text, real,
};

pub struct Discovery {
    /// Those with manifests, outside charts. A set may turn out to use them.
    pub files: Vec<(PathBuf, Strictness)>,
    pub candidates: Vec<Candidate>,
    pub foreign: Foreign,
    pub errors: Vec<InputError>,
}

/// What is taken to be deployed as it is, unless another set uses it.
pub struct Candidate {
    pub name: String,
    /// The real path of the file by which that use is known.
    pub key: PathBuf,
    /// The real directory that it is in.
    pub directory: PathBuf,
    /// Whether the command line names it.
    pub is_named: bool,
    pub turn: RenderOrder,
    pub what: What,
}

pub enum What {
    Kustomization,
    Chart,
    /// A chart with one more values file, which is the key.
    Variant,
    /// A plain file with objects that deploy others.
    Deployers(SourceFile),
}

/// Those that are likeliest to use others are rendered first, which spares rendering the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RenderOrder {
    /// A chart or a kustomization that seems to deploy directories.
    MayDeploy,
    FileThatDeploys,
    Kustomization,
    /// A plain file with only HelmReleases.
    FileWithReleases,
    Chart,
    /// Another kustomization names it.
    Included,
}

impl Discovery {
    pub fn of(options: &Options, files: &Files) -> Self {
        let (mut walk, mut foreign) = (Walk::within(&files.boundary), Foreign::default());
        let mut found = Vec::new();
        for path in options.paths.iter().filter(|&path| path != "-") {
            if !path.is_dir() {
                found.push((path.clone(), Strictness::ObjectsOnly));
                continue;
            }
            let under = walk.files_under(path, |entry| {
                let is_left_out = is_vendored(entry) || options.exclusions.matches(path, entry);
                foreign.hidden.extend((is_hidden(entry) && !is_left_out).then(|| entry.to_owned()));
                is_left_out || is_hidden(entry)
            });
            found.extend(under.into_iter().map(|file| (file, Strictness::AnyYaml)));
        }
        let named: HashSet<PathBuf> = options.paths.iter().map(|path| real(path)).collect();
        foreign.hidden.retain(|entry| !named.contains(&real(entry)));
        foreign.refused = walk.refused;
        let mut discovery =
            Self { files: found, candidates: Vec::new(), foreign, errors: walk.errors };
        discovery.find_charts(&named, options, files);
        discovery.find_kustomizations(&named, files);
        let is_foreign = |(file, strictness): &mut (PathBuf, Strictness)| {
            *strictness == Strictness::AnyYaml
                && (!has_manifest_extension(file) || is_helmfile(file))
        };
        let foreign_files = discovery.files.extract_if(.., is_foreign).map(|(file, _)| file);
        discovery.foreign.files.extend(foreign_files);
        discovery.find_deployers();
        discovery
    }

    pub fn has_charts(&self) -> bool {
        self.candidates.iter().any(|candidate| matches!(candidate.what, What::Chart))
    }

    pub fn add_stdin(&mut self, name: &str, text: &str) {
        if has_deployers(text) {
            let what = What::Deployers(SourceFile { name: name.to_owned(), text: text.to_owned() });
            let directory = real(Path::new("."));
            self.candidates.push(Candidate {
                name: name.to_owned(),
                key: PathBuf::new(),
                directory,
                is_named: false,
                turn: RenderOrder::FileThatDeploys,
                what,
            });
        }
    }

    /// Removes the files with one of these names from the plain files, and returns one for each
    /// directory.
    fn take_files_named(&mut self, names: &[&str]) -> Vec<PathBuf> {
        let has_name = |(file, _): &mut (PathBuf, _)| names.iter().any(|name| file.ends_with(name));
        let mut directories = HashSet::default();
        let taken = self.files.extract_if(.., has_name).map(|(file, _)| file);
        taken.filter(|file| directories.insert(real(directory_of(file)))).collect()
    }

    fn find_charts(&mut self, named: &HashSet<PathBuf>, options: &Options, files: &Files) {
        let found = self.take_files_named(&[helm::FILE_NAME]);
        let directories: HashSet<PathBuf> =
            found.iter().map(|file| real(directory_of(file))).collect();
        if directories.is_empty() {
            return;
        }
        self.files.retain(|(file, _)| !helm::belongs_to_chart(file, &directories, files));
        self.foreign.hidden.retain(|entry| !helm::is_in_chart_folder(entry, &directories));
        for file in found {
            let mut candidate = Candidate::package(&file, named, What::Chart);
            let chart = Chart::read(&candidate.directory, files).ok();
            let is_part = helm::is_in_chart_folder(&file, &directories)
                || chart.as_ref().is_some_and(Chart::is_library);
            if is_part && !candidate.is_named {
                continue;
            }
            if !chart.as_ref().is_some_and(|chart| chart.may_deploy(files)) {
                candidate.turn = RenderOrder::Chart;
            }
            let turn = candidate.turn;
            self.candidates.push(candidate);
            let is_excluded = |values: &PathBuf| {
                options.paths.iter().any(|root| options.exclusions.matches(root, values))
            };
            for values in helm::other_values(directory_of(&file)) {
                if !options.has_values() && !is_excluded(&values) {
                    let name = name_from_working_directory(&values);
                    let of_chart = Candidate::package(&file, &HashSet::default(), What::Variant);
                    self.candidates.push(Candidate { name, key: real(&values), turn, ..of_chart });
                }
            }
        }
    }

    fn find_kustomizations(&mut self, named: &HashSet<PathBuf>, files: &Files) {
        let found = self.take_files_named(&kustomize::FILE_NAMES);
        let mut candidates: Vec<_> =
            found.iter().map(|file| Candidate::package(file, named, What::Kustomization)).collect();
        let (mut included, mut listed) = (HashSet::default(), HashMap::default());
        for Candidate { directory, .. } in &candidates {
            if let Ok(kustomization) = Kustomization::read(directory, files) {
                included.extend(kustomization.is_component().then(|| directory.clone()));
                listed.insert(directory.clone(), kustomization.listed_paths());
            }
        }
        included.extend(listed.values().flatten().cloned());
        let may_deploy = with_deployers(&listed, files);
        for candidate in &mut candidates {
            if included.contains(&candidate.directory) && !candidate.is_named {
                candidate.turn = RenderOrder::Included;
            } else if !may_deploy.contains(&candidate.directory) {
                candidate.turn = RenderOrder::Kustomization;
            }
        }
        self.candidates.extend(candidates);
    }

    fn find_deployers(&mut self) {
        // A pipe can be read only once, and its turn comes with the other plain files.
        for (file, _) in self.files.iter().filter(|(file, _)| file.is_file()) {
            if let Some(text) = read_text(file).ok().filter(|text| has_deployers(text)) {
                let name = name_from_working_directory(file);
                let turn = if deploys_directories(&text) {
                    RenderOrder::FileThatDeploys
                } else {
                    RenderOrder::FileWithReleases
                };
                self.candidates.push(Candidate {
                    what: What::Deployers(SourceFile { name: name.clone(), text }),
                    name,
                    key: real(file),
                    directory: real(directory_of(file)),
                    is_named: false,
                    turn,
                });
            }
        }
    }
}

impl Candidate {
    /// `file` is its `Chart.yaml` or `kustomization.yaml`.
    fn package(file: &Path, named: &HashSet<PathBuf>, what: What) -> Self {
        let (key, directory) = (real(file), real(directory_of(file)));
        Self {
            name: name_from_working_directory(directory_of(file)),
            is_named: named.contains(&key) || named.contains(&directory),
            key,
            directory,
            turn: RenderOrder::MayDeploy,
            what,
        }
    }
}

pub fn has_deployers(text: &str) -> bool {
    ["argoproj.io/", ".fluxcd.io/"].iter().any(|group| text.contains(group))
        && has_kind(text, is_deployer_kind)
}

fn deploys_directories(text: &str) -> bool {
    has_deployers(text) && has_kind(text, |kind| is_deployer_kind(kind) && kind != "HelmRelease")
}

/// The files that deploy directories, and the kustomizations that list one at any depth.
fn with_deployers<'a>(
    listed: &'a HashMap<PathBuf, Vec<PathBuf>>,
    files: &Files,
) -> HashSet<&'a PathBuf> {
    let mut listers: HashMap<&PathBuf, Vec<&PathBuf>> = HashMap::default();
    for (directory, paths) in listed {
        paths.iter().for_each(|path| listers.entry(path).or_default().push(directory));
    }
    let deploys =
        |path: &&PathBuf| files.text(path).is_ok_and(|file| deploys_directories(&file.text));
    let (mut found, mut pending) =
        (HashSet::default(), Vec::from_iter(listers.keys().copied().filter(deploys)));
    while let Some(path) = pending.pop() {
        if found.insert(path) {
            pending.extend(listers.get(path).into_iter().flatten());
        }
    }
    found
}
