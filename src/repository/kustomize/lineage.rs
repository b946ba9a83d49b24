//! Which base each object of a kustomization comes from, and which patches change it.
//!
//! Kustomize does not say which file set a field. This goes through the kustomizations in its order
//! and follows names. It only explains the real output, and never replaces it.

use std::path::Path;

use super::gathering::{Gathered, GatheredKustomization};
use super::layers::{self, Layer};
use super::reference::ReferenceTarget;
use super::{Kustomization, folded};
use crate::document::{CopyAllowance, Tree, Value};
use crate::manifest::{Location, has_manifest_extension, has_variable};
use crate::model::ObjectId;
use crate::repository::files::Files;
use crate::repository::setting::Setting;

/// A base can be included along many paths, whose number can double with each level.
const MOST_VISITS: usize = 200_000;

pub struct Lineage {
    top: Option<Setting>,
    resources: Vec<Resource>,
}

struct Resource {
    kind: String,
    /// As written first, and as rendered last.
    names: Vec<String>,
    namespaces: Vec<String>,
    /// Its definition, then its patches.
    layers: Vec<Layer>,
    /// Whether it is only a generator's change to an object that is not known.
    lacks_base: bool,
}

impl Lineage {
    pub(super) fn of(gathered: &Gathered, files: &Files) -> Self {
        let (mut accumulator, mut resources) =
            (Accumulator { gathered, files, visits: 0 }, Vec::new());
        accumulator.apply(&gathered.top, &mut resources);
        let top = gathered.all.get(&gathered.top).map(|member| member.kustomization.at.clone());
        Self { top, resources }
    }

    /// The line that sets the field of a rendered object. Without one, it is the kustomization.
    pub fn locate(&self, rendered: &Tree, path: &[&str]) -> Location {
        let [name, namespace] = ["name", "namespace"]
            .map(|key| rendered.descend(["metadata", key]).and_then(Tree::as_str));
        let name = name.unwrap_or_default();
        let candidates = self.resources.iter().filter(|resource| {
            Some(&*resource.kind) == rendered.text("kind")
                && (name.contains(&resource.names[0]) || has_variable(&resource.names[0]))
        });
        // A transformer or a patch may have renamed it, which is not followed.
        let resource = candidates.max_by_key(|resource| {
            (
                resource.names.last().is_some_and(|last| last == name),
                name.contains(&resource.names[0]),
                resource.namespaces.last().map(String::as_str) == namespace,
                resource.names[0].len(),
            )
        });
        // Any string that it has to parse has been paid for.
        let allowance = CopyAllowance::default();
        let location =
            resource.and_then(|it| layers::locate(&it.layers, rendered, path, &allowance));
        let top = || self.top.as_ref().map(Setting::location);
        location.or_else(top).unwrap_or_else(|| Location::of_file(String::new()))
    }

    /// Whether a patch may change the field of an object that is named as in its base. The empty path
    /// stands for the whole object.
    pub fn may_change(&self, id: &ObjectId, path: &str) -> bool {
        let named = self
            .resources
            .iter()
            .filter(|resource| resource.kind == id.kind.name() && resource.names[0] == id.name);
        named.flat_map(|resource| &resource.layers[1..]).any(|patch| patch.touches(path))
    }

    /// Whether it has an object of this kind that has had this name. None stands for any.
    pub(super) fn has(&self, kind: Option<&str>, name: Option<&str>) -> bool {
        self.resources.iter().any(|resource| {
            !resource.lacks_base
                && kind.is_none_or(|kind| kind == resource.kind)
                && name.is_none_or(|name| resource.was_named(name))
        })
    }
}

struct Accumulator<'a> {
    gathered: &'a Gathered,
    files: &'a Files,
    visits: usize,
}

