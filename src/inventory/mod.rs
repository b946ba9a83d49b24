//! Objects indexed by namespace, whether they came from files, lists or watches.

pub mod apply;
mod index;
mod owners;
mod scope;
mod size;
mod view;
mod workload_id;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use index::SelectorIndex;
pub use owners::Owner;
use scope::Scope;
pub use size::{Moment, STATE_ADVICE, Size};
pub use view::View;
pub use workload_id::WorkloadId;

use crate::model::{
    Claim, CsiNode, Kind, Labels, Meta, Node, Object, ObjectId, Selector, Variant, Volume,
};

/// Cheap to clone: a namespace is copied only when one of the clones changes it.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    /// Cluster-scoped objects are under the empty name.
    scopes: BTreeMap<String, Arc<Scope>>,
    /// The kinds that could not be listed, each with the cause.
    pub unlisted: BTreeMap<Kind, String>,
    /// The kinds that a cluster serves and has listed, so that what is not here does not exist.
    pub listed: BTreeSet<Kind>,
}

impl Inventory {
    pub const EMPTY: Self =
        Self { scopes: BTreeMap::new(), unlisted: BTreeMap::new(), listed: BTreeSet::new() };

    /// Adds the object, or replaces the one with its id.
    pub fn insert(&mut self, object: Object) {
        let scope = self.scopes.entry(object.id().namespace.clone()).or_default();
        Arc::make_mut(scope).insert(object);
    }

    /// For after a change that the disruption controller has not seen.
    pub fn forget_observed_counts(&mut self) {
        let budgets: Vec<_> =
            self.of_kind(Kind::BUDGET).filter_map(Object::as_budget).cloned().collect();
        for mut budget in budgets {
            Arc::make_mut(&mut budget).observed = None;
            self.insert(Object::Budget(budget));
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        let Some(scope) = self.scopes.get_mut(&id.namespace) else { return };
        Arc::make_mut(scope).remove(id);
        if scope.is_empty() {
            self.scopes.remove(&id.namespace);
        }
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.scopes.get(&id.namespace)?.get(id)
    }

    /// One namespace and the cluster-scoped objects, shared with `self`.
    pub fn narrowed_to(&self, namespace: &str) -> Self {
        let scopes = ["", namespace].into_iter().filter_map(|name| self.scopes.get_key_value(name));
        Self {
            scopes: scopes.map(|(name, scope)| (name.clone(), scope.clone())).collect(),
            ..Self::default()
        }
    }

    /// Those that hold an object. Cluster-scoped objects are under the empty name.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.scopes.keys().map(String::as_str)
    }

    pub fn count_unreadable(&self) -> usize {
        self.scopes.values().map(|scope| scope.unreadable_objects).sum()
    }

    /// By namespace, kind and name.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.scopes.values().flat_map(|scope| scope.objects())
    }

    /// The objects of one kind and namespace whose names start with `prefix`, by name.
    pub fn with_prefix(&self, prefix: ObjectId) -> impl Iterator<Item = &Object> {
        let from_prefix =
            self.scopes.get(&prefix.namespace).map(|scope| scope.objects_from(&prefix));
        from_prefix.into_iter().flatten().take_while(move |object| {
            object.id().kind == prefix.kind && object.id().name.starts_with(&prefix.name)
        })
    }

    /// By namespace and name.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.namespaces()
            .flat_map(move |namespace| self.with_prefix(ObjectId::new(kind, namespace, "")))
    }

    /// The same, as their own type.
    pub fn all<'a, T: Variant + 'a>(&'a self, kind: Kind) -> impl Iterator<Item = &'a T> {
        self.of_kind(kind).filter_map(T::of)
    }

    pub fn find<T: Variant>(&self, kind: Kind, namespace: &str, name: &str) -> Option<&T> {
        T::of(self.get(&ObjectId::new(kind, namespace, name))?)
    }

    /// Whether an object of this kind that is not here can be taken not to exist. A dump shows that it
    /// has a kind only by having one of it.
    pub fn knows(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
            || (!self.unlisted.contains_key(&kind) && self.of_kind(kind).next().is_some())
    }

    /// By name.
    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.with_prefix(ObjectId::new(Kind::NODE, "", "")).filter_map(|object| match object {
            Object::Node(node) => Some(node),
            _ => None,
        })
    }

    pub fn knows_namespaces(&self) -> bool {
        self.with_prefix(ObjectId::new(Kind::NAMESPACE, "", "")).next().is_some()
    }

    pub fn namespace_labels(&self, name: &str) -> Option<&Labels> {
        self.get(&ObjectId::new(Kind::NAMESPACE, "", name)).map(|object| &object.meta().labels)
    }

    pub fn claim(&self, id: &ObjectId) -> Option<&Arc<Claim>> {
        match self.get(id)? {
            Object::Claim(claim) => Some(claim),
            _ => None,
        }
    }

    /// The volume that a claim is bound to, if both are known.
    pub fn bound_volume(&self, claim: &ObjectId) -> Option<&Arc<Volume>> {
        match self.get(&ObjectId::new(Kind::VOLUME, "", self.claim(claim)?.volume_name()))? {
            Object::Volume(volume) => Some(volume),
            _ => None,
        }
    }

    pub fn csi_node(&self, name: &str) -> Option<&Arc<CsiNode>> {
        match self.get(&ObjectId::new(Kind::CSI_NODE, "", name))? {
            Object::CsiNode(node) => Some(node),
            _ => None,
        }
    }

    /// Whether the selector matches a Namespace. One that is not known has no label but its name.
    pub fn selects_namespace(&self, selector: &Selector, name: &str) -> bool {
        match self.namespace_labels(name) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&Meta::implied_namespace_labels(name)),
        }
    }

    pub fn view(&self, namespace: &str) -> View<'_> {
        View::new(self, self.scopes.get(namespace).map(Arc::as_ref))
    }
}

impl FromIterator<Object> for Inventory {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut inventory = Self::default();
        objects.into_iter().for_each(|object| inventory.insert(object));
        inventory
    }
}
