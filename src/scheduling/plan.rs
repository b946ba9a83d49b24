//! Turns each pod's spec into a plan, and numbers the classes, topologies and tallies that the
//! plans share.

use std::hash::Hash;

use foldhash::HashMap;

use super::NodeRules;
use super::tally::{BY_NODE, Tally, TallyId, Topology, TopologyId};
use crate::inventory::{Inventory, SelectorIndex};
use crate::model::{
    HOSTNAME_LABEL, Kind, Meta, NodeSelector, ObjectId, PodAffinityTerm, Selector,
    SpreadConstraint, WeightedPodTerm, Workload, ZONE_LABEL,
};

pub type ClassId = usize;
/// An index into `Scheduler::resources`, and into each node's `room`.
pub type ResourceId = usize;

// These resources always have the same numbers.
pub const CPU: ResourceId = 0;
pub const MEMORY: ResourceId = 1;
const PODS: ResourceId = 2;

/// One pod's spec, prepared for scheduling.
pub struct Plan<'a> {
    pub pod: &'a Workload,
    /// Pods of one class have the same `NodeRules`.
    pub class: ClassId,
    /// The amounts are in thousandths.
    pub requests: Vec<(ResourceId, i64)>,
    pub volume_affinities: Vec<&'a NodeSelector>,
    /// The tallies that count this pod as a member.
    pub member_of: Vec<TallyId>,
    /// The required pod affinity terms. None stands for a term that no pod can match.
    pub affinity: Vec<Option<TallyId>>,
    /// The required pod anti-affinity terms.
    pub anti_affinity: Vec<TallyId>,
    /// The preferred terms with their weights. The weight is negative for anti-affinity.
    pub preferences: Vec<(TallyId, i64)>,
    /// The terms and weights by which this pod, once bound, changes other pods' node scores.
    pub attractions: Vec<(TallyId, i64)>,
    pub required_spread: Vec<Spread>,
    pub preferred_spread: Vec<Spread>,
}

/// One topology spread constraint.
pub struct Spread {
    /// Counts the selected pods by node, because only those on eligible nodes count. None if the
    /// selector can match no pod.
    pub tally: Option<TallyId>,
    pub topology: TopologyId,
    pub max_skew: i64,
    pub min_domains: usize,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
    /// Whether it is one of kube-scheduler's default constraints. Those do not penalize a node that
    /// lacks the label.
    pub is_default: bool,
}

/// The pods that one term or constraint selects.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Query {
    selector: Selector,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum PodSet {
    /// Pods that match all of these.
    Matching(Vec<Query>),
    /// The pods of one controller.
    Siblings(ObjectId),
}

/// Numbers distinct values in the order in which they are first seen.
pub struct Numbering<T> {
    numbers: HashMap<T, usize>,
    pub values: Vec<T>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new(first: impl IntoIterator<Item = T>) -> Self {
        let mut numbering = Self { numbers: HashMap::default(), values: Vec::new() };
        for value in first {
            numbering.number(value);
        }
        numbering
    }

    fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

pub struct Planner<'a> {
    inventory: &'a Inventory,
    pub classes: Numbering<NodeRules<'a>>,
    pub resources: Numbering<&'a str>,
    topologies: Numbering<Option<&'a str>>,
    sets: Numbering<(PodSet, TopologyId)>,
}

