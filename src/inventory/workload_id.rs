//! What a pod is a replica of.

use std::fmt;

use compact_str::CompactString;

use super::Owner;
use crate::model::{Kind, Kinds, ObjectId, Sizing};

/// A link of the owner chain that outlives its inventory. A rollout does not change it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub kind_name: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
    pub group: CompactString,
    /// None for a kind that is not in the table.
    pub kind: Option<Kind>,
}

impl WorkloadId {
    pub fn new(kinds: Kinds, (group, kind): (&str, &str), namespace: &str, name: &str) -> Self {
        Self {
            kind_name: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            group: group.into(),
            kind: kinds.identify_owner(group, kind),
        }
    }

    pub fn object_id(&self) -> Option<ObjectId> {
        Some(ObjectId::new(self.kind?, &self.namespace, &self.name))
    }

    /// Whether its pods run to completion.
    pub fn is_batch(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_sized_by(Sizing::Parallelism))
    }

    /// "shop/web".
    pub fn qualified_name(&self) -> String {
        ObjectId::new(Kind::default(), &self.namespace, &self.name).qualified_name()
    }
}

impl From<Owner<'_>> for WorkloadId {
    fn from(Owner { group, kind_name, namespace, name, kind, .. }: Owner) -> Self {
        let [kind_name, namespace, name, group] =
            [kind_name, namespace, name, group].map(Into::into);
        Self { kind_name, namespace, name, group, kind }
    }
}

impl From<&ObjectId> for WorkloadId {
    fn from(ObjectId { kind, namespace, name, .. }: &ObjectId) -> Self {
        let (kind_name, group) = (kind.name().into(), kind.group().into());
        Self { kind_name, namespace: namespace.into(), name: name.into(), group, kind: Some(*kind) }
    }
}

/// "Deployment shop/web".
impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            Some(kind) => write!(f, "{kind} {}", self.qualified_name()),
            None => write!(f, "{} {}", self.kind_name, self.qualified_name()),
        }
    }
}

/// As it is shown.
impl serde::Serialize for WorkloadId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
