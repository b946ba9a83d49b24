//! The budgets that shut at night.

use foldhash::HashSet;

use crate::budget::{Diagnosis, Population};
use crate::forecast::cluster::World;
use crate::inventory::Moment;
use crate::model::{Budget, Kind, ObjectId};

/// The budgets that allow a disruption now, and none with their autoscalers at the minimum.
pub fn shut_at_minimum(world: &World) -> Vec<ObjectId> {
    let autoscalers =
        [Kind::HPA, Kind::SCALED_OBJECT].into_iter().flat_map(|kind| world.inventory.of_kind(kind));
    let namespaces: HashSet<&str> =
        autoscalers.map(|autoscaler| &*autoscaler.id().namespace).collect();
    let budgets = world
        .budget_states
        .iter()
        .map(|pdb| pdb.budget)
        .filter(|budget| namespaces.contains(&*budget.meta.id.namespace));
    let shuts = |budget: &&Budget| {
        let at = |moment| {
            Population::of(budget, world.inventory.view(&budget.meta.id.namespace), moment)
        };
        let lowest = at(Moment::Lowest);
        let is_autoscaled = lowest
            .members
            .iter()
            .any(|member| member.size.is_some_and(|size| size.autoscaler.is_some()));
        is_autoscaled
            && lowest.diagnose() == Diagnosis::TooTight
            && at(Moment::Now).diagnose() != Diagnosis::TooTight
    };
    budgets.filter(shuts).map(|budget| budget.meta.id.clone()).collect()
}
