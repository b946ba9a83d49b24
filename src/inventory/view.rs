//! One namespace as a rule sees it, possibly with a write laid over it.

use std::sync::Arc;

use super::scope::Scope;
use super::{Inventory, Owner};
use crate::model::{
    Autoscaler, Budget, Coverage, Kind, Labels, Meta, Object, ObjectId, Selector, Workload,
};
use crate::policy::{Parent, Subject};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub inventory: &'a Inventory,
    pub(super) scope: Option<&'a Scope>,
    /// Stands in for the stored object with its id. The cluster itself is never changed.
    incoming: Option<&'a Object>,
}

impl<'a> View<'a> {
    pub(super) fn new(inventory: &'a Inventory, scope: Option<&'a Scope>) -> Self {
        Self { inventory, scope, incoming: None }
    }

    pub fn with(self, incoming: &'a Object) -> Self {
        Self { incoming: Some(incoming), ..self }
    }

    fn is_replaced(self, stored: &Meta) -> bool {
        self.incoming.is_some_and(|incoming| *incoming.id() == stored.id)
    }

    /// The stored ones, by kind and name.
    pub fn objects(self) -> impl Iterator<Item = &'a Object> {
        self.scope.into_iter().flat_map(Scope::objects)
    }

    /// Whether every stored object could be read. One that could not may set a workload's size.
    pub fn is_complete(self) -> bool {
        let Some(scope) = self.scope else { return true };
        let replaced = self.incoming.and_then(|incoming| scope.get(incoming.id()));
        scope.unreadable_objects == usize::from(matches!(replaced, Some(Object::Unreadable(_))))
    }

    /// Whether the workload has so few budgets, and they so few workloads, that judging them all
    /// takes no noticeable time.
    pub fn has_few_neighbours(self, workload: &Workload) -> bool {
        const MOST_COMPARISONS: usize = 256;
        let Some(scope) = self.scope else { return true };
        let selectors =
            scope.budgets.candidates(workload.pod_labels()).flat_map(|budget| &budget.selector);
        let mut comparisons = 0;
        for selector in selectors {
            let terms: usize =
                selector.requirements().iter().map(|term| 1 + term.values().len()).sum();
            let workloads = || scope.workloads.count_candidates(selector).unwrap_or(scope.len());
            comparisons += terms;
            if comparisons <= MOST_COMPARISONS {
                comparisons += (1 + terms) * (1 + workloads());
            }
            if comparisons > MOST_COMPARISONS {
                return false;
            }
        }
        true
    }

    pub fn workload(self, id: &ObjectId) -> Option<&'a Arc<Workload>> {
        let incoming = self.incoming.filter(|incoming| incoming.id() == id);
        incoming.or_else(|| self.scope?.get(id))?.as_workload()
    }

    /// The workload that made an object, if it is known and still has the template that it used.
    pub fn template_holder(self, meta: &Meta) -> Option<&'a Arc<Workload>> {
        self.workload(&meta.creator()?).filter(|creator| {
            creator.kind().has_template() && !creator.made_from_old_template(meta)
        })
    }

    /// Workloads of which the selector may select pods, owned ones included, by id.
    pub fn workloads_matching(self, selector: &Selector) -> Vec<&'a Arc<Workload>> {
        let mut found: Vec<_> = match self.scope {
            None => Vec::new(),
            Some(scope) => match scope.workloads.candidates(selector) {
                Some(candidates) => candidates.collect(),
                None => scope.objects().filter_map(Object::as_workload).collect(),
            },
        };
        found.retain(|stored| !self.is_replaced(&stored.meta));
        found.extend(self.incoming.and_then(Object::as_workload));
        found.retain(|workload| workload.coverage(selector) != Coverage::None);
        found.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
        found
    }

    /// Budgets that may select pods of the workload, by name.
    pub fn budgets_matching(self, workload: &Workload) -> Vec<&'a Arc<Budget>> {
        let mut found: Vec<_> = self.each_budget_matching(workload).collect();
        found.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
        found
    }

    /// The same, found one at a time. Only an incoming budget has a fixed place, which is first.
    pub fn each_budget_matching(
        self,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a Arc<Budget>> {
        let stored =
            self.scope.into_iter().flat_map(|own| own.budgets.candidates(workload.pod_labels()));
        let incoming = match self.incoming {
            Some(Object::Budget(incoming)) => Some(incoming),
            _ => None,
        };
        let all = incoming
            .into_iter()
            .chain(stored.filter(move |budget| !self.is_replaced(&budget.meta)));
        all.filter(|budget| {
            budget.selector.as_ref().is_some_and(|own| workload.coverage(own) != Coverage::None)
        })
    }

    /// The autoscaler that sets the workload's size. KEDA's own HPA merely follows its ScaledObject.
    pub fn autoscaler_of(self, workload: &Workload) -> Option<&'a Arc<Autoscaler>> {
        let id = &workload.meta.id;
        let stored = self.scope.and_then(|scope| scope.autoscalers.get(id)).into_iter().flatten();
        let incoming = match self.incoming {
            Some(Object::Autoscaler(own)) if own.target().as_ref() == Some(id) => Some(own),
            _ => None,
        };
        let all = stored.filter(|autoscaler| !self.is_replaced(&autoscaler.meta)).chain(incoming);
        all.min_by_key(|&own| (!own.is_keda(), own.minimum(), &own.meta.id))
    }

    /// Whether the scheduler places its pods, and they run until stopped.
    pub fn is_movable(self, workload: &'a Workload) -> bool {
        let is_running_pod = workload.is_pod() && workload.meta.is_stored;
        // Where nothing tells: templates seldom name a node, and operators' own pods often do.
        let was_preset = || {
            self.was_born_on_node(workload)
                .unwrap_or(!workload.meta.creator_kind().is_some_and(Kind::has_template))
        };
        let is_preset = workload.spec.node_name.is_some() && (!is_running_pod || was_preset());
        workload.is_long_running() && !is_preset
    }

    /// Whether a running Pod's `nodeName` came from its author and not from the scheduler.
    pub fn was_born_on_node(self, pod: &'a Workload) -> Option<bool> {
        let from_template = self
            .ancestors(&pod.meta)
            .next()
            .filter(|creator| creator.kind().has_template())
            .map(|creator| creator.spec.node_name.is_some());
        from_template.or(pod.meta.manages_node_name)
    }

    pub fn subject(self, object: &'a Object) -> Subject<'a> {
        let labels = object.as_workload().map_or(&object.meta().labels, |own| own.pod_labels());
        self.subject_of(object.meta(), labels)
    }

    pub fn subject_of(self, meta: &'a Meta, labels: &'a Labels) -> Subject<'a> {
        let parent = |owner: Owner<'a>| match (owner.object, owner.id()) {
            (Some(object), _) => Parent::Known(&object.meta),
            (None, id) => id.map_or(Parent::None, Parent::Named),
        };
        let (mut workload, mut custom_workload) = (Parent::None, Parent::None);
        for owner in self.creators(meta) {
            match owner.kind.and_then(Kind::declaration) {
                Some(_) => custom_workload = parent(owner),
                // A known ReplicaSet tells more than the mere name of its Deployment.
                None if owner.object.is_none() && matches!(workload, Parent::Known(_)) => {}
                None => workload = parent(owner),
            }
        }
        let namespace_labels = self.inventory.namespace_labels(&meta.id.namespace);
        Subject { meta, labels, namespace_labels, workload, custom_workload }
    }
}
