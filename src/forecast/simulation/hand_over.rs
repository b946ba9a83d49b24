//! Whether a pod's replacement can be started while the pod still runs.

use super::Simulation;
use crate::evacuation::{Consent, LeftAlone, check_consent, check_sharing, hold_limit};
use crate::forecast::cluster::{Fate, World};
use crate::model::{Kind, Workload};
use crate::scheduling::{Budgets, NodeId, NodeRules, PodId};

impl Simulation<'_> {
    /// Whether the hand-over webhook would look after the pod's eviction until that is safe.
    pub(super) fn is_held_by_webhook(&self, pod: PodId) -> bool {
        let (world, object) = (self.world, self.world.pods[pod].object);
        let Some(holder) = &world.holder else { return false };
        let taints = Vec::from_iter(self.question.drainer.taint());
        let is_barred = match &taints[..] {
            [taint] => !object.spec.tolerations.iter().any(|it| it.tolerates(taint)),
            _ => !NodeRules::of(&object.spec).tolerates_cordon(),
        };
        let limit = hold_limit(holder.limit, "", &taints).as_secs();
        // A shut budget goes on refusing after the webhook has let go.
        let lasts =
            world.group_of(pod).known_seconds_until_available() < limit || !self.budget_allows(pod);
        is_barred && lasts && world.is_opted_in(object) && !self.is_down(&holder.backends)
    }

    /// Whether a hand-over, which the pod does not get, could move it off the node now.
    pub fn could_hand_over(&mut self, pod: PodId, node: NodeId) -> bool {
        !(self.question.is_ours()
            || self.question.drainer.is_autoscaler()
            || self.is_held_by_webhook(pod))
            && self.scheduler.node_of(pod) == Some(node)
            && self.try_hand_over(pod, node).is_ok()
    }

    /// The conditions that hold whether or not the pod is ready, and wherever there is room.
    pub fn check_hand_over(&self, pod: PodId) -> Result<(), LeftAlone> {
        let (world, original) = (self.world, &self.world.pods[pod]);
        let deployment = deployment_of(world, original.object).ok_or(LeftAlone::NotADeployment)?;
        let budget_states = || world.budgets_selecting(pod).map(|pdb| &world.budget_states[pdb]);
        let view = world.view_of(deployment);
        if check_consent(view, world.policy, deployment, original.object)? == Consent::NoObjection {
            if world.inventory.unlisted.contains_key(&Kind::NAMESPACE) {
                return Err(LeftAlone::UnknownNamespace);
            } else if let Some(held) =
                budget_states().find(|pdb| pdb.explanation(world).excuse.is_some())
            {
                return Err(LeftAlone::AskFirst(held.budget.meta.id.short()));
            }
        }
        world.hash_readers().check(&original.object.meta)?;
        check_sharing(world.inventory, original.object)?;
        if original.budgets == Budgets::Several {
            Err(LeftAlone::BudgetStaysShut)
        } else if original.fate == Fate::ReplacedInPlace {
            Err(LeftAlone::ReturnsToNode)
        } else if original.replacement.needs_freed_quota {
            Err(LeftAlone::QuotaFull)
        } else if original.replacement.hindrance.is_some() {
            Err(LeftAlone::ReplacementRefused)
        } else {
            Ok(())
        }
    }

    /// Where the replacement of a pod on `node` would start, if a hand-over began now.
    pub(super) fn try_hand_over(&mut self, pod: PodId, node: NodeId) -> Result<NodeId, LeftAlone> {
        self.check_hand_over(pod)?;
        if !self.world.replacement_gets_ready(pod) {
            return Err(LeftAlone::Unready);
        }
        if let Budgets::One(pdb) = self.world.pods[pod].budgets {
            let with_replacement =
                self.healthy[pdb] + u64::from(!self.world.pods[pod].leaves_budget);
            let pdb = &self.world.budget_states[pdb];
            if !pdb.allows(self.is_ready[pod], with_replacement, &self.was_drained) {
                return Err(LeftAlone::BudgetStaysShut);
            }
        }
        if self.full_quota_for(pod).is_some() {
            return Err(LeftAlone::QuotaFull);
        }
        if self.webhook_stopping_start(pod).is_some() {
            return Err(LeftAlone::ReplacementRefused);
        }
        match self.scheduler.choose_beside(pod, node, self.world.inventory) {
            Ok(place) if self.scheduler.is_cordoned(place) => Err(LeftAlone::ReturnsToNode),
            Ok(place) if !self.scheduler.node(place).is_ready => Err(LeftAlone::NoRoom(format!(
                "{}, which is not ready",
                self.scheduler.node(place).name()
            ))),
            Ok(place) => Ok(place),
            Err(no_fit) => Err(LeftAlone::NoRoom(self.scheduler.describe(&no_fit))),
        }
    }
}

/// The pod must have that Deployment's hash, since a release works by changing it.
fn deployment_of<'a>(world: &World<'a>, pod: &'a Workload) -> Option<&'a Workload> {
    let deployment = world.view_of(pod).deployment_of(&pod.meta)?;
    let named = (Kind::DEPLOYMENT, deployment.meta.id.name.as_str());
    (pod.meta.presumed_grandparent() == Some(named)).then_some(deployment)
}
