//! The objects of one namespace, with their indexes.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::index::{LabelIndex, SelectorIndex};
use crate::model::{Autoscaler, Budget, Object, ObjectId, Workload};

#[derive(Debug, Clone, Default)]
pub(super) struct Scope {
    objects: BTreeSet<ById>,
    pub workloads: LabelIndex<Arc<Workload>>,
    pub budgets: SelectorIndex<Arc<Budget>>,
    /// By target.
    pub autoscalers: HashMap<ObjectId, Vec<Arc<Autoscaler>>>,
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

    pub fn insert(&mut self, object: Object) {
        self.remove(object.id());
        match &object {
            Object::Workload(workload) => self.workloads.insert(workload.pod_labels(), workload),
            Object::Budget(budget) => {
                if let Some(selector) = &budget.selector {
                    self.budgets.insert(selector, budget);
                }
            }
            Object::Autoscaler(autoscaler) => {
                if let Some(target) = autoscaler.target() {
                    self.autoscalers.entry(target).or_default().push(autoscaler.clone());
                }
            }
            Object::Unreadable(_) => self.unreadable_objects += 1,
            _ => {}
        }
        self.objects.insert(ById(object));
    }

    pub fn remove(&mut self, id: &ObjectId) {
        match self.objects.take(id).map(|entry| entry.0) {
            Some(Object::Workload(workload)) => {
                self.workloads.remove(workload.pod_labels(), |own| Arc::ptr_eq(own, &workload));
            }
            Some(Object::Budget(budget)) => {
                if let Some(selector) = &budget.selector {
                    self.budgets.remove(selector, |own| Arc::ptr_eq(own, &budget));
                }
            }
            Some(Object::Autoscaler(autoscaler)) => {
                if let Some(target) = autoscaler.target()
                    && let Some(mut rest) = self.autoscalers.remove(&target)
                {
                    rest.retain(|own| !Arc::ptr_eq(own, &autoscaler));
                    self.autoscalers.extend((!rest.is_empty()).then_some((target, rest)));
                }
            }
            Some(Object::Unreadable(_)) => self.unreadable_objects -= 1,
            _ => {}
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
