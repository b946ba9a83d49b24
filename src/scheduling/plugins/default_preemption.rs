//! DefaultPreemption: makes room for a pod that fits nowhere by removing pods of lower priority.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::node_resources_fit;
use crate::scheduling::framework::SAMPLE_SIZE;
use crate::scheduling::node_state::Occupant;
use crate::scheduling::plan::DemandId;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, PodId, Scheduler};

pub struct Preemption {
    pub node: NodeId,
    pub victims: Vec<PodId>,
    cost: Cost,
}

/// The PodDisruptionBudgets that select a pod. The caller numbers them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budgets {
    None,
    One(usize),
    /// They are looked up when needed: N budgets on N pods would take quadratic memory.
    Several,
}

/// How many more disruptions one PodDisruptionBudget allows.
pub struct BudgetAllowance {
    pub budget: usize,
    pub disruptions: u64,
}

/// kube-scheduler compares these fields in this order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Cost {
    budgets_broken: usize,
    highest_priority: i32,
    /// Priorities are shifted to start at zero, so that one more victim never lowers the sum.
    priority_sum: i64,
    victims: usize,
}

impl Cost {
    const NOTHING: Self =
        Self { budgets_broken: 0, highest_priority: i32::MIN, priority_sum: 0, victims: 0 };

    fn with_victim(self, priority: i32, breaks_budget: bool) -> Self {
        Self {
            budgets_broken: self.budgets_broken + usize::from(breaks_budget),
            highest_priority: self.highest_priority.max(priority),
            priority_sum: self.priority_sum + i64::from(priority) - i64::from(i32::MIN),
            victims: self.victims + 1,
        }
    }
}

/// A pod that may become a victim.
struct PossibleVictim {
    pod: PodId,
    priority: i32,
    demand: DemandId,
    breaks_budget: bool,
}

struct Search<N> {
    /// Those that are left.
    nodes: N,
    used_up_below: i32,
    /// How many nodes so far had a pod of lower priority.
    sampled: usize,
    best: Option<Preemption>,
}

impl<N> Search<N> {
    fn is_beaten_by(&self, cost: Cost) -> bool {
        self.best.as_ref().is_none_or(|best| cost < best.cost)
    }
}

