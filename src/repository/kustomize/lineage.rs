//! Which base each object of a kustomization comes from, and which patches change it.
//!
//! Kustomize does not say which file set a field. This goes through the kustomizations in its order
//! and follows names. It only explains the real output, and never replaces it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::layers::{self, Layer};
use super::{DEEPEST, Kustomization, field, file_in};
use crate::document::{Tree, Value};
use crate::manifest::{Location, display_name};
use crate::model::ObjectId;
use crate::repository::paths::{directory_of, join, real};
use crate::repository::yaml_file::YamlFile;

/// A base can be included along many paths, whose number can double with each level.
const MOST_KUSTOMIZATIONS: usize = 10_000;

pub struct Lineage {
    top: String,
    resources: Vec<Resource>,
}

struct Resource {
    kind: String,
    /// As written first, and as rendered last.
    names: Vec<String>,
    namespaces: Vec<String>,
    /// Its definition, then its patches.
    layers: Vec<Layer>,
}

impl Lineage {
    pub fn of(kustomization: &Kustomization) -> Self {
        let mut accumulator = Accumulator { open: Vec::new(), visits: 0 };
        let mut resources = Vec::new();
        accumulator.apply(&kustomization.file, &mut resources);
        Self { top: display_name(&kustomization.file), resources }
    }

    /// The line that sets the field of a rendered object. Without one, it is the kustomization.
    pub fn locate(&self, rendered: &Tree, path: &str) -> Location {
        let [name, namespace] = ["name", "namespace"].map(|key| metadata(rendered, key));
        let name = name.unwrap_or_default();
        let candidates = self.resources.iter().filter(|resource| {
            Some(&*resource.kind) == rendered.text("kind") && name.contains(&resource.names[0])
        });
        // A transformer or a patch may have renamed it, which is not followed.
        let resource = candidates.max_by_key(|resource| {
            let has_name = resource.names.last().is_some_and(|last| last == name);
            (
                has_name,
                resource.namespaces.last().map(String::as_str) == namespace,
                resource.names[0].len(),
            )
        });
        let location =
            resource.and_then(|resource| layers::locate(&resource.layers, rendered, path));
        location.unwrap_or_else(|| Location::of_file(self.top.clone()))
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
}

fn metadata<'t>(object: &'t Tree, key: &str) -> Option<&'t str> {
    object.get("metadata")?.text(key)
}

struct Accumulator {
    /// The real paths of the kustomizations that lead to the present one.
    open: Vec<PathBuf>,
    visits: usize,
}

impl Accumulator {
    /// A component starts with the resources of the kustomization that includes it.
    fn apply(&mut self, path: &Path, resources: &mut Vec<Resource>) {
        self.visits += 1;
        if self.visits > MOST_KUSTOMIZATIONS
            || self.open.len() > DEEPEST
            || self.open.contains(&real(path))
        {
            return;
        }
        let Ok(file) = YamlFile::read(path).map(Rc::new) else { return };
        let Some(tree) = file.documents.first() else { return };
        let directory = directory_of(path);
        let list = |key| field(tree, key).map_or(&[][..], Tree::items);
        let paths =
            |key| list(key).iter().filter_map(|entry| Some(join(directory, entry.as_str()?)));

        self.open.push(real(path));
        for included in paths("resources").chain(paths("bases")) {
            let mut own = Resource::all_in(&included);
            if let Some(base) = file_in(&included) {
                self.apply(&base, &mut own);
            }
            resources.extend(own);
        }
        for component in paths("components").filter_map(|included| file_in(&included)) {
            self.apply(&component, resources);
        }
        self.open.pop();

        for entry in list("patchesstrategicmerge").iter().chain(list("patches")) {
            add_patch(resources, entry, &file, directory);
        }
        let text = |key| field(tree, key).and_then(Tree::as_str);
        let (prefix, suffix) =
            (text("nameprefix").unwrap_or_default(), text("namesuffix").unwrap_or_default());
        for resource in resources.iter_mut() {
            resource.namespaces.extend(text("namespace").map(String::from));
            let renamed = resource.names.last().map(|name| format!("{prefix}{name}{suffix}"));
            resource.names.extend(renamed);
        }
        for entry in list("patchesjson6902") {
            add_patch(resources, entry, &file, directory);
        }
        for entry in list("replicas") {
            let Some((name, count)) = entry.text("name").zip(entry.get("count")) else { continue };
            for resource in resources
                .iter_mut()
                .filter(|resource| resource.is_scalable() && resource.was_named(name))
            {
                resource.layers.push(Layer::at(&file, "/spec/replicas", count.clone()));
            }
        }
    }
}

