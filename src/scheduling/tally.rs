//! Topology domains, and running counts of pods in each.

use foldhash::HashMap;

use super::NodeId;
use super::eligibility::EligibilityId;
use crate::model::Node;

pub type Domain = u32;
pub type TopologyId = usize;
pub type TallyId = usize;

/// Which domain each node is in, for one `topologyKey`.
#[derive(Clone)]
pub struct Topology {
    label: String,
    values: HashMap<String, Domain>,
    domains: Vec<Option<Domain>>,
}

impl Topology {
    pub fn new(label: &str) -> Self {
        Self { label: label.to_owned(), values: HashMap::default(), domains: Vec::new() }
    }

    pub fn place(&mut self, id: NodeId, node: &Node) {
        let domain = node.meta.labels.get(&self.label).map(|value| {
            let next = self.values.len() as Domain;
            *self.values.entry(value.clone()).or_insert(next)
        });
        self.domains.resize(self.domains.len().max(id + 1), None);
        self.domains[id] = domain;
    }

    pub fn domain(&self, node: NodeId) -> Option<Domain> {
        self.domains[node]
    }
}

/// Enough for a region's zones.
const INLINE_DOMAINS: usize = 6;

/// A number for each domain. Its length is the number of domains whose number is not zero.
#[derive(Clone, Default)]
pub struct Counts {
    /// Filters look up a zone for every node that they try, and hashing would be most of their time.
    first: [i64; INLINE_DOMAINS],
    others: HashMap<Domain, i64>,
}

impl Counts {
    pub fn get(&self, domain: Option<Domain>) -> i64 {
        let Some(domain) = domain else { return 0 };
        self.first.get(domain as usize).or_else(|| self.others.get(&domain)).copied().unwrap_or(0)
    }

    pub fn add(&mut self, domain: Option<Domain>, amount: i64) {
        let Some(domain) = domain else { return };
        if let Some(count) = self.first.get_mut(domain as usize) {
            *count += amount;
            return;
        }
        let count = self.others.entry(domain).or_default();
        *count += amount;
        if *count == 0 {
            self.others.remove(&domain);
        }
    }

    pub fn len(&self) -> usize {
        self.first.iter().filter(|&&count| count != 0).count() + self.others.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The lowest number that is not zero.
    pub fn lowest(&self) -> Option<i64> {
        self.first.iter().chain(self.others.values()).copied().filter(|&count| count != 0).min()
    }
}

/// Counts by domain, for one set of pods and one topology. All terms that name the same set and
/// topology share it.
#[derive(Clone, Default)]
pub struct Tally {
    pub topology: TopologyId,
    /// For a spread constraint: the nodes whose pods count.
    pub eligibility: Option<EligibilityId>,
    /// Of all pods that are in the set, on a node or not.
    pub lowest_priority: Option<i32>,
    /// The pods that are in the set.
    pub members: Counts,
    /// The pods that have a required anti-affinity to the set.
    pub repellers: Counts,
    /// The summed weights of the bound pods' terms that select the set. Anti-affinity is negative.
    pub attraction: Counts,
}

impl Tally {
    pub fn is_for_spread(&self) -> bool {
        self.eligibility.is_some()
    }
}