impl<'a> Planner<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            classes: Numbering::new([]),
            resources: Numbering::new(["cpu", "memory", "pods"]),
            topologies: Numbering::new([None]),
            sets: Numbering::new([]),
        }
    }

    pub fn plans(&mut self, pods: &[&'a Workload]) -> Vec<Plan<'a>> {
        let mut plans: Vec<Plan> = pods.iter().map(|pod| self.plan(pod)).collect();
        self.enrol(&mut plans);
        plans
    }

    pub fn topologies(&self) -> Vec<Topology> {
        self.topologies.values.iter().copied().map(Topology::new).collect()
    }

    pub fn tallies(&self) -> Vec<Tally> {
        self.sets
            .values
            .iter()
            .map(|&(_, topology)| Tally { topology, ..Tally::default() })
            .collect()
    }

    fn plan(&mut self, pod: &'a Workload) -> Plan<'a> {
        let (spec, affinity) = (&pod.spec, pod.spec.affinity());
        let requests = spec.requests.iter().filter(|(_, amount)| amount.0 > 0);
        let requests = requests.map(|(name, amount)| (self.resources.number(name), amount.0));
        let requests = std::iter::once((PODS, 1000)).chain(requests).collect();
        let volume = |claim| {
            let claim = ObjectId::new(Kind::CLAIM, &pod.meta.id.namespace, claim);
            self.inventory.bound_volume(&claim)?.node_affinity()
        };
        let volume_affinities = spec.claims().filter_map(volume).collect();

        let mut weigh_all = |terms: &'a [WeightedPodTerm], sign: i64| -> Vec<(TallyId, i64)> {
            let weigh = |weighted: &'a WeightedPodTerm| {
                Some((self.term_tally(&weighted.term, pod)?, sign * i64::from(weighted.weight)))
            };
            terms.iter().filter_map(weigh).collect()
        };
        let preferences =
            [weigh_all(&affinity.pod.preferred, 1), weigh_all(&affinity.anti.preferred, -1)]
                .concat();
        // A required affinity term also attracts the pods that it selects, with weight 1.
        let hard = affinity.pod.required.iter().filter_map(|term| self.term_tally(term, pod));
        let attractions = hard.map(|tally| (tally, 1)).chain(preferences.iter().copied()).collect();

        // A partner has to match all the required terms. Matching only some of them counts for
        // none.
        let all_terms: Option<Vec<Query>> =
            affinity.pod.required.iter().map(|term| Query::of(term, pod)).collect();
        let required =
            affinity.pod.required.iter().map(|term| {
                Some(self.tally(PodSet::Matching(all_terms.clone()?), &term.topology_key))
            });
        let required = required.collect();
        let anti_affinity =
            affinity.anti.required.iter().filter_map(|term| self.term_tally(term, pod)).collect();

        let mut spreads = |is_required: bool| -> Vec<Spread> {
            let constraints =
                spec.spread.iter().filter(|constraint| constraint.is_required() == is_required);
            constraints.map(|constraint| self.spread(constraint, pod)).collect()
        };
        let (required_spread, mut preferred_spread) = (spreads(true), spreads(false));
        let siblings = (pod
            .meta
            .creator()
            .filter(|creator| creator.kind.has_replicas() && creator.kind.declaration().is_none()))
        .map(|creator| self.sets.number((PodSet::Siblings(creator), BY_NODE)));
        if spec.spread.is_empty() && siblings.is_some() {
            preferred_spread = self.default_spreads(siblings);
        }
        Plan {
            pod,
            class: self.classes.number(NodeRules::of(spec)),
            requests,
            volume_affinities,
            member_of: siblings.into_iter().collect(),
            affinity: required,
            anti_affinity,
            preferences,
            attractions,
            required_spread,
            preferred_spread,
        }
    }

    fn tally(&mut self, set: PodSet, topology_key: &'a str) -> TallyId {
        let topology = self.topologies.number(Some(topology_key));
        self.sets.number((set, topology))
    }

    fn term_tally(&mut self, term: &'a PodAffinityTerm, holder: &Workload) -> Option<TallyId> {
        Some(self.tally(PodSet::Matching(vec![Query::of(term, holder)?]), &term.topology_key))
    }

    fn spread(&mut self, constraint: &'a SpreadConstraint, holder: &Workload) -> Spread {
        // An empty selector usually matches every pod. In a spread constraint it counts none.
        let selector =
            constraint.selector(holder.pod_labels()).filter(|selector| !selector.is_empty());
        let tally = selector.map(|selector| {
            let namespaces = vec![holder.meta.id.namespace.clone()];
            let query = Query { selector, namespaces, namespace_selector: None };
            self.sets.number((PodSet::Matching(vec![query]), BY_NODE))
        });
        Spread {
            tally,
            topology: self.topologies.number(Some(&constraint.topology_key)),
            max_skew: constraint.max_skew.into(),
            min_domains: constraint.min_domains.unwrap_or(1) as usize,
            honors_node_affinity: constraint.honors_node_affinity(),
            honors_taints: constraint.honors_taints(),
            is_default: false,
        }
    }

    fn default_spreads(&mut self, siblings: Option<TallyId>) -> Vec<Spread> {
        let spreads = [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(|(label, max_skew)| Spread {
            tally: siblings,
            topology: self.topologies.number(Some(label)),
            max_skew,
            min_domains: 1,
            honors_node_affinity: true,
            honors_taints: false,
            is_default: true,
        });
        spreads.into()
    }

    /// Adds to each plan's `member_of` the tallies whose selectors match the pod.
    fn enrol(&self, plans: &mut [Plan]) {
        let mut by_namespace: HashMap<&str, SelectorIndex<(TallyId, &[Query])>> =
            HashMap::default();
        let mut anywhere = SelectorIndex::default();
        for (tally, (set, _)) in self.sets.values.iter().enumerate() {
            let PodSet::Matching(queries) = set else { continue };
            let (first, entry) = (&queries[0], (tally, queries.as_slice()));
            if first.namespace_selector.is_some() {
                anywhere.insert(&first.selector, &entry);
            } else {
                for namespace in &first.namespaces {
                    by_namespace.entry(namespace).or_default().insert(&first.selector, &entry);
                }
            }
        }
        for plan in plans {
            let pod = plan.pod;
            let indexes = by_namespace.get(&*pod.meta.id.namespace).into_iter().chain([&anywhere]);
            let candidates = indexes.flat_map(|index| index.candidates(pod.pod_labels()));
            let matched = candidates.filter(|(_, queries)| {
                queries.iter().all(|query| query.matches(pod, self.inventory))
            });
            plan.member_of.extend(matched.map(|&(tally, _)| tally));
        }
    }
}

impl Query {
    fn of(term: &PodAffinityTerm, holder: &Workload) -> Option<Self> {
        let mut namespaces = term.namespaces.clone();
        namespaces.sort();
        namespaces.dedup();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(holder.meta.id.namespace.clone());
        }
        let selector = term.selector(holder.pod_labels())?;
        Some(Self { selector, namespaces, namespace_selector: term.namespace_selector.clone() })
    }

    fn matches(&self, pod: &Workload, inventory: &Inventory) -> bool {
        let namespace = &pod.meta.id.namespace;
        let selects_namespace = |selector: &Selector| match inventory.namespace_labels(namespace) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&Meta::implied_namespace_labels(namespace)),
        };
        self.selector.matches(pod.pod_labels())
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}
