//! Writes each kustomization anew, so that every reference in it leads to a copy on the stage.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashSet;
use serde_json::{Map, Value as Json, json};

use super::gathering::{Gathered, GatheredKustomization, Included};
use super::lineage::{Lineage, patch_documents};
use super::reference::{ReferenceTarget, checked_address, is_url, resolve};
use super::{DEEPEST, FILE_NAMES, Kustomization, file_in, folded};
use crate::document::{Value, yaml};
use crate::manifest::{has_manifest_extension, real};
use crate::repository::gap::{Failure, Gap, REMOTE};
use crate::repository::input::Record;
use crate::repository::paths::relative;
use crate::repository::recipe::Renderer;
use crate::repository::setting::Setting;
use crate::repository::shut_budget::{ShutBudget, sole_limit};
use crate::repository::stage::Stage;
use crate::text::clip;

/// At any depth, the strings under these keys may name files.
const FILE_KEYS: [&str; 10] = [
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "patches",
    "patchesstrategicmerge",
    "path",
    "paths",
    "targetfilepath",
];
/// Nothing under these names a file, whatever its key.
const WITHOUT_FILES: [&str; 5] =
    ["annotations", "commonannotations", "commonlabels", "fieldspecs", "labels"];
const PLUGIN_KEYS: [&str; 3] = ["generators", "transformers", "validators"];
const NOT_RUN: &str = "no plugin or function is run";

struct KustomizeStaging<'a> {
    stage: Stage,
    renderer: &'a Renderer<'a>,
    record: &'a mut Record,
    /// What it has, if parts were left out.
    partial: Option<&'a Lineage>,
    /// The first one.
    failure: Option<Failure>,
    /// The directories that have been searched for plugins' configurations.
    searched: HashSet<PathBuf>,
    /// How many files we have made up.
    made_up: usize,
}

pub fn stage(
    gathered: &Gathered,
    lineage: &LazyLock<Lineage, impl FnOnce() -> Lineage>,
    renderer: &Renderer,
    record: &mut Record,
) -> Result<Stage, Failure> {
    let (stage, partial) = (Stage::new()?, gathered.is_partial.then(|| &**lineage));
    let (failure, searched, made_up) = Default::default();
    let mut staging =
        KustomizeStaging { stage, renderer, record, partial, failure, searched, made_up };
    let rewritten: Vec<Json> =
        gathered.all.values().map(|member| staging.rewrite(member)).collect();
    let KustomizeStaging { mut stage, failure, .. } = staging;
    for (directory, kustomization) in gathered.all.keys().zip(rewritten) {
        stage.write(&stage.mirror(directory).join(FILE_NAMES[0]), &kustomization.to_string())?;
    }
    failure.map_or(Ok(stage), Err)
}

