//! Fixes as data. The sentence, the JSON Patch and the `kubectl patch` line are all made from them.

use std::fmt;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, TestOperation};
use serde_json::Value;

use crate::document::steps;
use crate::model::{Kind, Limit, Meta, ObjectId};

/// The ways out of a problem, best first. Any one of them is enough.
#[derive(Debug, Clone)]
pub struct Fix(Vec<Remedy>);

#[derive(Debug, Clone)]
pub struct Remedy {
    action: RemedyKind,
    /// What follows "which", such as "trades the hang for a short outage".
    cost: Option<&'static str>,
}

#[derive(Debug, Clone)]
enum RemedyKind {
    /// It takes a person's judgement.
    Advice(String),
    Edit(Target, Edit),
}

/// The object that an edit changes.
#[derive(Debug, Clone)]
pub struct Target {
    id: ObjectId,
    /// Whether it is in a cluster, and not just in a file.
    is_stored: bool,
    /// Its controller, which would undo a patch: "Kafka events".
    managed_by: Option<String>,
}

/// Paths are written as in findings: `spec.tolerations[0].effect`.
#[derive(Debug, Clone)]
pub enum Edit {
    Set(Vec<(String, Value)>),
    /// A value that is too long to spell out in a sentence.
    Add {
        path: String,
        value: Value,
        description: String,
    },
    Remove {
        path: String,
        description: &'static str,
    },
    /// Another edit, which applies only while the toleration at `path` still has this key. Removing
    /// an entry shifts those after it.
    OfToleration {
        path: String,
        key: String,
        edit: Box<Edit>,
    },
    Limit {
        from: Limit,
        to: Limit,
    },
    Replicas {
        path: &'static str,
        count: u64,
        is_per_shard: bool,
        names_workload: bool,
    },
    /// Of an autoscaler's bounds.
    Raise {
        paths: Vec<&'static str>,
        count: u64,
    },
}

/// A remedy that a program can apply.
pub struct Patch<'a> {
    pub object: &'a ObjectId,
    pub is_stored: bool,
    pub operations: json_patch::Patch,
    pub cost: Option<&'static str>,
}

impl Fix {
    pub fn or(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.0.extend(remedies);
        self
    }

    pub fn best(&self) -> Option<&Remedy> {
        self.0.first()
    }

    pub fn patches(&self) -> impl Iterator<Item = Patch<'_>> {
        self.0.iter().filter_map(Remedy::patch)
    }

    /// Orders its patches by their rank, and drops those that have none. If no patch is left, the first
    /// stays as advice.
    /// `rank` also gives a cost, for a patch that does not know of one.
    pub fn rank<R: Ord>(&mut self, rank: impl Fn(&Patch) -> Option<(R, Option<&'static str>)>) {
        let Some(place) = self.0.iter().position(|remedy| remedy.patch().is_some()) else { return };
        let first = Remedy { cost: None, ..self.0[place].clone() };
        let patches = self.0.extract_if(.., |remedy| remedy.patch().is_some());
        let mut ranked: Vec<_> =
            patches.filter_map(|remedy| Some((rank(&remedy.patch()?)?, remedy))).collect();
        ranked.sort_by(|((a, _), _), ((b, _), _)| a.cmp(b));
        let with_cost =
            |((_, cost), remedy): (_, Remedy)| Remedy { cost: remedy.cost.or(cost), ..remedy };
        let mut kept = Vec::from_iter(ranked.into_iter().map(with_cost));
        if kept.is_empty() {
            kept.push(Remedy::from(first.to_string()).costing("is not enough by itself"));
        }
        self.0.splice(place..place, kept);
    }
}

impl<R: Into<Remedy>> From<R> for Fix {
    fn from(remedy: R) -> Self {
        Self(vec![remedy.into()])
    }
}

impl From<String> for Remedy {
    fn from(advice: String) -> Self {
        Self { action: RemedyKind::Advice(advice), cost: None }
    }
}

impl From<&str> for Remedy {
    fn from(advice: &str) -> Self {
        advice.to_owned().into()
    }
}

impl From<&Meta> for Target {
    fn from(meta: &Meta) -> Self {
        let managed_by = meta.controller().map(|owner| format!("{} {}", owner.kind, owner.name));
        Self { id: meta.id.clone(), is_stored: meta.is_stored, managed_by }
    }
}

impl Target {
    /// An object that is known only as the controller of `child`.
    pub fn controller_of(child: &Meta) -> Option<Self> {
        let id =
            ObjectId::new(child.controller_kind()?, &child.id.namespace, &child.controller()?.name);
        Some(Self { id, is_stored: child.is_stored, managed_by: None })
    }
}

