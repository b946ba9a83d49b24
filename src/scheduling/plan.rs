//! Turns each pod's spec into a plan, and numbers the classes, topologies and tallies that the
//! plans share.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::NodeRules;
use super::devices::Devices;
use super::eligibility::{Eligibility, EligibilityId};
use super::tally::{Tally, TallyId, Topology, TopologyId};
use super::volumes::Volumes;
use crate::inventory::{Inventory, SelectorIndex};
use crate::model::{
    HOSTNAME_LABEL, Labels, ObjectId, PodAffinityTerm, Selector, SpreadConstraint,
    TEMPLATE_HASH_LABEL, WeightedPodTerm, Workload, ZONE_LABEL,
};

pub type PlanId = usize;
pub type ClassId = usize;
/// Numbers the distinct pairs of a class and requests.
pub type DemandId = usize;
/// An index into `Scheduler::resources`, and into each node's `room`.
pub type ResourceId = usize;
/// The amounts are in thousandths.
pub type IndexedRequests = Arc<[(ResourceId, i64)]>;

// These resources always have the same numbers.
pub const CPU: ResourceId = 0;
pub const MEMORY: ResourceId = 1;
const PODS: ResourceId = 2;

/// The cpu and memory requests that NodeResourcesFit scores with when a pod has none. They are in
/// thousandths.
const ASSUMED_REQUESTS: [i64; 2] = [100, 200 * 1024 * 1024 * 1000];

/// One pod's spec, prepared for scheduling.
pub struct Plan<'a> {
    pub pod: &'a Workload,
    /// Pods of one class have the same `NodeRules`.
    pub class: ClassId,
    pub requests: IndexedRequests,
    pub demand: DemandId,
    pub volumes: Option<Box<Volumes<'a>>>,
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

impl Plan<'_> {
    pub fn request(&self, resource: ResourceId) -> Option<i64> {
        self.requests
            .iter()
            .find(|(requested, _)| *requested == resource)
            .map(|&(_, amount)| amount)
    }

    pub fn assumed_requests(&self) -> [i64; 2] {
        [CPU, MEMORY].map(|resource| self.request(resource).unwrap_or(ASSUMED_REQUESTS[resource]))
    }
}

/// One topology spread constraint.
pub struct Spread {
    pub tally: TallyId,
    pub topology: TopologyId,
    pub eligibility: EligibilityId,
    pub max_skew: i64,
    pub min_domains: usize,
    /// Whether it is one of kube-scheduler's default constraints. Those do not penalize a node that
    /// lacks the label.
    pub is_default: bool,
}

/// The pods that one term or constraint selects.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Query {
    selector: Selector,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum PodSet {
    Nothing,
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
    pub devices: Arc<Devices<'a>>,
    pub classes: Numbering<NodeRules<'a>>,
    pub resources: Numbering<&'a str>,
    pub eligibilities: Numbering<Eligibility>,
    pub demands: Numbering<(ClassId, IndexedRequests)>,
    topologies: Numbering<&'a str>,
    sets: Numbering<(PodSet, TopologyId, Option<EligibilityId>)>,
}

