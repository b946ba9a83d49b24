//! Which pod is on which node, and the sums that follow from it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::plan::{CPU, ClassId, MEMORY, Plan, Planner, ResourceId};
use super::plugins::pod_topology_spread::Eligibility;
use super::tally::{BY_NODE, Counts, Domain, Tally, TallyId, Topology};
use super::{NodeId, NodeRules, PodId};
use crate::inventory::Inventory;
use crate::model::{HOSTNAME_LABEL, Node, Workload};

/// The cpu and memory requests that NodeResourcesFit scores with when a pod has none. They are in
/// thousandths.
const ASSUMED_REQUESTS: [i64; 2] = [100, 200 * 1024 * 1024 * 1000];

pub struct Scheduler<'a> {
    pub(super) nodes: Vec<NodeState>,
    /// How many of `nodes` exist in the cluster. They come first, and the rest are from `add_copy`.
    pub(super) real_nodes: usize,
    pub(super) cordoned: BTreeSet<NodeId>,
    pub(super) plans: Vec<Plan<'a>>,
    placed: Vec<Option<NodeId>>,
    pub(super) tallies: Vec<Tally>,
    pub(super) topologies: Vec<Topology>,
    classes: Vec<Class<'a>>,
    pub(super) resources: Vec<&'a str>,
    /// A cache for PodTopologySpread: how many eligible real nodes each domain has.
    pub(super) eligible_domains: RefCell<HashMap<Eligibility, Counts>>,
    pub(super) lowest_priority: i32,
}

pub(super) struct NodeState {
    pub node: Arc<Node>,
    pub is_present: bool,
    pub is_cordoned: bool,
    pub pods: Vec<PodId>,
    /// Indexed by `ResourceId`.
    pub room: Vec<Room>,
    /// The cpu and memory that the pods request, with `ASSUMED_REQUESTS` for missing requests.
    pub assumed_use: [i64; 2],
}

/// One resource of one node, in thousandths.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub allocatable: i64,
    pub used: i64,
}

impl Room {
    /// `amount` as a share of what is allocatable, at most 1.
    pub fn share(self, amount: i64) -> f64 {
        (amount as f64 / self.allocatable.max(1) as f64).min(1.0)
    }
}

/// The pods that have the same `NodeRules`.
struct Class<'a> {
    rules: NodeRules<'a>,
    /// One for each real node. They are computed when a pod of the class first moves.
    node_matches: OnceCell<Vec<NodeMatch>>,
    usable_nodes: OnceCell<usize>,
}

/// The result of matching a class's `NodeRules` against one node.
#[derive(Clone, Copy)]
pub(super) struct NodeMatch {
    pub is_selected: bool,
    pub is_tolerated: bool,
    pub aversion: u16,
    pub preference: i32,
}

impl NodeMatch {
    fn of(rules: NodeRules, node: &Node) -> Self {
        Self {
            is_selected: rules.selects(node),
            is_tolerated: rules.tolerates(node),
            aversion: rules.aversion(node).try_into().unwrap_or(u16::MAX),
            preference: rules.preference(node).try_into().unwrap_or(i32::MAX),
        }
    }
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

impl<'a> Scheduler<'a> {
    /// Nodes are numbered in the order of `inventory.nodes()`, and pods in the order of `pods`. No
    /// pod is bound yet.
    pub fn new(inventory: &'a Inventory, pods: &[&'a Workload]) -> Self {
        let mut planner = Planner::new(inventory);
        let plans = planner.plans(pods);
        let class =
            |&rules| Class { rules, node_matches: OnceCell::new(), usable_nodes: OnceCell::new() };
        let mut scheduler = Self {
            nodes: Vec::new(),
            real_nodes: inventory.nodes().count(),
            cordoned: BTreeSet::new(),
            placed: vec![None; plans.len()],
            plans,
            tallies: planner.tallies(),
            topologies: planner.topologies(),
            classes: planner.classes.values.iter().map(class).collect(),
            resources: planner.resources.values,
            eligible_domains: RefCell::default(),
            lowest_priority: pods.iter().map(|pod| pod.spec.priority).min().unwrap_or(0),
        };
        inventory.nodes().enumerate().for_each(|(id, node)| scheduler.put_node(id, node.clone()));
        scheduler
    }

    fn put_node(&mut self, id: NodeId, node: Arc<Node>) {
        self.topologies.iter_mut().for_each(|topology| topology.place(id, &node));
        let room = |name: &&str| Room { allocatable: node.allocatable.thousandths(name), used: 0 };
        let is_cordoned = node.is_cordoned;
        let state = NodeState {
            room: self.resources.iter().map(room).collect(),
            node,
            is_present: true,
            is_cordoned,
            pods: Vec::new(),
            assumed_use: [0; 2],
        };
        match self.nodes.get_mut(id) {
            Some(slot) => *slot = state,
            None => self.nodes.push(state),
        }
        self.set_cordoned(id, is_cordoned);
    }

