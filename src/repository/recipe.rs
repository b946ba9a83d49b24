//! What makes one set, and its rendering.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Options;
use super::files::Files;
use super::gap::{Failure, Gap, in_words};
use super::helm::{HelmRelease, Pulls, template_above};
use super::input::{Input, Record};
use super::kustomize::Kustomization;
use super::programs::Programs;
use super::provenance::{Parameters, Provenance};
use super::setting::{Setting, SettingSource, SourceFile};
use crate::document::{Tree, Value};
use crate::manifest::{
    InputError, Manifests, Strictness, Variables, for_each_object, has_kind, is_deployer_kind, real,
};
use crate::model::{ObjectName, group_of};

/// The kinds that Flux's objects refer to.
pub const REFERRED_KINDS: [&str; 7] = [
    "ArtifactGenerator",
    "ConfigMap",
    "GitRepository",
    "HelmChart",
    "HelmRepository",
    "OCIRepository",
    "Secret",
];

pub struct Recipe {
    /// What is said to be unjudged, if a part cannot be rendered.
    pub subject: RecipeSubject,
    /// For objects that name none.
    pub namespace: Option<String>,
    pub parts: Vec<Result<Part, Failure>>,
    pub variables: Parameters,
    /// What is known before it is rendered.
    pub record: Record,
}

pub struct RecipeSubject {
    /// `Chart`, `Kustomization`, or that of a deployer.
    pub kind: String,
    /// None for a directory that is rendered by itself.
    pub deployer: Option<ObjectName>,
    pub at: Setting,
}

pub enum Part {
    Chart(HelmRelease),
    Kustomization(Kustomization),
    /// Real paths.
    Files {
        directory: PathBuf,
        files: Vec<PathBuf>,
    },
}

/// What a program wrote.
pub struct Output {
    pub text: String,
    pub provenance: Arc<Provenance>,
}

/// What all renderings of a run share.
pub struct Renderer<'a> {
    pub options: &'a Options<'a>,
    pub files: Arc<Files>,
    pub programs: Programs<'a>,
    pub pulls: Pulls,
    /// The documents of `--values`.
    pub named_values: Vec<Setting>,
}

impl Recipe {
    pub fn new(subject: RecipeSubject, parts: Vec<Result<Part, Failure>>) -> Self {
        let (variables, record) = Default::default();
        Self { subject, namespace: None, parts, variables, record }
    }
}

impl RecipeSubject {
    fn gap(&self, set: &str, Failure { reason, severity }: Failure) -> Gap {
        let of_directory = || format!("{} {set}", in_words(&self.kind));
        Gap {
            kind: self.kind.clone(),
            object: self.deployer.clone(),
            subject: self.deployer.as_ref().map_or_else(of_directory, ToString::to_string),
            reason,
            severity,
            at: self.at.clone(),
        }
    }
}

impl Part {
    fn directory(&self) -> Option<&Path> {
        match self {
            Self::Chart(release) => release.local_directory(),
            Self::Kustomization(kustomization) => Some(&kustomization.directory),
            Self::Files { directory, .. } => Some(directory),
        }
    }
}

impl<'a> Renderer<'a> {
    pub fn new(options: &'a Options, files: Arc<Files>) -> Result<Self, InputError> {
        let mut named_values = Vec::new();
        for file in options.rendering.iter().flat_map(|rendering| &rendering.helm_values) {
            named_values.extend(files.parse(files.named_text(file)?)?);
        }
        let programs = Programs::new(options.rendering.as_ref());
        Ok(Self { options, files, programs, pulls: Pulls::default(), named_values })
    }

    pub fn render(&self, name: String, recipe: Recipe) -> Input {
        let Recipe { subject, namespace, parts, variables: parameters, record } = recipe;
        let variables = self.variables(&parameters);
        let mut input = Input { record, ..Input::new(name, self.manifests(namespace, &variables)) };
        // Leaving out an environment's values leaves out what is deployed with them.
        let is_left_out = input.record.reads.iter().any(|file| self.is_excluded(file));
        if is_left_out {
            input.record.gaps.clear();
            return input;
        }
        let has_several_sources = parts.len() > 1;
        for part in parts {
            let added = part.and_then(|part| self.add(&mut input, part, &parameters, &subject));
            input.record.gaps.extend(added.err().map(|failure| subject.gap(&input.name, failure)));
        }
        if has_several_sources {
            input.manifests.keep_last_definitions();
        }
        let is_empty = input.manifests.objects_read == 0 && input.manifests.errors.is_empty();
        if is_empty && subject.deployer.is_none() && input.record.gaps.is_empty() {
            let failure = Failure::out_of_reach("it renders no object");
            input.record.gaps.push(subject.gap(&input.name, failure));
        }
        input
    }

    fn add(
        &self,
        input: &mut Input,
        part: Part,
        variables: &Parameters,
        subject: &RecipeSubject,
    ) -> Result<(), Failure> {
        if let Some(directory) = part.directory() {
            if subject.deployer.is_some() && self.is_excluded(directory) {
                return Ok(());
            }
            input.record.directories.push(directory.to_owned());
        }
        let record = &mut input.record;
        let (failure, plain_files) = match part {
            Part::Files { files, .. } => {
                for file in files {
                    let objects = self.files.text(&file).map(|file| self.gitops_objects_of(file));
                    input.gitops_objects.extend(objects.unwrap_or_default());
                    self.add_file(input, file);
                }
                return Ok(());
            }
            Part::Chart(release) => match release.render(self, record) {
                Ok(output) => return self.add_output(input, output, variables, subject),
                Err(failure) => (failure, release.plain_templates(&self.files)),
            },
            Part::Kustomization(kustomization) => {
                let build = kustomization.build(self, variables, record);
                match build.text {
                    Ok(text) => {
                        let output = Output { text, provenance: build.provenance };
                        return self.add_output(input, output, variables, subject);
                    }
                    Err(failure) => {
                        input.unapplied = Some(build.provenance);
                        (failure, build.resource_files)
                    }
                }
            }
        };
        // Without their renderer's changes they may be incomplete, so a fault in them is no error.
        let errors = input.manifests.errors.len();
        plain_files.into_iter().for_each(|file| self.add_file(input, file));
        input.manifests.errors.truncate(errors);
        Err(failure)
    }