impl Scheduler<'_> {
    /// Chooses a node and the victims on it, but leaves every pod where it was.
    ///
    /// `allowances` gives those of a pod's budgets. The scheduler tries to spare a pod whose budget
    /// is used up, but preempts it if it has to. The caller knows that this holds for every pod with
    /// a priority below `used_up_below`.
    pub fn find_preemption<I: Iterator<Item = BudgetAllowance>>(
        &mut self,
        pod: PodId,
        origin: NodeId,
        allowances: impl Fn(PodId, Budgets) -> I,
        used_up_below: i32,
    ) -> Option<Preemption> {
        let priority = self.priority(pod);
        if !self.plan(pod).pod.spec.may_preempt || priority <= self.lowest_priority {
            return None;
        }
        let mut search =
            Search { nodes: self.search_order(pod, origin), used_up_below, sampled: 0, best: None };
        while let Some(node) = self.next_promising_node(pod, &mut search, &allowances) {
            let option = self.victims_on(node, pod, &allowances);
            search.best = option.filter(|option| search.is_beaten_by(option.cost)).or(search.best);
        }
        search.best
    }

    /// Choosing victims is slow, so this passes over the nodes where they cannot beat the best.
    fn next_promising_node<I: Iterator<Item = BudgetAllowance>>(
        &self,
        pod: PodId,
        search: &mut Search<impl Iterator<Item = NodeId>>,
        allowances: &impl Fn(PodId, Budgets) -> I,
    ) -> Option<NodeId> {
        let (filters, plan, priority) = (self.pre_filter(pod), self.plan(pod), self.priority(pod));
        let mut spreads = plan.required_spread.iter().map(|spread| &self.tallies[spread.tally]);
        let can_mend_spread =
            spreads.any(|tally| tally.lowest_priority.is_some_and(|lowest| lowest < priority));
        let can_mend = |rejection: Rejection| match rejection {
            Rejection::PodTopologySpread => can_mend_spread,
            _ => rejection.is_caused_by_pods(),
        };
        let sole_victim = |priority, breaks| Cost::NOTHING.with_victim(priority, breaks);
        let least_cost = if search.used_up_below < priority {
            sole_victim(search.used_up_below.max(self.lowest_priority), false)
        } else {
            sole_victim(self.lowest_priority, true)
        };
        while let Some(node) = search.nodes.next() {
            let state = &self.nodes[node];
            let Some(lowest) = state.lowest_priority.filter(|&lowest| lowest < priority) else {
                continue;
            };
            search.sampled += 1;
            let has_enough = search.best.is_some() && search.sampled > SAMPLE_SIZE;
            if has_enough || !search.is_beaten_by(least_cost) {
                break;
            }
            // No choice of victims costs less than its cheapest victim alone.
            let could_win = |priority| search.is_beaten_by(sole_victim(priority, false));
            let is_cheaper = |(other, &Occupant { priority, budgets, .. })| {
                let breaks = priority < search.used_up_below
                    || allowances(other, budgets).any(|allowance| allowance.disruptions == 0);
                search.is_beaten_by(sole_victim(priority, breaks))
            };
            let lower = state.occupants_below(priority);
            if could_win(lowest)
                && filters.run_without_resources(node).err().is_none_or(can_mend)
                && lower.take_while(|(_, other)| could_win(other.priority)).any(is_cheaper)
            {
                return Some(node);
            }
        }
        None
    }

    fn priority(&self, pod: PodId) -> i32 {
        self.plan(pod).pod.spec.priority
    }

    /// Removes all pods of lower priority, then puts back each one that still lets `pod` fit.
    fn victims_on<I: Iterator<Item = BudgetAllowance>>(
        &mut self,
        node: NodeId,
        pod: PodId,
        allowances: &impl Fn(PodId, Budgets) -> I,
    ) -> Option<Preemption> {
        let lower = self.nodes[node].occupants_below(self.priority(pod));
        let mut lower: Vec<_> = lower.map(|(other, &occupant)| (other, occupant)).collect();
        lower.sort_by_key(|(_, occupant)| Reverse(occupant.priority));
        let mut spent: HashMap<usize, u64> = HashMap::default();
        let mut overdraws = |BudgetAllowance { budget, disruptions }| {
            *spent.entry(budget).and_modify(|pods| *pods += 1).or_insert(1) > disruptions
        };
        // `max`, unlike `any`, draws on every budget of the pod.
        let mut reprieve_order: Vec<_> = lower
            .into_iter()
            .map(|(pod, Occupant { priority, demand, budgets, .. })| {
                let breaks_budget =
                    allowances(pod, budgets).map(&mut overdraws).max() == Some(true);
                PossibleVictim { pod, priority, demand, breaks_budget }
            })
            .collect();
        reprieve_order.sort_by_key(|other| !other.breaks_budget);

        // Where only room is lacking, sums are enough, and much faster than moving pods.
        let lacks_only_room = self.plan(pod).affinity.is_empty()
            && self.pre_filter(pod).run_without_resources(node).is_ok();
        let set_present = |scheduler: &mut Self, other: &PossibleVictim, is_present: bool| {
            if lacks_only_room {
                scheduler.reserve(other.demand, node, if is_present { 1 } else { -1 });
            } else {
                scheduler.assign(other.pod, is_present.then_some(node));
            }
        };
        let fits = |scheduler: &Self| {
            node_resources_fit::filter(scheduler.plan(pod), &scheduler.nodes[node]).is_ok()
                && (lacks_only_room || scheduler.pre_filter(pod).run(node).is_ok())
        };
        reprieve_order.iter().for_each(|other| set_present(self, other, false));
        let fits_at_all = fits(self);
        let mut victims = Vec::new();
        for other in &reprieve_order {
            set_present(self, other, true);
            if fits_at_all && !fits(self) {
                set_present(self, other, false);
                victims.push(other);
            }
        }
        victims.iter().for_each(|victim| set_present(self, victim, true));
        let add = |cost: Cost, victim: &&PossibleVictim| {
            cost.with_victim(victim.priority, victim.breaks_budget)
        };
        fits_at_all.then(|| Preemption {
            node,
            cost: victims.iter().fold(Cost::NOTHING, add),
            victims: victims.iter().map(|victim| victim.pod).collect(),
        })
    }
}