impl KustomizeStaging<'_> {
    fn rewrite(
        &mut self,
        GatheredKustomization { kustomization, resources, components }: &GatheredKustomization,
    ) -> Json {
        let directory = &kustomization.directory;
        let mut include = |all: &[Included]| -> Vec<String> {
            let staged = all.iter().filter_map(|included| {
                let reference = self.include(included, directory);
                self.note(reference)
            });
            staged.collect()
        };
        let (mut resources, components) = (include(resources), include(components));
        if !kustomization.rendered.is_empty() {
            let objects =
                kustomization.rendered.iter().map(|object| format!("{}\n---\n", object.json()));
            let file = self.make_up(&objects.collect::<String>(), directory);
            resources.extend(self.note(file));
        }
        let mut fields = Map::new();
        for (key, value) in &kustomization.fields {
            let rewritten = match key.as_str() {
                "resources" | "bases" | "components" | "helmcharts" | "helmglobals" => continue,
                key if PLUGIN_KEYS.contains(&key) => {
                    self.searched.clear();
                    Some(self.plugins(&value.list(""), directory, directory).into())
                }
                key => self.field(key, value, kustomization),
            };
            join(fields.entry(key).or_insert(Json::Null), rewritten.unwrap_or_default());
        }
        fields.extend([
            ("resources".into(), resources.into()),
            ("components".into(), components.into()),
        ]);
        fields.into()
    }

    /// It goes on after a failure, so that the other files are still known to be its own.
    fn note<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.failure.get_or_insert(failure)).ok()
    }

    fn include(&mut self, included: &Included, directory: &Path) -> Result<String, Failure> {
        match &included.target {
            ReferenceTarget::Remote => checked_address(&included.as_written),
            ReferenceTarget::Directory(base) => {
                Ok(format!("./{}", relative(directory, base).display()))
            }
            ReferenceTarget::File(file) => {
                let reference = self.copy(file, &included.as_written, directory)?;
                self.pay_for_aliases(file).map(|()| reference)
            }
        }
    }

    /// Kustomize expands them anew each time that a file is listed.
    fn pay_for_aliases(&self, file: &Path) -> Result<(), Failure> {
        let (files, mut fault) = (&self.renderer.files, None);
        let file = files.text(file)?;
        if file.text.contains('&') && file.text.contains('*') {
            yaml::for_each_document(&file.text, &files.allowance, |_| false, &mut |document| {
                fault = fault.take().or(document.err().filter(|error| error.is_over_allowance()));
            });
        }
        fault.map_or(Ok(()), |fault| Err(Failure::broken(format!("{}: {fault}", file.name))))
    }

    /// Writes a file beside the kustomization, and returns the reference to it. Kustomize takes text
    /// in a list of files for a path if it cannot parse it, and that path could lead off the stage.
    fn make_up(&mut self, text: &str, directory: &Path) -> Result<String, Failure> {
        self.made_up += 1;
        let name = format!("({}).json", self.made_up);
        self.stage.write(&self.stage.mirror(directory).join(&name), text).map(|()| name)
    }

    /// Returns the reference to the copy, which is below the kustomization's directory. No copy has a
    /// kustomization's name, so that Kustomize can only ever build one that we have rewritten.
    fn copy(&mut self, file: &Path, as_written: &str, directory: &Path) -> Result<String, Failure> {
        let steps = Path::new(as_written).components().map(|step| match step {
            Component::Normal(_) | Component::CurDir => step.as_os_str(),
            _ => "__".as_ref(),
        });
        let mut below: PathBuf =
            [".".as_ref()].into_iter().chain(steps).collect::<PathBuf>().components().collect();
        let name = folded(&below.file_name().unwrap_or_default().to_string_lossy());
        if FILE_NAMES.iter().any(|own| folded(own) == name) {
            below.as_mut_os_string().push(".copy");
        }
        self.record.reads.insert(file.to_owned());
        self.stage.copy(file, &self.stage.mirror(directory).join(&below))?;
        Ok(below.display().to_string())
    }

    fn field(&mut self, key: &str, value: &Setting, kustomization: &Kustomization) -> Option<Json> {
        let directory = &kustomization.directory;
        let Some(lineage) = self.partial.filter(|_| matches!(value.tree().value, Value::List(_)))
        else {
            return self.value(key, value, directory);
        };
        // Kustomize refuses an entry for an object that it lacks.
        let mut kept = Vec::new();
        for entry in value.list("") {
            let has = |kind: Option<String>, name: Option<String>| {
                lineage.has(kind.as_deref(), name.as_deref())
            };
            let is_wanted = match key {
                "patches" | "patchesstrategicmerge" if entry.get("target").is_none() => {
                    // Its file is noted, and its documents are listed one by one.
                    if self.value(key, &entry, directory).is_none() {
                        continue;
                    }
                    for patch in patch_documents(&entry, directory, &self.renderer.files) {
                        let text = patch.json().to_string();
                        if has(patch.text("kind"), patch.text("metadata.name")) {
                            kept.push(if key == "patches" {
                                json!({"patch": text})
                            } else {
                                text.into()
                            });
                        } else {
                            self.record.shut_budgets.extend(budget_in(&patch, kustomization));
                        }
                    }
                    continue;
                }
                "replicas" => ["Deployment", "StatefulSet"]
                    .iter()
                    .any(|&kind| has(Some(kind.into()), entry.text("name"))),
                "configmapgenerator" => has(Some("ConfigMap".into()), entry.text("name")),
                "secretgenerator" => has(Some("Secret".into()), entry.text("name")),
                "replacements" => {
                    entry.get("source").is_some_and(|it| has(it.text("kind"), it.text("name")))
                }
                "vars" => has(entry.text("objref.kind"), entry.text("objref.name")),
                _ => true,
            };
            kept.extend(self.value(key, &entry, directory).filter(|_| is_wanted));
        }
        Some(kept.into())
    }

    /// None if it needs a remote file that may not be fetched. `key` is the one that it stands under.
    fn value(&mut self, key: &str, value: &Setting, directory: &Path) -> Option<Json> {
        match &value.tree().value {
            Value::String(text) if FILE_KEYS.contains(&key) => {
                self.file(key, text, value, directory)
            }
            Value::List(_) => Some(
                value.list("").iter().filter_map(|item| self.value(key, item, directory)).collect(),
            ),
            Value::Map(_) if !WITHOUT_FILES.contains(&key) => {
                let entry = |(key, child): (String, Setting)| {
                    Some((key.clone(), self.value(&folded(&key), &child, directory)?))
                };
                value
                    .entries("")
                    .into_iter()
                    .map(entry)
                    .collect::<Option<Map<_, _>>>()
                    .map(Json::from)
            }
            _ => Some(value.json()),
        }
    }

    /// What is no file stays as it is: it may be an inline patch, or the path of a field.
    fn file(&mut self, key: &str, text: &str, at: &Setting, directory: &Path) -> Option<Json> {
        // A generator's file may be given as KEY=PATH.
        let named = text.split_once('=').filter(|_| key == "files" && !is_url(text));
        let (label, reference) =
            named.map_or((String::new(), text), |(name, path)| (format!("{name}="), path));
        let path = directory.join(reference);
        if is_url(reference) && !self.renderer.programs.allows_remote() {
            self.record.gaps.push(Gap::of_part("File", &clip(reference, 200), REMOTE, at.clone()));
            return None;
        }
        let is_named_like_one =
            has_manifest_extension(&path) && !is_url(reference) && !text.contains('\n');
        if !path.is_file() && !is_named_like_one {
            return Some(text.into());
        }
        let file = self.renderer.files.admit_file(&path).map_err(Failure::from);
        let copied = file.and_then(|file| self.copy(&file, reference, directory));
        self.note(copied).map(|copy| format!("{label}{copy}").into())
    }

    /// The configurations of built-in plugins, each in a file of its own. `from` is the directory of the
    /// entries, and `directory` that of the kustomization which runs the plugins.
    fn plugins(&mut self, entries: &[Setting], from: &Path, directory: &Path) -> Vec<Json> {
        let mut staged = Vec::new();
        for entry in entries {
            let found = self.plugins_in(entry, from, directory);
            staged.extend(self.note(found).unwrap_or_default());
        }
        staged
    }

    fn plugins_in(
        &mut self,
        entry: &Setting,
        from: &Path,
        directory: &Path,
    ) -> Result<Vec<Json>, Failure> {
        let (files, reference) = (&self.renderer.files, entry.text("").unwrap_or_default());
        let leave_out = |record: &mut Record, name: &str, reason| {
            record.gaps.push(Gap::of_part("Plugin", &clip(name, 200), reason, entry.clone()));
        };
        let is_inline = reference.contains('\n') || reference.starts_with('{');
        let configurations =
            match (!is_inline).then(|| resolve(&reference, from, files)).transpose()? {
                None => entry
                    .documents(&files.allowance)
                    .map_err(|fault| Failure::broken(fault.to_string()))?,
                Some(ReferenceTarget::File(file)) => {
                    self.record.reads.insert(file.clone());
                    files.documents(&file)?
                }
                Some(ReferenceTarget::Remote) if self.renderer.programs.allows_remote() => {
                    return Ok(vec![checked_address(&reference)?.into()]);
                }
                Some(ReferenceTarget::Remote) => {
                    leave_out(self.record, &reference, REMOTE);
                    Vec::new()
                }
                Some(ReferenceTarget::Directory(source)) => {
                    self.record.reads.extend(file_in(&source).map(|file| real(&file)));
                    let listed = Kustomization::read(&source, files)?;
                    if !is_mere_list(&listed) {
                        leave_out(self.record, &reference, "a kustomization changes its settings");
                    } else if self.searched.len() < DEEPEST && self.searched.insert(source.clone())
                    {
                        let entries = [listed.list("resources"), listed.list("bases")].concat();
                        return Ok(self.plugins(&entries, &source, directory));
                    }
                    Vec::new()
                }
            };
        let mut staged = Vec::new();
        for configuration in configurations {
            if configuration.text("apiVersion").is_some_and(|version| version == "builtin") {
                let Some(rewritten) = self.value("", &configuration, directory) else { continue };
                staged.push(self.make_up(&rewritten.to_string(), directory)?.into());
            } else {
                leave_out(self.record, &configuration.text("kind").unwrap_or_default(), NOT_RUN);
            }
        }
        Ok(staged)
    }
}

/// Adds a deployer's value for a field to the file's.
fn join(field: &mut Json, added: Json) {
    match (field, added) {
        (Json::Array(items), Json::Array(more)) => items.extend(more),
        (Json::Object(entries), Json::Object(more)) => entries.extend(more),
        (field, added) => *field = added,
    }
}

fn is_mere_list(kustomization: &Kustomization) -> bool {
    let changes_nothing = ["apiversion", "kind", "metadata", "resources", "bases", "sortoptions"];
    kustomization.fields.iter().all(|(key, _)| changes_nothing.contains(&key.as_str()))
}

/// What a patch says of a budget that is in a remote base.
fn budget_in(patch: &Setting, kustomization: &Kustomization) -> Option<ShutBudget> {
    let spec = patch
        .get("spec")
        .filter(|_| patch.text("kind").is_some_and(|it| it == "PodDisruptionBudget"))?;
    let (field, amount) = sole_limit(|field| spec.get(field))?;
    let namespace = kustomization.text("namespace").or_else(|| patch.text("metadata.namespace"));
    Some(ShutBudget {
        namespace,
        name: patch.text("metadata.name")?,
        field,
        amount,
        replicas: None,
    })
}