impl Remedy {
    pub fn edit(target: impl Into<Target>, edit: Edit) -> Self {
        Self { action: RemedyKind::Edit(target.into(), edit), cost: None }
    }

    pub fn costing(self, cost: &'static str) -> Self {
        Self { cost: Some(cost), ..self }
    }

    pub fn has_cost(&self) -> bool {
        self.cost.is_some()
    }

    pub fn patch(&self) -> Option<Patch<'_>> {
        let RemedyKind::Edit(Target { id, is_stored, managed_by }, edit) = &self.action else {
            return None;
        };
        let is_immutable = *is_stored && [Kind::POD, Kind::JOB].contains(&id.kind);
        if is_immutable || managed_by.is_some() {
            return None;
        }
        let changes_pods = id.kind.has_replicas() && !matches!(edit, Edit::Replicas { .. });
        let cost = self.cost.or((*is_stored && changes_pods).then_some("restarts the pods"));
        Some(Patch {
            object: id,
            is_stored: *is_stored,
            operations: json_patch::Patch(edit.operations()),
            cost,
        })
    }
}

impl Edit {
    pub fn set(path: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::Set(vec![(path.into(), value.into())])
    }

    fn operations(&self) -> Vec<PatchOperation> {
        let pointer = |path: &str| PointerBuf::from_tokens(steps(path));
        // Unlike `replace`, `add` also works where the field is absent.
        let set = |path: &str, value: Value| {
            PatchOperation::Add(AddOperation { path: pointer(path), value })
        };
        let remove = |path: &str| PatchOperation::Remove(RemoveOperation { path: pointer(path) });
        match self {
            Self::Set(fields) => {
                fields.iter().map(|(path, value)| set(path, value.clone())).collect()
            }
            Self::Add { path, value, .. } => vec![set(path, value.clone())],
            Self::Remove { path, .. } => vec![remove(path)],
            Self::OfToleration { path, key, edit } => {
                let test = TestOperation {
                    path: pointer(&format!("{path}.key")),
                    value: key.as_str().into(),
                };
                let guard = (!key.is_empty()).then_some(PatchOperation::Test(test));
                guard.into_iter().chain(edit.operations()).collect()
            }
            Self::Limit { from, to } => {
                let other_field =
                    from.amount().filter(|_| from.path() != to.path()).map(|_| remove(from.path()));
                other_field
                    .into_iter()
                    .chain(to.amount().map(|amount| set(to.path(), amount.into())))
                    .collect()
            }
            Self::Replicas { path, count, .. } => vec![set(path, (*count).into())],
            Self::Raise { paths, count } => {
                paths.iter().map(|path| set(path, (*count).into())).collect()
            }
        }
    }

    fn describe(&self, target: &ObjectId) -> String {
        let field = |path: &str| steps(path).last().unwrap_or_default().to_owned();
        let assignment = |(path, value): &(String, Value)| match value.as_str() {
            Some(word) if word.starts_with(char::is_alphabetic) => {
                format!("{}: {word}", field(path))
            }
            _ => format!("{}: {value}", field(path)),
        };
        match self {
            Self::Set(fields) => {
                format!("set {}", Vec::from_iter(fields.iter().map(assignment)).join(" and "))
            }
            Self::Add { description, .. } => format!("add {description}"),
            Self::Remove { description, .. } => format!("remove {description}"),
            Self::OfToleration { edit, .. } => edit.describe(target),
            Self::Limit { from: Limit::Neither, to } => format!("set {to}"),
            Self::Limit { to, .. } => format!("set {to} instead"),
            Self::Replicas { path, count, is_per_shard, names_workload } => {
                let of =
                    if *names_workload { format!(" of {}", target.short()) } else { String::new() };
                let each = if *is_per_shard { " in each shard" } else { "" };
                format!("run at least {count} {}{of}{each}", field(path))
            }
            Self::Raise { paths, count } => {
                let fields = Vec::from_iter(paths.iter().map(|path| field(path))).join(" and ");
                format!("raise {fields} to {count} in {}", target.short())
            }
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.action {
            RemedyKind::Advice(advice) => f.write_str(advice)?,
            RemedyKind::Edit(Target { id, managed_by, .. }, edit) => {
                f.write_str(&edit.describe(id))?;
                if let Some(owner) = managed_by {
                    write!(f, " (through {owner})")?;
                }
            }
        }
        self.cost.map_or(Ok(()), |cost| write!(f, ", which {cost}"))
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Remedy::to_string)).join(", or "))
    }
}
