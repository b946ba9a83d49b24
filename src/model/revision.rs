//! ControllerRevisions, in which a StatefulSet keeps each template that it has had.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{Kind, Meta, Quantity};

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const PROBES: [&str; 3] = ["startupProbe", "livenessProbe", "readinessProbe"];

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Stored")]
pub struct Revision {
    pub meta: Meta,
    /// As JSON, which is small, since few are ever compared. None for another controller's revision.
    template: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    data: Value,
}

impl From<Stored> for Revision {
    fn from(Stored { metadata: meta, data }: Stored) -> Self {
        let is_of_set = meta.controller().is_some_and(|it| it.kind == Kind::STATEFUL_SET.name());
        let template = data.pointer("/spec/template").filter(|it| is_of_set && it.is_object());
        Self { template: template.map(|it| it.to_string().into()), meta }
    }
}

impl Revision {
    /// The fields in which `newer` differs in a way that may keep a pod from getting ready, though it
    /// has been admitted and has room. None if either has no template.
    pub fn risky_changes(&self, newer: &Self) -> Option<BTreeSet<String>> {
        let [old, new] = [self.template()?, newer.template()?];
        let (before, after) = (leaves(&old), leaves(&new));
        let is_risky = |path: &&Path| {
            let (before, after) = (before.get(*path).copied(), after.get(*path).copied());
            before != after && !Change { path, before, after, template: &new }.is_harmless()
        };
        Some(before.keys().chain(after.keys()).filter(is_risky).map(|path| field(path)).collect())
    }

    fn template(&self) -> Option<Value> {
        serde_json::from_str(self.template.as_ref()?).ok()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'v> {
    Key(&'v str),
    Index(usize),
}

use Step::{Index, Key};

type Path<'v> = Vec<Step<'v>>;

/// Of one value in a template.
struct Change<'v> {
    path: &'v [Step<'v>],
    before: Option<&'v Value>,
    after: Option<&'v Value>,
    /// The newer one.
    template: &'v Value,
}

impl Change<'_> {
    fn is_harmless(&self) -> bool {
        match *self.path {
            [Key("metadata"), Key("annotations"), Key(RESTARTED_AT)] => true,
            [Key("spec"), Key(list), Index(index), Key("resources"), ref rest @ ..] => {
                self.is_harmless_resize(rest, &self.template["spec"][list][index])
            }
            _ => false,
        }
    }

    /// `path` begins within the container's `resources`.
    fn is_harmless_resize(&self, path: &[Step], container: &Value) -> bool {
        let [before, after] =
            [self.before, self.after].map(|value| Quantity::parse(value?.as_str()?));
        let is_raised = before.is_some() && after >= before;
        match path {
            // It was empty, or is now.
            [] => true,
            // Admission may put any amount in the place of one that is dropped.
            _ if after.is_none() => false,
            [Key("requests"), Key("cpu" | "memory")] => true,
            [Key("limits"), Key("memory")] => is_raised,
            // A throttled container is only slow, unless a probe runs out of patience.
            [Key("limits"), Key("cpu")] => {
                is_raised || PROBES.iter().all(|probe| container[probe].is_null())
            }
            _ => false,
        }
    }
}

/// The values that hold no others. An empty map is one, since `emptyDir: {}` has a meaning.
fn leaves(root: &Value) -> BTreeMap<Path<'_>, &Value> {
    let (mut leaves, mut to_do) = (BTreeMap::new(), vec![(Path::new(), root)]);
    while let Some((path, value)) = to_do.pop() {
        let child = |step, value| ([&path[..], &[step]].concat(), value);
        match value {
            Value::Null => {}
            Value::Object(fields) if !fields.is_empty() => {
                to_do.extend(fields.iter().map(|(key, value)| child(Key(key), value)));
            }
            Value::Array(items) => {
                to_do.extend(items.iter().enumerate().map(|(at, value)| child(Index(at), value)));
            }
            _ => drop(leaves.insert(path, value)),
        }
    }
    leaves
}