impl Accumulator<'_> {
    /// A component starts with the resources of the kustomization that includes it.
    fn apply(&mut self, directory: &Path, resources: &mut Vec<Resource>) {
        let Some(GatheredKustomization { kustomization, resources: bases, components }) =
            self.gathered.all.get(directory)
        else {
            return;
        };
        for included in bases {
            let mut own = Vec::new();
            match &included.target {
                _ if self.visits > MOST_VISITS => return,
                ReferenceTarget::Directory(base) => self.apply(base, &mut own),
                ReferenceTarget::File(file) => {
                    own = Resource::all_of(self.files.documents(file).unwrap_or_default());
                }
                ReferenceTarget::Remote => {}
            }
            self.visits += 1 + own.len();
            resources.extend(own);
        }
        resources.extend(Resource::all_of(kustomization.rendered.clone()));
        self.generate(kustomization, resources);
        for included in components {
            self.visits += 1;
            if let (ReferenceTarget::Directory(component), ..=MOST_VISITS) =
                (&included.target, self.visits)
            {
                self.apply(component, resources);
            }
        }

        for entry in
            [kustomization.list("patchesstrategicmerge"), kustomization.list("patches")].concat()
        {
            add_patch(resources, &entry, directory, self.files);
        }
        let [prefix, suffix] =
            ["nameprefix", "namesuffix"].map(|key| kustomization.text(key).unwrap_or_default());
        for resource in resources.iter_mut() {
            resource.namespaces.extend(kustomization.text("namespace"));
            let renamed = resource.names.last().map(|name| format!("{prefix}{name}{suffix}"));
            resource.names.extend(renamed);
        }
        for entry in kustomization.list("patchesjson6902") {
            add_patch(resources, &entry, directory, self.files);
        }
        for entry in kustomization.list("replicas") {
            let Some((name, count)) = entry.text("name").zip(entry.get("count")) else { continue };
            let is_meant =
                |resource: &&mut Resource| resource.is_scalable() && resource.was_named(&name);
            for resource in resources.iter_mut().filter(is_meant) {
                resource.layers.push(Layer::at("/spec/replicas", count.clone()));
            }
        }
    }

    /// A HelmRelease often takes its values from a file by way of a generated ConfigMap.
    fn generate(&self, kustomization: &Kustomization, resources: &mut Vec<Resource>) {
        for (key, kind) in [("configmapgenerator", "ConfigMap"), ("secretgenerator", "Secret")] {
            for entry in kustomization.list(key) {
                let name = entry.text("name").unwrap_or_default();
                let of_file = |file: Setting| {
                    let reference = file.text("")?;
                    let (key, path) = reference.split_once('=').unwrap_or((&reference, &reference));
                    let path = Some(kustomization.directory.join(path))
                        .filter(|it| has_manifest_extension(it))?;
                    let content = self.files.documents(&path).ok()?.into_iter().next()?;
                    Some(Layer::at(&format!("/data/{}", key.rsplit('/').next()?), content))
                };
                let of_literal = |literal: Setting| {
                    Some(Layer::at(
                        &format!("/data/{}", literal.text("")?.split_once('=')?.0),
                        literal,
                    ))
                };
                let files = entry.list("files").into_iter().filter_map(of_file);
                let layers = files.chain(entry.list("literals").into_iter().filter_map(of_literal));
                let is_change = entry.text("behavior").is_some_and(|behavior| behavior != "create");
                let base = resources
                    .iter()
                    .position(|it| is_change && it.kind == kind && it.was_named(&name));
                let resource = match base {
                    Some(index) => &mut resources[index],
                    None => resources.push_mut(Resource {
                        kind: kind.to_owned(),
                        names: vec![name],
                        namespaces: Vec::new(),
                        layers: vec![Layer::at("", entry.clone())],
                        lacks_base: is_change,
                    }),
                };
                resource.layers.extend(layers);
            }
        }
    }
}

/// `entry` is a path, an inline patch, or a map with one of those and perhaps a target.
pub(super) fn patch_documents(entry: &Setting, directory: &Path, files: &Files) -> Vec<Setting> {
    let given =
        field(entry, "path").or_else(|| field(entry, "patch")).unwrap_or_else(|| entry.clone());
    let in_own_file = given.text("").and_then(|path| files.documents(&directory.join(path)).ok());
    in_own_file.unwrap_or_else(|| given.documents(&files.allowance).unwrap_or_default())
}

/// The value of `key`, which is given in lower case.
fn field(entry: &Setting, key: &str) -> Option<Setting> {
    entry.entries("").into_iter().rev().find(|(own, _)| folded(own) == key).map(|(_, value)| value)
}

fn add_patch(resources: &mut [Resource], entry: &Setting, directory: &Path, files: &Files) {
    for patch in patch_documents(entry, directory, files) {
        let target = field(entry, "target")
            .map_or_else(|| PatchTarget::of_merge_patch(&patch), PatchTarget::given);
        let layers = match &patch.tree().value {
            Value::List(_) => patch.list("").iter().filter_map(Layer::of_operation).collect(),
            _ => vec![Layer::at("", patch.clone())],
        };
        for resource in resources.iter_mut().filter(|resource| target.may_select(resource)) {
            let is_certain = target.surely_selects(resource);
            resource
                .layers
                .extend(layers.iter().map(|layer| Layer { is_certain, ..layer.clone() }));
        }
    }
}

/// Its fields can be regular expressions, which are not evaluated. Nor are its selectors.
struct PatchTarget {
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    has_selector: bool,
}

impl PatchTarget {
    fn given(target: Setting) -> Self {
        let [kind, name, namespace] = ["kind", "name", "namespace"].map(|key| target.text(key));
        let has_selector =
            target.text("labelSelector").or(target.text("annotationSelector")).is_some();
        Self { kind, name, namespace, has_selector }
    }

    fn of_merge_patch(patch: &Setting) -> Self {
        let [kind, name, namespace] =
            ["kind", "metadata.name", "metadata.namespace"].map(|path| patch.text(path));
        Self { kind, name, namespace, has_selector: false }
    }

    fn may_select(&self, resource: &Resource) -> bool {
        let is_pattern = |text: &str| text.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']);
        self.kind.as_ref().is_none_or(|kind| *kind == resource.kind || is_pattern(kind))
            && self.name.as_ref().is_none_or(|name| resource.was_named(name) || is_pattern(name))
    }

    fn surely_selects(&self, resource: &Resource) -> bool {
        !self.has_selector
            && self.kind.as_ref().is_none_or(|kind| *kind == resource.kind)
            && self.name.as_ref().is_none_or(|name| resource.was_named(name))
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| resource.namespaces.contains(namespace))
    }
}

impl Resource {
    fn all_of(documents: Vec<Setting>) -> Vec<Self> {
        let objects = documents.into_iter().flat_map(|document| match document.get("items") {
            Some(items) => items.list(""),
            None => vec![document],
        });
        let resource = |object: Setting| {
            Some(Self {
                kind: object.text("kind")?,
                names: vec![object.text("metadata.name")?],
                namespaces: Vec::from_iter(object.text("metadata.namespace")),
                layers: vec![Layer::at("", object)],
                lacks_base: false,
            })
        };
        objects.filter_map(resource).collect()
    }

    fn was_named(&self, name: &str) -> bool {
        self.names.iter().any(|had| had == name)
    }

    /// Whether a kustomization's `replicas` applies to its kind.
    fn is_scalable(&self) -> bool {
        ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"].contains(&&*self.kind)
    }
}
