//! What operators' own objects say about their pods, by the policy's `operatorStates`.

use foldhash::HashMap;

use crate::inventory::{Inventory, View};
use crate::model::{Kind, OperatorState, Workload};
use crate::policy::{Matches, OperatorEffect, Policy, StateRow, Subject, Switch};

pub struct Operators<'a>(Vec<Row<'a>>);

struct Row<'a> {
    row: &'a StateRow,
    kind: Kind,
    is_known: bool,
    /// The objects that meet `when`, by namespace and node. Without `node`, that is empty.
    holding: HashMap<(&'a str, &'a str), Vec<&'a OperatorState>>,
    /// Their nodes, by namespace and by the value at `lastOf`.
    nodes: HashMap<(&'a str, &'a str), Vec<&'a str>>,
}

/// A row that holds, and the object for which it does.
#[derive(Clone, Copy)]
pub struct HeldRow<'a> {
    pub row: &'a StateRow,
    pub object: &'a OperatorState,
}

/// The kind whose objects would tell.
#[derive(Clone, Copy)]
pub struct Unread(pub Kind);

impl<'a> Operators<'a> {
    pub(super) fn of(inventory: &'a Inventory, policy: &'a Policy) -> Self {
        let identify = |group: &str, name: &str| {
            policy
                .kinds
                .for_forecast()
                .identify(group, name)
                .filter(|kind| kind.is_operator_state())
        };
        let index = |row: &'a StateRow| {
            let kind = identify(&row.group, &row.kind)?;
            let is_switched_off = |namespace| {
                let is_on = |switch: &Switch| {
                    let kind = identify(&row.group, &switch.kind);
                    let setting =
                        kind.and_then(|kind| inventory.find(kind, namespace, &switch.name));
                    setting.is_some_and(|setting| switch.when.hold_for(setting))
                };
                row.unless.as_ref().is_some_and(is_on) || !row.only_if.as_ref().is_none_or(is_on)
            };
            let (holding, nodes) = Default::default();
            let mut indexed = Row { row, kind, is_known: inventory.knows(kind), holding, nodes };
            for object in inventory.all::<OperatorState>(kind) {
                let namespace = &*object.meta.id.namespace;
                if row.when.hold_for(object) && !is_switched_off(namespace) {
                    let [node, key] = [&row.node, &row.last_of]
                        .map(|path| path.as_ref().map_or("", |path| object.field(path.as_str())));
                    indexed.holding.entry((namespace, node)).or_default().push(object);
                    indexed.nodes.entry((namespace, key)).or_default().push(node);
                }
            }
            Some(indexed)
        };
        Self(policy.operator_states.iter().filter_map(index).collect())
    }

    /// The paths in the user's own rows that no object has, which may be slips. Each comes with its kind.
    pub fn absent_paths(&self, inventory: &Inventory, policy: &Policy) -> Vec<(Kind, String)> {
        let own = self.0.iter().enumerate().filter(|&(index, _)| policy.is_users_state(index));
        let paths = own.flat_map(|(_, row)| row.row.when.paths().map(|path| (row.kind, path)));
        let is_absent = |(kind, path): &(Kind, String)| {
            let objects = || inventory.all::<OperatorState>(*kind);
            objects().next().is_some() && objects().all(|object| object.field(path).is_empty())
        };
        paths.filter(is_absent).collect()
    }

    /// The numbers of the rows that are about such a pod.
    pub(super) fn rows_for(&self, pod: &Subject) -> Box<[usize]> {
        (0..self.0.len()).filter(|&row| self.0[row].row.pods.test(pod) == Matches::Yes).collect()
    }

    /// The first of these rows that has the effect and holds.
    pub fn find(
        &self,
        rows: &[usize],
        effect: OperatorEffect,
        (pod, view): (&'a Workload, View<'a>),
        is_in_service: impl Fn(&str) -> bool,
    ) -> Result<Option<HeldRow<'a>>, Unread> {
        for row in rows.iter().map(|&row| &self.0[row]).filter(|row| row.row.effect == effect) {
            if let Some(object) = row.holds_for(pod, view, &is_in_service)? {
                return Ok(Some(HeldRow { row: row.row, object }));
            }
        }
        Ok(None)
    }
}

impl<'a> Row<'a> {
    fn holds_for(
        &self,
        pod: &'a Workload,
        view: View<'a>,
        is_in_service: impl Fn(&str) -> bool,
    ) -> Result<Option<&'a OperatorState>, Unread> {
        let Self { row, kind, .. } = *self;
        let namespace = &*pod.meta.id.namespace;
        let owner =
            view.owners(&pod.meta).find(|it| it.group == row.group && it.kind_name == row.kind);
        let is_found = |name| view.inventory.find::<OperatorState>(kind, namespace, name).is_some();
        if !self.is_known || owner.is_some_and(|owner| !is_found(owner.name)) {
            return Err(Unread(kind));
        }
        let node = pod.spec.node_name.as_deref().filter(|_| row.node.is_some()).unwrap_or_default();
        let is_last = |object: &OperatorState| {
            let key = row.last_of.as_ref().map(|path| object.field(path.as_str()));
            let mut others = key.into_iter().flat_map(|key| &self.nodes[&(namespace, key)]);
            !others.any(|&other| other != node && is_in_service(other))
        };
        let mut candidates = self.holding.get(&(namespace, node)).into_iter().flatten().copied();
        Ok(candidates.find(|object| {
            owner.is_none_or(|owner| owner.name == object.meta.id.name) && is_last(object)
        }))
    }
}