impl<'a> Planner<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self {
            inventory,
            devices: Devices::of(inventory).into(),
            classes: Numbering::new([]),
            resources: Numbering::new(["cpu", "memory", "pods"]),
            eligibilities: Numbering::new([]),
            demands: Numbering::new([]),
            topologies: Numbering::new([]),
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

    pub fn tallies(&self, plans: &[Plan]) -> Vec<Tally> {
        let tally = |&(_, topology, eligibility): &(PodSet, _, _)| Tally {
            topology,
            eligibility,
            ..Tally::default()
        };
        let mut tallies: Vec<Tally> = self.sets.values.iter().map(tally).collect();
        for plan in plans {
            for &id in &plan.member_of {
                let lowest = tallies[id].lowest_priority.get_or_insert(i32::MAX);
                *lowest = plan.pod.spec.priority.min(*lowest);
            }
        }
        tallies
    }

    /// The tallies whose members depend on `pod-template-hash`, which a release changes.
    pub fn tallies_by_hash(&self) -> HashMap<TallyId, Vec<Query>> {
        let reads_hash = |query: &Query| query.selector.reads(TEMPLATE_HASH_LABEL);
        let sets = self.sets.values.iter().enumerate();
        let by_hash = sets.filter_map(|(tally, (set, ..))| match set {
            PodSet::Matching(queries) if queries.iter().any(reads_hash) => {
                Some((tally, queries.clone()))
            }
            _ => None,
        });
        by_hash.collect()
    }

    fn plan(&mut self, pod: &'a Workload) -> Plan<'a> {
        let (spec, affinity) = (&pod.spec, pod.spec.affinity());
        let class = self.classes.number(NodeRules::of(spec));
        let requests = self.devices.requests(pod).filter(|&(_, amount)| amount > 0);
        let requests = requests.map(|(name, amount)| (self.resources.number(name), amount));
        let requests = std::iter::once((PODS, 1000)).chain(requests).collect();
        let demand = self.demands.number((class, requests));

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

        let preferred_spread = if spec.spread.is_empty() {
            self.default_spreads(pod, class)
        } else {
            self.spreads(pod, class, false)
        };
        Plan {
            pod,
            class,
            demand,
            requests: Arc::clone(&self.demands.values[demand].1),
            volumes: Volumes::of(pod, self.inventory),
            member_of: Vec::new(),
            affinity: required,
            anti_affinity,
            preferences,
            attractions,
            required_spread: self.spreads(pod, class, true),
            preferred_spread,
        }
    }

    fn tally(&mut self, set: PodSet, topology_key: &'a str) -> TallyId {
        let topology = self.topologies.number(topology_key);
        self.sets.number((set, topology, None))
    }

    fn term_tally(&mut self, term: &'a PodAffinityTerm, holder: &Workload) -> Option<TallyId> {
        Some(self.tally(PodSet::Matching(vec![Query::of(term, holder)?]), &term.topology_key))
    }

    fn spreads(&mut self, pod: &'a Workload, class: ClassId, is_required: bool) -> Vec<Spread> {
        let constraints =
            pod.spec.spread.iter().filter(|constraint| constraint.is_required() == is_required);
        let topologies: Vec<_> = constraints
            .clone()
            .map(|constraint| self.topologies.number(&constraint.topology_key))
            .collect();
        let tolerates_cordon = NodeRules::of(&pod.spec).tolerates_cordon();
        let spread = |(constraint, &topology): (&SpreadConstraint, _)| {
            let eligibility = self.eligibilities.number(Eligibility {
                class,
                topology,
                needed_topologies: topologies.clone(),
                honors_node_affinity: constraint.honors_node_affinity(),
                honors_taints: constraint.honors_taints(),
                excludes_cordoned: constraint.honors_taints() && !tolerates_cordon,
            });
            // An empty selector usually matches every pod. In a spread constraint it counts none.
            let selector =
                constraint.selector(pod.pod_labels()).filter(|selector| !selector.is_empty());
            let set = selector.map_or(PodSet::Nothing, |selector| {
                let namespaces = vec![pod.meta.id.namespace.clone()];
                PodSet::Matching(vec![Query { selector, namespaces, namespace_selector: None }])
            });
            Spread {
                tally: self.sets.number((set, topology, Some(eligibility))),
                topology,
                eligibility,
                max_skew: constraint.max_skew.into(),
                min_domains: constraint.min_domains.unwrap_or(1) as usize,
                is_default: false,
            }
        };
        constraints.zip(&topologies).map(spread).collect()
    }

    /// kube-scheduler spreads the pods of ReplicaSets, StatefulSets and ReplicationControllers.
    fn default_spreads(&mut self, pod: &Workload, class: ClassId) -> Vec<Spread> {
        let is_spread = |creator: &ObjectId| {
            creator.kind.has_replicas() && creator.kind.declaration().is_none()
        };
        let Some(creator) = pod.meta.creator().filter(is_spread) else { return Vec::new() };
        let spreads = [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(|(label, max_skew)| {
            let topology = self.topologies.number(label);
            let eligibility = self.eligibilities.number(Eligibility {
                class,
                topology,
                needed_topologies: Vec::new(),
                honors_node_affinity: true,
                honors_taints: false,
                excludes_cordoned: false,
            });
            let tally =
                self.sets.number((PodSet::Siblings(creator.clone()), topology, Some(eligibility)));
            Spread { tally, topology, eligibility, max_skew, min_domains: 1, is_default: true }
        });
        spreads.into()
    }

    /// Adds to each plan's `member_of` the tallies whose sets hold the pod.
    fn enrol(&self, plans: &mut [Plan]) {
        let mut by_namespace: HashMap<&str, SelectorIndex<(TallyId, &[Query])>> =
            HashMap::default();
        let mut anywhere = SelectorIndex::default();
        let mut by_creator: HashMap<&ObjectId, Vec<TallyId>> = HashMap::default();
        for (tally, (set, ..)) in self.sets.values.iter().enumerate() {
            match set {
                PodSet::Nothing => {}
                PodSet::Siblings(creator) => by_creator.entry(creator).or_default().push(tally),
                PodSet::Matching(queries) if queries[0].namespace_selector.is_some() => {
                    anywhere.insert(&queries[0].selector, &(tally, queries.as_slice()));
                }
                PodSet::Matching(queries) => {
                    for namespace in &queries[0].namespaces {
                        let index = by_namespace.entry(namespace).or_default();
                        index.insert(&queries[0].selector, &(tally, queries.as_slice()));
                    }
                }
            }
        }
        for plan in plans {
            let pod = plan.pod;
            let indexes = by_namespace.get(&*pod.meta.id.namespace).into_iter().chain([&anywhere]);
            let candidates = indexes.flat_map(|index| index.candidates(pod.pod_labels()));
            let matched = candidates.filter(|(_, queries)| {
                queries
                    .iter()
                    .all(|query| query.matches(&pod.meta.id, pod.pod_labels(), self.inventory))
            });
            let as_sibling = pod.meta.creator().and_then(|creator| by_creator.get(&creator));
            plan.member_of
                .extend(matched.map(|(tally, _)| tally).chain(as_sibling.into_iter().flatten()));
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

    pub fn matches(&self, pod: &ObjectId, labels: &Labels, inventory: &Inventory) -> bool {
        let namespace = &pod.namespace;
        let selects_namespace = |selector| inventory.selects_namespace(selector, namespace);
        self.selector.matches(labels)
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}
