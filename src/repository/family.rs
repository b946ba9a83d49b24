//! Renders a candidate, what its objects deploy, what those deploy, and so on.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use rayon::prelude::*;

use super::checkout::{Checkout, Checkouts};
use super::discovery::{Candidate, Discovery, What};
use super::flux::{self, FluxReference, Neighbours};
use super::gap::Failure;
use super::helm::{self, HelmRelease};
use super::input::Input;
use super::kustomize::Kustomization;
use super::recipe::{Part, Recipe, RecipeSubject, Renderer};
use super::setting::{Setting, SourceFile};
use super::{argo, foreign};
use crate::manifest::{is_deployer, name_of, real};
use crate::model::{ObjectName, group_of};

/// Stands between the name of a set and that of an object in it which deploys another.
pub const DEPLOYS: &str = " > ";
/// Objects that deploy each other can multiply without end.
const MOST_SETS: usize = 20_000;
const DEEPEST: usize = 10;

pub struct Families<'a> {
    discovery: &'a Discovery,
    renderer: &'a Renderer<'a>,
    checkouts: Checkouts,
    /// The objects that Flux may refer to, as the input's files have them, by name.
    written: OnceLock<HashMap<String, Vec<(PathBuf, Setting)>>>,
    sets: AtomicUsize,
}

/// An object that deploys something.
#[derive(Clone)]
pub struct Deployer {
    pub object: Setting,
    pub name: ObjectName,
    /// The index of its set in the family.
    set: usize,
    /// What it and the deployers that led to it deploy.
    ancestry: Vec<(ObjectName, Vec<String>)>,
}

/// What the recipes of a deployer are made with.
pub struct Context<'a> {
    pub renderer: &'a Renderer<'a>,
    pub checkout: &'a Checkout,
    pub neighbours: Neighbours<'a>,
    /// Whether it comes from a chart's default values, which may only hold places.
    pub rests_on_defaults: bool,
}

impl<'a> Families<'a> {
    pub fn new(discovery: &'a Discovery, renderer: &'a Renderer) -> Self {
        let checkouts = Checkouts::of(&renderer.files.boundary);
        Self { discovery, renderer, checkouts, written: OnceLock::new(), sets: AtomicUsize::new(0) }
    }

    /// The candidate's own set comes first.
    pub fn grow(&self, candidate: &Candidate) -> Vec<Input> {
        let mut family = vec![self.root(candidate)];
        let mut pending = self.deployers_in(&family[0], 0, &[]);
        let (mut names, mut may_deploy_itself) = (HashMap::default(), true);
        while !pending.is_empty() {
            let lookup = |deployer: &Deployer, reference: &FluxReference| {
                self.find(candidate, &family, deployer, reference)
            };
            // A ConfigMap often comes from a set that another deployer has still to make.
            let is_ready = |deployer: &Deployer| {
                flux::references(deployer).iter().all(|wanted| lookup(deployer, wanted).is_some())
            };
            let (ready, waiting): (Vec<_>, Vec<_>) = pending.into_iter().partition(is_ready);
            let (now, later) = if ready.is_empty() { (waiting, ready) } else { (ready, waiting) };
            let context = Context {
                renderer: self.renderer,
                checkout: self.checkouts.holding(&candidate.directory),
                neighbours: &lookup,
                rests_on_defaults: matches!(candidate.what, What::Chart),
            };
            let mut recipes = Vec::new();
            for deployer in &now {
                for recipe in self.recipes(deployer, &context) {
                    let label = recipe.subject.deployer.as_ref().map_or("", |object| &object.name);
                    let name = format!("{}{DEPLOYS}{label}", family[deployer.set].name);
                    recipes.push((deployer, unique(name, &mut names), recipe));
                }
            }
            let render = |(deployer, name, recipe)| (deployer, self.renderer.render(name, recipe));
            let mut sets: Vec<(&Deployer, Input)> =
                recipes.into_par_iter().with_max_len(1).map(render).collect();
            pending = later;

            // Flux and Argo CD usually manage their own directory. That tells how it is deployed.
            let is_itself = |(deployer, set): &(&Deployer, Input)| {
                may_deploy_itself && deployer.set == 0 && set.record.reads.contains(&candidate.key)
            };
            if sets.iter().filter(|set| is_itself(set)).count() == 1 {
                sets.retain(is_itself);
                let directory = sets[0].1.record.directories.first();
                let directory = directory.filter(|_| !matches!(candidate.what, What::Variant));
                let name = directory.map(|directory| self.renderer.files.name(directory));
                sets[0].1.name = name.unwrap_or_else(|| candidate.name.clone());
                (family, pending, names, may_deploy_itself) = Default::default();
            }
            for (deployer, set) in sets {
                pending.extend(self.deployers_in(&set, family.len(), &deployer.ancestry));
                family.push(set);
            }
        }
        family.iter_mut().for_each(|set| set.gitops_objects.clear());
        family
    }

