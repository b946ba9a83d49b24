//! The objects of one namespace, with their indexes.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::index::{SelectorIndex, WorkloadIndex};
use crate::model::{Budget, Object, ObjectId, Service};

#[derive(Debug, Clone, Default)]
pub(super) struct Scope {
    objects: BTreeSet<ById>,
    pub workloads: WorkloadIndex,
    pub budgets: SelectorIndex<Arc<Budget>>,
    pub services: SelectorIndex<Arc<Service>>,
    /// For each workload: its autoscalers, and the workloads that borrow its template.
    referrers: HashMap<ObjectId, Vec<Object>>,
    pub unreadable_objects: usize,
}

impl Scope {
    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.get(id).map(|entry| &entry.0)
    }

    /// By kind, then name.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|entry| &entry.0)
    }

    pub fn objects_from<'a>(&'a self, id: &ObjectId) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.objects.range::<ObjectId, _>(id..).map(|entry| &entry.0)
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn referrers(&self, workload: &ObjectId) -> &[Object] {
        self.referrers.get(workload).map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, object: Object) {
        self.remove(object.id());
        match &object {
            Object::Workload(workload) => self.workloads.insert(workload),
            Object::Budget(budget) => {
                if let Some(selector) = &budget.selector {
                    self.budgets.insert(selector, budget);
                }
            }
            Object::Service(service) => {
                if let Some(selector) = service.selector() {
                    self.services.insert(&selector, service);
                }
            }
            Object::Unreadable(_) => self.unreadable_objects += 1,
            _ => {}
        }
        if let Some(target) = object.referenced_workload() {
            self.referrers.entry(target).or_default().push(object.clone());
        }
        self.objects.insert(ById(object));
    }

    pub fn remove(&mut self, id: &ObjectId) {
        let Some(ById(object)) = self.objects.take(id) else { return };
        match &object {
            Object::Workload(workload) => self.workloads.remove(workload),
            Object::Budget(budget) => {
                if let Some(selector) = &budget.selector {
                    self.budgets.remove(selector, |filed| Arc::ptr_eq(filed, budget));
                }
            }
            Object::Service(service) => {
                if let Some(selector) = service.selector() {
                    self.services.remove(&selector, |filed| Arc::ptr_eq(filed, service));
                }
            }
            Object::Unreadable(_) => self.unreadable_objects -= 1,
            _ => {}
        }
        if let Some(target) = object.referenced_workload()
            && let Some(mut rest) = self.referrers.remove(&target)
        {
            rest.retain(|referrer| referrer.id() != id);
            self.referrers.extend((!rest.is_empty()).then_some((target, rest)));
        }
    }
}

/// An object that is its own key, so that names are stored once.
#[derive(Debug, Clone)]
struct ById(Object);

impl Borrow<ObjectId> for ById {
    fn borrow(&self) -> &ObjectId {
        self.0.id()
    }
}

impl Ord for ById {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.id().cmp(other.0.id())
    }
}

impl PartialOrd for ById {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

impl Eq for ById {}