    fn add_file(&self, input: &mut Input, real: PathBuf) {
        input.manifests.add_file(self.files.name(&real).as_ref(), Strictness::AnyYaml);
        input.record.reads.insert(real);
    }

    fn add_output(
        &self,
        input: &mut Input,
        output: Output,
        parameters: &Parameters,
        subject: &RecipeSubject,
    ) -> Result<(), Failure> {
        let variables = self.variables(parameters);
        input.gitops_objects.extend(self.objects_in(&output, is_for_gitops, |object| {
            // The variables in its patches are for the Kustomization itself to fill in.
            if !parameters.0.is_empty() || object.text("kind") != Some("Kustomization") {
                variables.fill(object, retype);
            }
        }));
        input.provenances.insert(input.manifests.count_sources(), output.provenance);
        let errors = input.manifests.errors.len();
        let name = subject
            .deployer
            .as_ref()
            .map_or_else(|| subject.at.location().file, |_| input.name.clone());
        input.manifests.add_text(&name, Ok(output.text), Strictness::ObjectsOnly);
        let Some(fault) = input.manifests.errors.drain(errors..).next() else { return Ok(()) };
        let lines =
            input.manifests.last_text().lines().take(fault.position.map_or(0, |at| at.line));
        let template = lines.filter_map(|line| line.strip_prefix("# Source: ")).last();
        let maker = template
            .map_or_else(|| "its output".to_owned(), |template| format!("what {template} makes"));
        Err(Failure::broken(format!("{maker} is not valid: {}", fault.message)))
    }

    /// The objects of a file that deploy others, and those that they may refer to.
    pub fn gitops_objects_of(&self, file: SourceFile) -> Vec<Setting> {
        let (file, variables) = (Arc::new(file), self.variables(&Parameters::default()));
        let setting = |mut object: Tree<'static>| {
            if object.text("kind") != Some("Kustomization") {
                variables.fill(&mut object, retype);
            }
            Setting::new(object, SettingSource::File(file.clone()))
        };
        self.trees_in(&file.text, is_for_gitops).into_iter().map(setting).collect()
    }

    /// `is_wanted` is asked with a group and a kind.
    pub fn objects_in(
        &self,
        output: &Output,
        is_wanted: fn(Option<&str>, &str) -> bool,
        change: impl Fn(&mut Tree<'static>),
    ) -> Vec<Setting> {
        let setting = |mut object: Tree<'static>| {
            change(&mut object);
            let template = template_above(&output.text, object.span.start).map(String::from);
            Setting::new(
                object,
                SettingSource::Rendered { by: output.provenance.clone(), template },
            )
        };
        self.trees_in(&output.text, is_wanted).into_iter().map(setting).collect()
    }

    /// Faults are passed over, since they are reported when the text is read as manifests.
    fn trees_in(
        &self,
        text: &str,
        is_wanted: fn(Option<&str>, &str) -> bool,
    ) -> Vec<Tree<'static>> {
        let mut trees = Vec::new();
        if has_kind(text, |kind| is_wanted(None, kind)) {
            let (kinds, allowance) = (self.options.kinds, &self.files.allowance);
            for_each_object(text, kinds, Strictness::AnyYaml, allowance, &mut |item| {
                if let Ok(item) = item
                    && is_wanted(Some(group_of(item.api_version)), item.kind)
                {
                    trees.extend(item.with_tree(|tree| tree.to_static(&|offset| offset)));
                }
            });
        }
        trees
    }

    pub fn variables(&self, parameters: &Parameters) -> Variables {
        let value = |setting: &Setting| {
            let text = setting.text("").unwrap_or_default();
            (!is_encrypted(&text)).then_some(text)
        };
        let values = parameters.0.iter().map(|(name, setting)| (name.clone(), value(setting)));
        Variables { values: values.collect(), allowance: self.files.allowance.clone() }
    }

    pub fn manifests(&self, namespace: Option<String>, variables: &Variables) -> Manifests {
        let namespace = namespace.as_deref().unwrap_or(&self.options.namespace);
        Manifests::new(self.options.kinds, namespace).with_variables(variables.clone())
    }

    /// `path` is a real one.
    pub fn is_excluded(&self, path: &Path) -> bool {
        let named = self.options.paths.iter().map(|path| real(path));
        let repository = self.files.boundary.root_of(path).map(Path::to_owned);
        let mut roots = named.chain(repository).filter(|root| path.starts_with(root));
        roots.any(|root| self.options.exclusions.hides(&root, path))
    }
}

/// As SOPS writes it.
pub fn is_encrypted(text: &str) -> bool {
    text.starts_with("ENC[")
}

/// Flux fills in variables in the text, so that one can give a number.
fn retype(string: &mut Tree) {
    if let Some(text) = string.as_str().filter(|text| !text.contains('\n')) {
        string.value = Value::of_scalar(text);
    }
}

/// Without a group, it tells whether the kind may be wanted.
fn is_for_gitops(group: Option<&str>, kind: &str) -> bool {
    let is_in_group =
        |group: &str| ["", "argoproj.io"].contains(&group) || group.ends_with(".fluxcd.io");
    (is_deployer_kind(kind) || REFERRED_KINDS.contains(&kind)) && group.is_none_or(is_in_group)
}