    /// Adds a node like `original`. The original's DaemonSet pods take up room on the copy too.
    pub fn add_copy(&mut self, original: NodeId, name: &str) -> NodeId {
        let mut node = Node::clone(self.node(original));
        // CSI drivers put the node's name in labels of their own, so every such value is replaced.
        let old_name = std::mem::replace(&mut node.meta.id.name, name.to_owned());
        let hostname = node.meta.labels.get(HOSTNAME_LABEL).cloned();
        let rename = |(key, value): (_, String)| {
            let names_node = value == old_name || Some(&value) == hostname.as_ref();
            (key, if names_node { name.to_owned() } else { value })
        };
        node.meta.labels = node.meta.labels.into_iter().map(rename).collect();
        node.is_cordoned = false;
        // A new node does not inherit the taints that report the old one's conditions.
        node.taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        let free_slot = (self.real_nodes..self.nodes.len()).find(|&id| !self.nodes[id].is_present);
        let id = free_slot.unwrap_or(self.nodes.len());
        self.put_node(id, Arc::new(node));
        for pod in self.nodes[original].pods.clone() {
            if self.plans[pod].pod.meta.belongs_to_node() {
                self.occupy(pod, id, 1);
            }
        }
        id
    }

    /// Removes a copy. No pod may be bound to it.
    pub fn remove_copy(&mut self, copy: NodeId) {
        self.nodes[copy].is_present = false;
    }

    pub fn set_cordoned(&mut self, node: NodeId, is_cordoned: bool) {
        self.nodes[node].is_cordoned = is_cordoned;
        if is_cordoned {
            self.cordoned.insert(node);
        } else {
            self.cordoned.remove(&node);
        }
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node].node
    }

    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.placed[pod]
    }

    pub fn pods_on(&self, node: NodeId) -> Vec<PodId> {
        let mut pods = self.nodes[node].pods.clone();
        pods.retain(|&pod| self.placed[pod] == Some(node));
        pods.sort_unstable();
        pods
    }

    /// Takes the pod off its node, if it has one, and binds it to `node`.
    pub fn assign(&mut self, pod: PodId, node: Option<NodeId>) {
        let left = std::mem::replace(&mut self.placed[pod], node);
        for (node, sign) in [(left, -1), (node, 1)] {
            if let Some(node) = node {
                self.occupy(pod, node, sign);
                self.count(pod, node, sign, true);
            }
        }
    }

    /// Adds or removes a pod that is terminating on `node`. Such a pod still takes up room and
    /// counts for pod affinity. It does not count for topology spread.
    pub fn set_terminating(&mut self, pod: PodId, node: NodeId, is_there: bool) {
        let sign = if is_there { 1 } else { -1 };
        self.occupy(pod, node, sign);
        self.count(pod, node, sign, false);
    }

    fn occupy(&mut self, pod: PodId, node: NodeId, sign: i64) {
        let (plan, state) = (&self.plans[pod], &mut self.nodes[node]);
        if sign > 0 {
            state.pods.push(pod);
        } else if let Some(index) = state.pods.iter().position(|&other| other == pod) {
            state.pods.swap_remove(index);
        }
        for &(resource, amount) in &plan.requests {
            let used = &mut state.room[resource].used;
            *used = used.saturating_add(sign * amount);
        }
        for (used, amount) in state.assumed_use.iter_mut().zip(plan.assumed_requests()) {
            *used = used.saturating_add(sign * amount);
        }
    }

    fn count(&mut self, pod: PodId, node: NodeId, sign: i64, for_spread: bool) {
        let plan = &self.plans[pod];
        let mut add = |tally: TallyId, counts: fn(&mut Tally) -> &mut Counts, amount| {
            let tally = &mut self.tallies[tally];
            let domain = self.topologies[tally.topology].domain(node);
            let tally_is_for_affinity = tally.topology != BY_NODE;
            counts(tally).add(domain.filter(|_| for_spread || tally_is_for_affinity), amount);
        };
        plan.member_of.iter().for_each(|&id| add(id, |tally| &mut tally.members, sign));
        plan.anti_affinity.iter().for_each(|&id| add(id, |tally| &mut tally.repellers, sign));
        for &(id, weight) in &plan.attractions {
            add(id, |tally| &mut tally.attraction, sign * weight);
        }
    }

    pub(super) fn domain(&self, tally: &Tally, node: NodeId) -> Option<Domain> {
        self.topologies[tally.topology].domain(node)
    }

    pub(super) fn rules(&self, class: ClassId) -> NodeRules<'a> {
        self.classes[class].rules
    }

    pub(super) fn node_match(&self, class: ClassId, node: NodeId) -> NodeMatch {
        let Class { rules, node_matches, .. } = &self.classes[class];
        let of = |state: &NodeState| NodeMatch::of(*rules, &state.node);
        let node_matches =
            node_matches.get_or_init(|| self.nodes[..self.real_nodes].iter().map(of).collect());
        node_matches.get(node).copied().unwrap_or_else(|| of(&self.nodes[node]))
    }

    /// How many of the cluster's nodes the pod's selectors and tolerations allow. Free resources
    /// are not considered.
    pub fn usable_nodes(&self, pod: PodId) -> usize {
        let class = self.plans[pod].class;
        let is_usable = |&node: &NodeId| {
            let node_match = self.node_match(class, node);
            node_match.is_selected && node_match.is_tolerated && !self.node(node).is_cordoned
        };
        *self.classes[class]
            .usable_nodes
            .get_or_init(|| (0..self.real_nodes).filter(is_usable).count())
    }
}