/// "spec.containers[0].env". Only containers are told apart, since any other list may have shifted.
fn field(path: &[Step]) -> String {
    match path {
        [Key("spec"), Key(list @ ("containers" | "initContainers")), Index(at), rest @ ..] => {
            format!("spec.{list}[{at}].{}", field(rest))
        }
        _ => {
            let keys =
                path.iter().map_while(|step| if let Key(key) = step { Some(*key) } else { None });
            Vec::from_iter(keys).join(".")
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::testing::merged;

    fn revision(owner: &str, data: Value) -> Revision {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": owner, "name": "db", "controller": true});
        from_value(json!({"metadata": {"ownerReferences": [owner]}, "data": data})).unwrap()
    }

    fn changes(old: Value, new: Value) -> Vec<String> {
        let [old, new] =
            [old, new].map(|it| revision("StatefulSet", json!({"spec": {"template": it}})));
        old.risky_changes(&new).unwrap().into_iter().collect()
    }

    fn container(fields: Value) -> Value {
        let plain = json!({"name": "db", "image": "db:1", "resources": {}});
        json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [merged(plain, fields)]}})
    }

    #[test]
    fn a_resize_is_risky_if_it_may_kill_the_container() {
        for (side, resource, before, after, has_probe, is_risky) in [
            ("requests", "cpu", None, Some("2"), true, false),
            ("requests", "memory", Some("2Gi"), Some("1Gi"), true, false),
            ("requests", "memory", Some("2Gi"), None, false, true),
            ("requests", "hugepages-2Mi", Some("4Mi"), Some("2Mi"), false, true),
            ("limits", "memory", Some("900Mi"), Some("1Gi"), true, false),
            ("limits", "memory", Some("1Gi"), Some("900Mi"), false, true),
            ("limits", "memory", None, Some("1Gi"), false, true),
            ("limits", "memory", Some("1Gi"), None, false, true),
            ("limits", "cpu", Some("500m"), Some("1"), true, false),
            ("limits", "cpu", Some("1"), Some("500m"), true, true),
            ("limits", "cpu", None, Some("4"), true, true),
            ("limits", "cpu", Some("1"), Some("500m"), false, false),
        ] {
            let [old, new] = [before, after].map(|amount| {
                let resources = amount.map_or(json!({}), |it| json!({side: {resource: it}}));
                let probe = has_probe.then(|| json!({"tcpSocket": {"port": 1}}));
                container(json!({"resources": resources, "livenessProbe": probe}))
            });
            let field = format!("spec.containers[0].resources.{side}.{resource}");
            let expected = Vec::from_iter(is_risky.then_some(field));
            assert_eq!(changes(old, new), expected, "{before:?} to {after:?}");
        }
    }

    #[test]
    fn any_other_change_but_a_restart_is_risky() {
        let annotated = |key: &str| json!({"metadata": {"annotations": {key: "now"}}});
        let env = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}]});
        for (change, expected) in [
            (annotated(RESTARTED_AT), &[][..]),
            (json!({"metadata": {"creationTimestamp": null}}), &[]),
            (annotated("checksum"), &["metadata.annotations.checksum"]),
            (container(json!({"image": "db:2"})), &["spec.containers[0].image"]),
            (container(env), &["spec.containers[0].env"]),
            (json!({"spec": {"volumes": [{"emptyDir": {}}]}}), &["spec.volumes"]),
        ] {
            let (plain, changed) = (container(json!({})), merged(container(json!({})), change));
            assert_eq!(changes(plain.clone(), changed.clone()), expected);
            assert_eq!(changes(changed, plain), expected);
        }
    }

    #[test]
    fn a_revision_may_hold_anything() {
        let template = json!({"spec": {"template": container(json!({}))}});
        let ours = revision("StatefulSet", template.clone());
        for (owner, data) in [("DaemonSet", template), ("StatefulSet", json!(["text"]))] {
            assert_eq!(ours.risky_changes(&revision(owner, data)), None);
        }
    }
}
