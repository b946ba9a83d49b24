//! What Flux deploys for a Kustomization or a HelmRelease.

mod references;

use std::path::Path;

use ignore::gitignore::GitignoreBuilder;
pub use references::{FluxReference, Neighbours, references};
use references::{chart_spec, data_of, source_directory};
use serde_json::json;

use super::family::{Context, Deployer};
use super::files::Files;
use super::gap::{Failure, Gap};
use super::helm::{self, Assignment, ChartSource, HelmRelease, RemoteChart};
use super::input::Record;
use super::kustomize::{self, Kustomization};
use super::provenance::Parameters;
use super::recipe::{Part, Recipe, is_encrypted};
use super::setting::Setting;
use crate::manifest::{Walk, has_kind, is_hidden, real};

const ABSENT: &str = "it is not in this repository, so what it sets is not known";
const ENCRYPTED: &str = "it is encrypted, so what it sets is not known";

pub fn kustomization(deployer: &Deployer, context: &Context) -> Recipe {
    let (object, mut record) = (&deployer.object, Record::default());
    let mut variables = Vec::new();
    for entry in object.list("spec.postBuild.substituteFrom") {
        variables.extend(data(&entry, deployer, context, &mut record).unwrap_or_default());
    }
    variables.extend(object.entries("spec.postBuild.substitute"));

    let path = object.text("spec.path").unwrap_or_default();
    let part = source_directory(object.get("spec.sourceRef"), &path, deployer, context).and_then(
        |directory| {
            let mut kustomization = match kustomize::file_in(&directory) {
                Some(_) => Kustomization::read(&directory, &context.renderer.files)?,
                None => generated(&directory, deployer, context, &mut record),
            };
            if let Some(spec) = object.get("spec") {
                kustomization.add_from(
                    &spec,
                    &["patches", "images", "components", "namePrefix", "nameSuffix"],
                );
                kustomization.add("namespace", spec.get("targetNamespace"));
                record.renamings.push(Kustomization::renaming(&spec));
                record.gaps.extend(removed_patches(&spec));
            }
            Ok(Part::Kustomization(kustomization))
        },
    );
    Recipe {
        variables: Parameters(variables),
        record,
        ..Recipe::new(deployer.subject(), vec![part])
    }
}

/// For a directory without one, Flux makes a kustomization of all the manifests and kustomizations
/// below it.
fn generated(
    directory: &Path,
    deployer: &Deployer,
    context: &Context,
    record: &mut Record,
) -> Kustomization {
    let (files, mut resources) = (&context.renderer.files, Vec::new());
    let found = Walk::within(&files.boundary).files_under(directory, |entry| {
        let is_base = !is_hidden(entry) && kustomize::file_in(entry).is_some();
        resources.extend(is_base.then(|| entry.to_owned()));
        is_base || is_hidden(entry) || entry.join(helm::FILE_NAME).exists()
    });
    resources.extend(found.into_iter().filter(|file| {
        let has_objects = |text: &str| text.contains("apiVersion") && has_kind(text, |_| true);
        file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
            && files.text(file).ok().is_none_or(|file| has_objects(&file.text))
    }));
    // They count as read, or they would be judged as plain files.
    let ignored = resources.extract_if(.., |path| is_ignored(path, files));
    record.reads.extend(ignored.map(|path| real(&kustomize::file_in(&path).unwrap_or(path))));
    let at = deployer.subject().at;
    let listed = resources
        .iter()
        .filter_map(|path| Some(Path::new(".").join(path.strip_prefix(directory).ok()?)));
    let listed = at.derive(&listed.map(|path| json!(path.to_string_lossy())).collect());
    let mut kustomization = Kustomization::empty(directory.to_owned(), at);
    kustomization.add("resources", Some(listed));
    kustomization
}

/// Whether a `.sourceignore` keeps it from Flux. The nearest one that has a pattern for it decides.
fn is_ignored(path: &Path, files: &Files) -> bool {
    let verdict = |directory: &Path| {
        let mut patterns = GitignoreBuilder::new(directory);
        for line in files.text(&directory.join(".sourceignore")).ok()?.text.lines() {
            patterns.add_line(None, line).ok()?;
        }
        let patterns = patterns.build().ok()?;
        let found = patterns.matched_path_or_any_parents(path, path.is_dir());
        (!found.is_none()).then(|| found.is_ignore())
    };
    path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
}

