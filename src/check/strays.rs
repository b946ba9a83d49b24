//! Budgets that are kept apart from their workloads, such as a plain file for a chart's Deployment.

use std::sync::OnceLock;

use foldhash::HashSet;

use crate::engine::{Engine, Finding};
use crate::inventory::Inventory;
use crate::model::Object;
use crate::repository::{DEPLOYS, Input};
use crate::rules::Needs;

/// The objects of each input, indexed when the first stray budget needs them.
pub struct OtherSets<'a> {
    inputs: &'a [Input],
    inventories: OnceLock<Vec<Inventory>>,
}

impl<'a> OtherSets<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self { inputs, inventories: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.len() == 1
    }

    /// Judges the budgets that select nothing in `own` with the nearest other sets in which they do.
    /// What is found replaces what was found on them in `own`.
    pub fn judge_strays(
        &self,
        engine: Engine,
        (input, own): (&Input, &Inventory),
        findings: &mut Vec<Finding>,
    ) {
        let is_stray =
            |object: &&Object| !self.is_empty() && selects_any(object, own) == Some(false);
        let strays: Vec<&Object> = own.objects().filter(is_stray).collect();
        if strays.is_empty() {
            return;
        }
        let index = |input: &Input| input.manifests.objects.iter().cloned().collect();
        let inventories = self.inventories.get_or_init(|| self.inputs.iter().map(index).collect());
        let (mut adopted, mut found) = (HashSet::default(), Vec::new());
        for budget in strays {
            // A set that has a budget of the same name is another environment.
            let fits = |(other, inventory): &(&Input, &Inventory)| {
                other.name != input.name
                    && inventory.get(budget.id()).is_none()
                    && selects_any(budget, inventory) == Some(true)
            };
            let fitting: Vec<_> = self.inputs.iter().zip(inventories).filter(fits).collect();
            let nearest = fitting.iter().map(|(other, _)| kinship(input, other)).max();
            for (_, other) in
                fitting.iter().filter(|(other, _)| Some(kinship(input, other)) == nearest)
            {
                let view = other.view(&budget.id().namespace).with(budget);
                adopted.insert(budget.id());
                found.extend(engine.judge(view, budget, Needs::WholeSet));
            }
        }
        findings.retain(|finding| !adopted.contains(finding.object.id()));
        findings.extend(found.into_iter().map(Finding::trimmed));
    }
}

/// How many of the steps by which two sets are deployed are the same.
fn kinship(one: &Input, other: &Input) -> usize {
    one.name.split(DEPLOYS).zip(other.name.split(DEPLOYS)).take_while(|(a, b)| a == b).count()
}

/// None unless the object is a budget with a selector.
fn selects_any(object: &Object, inventory: &Inventory) -> Option<bool> {
    let selector = object.as_budget()?.selector.as_ref()?;
    Some(inventory.view(&object.id().namespace).each_workload_matching(selector).next().is_some())
}
