//! Rows that tell from an operator's own objects what it will do about a drain. Doc comments here become
//! the schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::matching::{Glob, Match, any_glob};
use crate::model::{FieldPath, OperatorState, StateKind, check_names, plural_of};

/// A state of an operator's objects, and what it means for a pod's eviction. The objects are those in the
/// pod's namespace. If one of them owns the pod, only that one counts.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "OperatorState")]
pub struct StateRow {
    /// The pods that it is about.
    pub pods: Match,
    #[schemars(regex(pattern = r"^[a-z0-9-]+(\.[a-z0-9-]+)+$"))]
    pub group: String,
    #[schemars(regex(pattern = r"^[A-Za-z0-9]+$"))]
    pub kind: String,
    /// The kind's plural name, if that is irregular.
    #[schemars(regex(pattern = r"^[a-z0-9-]+$"))]
    resource: Option<String>,
    /// The path of a node's name. Only the objects on the pod's node count.
    pub node: Option<FieldPath>,
    pub when: Fields,
    /// A path. The row holds only if no object with the same value there meets `when` on a node that
    /// stays in service.
    pub last_of: Option<FieldPath>,
    /// A setting that turns the row off.
    pub unless: Option<Switch>,
    /// A setting without which the row is off.
    pub only_if: Option<Switch>,
    pub effect: OperatorEffect,
    /// What is wrong. `{PATH}` stands for that field of the object, and `{name}` for its name.
    pub cause: Option<String>,
    pub fix: Option<String>,
}

/// For each path, the globs of which its value must match one. An absent field is empty. In a list, a
/// key picks the item of that `type`, as in `status.conditions.Ready.status`.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Fields(#[schemars(with = "BTreeMap<String, Vec<Glob>>")] BTreeMap<FieldPath, Vec<Glob>>);

/// An object of the same group and namespace.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    #[schemars(regex(pattern = r"^[A-Za-z0-9]+$"))]
    pub kind: String,
    pub name: String,
    pub when: Fields,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "OperatorEffect")]
pub enum OperatorEffect {
    /// The operator does not open a budget that it holds shut.
    KeepsBudgetShut,
    /// Its webhook refuses every eviction.
    RefusesEviction,
    /// It moves the pod's work to another node, without an outage.
    Migrates,
    /// It lets the pod go, and what the pod served is down until the node is back.
    Outage,
    /// Something that cannot be read decides.
    Unknown,
}

impl Fields {
    pub fn hold_for(&self, object: &OperatorState) -> bool {
        self.0.iter().all(|(path, globs)| any_glob(globs, object.field(path.as_str())))
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.keys().map(|path| path.as_str().to_owned())
    }
}

impl StateRow {
    pub fn validate(&self) -> Result<(), String> {
        if self.last_of.is_some() && self.node.is_none() {
            return Err("lastOf needs node".to_owned());
        }
        self.kinds().try_for_each(|it| check_names(&it.group, &it.kind, &it.resource))
    }

    pub fn cause_for(&self, object: &OperatorState) -> String {
        let cause =
            self.cause.clone().unwrap_or_else(|| format!("of the state of {} {{name}}", self.kind));
        let fill = |text: String, path| text.replace(&format!("{{{path}}}"), object.field(path));
        self.quoted_paths().fold(cause, fill).replace("{name}", &object.meta.id.name)
    }

    fn quoted_paths(&self) -> impl Iterator<Item = &str> {
        let after_braces = self.cause.iter().flat_map(|cause| cause.split('{').skip(1));
        after_braces.filter_map(|rest| Some(rest.split_once('}')?.0)).filter(|&path| path != "name")
    }

    /// The kinds that it reads.
    fn kinds(&self) -> impl Iterator<Item = StateKind> {
        let named = self.node.iter().chain(&self.last_of).map(FieldPath::as_str);
        let own = StateKind {
            group: self.group.clone(),
            kind: self.kind.clone(),
            resource: self.resource.clone().unwrap_or_else(|| plural_of(&self.kind)),
            paths: self
                .when
                .paths()
                .chain(named.chain(self.quoted_paths()).map(String::from))
                .collect(),
        };
        let of_switch =
            self.unless.iter().chain(&self.only_if).map(|Switch { kind, when, .. }| StateKind {
                group: self.group.clone(),
                kind: kind.clone(),
                resource: plural_of(kind),
                paths: when.paths().collect(),
            });
        [own].into_iter().chain(of_switch)
    }
}

/// Each kind once, with the paths that any of the rows reads.
pub fn kinds_of(rows: &[StateRow]) -> Vec<StateKind> {
    let mut kinds: Vec<StateKind> = Vec::new();
    for new in rows.iter().flat_map(StateRow::kinds) {
        match kinds.iter_mut().find(|old| (&old.group, &old.kind) == (&new.group, &new.kind)) {
            Some(old) => old.paths.extend(new.paths),
            None => kinds.push(new),
        }
    }
    kinds
}
