//! One namespace as a rule sees it, possibly with a write laid over it.

use std::sync::Arc;

use super::scope::Scope;
use super::{Inventory, Owner};
use crate::model::{
    Budget, Coverage, Kind, Labels, Meta, Object, ObjectId, Selector, Service, Workload,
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
        if workload.template_ref().is_some() || workload.has_unusual_generated_labels() {
            return false;
        }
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
        let mut found: Vec<_> = self.each_workload_matching(selector).collect();
        found.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
        found
    }

    /// The same, found one at a time. An incoming workload comes first.
    pub fn each_workload_matching(
        self,
        selector: &Selector,
    ) -> impl Iterator<Item = &'a Arc<Workload>> {
        let indexed = self.scope.and_then(|scope| scope.workloads.candidates(selector));
        let scanned = self.scope.filter(|_| indexed.is_none()).into_iter().flat_map(Scope::objects);
        let stored = indexed.into_iter().flatten().chain(scanned.filter_map(Object::as_workload));
        let stored = stored.filter(move |stored| !self.is_replaced(&stored.meta));
        let all = self.incoming.and_then(Object::as_workload).into_iter().chain(stored);
        all.filter(|workload| workload.coverage(selector) != Coverage::None)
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
        let must_scan = workload.has_unusual_generated_labels();
        let indexed = self
            .scope
            .filter(|_| !must_scan)
            .into_iter()
            .flat_map(|scope| scope.budgets.candidates(workload.pod_labels()));
        let first_budget =
            must_scan.then(|| ObjectId::new(Kind::BUDGET, &workload.meta.id.namespace, ""));
        let scanned = first_budget
            .into_iter()
            .flat_map(|id| self.inventory.with_prefix(id))
            .filter_map(Object::as_budget);
        let stored = indexed.chain(scanned).filter(move |budget| !self.is_replaced(&budget.meta));
        self.incoming.and_then(Object::as_budget).into_iter().chain(stored).filter(|budget| {
            budget
                .selector
                .as_ref()
                .is_some_and(|selector| workload.coverage(selector) != Coverage::None)
        })
    }

    /// The stored Services that select pods with these labels, by name.
    pub fn services_selecting(self, pods: &Labels) -> Vec<&'a Arc<Service>> {
        let candidates = self.scope.into_iter().flat_map(|scope| scope.services.candidates(pods));
        let selects =
            |service: &&Arc<Service>| service.selector().is_some_and(|it| it.matches(pods));
        let mut found: Vec<_> = candidates.filter(selects).collect();
        found.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
        found
    }

    /// Whether a budget may select its pods, by their template or by the labels that they have now.
    pub fn has_budget(self, workload: &'a Arc<Workload>) -> bool {
        let is_selected = |pods: &Arc<Workload>| self.each_budget_matching(pods).next().is_some();
        is_selected(workload) || self.pods_of(workload).into_iter().any(is_selected)
    }

    /// Its autoscalers, and the workloads that borrow its template.
    pub(super) fn referrers(
        self,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        let id = &workload.meta.id;
        let stored = self.scope.map_or(&[][..], |scope| scope.referrers(id));
        let incoming =
            self.incoming.filter(|incoming| incoming.referenced_workload().as_ref() == Some(id));
        stored.iter().filter(move |stored| !self.is_replaced(stored.meta())).chain(incoming)
    }

    /// The workload that holds this one's template: itself, unless it borrows a known one.
    pub fn template_source(self, workload: &'a Arc<Workload>) -> &'a Arc<Workload> {
        let id = workload
            .template_ref()
            .and_then(|reference| reference.id_in(&workload.meta.id.namespace));
        id.and_then(|id| self.workload(&id)).unwrap_or(workload)
    }

    /// Whether a write is laid over it, which the stored objects' status does not reflect.
    pub fn has_incoming(self) -> bool {
        self.incoming.is_some()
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
        let labels =
            object.as_workload().map_or(&object.meta().labels, |workload| workload.pod_labels());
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
