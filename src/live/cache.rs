//! What the watches have seen, and whether it can be trusted.

use std::collections::BTreeMap;

use foldhash::HashSet;
use parking_lot::RwLock;
use strum::{EnumIter, IntoStaticStr};

use crate::inventory::Inventory;
use crate::model::{Kind, Kinds, Object, ObjectId};
use crate::text::plain;

#[derive(Debug, Clone, Copy, Default, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SyncState {
    /// Not listed yet.
    #[default]
    Cold,
    Current,
    /// The cluster does not serve this optional API.
    Absent,
    /// The watch was lost, so changes may have been missed.
    Stale,
    Forbidden,
}

/// How far one kind is in step with the cluster.
#[derive(Debug, Clone, Copy, Default)]
pub struct KindSync {
    pub state: SyncState,
    pub has_been_listed: bool,
    /// The last one seen, if it is a number.
    pub resource_version: i64,
}

#[derive(Default)]
pub struct Cache(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    inventory: Inventory,
    kinds: BTreeMap<Kind, KindSync>,
    is_current: bool,
    changed_namespaces: HashSet<String>,
}

/// One namespace at one moment. It holds no lock, so a slow reader delays nobody.
pub struct Snapshot {
    pub inventory: Inventory,
    /// Whether every kind is current: one missing autoscaler is enough for a wrong verdict.
    pub is_current: bool,
}

impl SyncState {
    fn is_up_to_date(self) -> bool {
        matches!(self, Self::Current | Self::Absent)
    }
}

impl Contents {
    /// A custom resource only has to have been tried. Its permission may be missing, or its
    /// conversion webhook down, and most namespaces have none of it.
    fn update_is_current(&mut self) {
        let is_usable = |(kind, sync): (&Kind, &KindSync)| {
            sync.state.is_up_to_date()
                || (kind.declaration().is_some() && sync.state != SyncState::Cold)
        };
        self.is_current = self.kinds.iter().all(is_usable);
    }

    fn holds_outdated_objects(&self, namespace: &str) -> bool {
        let mut outdated = self.kinds.iter().filter(|(_, sync)| !sync.state.is_up_to_date());
        outdated.any(|(&kind, _)| {
            self.inventory.with_prefix(ObjectId::new(kind, namespace, "")).next().is_some()
        })
    }

    fn mark_changed(&mut self, id: &ObjectId) {
        let namespace = if id.kind == Kind::NAMESPACE { &id.name } else { &id.namespace };
        self.changed_namespaces.insert(namespace.clone());
    }
}

impl Cache {
    /// For a fixed set of kinds.
    pub fn cold(kinds: impl IntoIterator<Item = Kind>) -> Self {
        let kinds = kinds.into_iter().map(|kind| (kind, KindSync::default())).collect();
        Self(RwLock::new(Contents { kinds, ..Contents::default() }))
    }

    pub fn snapshot(&self, namespace: &str) -> Snapshot {
        let contents = self.0.read();
        Snapshot {
            inventory: contents.inventory.narrowed_to(namespace),
            is_current: contents.is_current && !contents.holds_outdated_objects(namespace),
        }
    }

    /// All namespaces, as a listing would give them. A kind that is not current counts as unlisted.
    pub fn whole(&self) -> Inventory {
        let contents = self.0.read();
        let mut inventory = contents.inventory.clone();
        for (&kind, sync) in &contents.kinds {
            match sync.state {
                SyncState::Current => drop(inventory.listed.insert(kind)),
                SyncState::Absent => {}
                state => drop(
                    inventory
                        .unlisted
                        .insert(kind, format!("the watch is {}", <&str>::from(state))),
                ),
            }
        }
        inventory
    }

    /// Starts over with these kinds. What is stored of them stays until they are listed again.
    pub fn expect(&self, kinds: Kinds) {
        let mut contents = self.0.write();
        let mut earlier = std::mem::take(&mut contents.kinds);
        for kind in kinds.cached() {
            let sync = earlier.remove(&kind).unwrap_or_default();
            contents.kinds.insert(kind, KindSync { state: SyncState::Cold, ..sync });
        }
        contents.is_current = false;
        drop(contents);
        earlier.into_keys().for_each(|kind| self.remove_unlisted(kind, &HashSet::default()));
    }

    pub fn kinds(&self) -> BTreeMap<Kind, KindSync> {
        self.0.read().kinds.clone()
    }

    pub fn is_current(&self) -> bool {
        self.0.read().is_current
    }

    pub fn sync(&self, kind: Kind) -> KindSync {
        self.0.read().kinds.get(&kind).copied().unwrap_or_default()
    }

    pub fn count_unreadable(&self) -> usize {
        self.0.read().inventory.count_unreadable()
    }

    pub fn namespaces(&self) -> Vec<String> {
        self.0.read().inventory.namespaces().map(String::from).collect()
    }

    /// Those in which something has changed since the last call.
    pub fn take_changed_namespaces(&self) -> HashSet<String> {
        std::mem::take(&mut self.0.write().changed_namespaces)
    }

    pub(super) fn set_state(&self, kind: Kind, state: SyncState) {
        let mut contents = self.0.write();
        contents.kinds.entry(kind).or_default().state = state;
        let was_current = contents.is_current;
        contents.update_is_current();
        let is_current = contents.is_current;
        drop(contents);
        match (is_current != was_current, is_current) {
            (true, true) => tracing::info!("the cache is current"),
            (true, false) => {
                tracing::warn!(%kind, "the cache is not current")
            }
            (false, _) => {}
        }
    }

    pub(super) fn set_version(&self, kind: Kind, version: &str) {
        let version = version.parse().unwrap_or_default();
        self.0.write().kinds.entry(kind).or_default().resource_version = version;
    }

    pub(super) fn apply(&self, object: Object) {
        // Old revisions and a CronJob's finished runs pile up, and no admission rule reads them.
        let is_history = object.as_workload().is_some_and(|workload| {
            workload.meta.creator_kind().is_some() && workload.replicas == 0
        });
        if is_history {
            return self.remove(object.id());
        }
        if let Object::Unreadable(meta) = &object {
            tracing::warn!(
                object = plain(&meta.id.to_string()),
                "cannot read an object; rules that count replicas report nothing in its namespace"
            );
        }
        let mut contents = self.0.write();
        contents.mark_changed(object.id());
        contents.inventory.insert(object);
    }

    pub(super) fn remove(&self, id: &ObjectId) {
        let mut contents = self.0.write();
        if contents.inventory.get(id).is_some() {
            contents.mark_changed(id);
            contents.inventory.remove(id);
        }
    }

    pub(super) fn finish_list(&self, kind: Kind, listed: &HashSet<ObjectId>) {
        self.remove_unlisted(kind, listed);
        self.0.write().kinds.entry(kind).or_default().has_been_listed = true;
    }

    fn remove_unlisted(&self, kind: Kind, listed: &HashSet<ObjectId>) {
        let gone: Vec<ObjectId> = {
            let contents = self.0.read();
            let ids = contents.inventory.of_kind(kind).map(Object::id);
            ids.filter(|id| !listed.contains(*id)).cloned().collect()
        };
        gone.iter().for_each(|id| self.remove(id));
    }
}
