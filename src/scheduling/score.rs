//! Ranks the nodes that fit, with the default profile's plugins and weights.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::plan::{CPU, MEMORY, Plan};
use super::spread::Eligibility;
use super::{NodeId, PodId, Scheduler};

const FULL: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;
const SPREAD_WEIGHT: i64 = 2;

impl Scheduler<'_> {
    /// The first of the best.
    pub(super) fn best(&self, pod: PodId, nodes: &[NodeId]) -> Option<NodeId> {
        let plan = &self.plans[pod];
        let requests = plan.assumed_requests();
        let declared = [CPU, MEMORY].map(|resource| plan.request(resource));
        let mut totals: Vec<i64> =
            nodes.iter().map(|&node| self.room_score(node, requests, declared)).collect();
        let mut add = |weight: i64, scores: Vec<i64>| {
            totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
        };
        let fits = || nodes.iter().map(|&node| self.fit(plan.class, node));
        add(-TAINT_WEIGHT, relative_to_highest(fits().map(|fit| fit.aversion.into()).collect()));
        add(
            NODE_AFFINITY_WEIGHT,
            relative_to_highest(fits().map(|fit| fit.preference.into()).collect()),
        );
        add(POD_AFFINITY_WEIGHT, self.pod_affinity_scores(plan, nodes));
        add(SPREAD_WEIGHT, self.spread_scores(plan, nodes));
        nodes.iter().zip(totals).min_by_key(|&(_, total)| Reverse(total)).map(|(&node, _)| node)
    }

    /// Free room, plus how evenly cpu and memory would be used.
    fn room_score(&self, node: NodeId, assumed: [i64; 2], declared: [Option<i64>; 2]) -> i64 {
        let state = &self.nodes[node];
        let share = |resource: usize, used: i64, request: i64| {
            (used.saturating_add(request) as f64 / state.room[resource].allocatable.max(1) as f64)
                .min(1.0)
        };
        let [cpu, memory] =
            [CPU, MEMORY].map(|own| share(own, state.assumed_use[own], assumed[own]));
        let free = 1.0 - (cpu + memory) / 2.0;
        let [cpu, memory] =
            [CPU, MEMORY].map(|own| share(own, state.room[own].used, declared[own].unwrap_or(0)));
        let balance = if declared == [None; 2] { 0.0 } else { 1.0 - (cpu - memory).abs() / 2.0 };
        (free * FULL as f64) as i64 + (balance * FULL as f64) as i64
    }

    /// The pod's own preferences, and those that pods already placed have about it.
    fn pod_affinity_scores(&self, plan: &Plan, nodes: &[NodeId]) -> Vec<i64> {
        let own =
            plan.preferences.iter().map(|&(id, weight)| (id, &self.tallies[id].members, weight));
        let theirs = plan.member_of.iter().map(|&id| (id, &self.tallies[id].attraction, 1));
        let mut sums = vec![0; nodes.len()];
        for (id, counts, weight) in own.chain(theirs).filter(|(_, counts, _)| !counts.is_empty()) {
            for (sum, &node) in sums.iter_mut().zip(nodes) {
                *sum += weight * counts.get(self.domain(&self.tallies[id], node));
            }
        }
        let lowest = sums.iter().copied().min().unwrap_or(0);
        relative_to_highest(sums.into_iter().map(|sum| sum - lowest).collect())
    }

    fn spread_scores(&self, plan: &Plan, nodes: &[NodeId]) -> Vec<i64> {
        // None for a node that lacks a label which the pod asks to be spread over.
        let mut crowding = vec![Some(0.0); nodes.len()];
        for spread in &plan.preferred_spread {
            let counts =
                self.pods_by_domain(spread, &Eligibility::of(spread, &plan.preferred_spread, plan));
            let domains = nodes.iter().map(|&node| self.topologies[spread.topology].domain(node));
            let weight = (domains.clone().collect::<HashSet<_>>().len() as f64 + 2.0).ln();
            for (crowding, domain) in crowding.iter_mut().zip(domains) {
                let added = counts.get(domain) as f64 * weight + (spread.max_skew - 1) as f64;
                *crowding = match domain {
                    Some(_) => crowding.map(|sum| sum + added),
                    None => crowding.filter(|_| spread.is_default),
                };
            }
        }
        let rounded = || crowding.iter().map(|sum| sum.map(|sum: f64| sum.round() as i64));
        let (least, most) = (rounded().flatten().min(), rounded().flatten().max());
        let score = |sum: Option<i64>| match (sum, least, most) {
            (Some(sum), Some(least), Some(most @ 1..)) => FULL * (most + least - sum) / most,
            (Some(_), ..) => FULL,
            (None, ..) => 0,
        };
        rounded().map(score).collect()
    }
}

fn relative_to_highest(mut values: Vec<i64>) -> Vec<i64> {
    if let Some(highest @ 1..) = values.iter().copied().max() {
        values.iter_mut().for_each(|value| *value = FULL * *value / highest);
    }
    values
}
