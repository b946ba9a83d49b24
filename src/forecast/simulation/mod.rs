//! The second stage: the state that drains change, and the way back from them.

mod clock;
mod drain;
mod evictions;
mod hand_over;
mod quotas;
mod race;
mod roll;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};

pub use clock::{Departure, DrainTime};
pub use drain::{Incident, Log};
pub use evictions::{EvictionBar, Opening};
use foldhash::HashMap;
use quotas::Charge;
use roll::RollState;

use super::cluster::{BudgetId, Fate, Hindrance, QuotaLine, StartOrder, World};
use super::question::Question;
use crate::model::{ObjectId, Phase, Webhook};
use crate::scheduling::{BudgetAllowance, Budgets, NoFit, NodeId, PodEntry, PodId, Scheduler};

#[derive(Clone)]
pub struct Simulation<'a> {
    pub world: &'a World<'a>,
    pub question: &'a Question,
    pub scheduler: Scheduler<'a>,
    /// How many nodes are added before a drain.
    pub surge: usize,
    pub is_ready: Vec<bool>,
    /// Ready pods, by group and by budget.
    pub ready_in_group: Vec<u64>,
    pub healthy: Vec<u64>,
    pub was_drained: Vec<bool>,
    /// Replacements that could not start so far.
    pub pending: BTreeMap<PodId, PendingReason<'a>>,
    roll: RollState<'a>,
    /// By pod, and by quota line.
    charges: Vec<Charge>,
    quota_used: Vec<i64>,
    /// Pods that start again when their node is back: preempted daemons, and those that wait for it.
    due_back: HashMap<NodeId, Vec<PodId>>,
    drained: Vec<NodeId>,
    moved: BTreeSet<PodId>,
    /// Of the pods that start in order, those that are missing or not ready.
    unready_turns: BTreeSet<StartOrder<'a>>,
    evictions_by_job: HashMap<&'a ObjectId, u32>,
}