    fn root(&self, Candidate { name, key, directory, what, .. }: &Candidate) -> Input {
        let (renderer, files) = (self.renderer, &self.renderer.files);
        let (kind, part) = match what {
            What::Deployers(SourceFile { name: file, text }) => {
                let file = SourceFile { name: file.clone(), text: text.clone() };
                let gitops_objects = renderer.gitops_objects_of(file);
                return Input { gitops_objects, is_plain: false, ..Input::plain(name, renderer) };
            }
            What::Kustomization => {
                ("Kustomization", Kustomization::read(directory, files).map(Part::Kustomization))
            }
            What::Chart => {
                ("Chart", HelmRelease::by_itself(directory, None, renderer).map(Part::Chart))
            }
            What::Variant => {
                ("Chart", HelmRelease::by_itself(directory, Some(key), renderer).map(Part::Chart))
            }
        };
        let part = part.map_err(|failure| foreign::excuse_template(failure, key, files));
        let at = Setting::whole_file(files.name(key));
        let subject = RecipeSubject { kind: kind.to_owned(), deployer: None, at };
        let mut set = renderer.render(name.clone(), Recipe::new(subject, vec![part]));
        set.record.reads.insert(key.clone());
        // A guess at a chart's values does not tell how the chart is deployed.
        set.record.reads.remove(&real(&directory.join(helm::FILE_NAME)));
        set
    }

    /// Leaves out those that led to this set.
    fn deployers_in(
        &self,
        set: &Input,
        index: usize,
        ancestry: &[(ObjectName, Vec<String>)],
    ) -> Vec<Deployer> {
        let deployer = |object: &Setting| {
            let (api_version, kind) = (object.text("apiVersion")?, object.text("kind")?);
            let name =
                name_of(object.tree(), (group_of(&api_version), &kind), set.manifests.namespace());
            let sources = object.list("spec.sources").into_iter();
            let sources = sources.chain(object.get("spec.source")).chain(object.get("spec"));
            let deed = (name.clone(), sources.filter_map(|source| source.text("path")).collect());
            (is_deployer(&name) && !ancestry.contains(&deed)).then(|| Deployer {
                object: object.clone(),
                name,
                set: index,
                ancestry: [ancestry, &[deed]].concat(),
            })
        };
        set.gitops_objects.iter().filter_map(deployer).collect()
    }

    fn recipes(&self, deployer: &Deployer, context: &Context) -> Vec<Recipe> {
        let refused = |failure| vec![Recipe::new(deployer.subject(), vec![Err(failure)])];
        if deployer.ancestry.len() > DEEPEST {
            return refused(Failure::broken(format!("deployers nest more than {DEEPEST} deep")));
        }
        if self.sets.load(Relaxed) > MOST_SETS {
            return refused(Failure::unfinished(format!("there are more than {MOST_SETS} sets")));
        }
        let recipes = match &*deployer.name.kind {
            "Application" => vec![argo::application(deployer, context)],
            "ApplicationSet" => argo::application_set(deployer, context),
            "HelmRelease" => vec![flux::release(deployer, context)],
            _ => vec![flux::kustomization(deployer, context)],
        };
        self.sets.fetch_add(recipes.len(), Relaxed);
        recipes
    }

    /// It looks in the deployer's set, then in its family, and then in the nearest file.
    fn find(
        &self,
        candidate: &Candidate,
        family: &[Input],
        deployer: &Deployer,
        reference: &FluxReference,
    ) -> Option<Setting> {
        let sets = family.get(deployer.set).into_iter().chain(family);
        let in_family =
            sets.flat_map(|set| &set.gitops_objects).find(|object| reference.fits(object));
        // Any other file's ConfigMap may be that of another environment.
        let is_plain = matches!(candidate.what, What::Deployers(_));
        in_family.cloned().or_else(|| {
            let written = self
                .written()
                .get(&reference.name)
                .filter(|_| is_plain || reference.is_source())?;
            let nearness = |file: &Path| {
                file.iter().zip(&candidate.directory).take_while(|(a, b)| a == b).count()
            };
            let fitting = written.iter().filter(|(_, object)| reference.fits(object));
            fitting.max_by_key(|(file, _)| nearness(file)).map(|(_, object)| object.clone())
        })
    }

    fn written(&self) -> &HashMap<String, Vec<(PathBuf, Setting)>> {
        self.written.get_or_init(|| {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
            for (file, _) in &self.discovery.files {
                let text = self.renderer.files.text(file);
                for object in
                    text.map(|text| self.renderer.gitops_objects_of(text)).unwrap_or_default()
                {
                    for name in FluxReference::names_of(&object) {
                        by_name.entry(name).or_default().push((real(file), object.clone()));
                    }
                }
            }
            by_name
        })
    }
}

impl Deployer {
    pub fn subject(&self) -> RecipeSubject {
        let at = self.object.get("kind").unwrap_or_else(|| self.object.clone());
        RecipeSubject { kind: self.name.kind.clone(), deployer: Some(self.name.clone()), at }
    }
}

/// Two namespaces may each have a deployer of one name. The second set is `NAME#2`.
fn unique(name: String, taken: &mut HashMap<String, usize>) -> String {
    match *taken.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
        1 => name,
        number => format!("{name}#{number}"),
    }
}
