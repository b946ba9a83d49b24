//! The objects that Flux's objects refer to: sources, ConfigMaps and Secrets.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::model::ObjectName;
use crate::repository::checkout::Remote;
use crate::repository::family::{Context, Deployer};
use crate::repository::gap::{Failure, Gap};
use crate::repository::setting::Setting;

/// What `flux bootstrap` calls the repository that it was run on.
const OWN_SOURCE: &str = "flux-system";

/// Finds the object that a deployer refers to.
pub type Neighbours<'a> = &'a dyn Fn(&Deployer, &FluxReference) -> Option<Setting>;

pub struct FluxReference {
    kind: String,
    pub name: String,
    /// None if the deployer's own is not written.
    namespace: Option<String>,
}

impl FluxReference {
    /// `entry` has a `kind`, a `name`, and perhaps a `namespace`.
    pub fn of(entry: &Setting, deployer: &Deployer) -> Option<Self> {
        let namespace = entry.text("namespace").or(deployer.object.text("metadata.namespace"));
        Some(Self { kind: entry.text("kind")?, name: entry.text("name")?, namespace })
    }

    pub fn is_source(&self) -> bool {
        !["ConfigMap", "Secret"].contains(&self.kind.as_str())
    }

    pub fn fits(&self, object: &Setting) -> bool {
        let namespaces = self.namespace.as_ref().zip(object.text("metadata.namespace"));
        Self::names_of(object).contains(&self.name)
            && object.text("kind").is_some_and(|kind| kind == self.kind_of_object())
            && namespaces.is_none_or(|(wanted, own)| *wanted == own)
    }

    /// The names by which an object is referred to.
    pub fn names_of(object: &Setting) -> Vec<String> {
        let artifacts =
            object.list("spec.artifacts").into_iter().filter_map(|artifact| artifact.text("name"));
        artifacts.chain(object.text("metadata.name")).collect()
    }

    /// An ExternalArtifact is in no repository, but what makes it is.
    fn kind_of_object(&self) -> &str {
        if self.kind == "ExternalArtifact" { "ArtifactGenerator" } else { &self.kind }
    }

    pub fn gap(&self, reason: &str, at: &Setting) -> Gap {
        let (kind, name) = (self.kind.clone(), self.name.clone());
        let namespace = self.namespace.clone().unwrap_or_default();
        let object = ObjectName { group: None, kind, namespace, name };
        let at = at.get("name").unwrap_or(at.clone());
        Gap {
            subject: object.to_string(),
            object: Some(object),
            ..Gap::of_part(&self.kind, "", reason, at)
        }
    }
}

/// The ConfigMaps and Secrets that a deployer needs.
pub fn references(deployer: &Deployer) -> Vec<FluxReference> {
    let entries =
        ["spec.postBuild.substituteFrom", "spec.valuesFrom"].map(|path| deployer.object.list(path));
    entries.iter().flatten().filter_map(|entry| FluxReference::of(entry, deployer)).collect()
}

/// Of a ConfigMap or a Secret.
pub fn data_of(object: &Setting) -> Vec<(String, Setting)> {
    let is_secret = object.text("kind").is_some_and(|kind| kind == "Secret");
    let decoded = |(key, value): (String, Setting)| {
        let encoded = value.text("").filter(|_| is_secret).map(|text| text.replace('\n', ""));
        match encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()) {
            Some(bytes) => (key, value.derive(&String::from_utf8_lossy(&bytes).into())),
            None => (key, value),
        }
    };
    object.entries("data").into_iter().map(decoded).chain(object.entries("stringData")).collect()
}

/// What a HelmRelease says of its chart, itself or through a HelmChart.
pub fn chart_spec(deployer: &Deployer, context: &Context) -> Option<Setting> {
    deployer.object.get("spec.chart.spec").or_else(|| {
        let reference = FluxReference::of(&deployer.object.get("spec.chartRef")?, deployer)?;
        (context.neighbours)(deployer, &reference)
            .filter(|_| reference.kind == "HelmChart")?
            .get("spec")
    })
}

/// The real path of `path` in the source, if that is this repository.
pub fn source_directory(
    source: Option<Setting>,
    path: &str,
    deployer: &Deployer,
    context: &Context,
) -> Result<PathBuf, Failure> {
    let reference = source.and_then(|source| FluxReference::of(&source, deployer));
    let source = reference.as_ref().and_then(|reference| (context.neighbours)(deployer, reference));
    let (remote, path) = match (reference, source) {
        (Some(reference), Some(generator)) if reference.kind == "ExternalArtifact" => (
            Remote::Unknown,
            copied_from(&generator, &reference.name, path).unwrap_or(path.to_owned()),
        ),
        (Some(reference), _) if reference.name == OWN_SOURCE => (Remote::This, path.to_owned()),
        (Some(reference), Some(source)) if reference.kind == "GitRepository" => {
            (source.text("spec.url").map_or(Remote::Unknown, Remote::Url), path.to_owned())
        }
        _ => (Remote::Unknown, path.to_owned()),
    };
    context.checkout.directory(&remote, &path, &context.renderer.files)
}

/// Where an ArtifactGenerator takes a path of one of its artifacts from.
fn copied_from(generator: &Setting, artifact: &str, path: &str) -> Option<String> {
    // From `@alias/apps/**`, it is `apps`.
    let directory = |address: String| {
        let within = address.split_once('/').map_or("", |(_, within)| within);
        PathBuf::from(within.trim_end_matches(['*', '/']))
    };
    let mut artifacts = generator.list("spec.artifacts").into_iter();
    let artifact = artifacts.find(|it| it.text("name").as_deref() == Some(artifact))?;
    artifact.list("copy").iter().rev().find_map(|copy| {
        let path = PathBuf::from(path.trim_start_matches(['.', '/']));
        let below = path.strip_prefix(directory(copy.text("to")?)).ok()?;
        Some(directory(copy.text("from")?).join(below).to_string_lossy().into_owned())
    })
}