#[derive(Clone)]
pub enum PendingReason<'a> {
    ForRoom(NoFit),
    /// Its StatefulSet creates it only after an earlier pod is ready.
    ForPredecessor,
    ForWebhook(&'a Webhook),
    ForQuota(&'a QuotaLine<'a>),
    /// It has a node, and this claim's volume is still attached to another.
    ForVolume(&'a str),
    Forever(&'a Hindrance),
}

impl PendingReason<'_> {
    /// Whether nothing that the forecast cannot see will end it.
    pub fn is_certain(&self) -> bool {
        match self {
            Self::ForWebhook(webhook) => !webhook.has_match_conditions(),
            Self::Forever(Hindrance::Gate(_) | Hindrance::RefusedToUser(_)) => false,
            _ => true,
        }
    }
}

impl<'a> Simulation<'a> {
    pub fn new(world: &'a World<'a>, question: &'a Question) -> Self {
        let entries = world.pods.iter().map(|pod| PodEntry {
            running: pod.object,
            replacement: pod.replacement.pod.as_deref(),
            budgets: pod.budgets,
        });
        let mut simulation = Self {
            world,
            question,
            scheduler: Scheduler::new(world.inventory, &entries.collect::<Vec<_>>()),
            surge: 0,
            is_ready: vec![false; world.pods.len()],
            ready_in_group: vec![0; world.groups.len()],
            healthy: world.budget_states.iter().map(|pdb| pdb.arriving).collect(),
            was_drained: vec![false; world.nodes.len()],
            pending: BTreeMap::new(),
            roll: RollState::default(),
            charges: vec![Charge::None; world.pods.len()],
            quota_used: vec![0; world.quotas.lines.len()],
            due_back: HashMap::default(),
            drained: Vec::new(),
            moved: BTreeSet::new(),
            unready_turns: world.absent_turns().collect(),
            evictions_by_job: HashMap::default(),
        };
        simulation.scheduler.removal_taint = question.drainer.taint();
        (0..world.pods.len()).for_each(|pod| simulation.send_home(pod));
        simulation
    }

    /// Back to the present state, in time proportional to what has changed.
    pub fn reset(&mut self) {
        std::mem::take(&mut self.moved).into_iter().for_each(|pod| self.send_home(pod));
        self.pending.clear();
        self.due_back.clear();
        self.evictions_by_job.clear();
        self.scheduler.release_volumes();
        self.forget_roll();
        for node in std::mem::take(&mut self.drained) {
            self.was_drained[node] = false;
            self.uncordon(node);
        }
    }

    /// Starts a stopped pod's replacement where it fits, or else leaves it pending.
    pub fn try_to_start(&mut self, pod: PodId, origin: NodeId) -> Option<NodeId> {
        let place = self.scheduler.node_of(pod).map_or_else(|| self.find_place(pod, origin), Ok);
        let node = place.map_err(|wait| self.pending.insert(pod, wait)).ok()?;
        self.start(pod, node).then_some(node)
    }

    fn find_place(&mut self, pod: PodId, origin: NodeId) -> Result<NodeId, PendingReason<'a>> {
        let original = &self.world.pods[pod];
        self.scheduler.set_replaced(pod, true);
        if let Some(hindrance) = &original.replacement.hindrance {
            return Err(PendingReason::Forever(hindrance));
        }
        if let Some(turn) = original.turn
            && self.unready_turns.range(StartOrder { ordinal: 0, ..turn }..turn).next().is_some()
        {
            return Err(PendingReason::ForPredecessor);
        }
        if let Some(webhook) = self.webhook_stopping_start(pod) {
            return Err(PendingReason::ForWebhook(webhook));
        }
        self.charge_replacement(pod).map_err(PendingReason::ForQuota)?;
        match original.home {
            Some(home) if original.fate == Fate::ReplacedInPlace => Ok(home),
            _ => self.scheduler.choose(pod, origin).map_err(PendingReason::ForRoom),
        }
    }

    /// Binds the replacement of a stopped pod, and tells whether it then starts.
    pub fn start(&mut self, pod: PodId, node: NodeId) -> bool {
        if self.scheduler.node_of(pod).is_none() {
            self.scheduler.assign(pod, Some(node));
            self.scheduler.bind_volumes(pod, node);
            self.set_charge(pod, Charge::Replacement);
        }
        if let Some(claim) = self.claim_attached_elsewhere(pod, node) {
            self.pending.insert(pod, PendingReason::ForVolume(claim));
            return false;
        }
        self.pending.remove(&pod);
        let can_run = self.scheduler.node(node).is_ready;
        self.set_ready(pod, can_run && self.world.replacement_gets_ready(pod));
        true
    }

    /// The scheduler knows nothing of this, so it places such a pod like any other.
    fn claim_attached_elsewhere(&self, pod: PodId, node: NodeId) -> Option<&'a str> {
        let holds_it = |&other: &PodId| {
            self.scheduler.node_of(other).is_some_and(|there| there != node)
                && self.has_started(other)
        };
        let mut claims = self.world.shared_claims_of(pod);
        claims.find(|(_, sharers)| sharers.iter().any(holds_it)).map(|(name, _)| name)
    }

    pub fn has_started(&self, pod: PodId) -> bool {
        let was_pending = self.world.pods[pod].object.phase == Phase::Pending;
        !self.pending.contains_key(&pod) && (self.is_ready[pod] || !was_pending)
    }

    fn uncordon(&mut self, node: NodeId) {
        self.scheduler.set_cordoned(node, self.world.nodes[node].is_cordoned);
        self.scheduler.set_avoided(node, false);
    }

    fn send_home(&mut self, pod: PodId) {
        let original = &self.world.pods[pod];
        if self.has_left_budget(pod) {
            self.set_ready(pod, false);
        }
        self.scheduler.assign(pod, None);
        self.scheduler.set_replaced(pod, false);
        self.scheduler.assign(pod, original.home);
        self.set_ready(pod, original.object.is_ready);
        self.set_charge(pod, Charge::Original);
    }

    pub fn stop(&mut self, pod: PodId) {
        let original = &self.world.pods[pod];
        if let (Fate::Stays | Fate::WaitsForNode, Some(home)) = (original.fate, original.home) {
            self.due_back.entry(home).or_default().push(pod);
        }
        if let Some((job, _)) = original.job() {
            *self.evictions_by_job.entry(job).or_default() += 1;
        }
        self.moved.insert(pod);
        self.pending.remove(&pod);
        self.scheduler.assign(pod, None);
        self.set_ready(pod, false);
        self.set_charge(pod, Charge::None);
        self.roll.starting.remove(&pod);
    }

    /// Whether it is ready, and so is its group in a LeaderWorkerSet.
    fn is_serving(&self, pod: PodId) -> bool {
        let is_up = |pod| self.is_ready[pod] && !self.is_still_starting(pod);
        let is_whole = |size| self.group_mates(pod).filter(|&mate| is_up(mate)).count() >= size;
        let group = self.world.pods[pod].object.meta.pod_group();
        is_up(pod) && group.is_none_or(|group| is_whole(group.size as usize))
    }

    /// The pods of its group in a LeaderWorkerSet, itself among them. For any other pod there are none.
    fn group_mates(&self, pod: PodId) -> impl Iterator<Item = PodId> + use<'a> {
        let world = self.world;
        let group = world.pods[pod].object.meta.pod_group();
        let siblings = group.into_iter().flat_map(move |_| &world.group_of(pod).pods);
        siblings.copied().filter(move |&other| world.pods[other].object.meta.pod_group() == group)
    }

    /// How many pods of its workload serve.
    fn serving_beside(&self, pod: PodId) -> u64 {
        let original = &self.world.pods[pod];
        if self.roll.starting.is_empty() && original.object.meta.pod_group().is_none() {
            return self.ready_in_group[original.group];
        }
        self.world.group_of(pod).pods.iter().filter(|&&other| self.is_serving(other)).count() as u64
    }

    /// Whether the pod's eviction would leave its workload with fewer ready pods than it needs.
    pub fn is_last_needed(&self, pod: PodId) -> bool {
        self.is_serving(pod) && self.serving_beside(pod) <= self.world.group_of(pod).needed
    }

    /// Whether nothing replaces it, because it has no controller or its Job has failed.
    pub fn is_lost(&self, pod: PodId) -> bool {
        let original = &self.world.pods[pod];
        let has_failed =
            |(job, survived)| self.evictions_by_job.get(job).is_some_and(|&count| count > survived);
        original.fate == Fate::Lost || original.job().is_some_and(has_failed)
    }

    fn set_ready(&mut self, pod: PodId, is_ready: bool) {
        let change =
            i64::from(is_ready) - i64::from(std::mem::replace(&mut self.is_ready[pod], is_ready));
        let original = &self.world.pods[pod];
        let apply = |count: &mut u64| *count = count.saturating_add_signed(change);
        apply(&mut self.ready_in_group[original.group]);
        self.world
            .budgets_among(self.budgets_of(pod), pod)
            .for_each(|pdb| apply(&mut self.healthy[pdb]));
        match original.turn {
            Some(turn) if is_ready => drop(self.unready_turns.remove(&turn)),
            turn => self.unready_turns.extend(turn),
        }
    }

    /// Whether it has been replaced by a pod that its budget does not select.
    pub fn has_left_budget(&self, pod: PodId) -> bool {
        self.world.pods[pod].leaves_budget && self.scheduler.is_replaced(pod)
    }

    pub fn budgets_of(&self, pod: PodId) -> Budgets {
        if self.has_left_budget(pod) { Budgets::None } else { self.world.pods[pod].budgets }
    }

    pub fn allowance(&self, pdb: BudgetId) -> u64 {
        self.world.budget_states[pdb].allowance(self.healthy[pdb], &self.was_drained)
    }

    /// It may be too low, since only the first sorts of pod are looked at.
    fn lowest_priority_with_allowance(&self) -> i32 {
        const MOST_SORTS: usize = 100;
        let is_used_up = |budgets| matches!(budgets, Budgets::One(pdb) if self.allowance(pdb) == 0);
        let mut sorts = self.world.priorities_and_budgets().iter().enumerate();
        let first =
            sorts.find(|&(index, &(_, budgets))| index == MOST_SORTS || !is_used_up(budgets));
        first.map_or(i32::MAX, |(_, &(priority, _))| priority)
    }

    /// Finds room by preemption, and returns the node and the pods to remove from it.
    pub fn preemption_for(&mut self, pod: PodId, origin: NodeId) -> Option<(NodeId, Vec<PodId>)> {
        let used_up_below = self.lowest_priority_with_allowance();
        let Self { world, healthy, was_drained, .. } = self;
        let allowance = |pdb: BudgetId| BudgetAllowance {
            budget: pdb,
            disruptions: world.budget_states[pdb].allowance(healthy[pdb], was_drained),
        };
        self.scheduler
            .find_preemption(
                pod,
                origin,
                |victim, budgets| world.budgets_among(budgets, victim).map(allowance),
                used_up_below,
            )
            .map(|found| (found.node, found.victims))
    }
}