pub fn release(deployer: &Deployer, context: &Context) -> Recipe {
    let (object, mut record) = (&deployer.object, Record::default());
    let target = object.text("spec.targetNamespace");
    let namespace = Some(target.clone().unwrap_or_else(|| deployer.name.namespace.clone()));
    let mut release = HelmRelease::new(chart(deployer, context), deployer.subject().at);
    release.namespace = namespace.clone();
    release.name = object.text("spec.releaseName").or_else(|| {
        Some(target.into_iter().chain([deployer.name.name.clone()]).collect::<Vec<_>>().join("-"))
    });
    let post_renderers = object.list("spec.postRenderers").into_iter();
    release.post_renderers =
        post_renderers.filter_map(|renderer| renderer.get("kustomize")).collect();
    record.gaps.extend(release.post_renderers.iter().flat_map(removed_patches));
    let part =
        add_values(&mut release, deployer, context, &mut record).map(|()| Part::Chart(release));
    Recipe { namespace, record, ..Recipe::new(deployer.subject(), vec![part]) }
}

fn removed_patches(settings: &Setting) -> impl Iterator<Item = Gap> {
    let reason = "Flux has replaced that field with `patches`, and it was not applied";
    let gap = move |key| Some(Gap::of_part("Patch", key, reason, settings.get(key)?));
    ["patchesStrategicMerge", "patchesJson6902"].into_iter().filter_map(gap)
}

fn chart(deployer: &Deployer, context: &Context) -> Result<ChartSource, Failure> {
    let unknown = || Failure::out_of_reach("the source of its chart is not in this repository");
    let find =
        |reference| (context.neighbours)(deployer, &FluxReference::of(&reference?, deployer)?);
    let remote = |source: Setting, name: String, version: Option<String>| {
        let repository = source.text("spec.url").ok_or_else(unknown)?;
        Ok(ChartSource::Remote(RemoteChart { repository, name, version }))
    };
    let Some(spec) = chart_spec(deployer, context) else {
        let source = find(deployer.object.get("spec.chartRef")).ok_or_else(unknown)?;
        let version = source.text("spec.ref.semver").or(source.text("spec.ref.tag"));
        return remote(source, String::new(), version);
    };
    let (name, source) = (spec.text("chart").unwrap_or_default(), spec.get("sourceRef"));
    match spec.text("sourceRef.kind").as_deref() {
        Some("GitRepository" | "Bucket") => {
            source_directory(source, &name, deployer, context).map(ChartSource::Local)
        }
        _ => remote(find(source).ok_or_else(unknown)?, name, spec.text("version")),
    }
}

fn add_values(
    release: &mut HelmRelease,
    deployer: &Deployer,
    context: &Context,
    record: &mut Record,
) -> Result<(), Failure> {
    let (files, spec) = (&context.renderer.files, chart_spec(deployer, context));
    for entry in spec.iter().flat_map(|spec| spec.list("valuesFiles")) {
        let path = entry.text("").unwrap_or_default();
        let file = context.checkout.place(&path);
        if release.local_directory().is_none() {
            let reason = "it is not in this repository, so the chart was rendered without it";
            record.gaps.extend(
                (path != "values.yaml").then(|| Gap::of_part("ValuesFile", &path, reason, entry)),
            );
        } else if file.exists() || !spec.iter().any(|spec| spec.is_true("ignoreMissingValuesFiles"))
        {
            record.reads.insert(files.admit(&file)?);
            release.values.extend(files.documents(&file)?);
            release.replaces_defaults = true;
        }
    }
    for entry in deployer.object.list("spec.valuesFrom") {
        let wanted = entry.text("valuesKey").unwrap_or_else(|| "values.yaml".to_owned());
        let data = data(&entry, deployer, context, record).unwrap_or_default();
        let Some((_, value)) = data.into_iter().find(|(key, _)| *key == wanted) else { continue };
        match entry.text("targetPath") {
            _ if value.text("").is_some_and(|text| is_encrypted(&text)) => {
                record.gaps.extend(
                    FluxReference::of(&entry, deployer).map(|it| it.gap(ENCRYPTED, &entry)),
                );
            }
            Some(key) => release.assignments.push(Assignment { flag: "--set", key, value }),
            None => release.values.extend(value.documents(&files.allowance).map_err(|fault| {
                Failure::broken(format!(
                    "the values in {}: {fault}",
                    entry.text("name").unwrap_or_default()
                ))
            })?),
        }
    }
    release.values.extend(deployer.object.get("spec.values"));
    Ok(())
}

/// The entries of the ConfigMap or Secret that `entry` names.
fn data(
    entry: &Setting,
    deployer: &Deployer,
    context: &Context,
    record: &mut Record,
) -> Option<Vec<(String, Setting)>> {
    let reference = FluxReference::of(entry, deployer)?;
    let found = (context.neighbours)(deployer, &reference);
    if found.is_none() && !entry.is_true("optional") {
        record.gaps.push(reference.gap(ABSENT, entry));
    }
    Some(data_of(&found?))
}