/// `entry` is a path, an inline patch, or a map with one of those and perhaps a target.
fn add_patch(
    resources: &mut [Resource],
    entry: &Tree<'static>,
    file: &Rc<YamlFile>,
    directory: &Path,
) {
    let given = field(entry, "path").or(field(entry, "patch")).unwrap_or(entry);
    let in_own_file = given.as_str().and_then(|path| YamlFile::read(&join(directory, path)).ok());
    let (patches, file) = match in_own_file {
        Some(own_file) => (own_file.documents.clone(), Rc::new(own_file)),
        None => (file.documents_in(given), file.clone()),
    };
    for patch in patches {
        let target =
            field(entry, "target").map_or_else(|| Target::of_merge_patch(&patch), Target::given);
        let layers = match &patch.value {
            Value::List(operations) => operations
                .iter()
                .filter_map(|operation| Layer::of_operation(&file, operation))
                .collect(),
            _ => vec![Layer::at(&file, "", patch.clone())],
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
struct Target<'t> {
    kind: Option<&'t str>,
    name: Option<&'t str>,
    namespace: Option<&'t str>,
    has_selector: bool,
}

impl<'t> Target<'t> {
    fn given(target: &'t Tree) -> Self {
        let has_selector =
            target.text("labelSelector").or(target.text("annotationSelector")).is_some();
        Self {
            kind: target.text("kind"),
            name: target.text("name"),
            namespace: target.text("namespace"),
            has_selector,
        }
    }

    fn of_merge_patch(patch: &'t Tree) -> Self {
        let (name, namespace) = (metadata(patch, "name"), metadata(patch, "namespace"));
        Self { kind: patch.text("kind"), name, namespace, has_selector: false }
    }

    fn may_select(&self, resource: &Resource) -> bool {
        let is_pattern = |text: &str| text.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']);
        self.kind.is_none_or(|kind| kind == resource.kind || is_pattern(kind))
            && self.name.is_none_or(|name| resource.was_named(name) || is_pattern(name))
    }

    fn surely_selects(&self, resource: &Resource) -> bool {
        !self.has_selector
            && self.kind.is_none_or(|kind| kind == resource.kind)
            && self.name.is_none_or(|name| resource.was_named(name))
            && self
                .namespace
                .is_none_or(|namespace| resource.namespaces.iter().any(|had| had == namespace))
    }
}

impl Resource {
    /// Empty unless the path is a YAML file.
    fn all_in(path: &Path) -> Vec<Self> {
        let Ok(mut file) = YamlFile::read(path) else { return Vec::new() };
        let documents = std::mem::take(&mut file.documents);
        let file = Rc::new(file);
        let objects = documents.into_iter().flat_map(|document| match document.get("items") {
            Some(items) => items.items().to_vec(),
            None => vec![document],
        });
        let resource = |object: Tree<'static>| {
            Some(Self {
                kind: object.text("kind")?.to_owned(),
                names: vec![metadata(&object, "name")?.to_owned()],
                namespaces: metadata(&object, "namespace").map(String::from).into_iter().collect(),
                layers: vec![Layer::at(&file, "", object)],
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
