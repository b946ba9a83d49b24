//! Which pod is on which node, and the sums that follow from it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::devices::Devices;
use super::eligibility::Eligibility;
use super::node_rules::{Class, NodeMatch};
use super::node_state::{NodeState, Occupant};
use super::plan::{CPU, ClassId, DemandId, IndexedRequests, MEMORY, Plan, PlanId, Planner, Query};
use super::shortlist::{Journal, Shortlist};
use super::tally::{Counts, Domain, Tally, TallyId, Topology};
use super::{Budgets, NoFit, NodeId, NodeRules, PodId};
use crate::inventory::Inventory;
use crate::model::{Kind, Node, Object, ObjectId, Taint, Volume, Workload};

#[derive(Clone)]
pub struct Scheduler<'a> {
    pub(super) nodes: Vec<NodeState<'a>>,
    /// How many of `nodes` exist in the cluster. They come first, and the rest are from `add_copy`.
    pub(super) real_nodes: usize,
    /// Those of the running pods, by `PodId`, and then those of the replacements that differ.
    pub(super) plans: Arc<[Plan<'a>]>,
    pods: Vec<PodState>,
    terminating: Vec<(PlanId, NodeId)>,
    pub(super) tallies: Vec<Tally>,
    tallies_by_hash: Arc<HashMap<TallyId, Vec<Query>>>,
    pub(super) topologies: Vec<Topology>,
    /// Each with its number of eligible nodes in each domain, counted on first use.
    pub(super) eligibilities: Vec<(Eligibility, OnceCell<Counts>)>,
    classes: Vec<Class<'a>>,
    /// By `DemandId`.
    requests: Vec<IndexedRequests>,
    pub(super) resources: Vec<&'a str>,
    devices: Arc<Devices<'a>>,
    pub(super) lowest_priority: i32,
    /// How many pods on nodes use each ReadWriteOncePod claim.
    pub(super) claim_users: HashMap<&'a ObjectId, i64>,
    /// The volumes that no claim has, and the indexes of those that replacements have taken.
    pub(super) spare_volumes: Vec<&'a Volume>,
    pub(super) taken_volumes: BTreeSet<usize>,
    /// The taint that keeps pods off the nodes being drained, if it is not only the cordon.
    pub removal_taint: Option<Taint>,
    pub(super) journal: Journal,
    pub(super) shortlists: RefCell<HashMap<DemandId, Shortlist>>,
}

pub struct PodEntry<'a> {
    pub running: &'a Workload,
    /// None unless it is known to differ from the running pod.
    pub replacement: Option<&'a Workload>,
    pub budgets: Budgets,
}

#[derive(Clone, Copy)]
struct PodState {
    node: Option<NodeId>,
    plan: PlanId,
    replacement: PlanId,
    budgets: Budgets,
}

impl<'a> Scheduler<'a> {
    /// Nodes are numbered in the order of `inventory.nodes()`, and pods in the order of `pods`. No
    /// pod is bound yet.
    pub fn new(inventory: &'a Inventory, pods: &[PodEntry<'a>]) -> Self {
        let mut versions: Vec<&Workload> = pods.iter().map(|entry| entry.running).collect();
        let state = |(pod, &PodEntry { replacement, budgets, .. }): (PodId, &PodEntry<'a>)| {
            versions.extend(replacement);
            let replacement = replacement.map_or(pod, |_| versions.len() - 1);
            PodState { node: None, plan: pod, replacement, budgets }
        };
        let pods = pods.iter().enumerate().map(state).collect();
        let mut planner = Planner::new(inventory);
        let plans = planner.plans(&versions);
        let spare_volumes = inventory.of_kind(Kind::VOLUME).filter_map(|object| match object {
            Object::Volume(volume) if volume.is_available() => Some(volume.as_ref()),
            _ => None,
        });
        let real_nodes = inventory.nodes().count();
        let mut scheduler = Self {
            nodes: Vec::new(),
            real_nodes,
            tallies: planner.tallies(&plans),
            tallies_by_hash: planner.tallies_by_hash().into(),
            plans: plans.into(),
            pods,
            terminating: Vec::new(),
            topologies: planner.topologies(),
            eligibilities: planner
                .eligibilities
                .values
                .into_iter()
                .map(|eligibility| (eligibility, OnceCell::new()))
                .collect(),
            classes: planner.classes.values.into_iter().map(Class::new).collect(),
            requests: planner.demands.values.into_iter().map(|(_, requests)| requests).collect(),
            resources: planner.resources.values,
            devices: planner.devices,
            lowest_priority: versions.iter().map(|pod| pod.spec.priority).min().unwrap_or(0),
            claim_users: HashMap::default(),
            spare_volumes: spare_volumes.collect(),
            taken_volumes: BTreeSet::new(),
            removal_taint: None,
            journal: Journal::keeping(real_nodes),
            shortlists: RefCell::default(),
        };
        for (id, node) in inventory.nodes().enumerate() {
            let csi = inventory.csi_node(node.name()).map(Arc::as_ref);
            let room = |name: &&str| {
                node.allocatable.thousandths(name) + scheduler.devices.capacity(node, name)
            };
            let state = NodeState::new(node.clone(), csi, scheduler.resources.iter().map(room));
            scheduler.put_node(id, state);
        }
        scheduler
    }

    fn put_node(&mut self, id: NodeId, state: NodeState<'a>) {
        self.topologies.iter_mut().for_each(|topology| topology.place(id, &state.node));
        match self.nodes.get_mut(id) {
            Some(slot) => *slot = state,
            None => self.nodes.push(state),
        }
        self.count_node(id, 1);
    }

    /// Adds a node like `original`, with DaemonSet pods like the original's.
    pub fn add_copy(&mut self, original: NodeId, name: &str) -> NodeId {
        let free_slot = (self.real_nodes..self.nodes.len()).find(|&id| !self.nodes[id].is_present);
        let id = free_slot.unwrap_or(self.nodes.len());
        let NodeState { node, csi, room, .. } = &self.nodes[original];
        let allocatable = room.iter().map(|room| room.allocatable);
        self.put_node(id, NodeState::new(node.fresh_copy(name).into(), *csi, allocatable));
        for Occupant { plan, .. } in self.nodes[original].occupants.clone() {
            if self.plans[plan].pod.meta.belongs_to_node() {
                self.occupy(plan, None, id, 1);
                self.count(plan, id, 1, |_| true);
            }
        }
        id
    }

    /// Removes a copy. No pod may be bound to it.
    pub fn remove_copy(&mut self, copy: NodeId) {
        for Occupant { plan, .. } in self.nodes[copy].occupants.clone() {
            self.occupy(plan, None, copy, -1);
            self.count(plan, copy, -1, |_| true);
        }
        self.count_node(copy, -1);
        self.nodes[copy].is_present = false;
    }

    pub fn set_cordoned(&mut self, node: NodeId, is_cordoned: bool) {
        // A spread that honors taints leaves out a cordoned node, and the pods on it.
        let count_for_spreads = |scheduler: &mut Self, sign| {
            scheduler.count_node(node, sign);
            for Occupant { plan, .. } in scheduler.nodes[node].occupants.clone() {
                scheduler.count(plan, node, sign, Tally::is_for_spread);
            }
        };
        count_for_spreads(self, -1);
        self.nodes[node].is_cordoned = is_cordoned;
        count_for_spreads(self, 1);
    }

    /// As if the node had a PreferNoSchedule taint that no pod names.
    pub fn set_avoided(&mut self, node: NodeId, is_avoided: bool) {
        self.nodes[node].is_avoided = is_avoided;
    }

    /// Names the pod's wish for devices that is more than a count, if it has one.
    pub fn uncounted_devices(&self, pod: &Workload) -> Option<String> {
        self.devices.wanted(pod).err()
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node].node
    }

    pub fn is_cordoned(&self, node: NodeId) -> bool {
        self.nodes[node].is_cordoned
    }

    /// The larger of the shares of its cpu and memory that are requested, in percent.
    pub fn requested_percent(&self, node: NodeId) -> u8 {
        let share = |resource: usize| {
            self.nodes[node].room[resource].share(self.nodes[node].room[resource].used)
        };
        (share(CPU).max(share(MEMORY)) * 100.0) as u8
    }

    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.pods[pod].node
    }

    pub fn pods_on(&self, node: NodeId) -> Vec<PodId> {
        let occupants = self.nodes[node].occupants.iter();
        let mut pods: Vec<PodId> = occupants.filter_map(|occupant| occupant.pod).collect();
        pods.sort_unstable();
        pods
    }

    pub(super) fn plan(&self, pod: PodId) -> &Plan<'a> {
        &self.plans[self.pods[pod].plan]
    }

    /// Whether it is now a replacement that differs from the running pod.
    pub fn is_replaced(&self, pod: PodId) -> bool {
        self.pods[pod].plan != pod
    }

    /// Makes an unbound pod its own replacement, or the running pod again.
    pub fn set_replaced(&mut self, pod: PodId, is_replaced: bool) {
        let state = &mut self.pods[pod];
        state.plan = if is_replaced { state.replacement } else { pod };
    }

    /// The best node for the replacement of a pod that is released, and goes on running on `node`.
    pub fn choose_beside(
        &mut self,
        pod: PodId,
        node: NodeId,
        inventory: &Inventory,
    ) -> Result<NodeId, NoFit> {
        let running = self.pods[pod];
        let changes = self.changes_by_release(running, inventory);
        let recount = |scheduler: &mut Self, sign| {
            for &(id, change) in &changes {
                let domain = scheduler.domain(&scheduler.tallies[id], node);
                scheduler.tallies[id].members.add(domain, sign * change);
            }
        };
        recount(self, 1);
        self.set_replaced(pod, true);
        let chosen = self.choose(pod, node);
        self.pods[pod] = running;
        recount(self, -1);
        chosen
    }

    /// The tallies that decide where the replacement fits, and which the running pod joins (1) or
    /// leaves (-1) when its labels change.
    fn changes_by_release(&self, pod: PodState, inventory: &Inventory) -> Vec<(TallyId, i64)> {
        let (running, new) = (&self.plans[pod.plan], &self.plans[pod.replacement]);
        let spreads = new.required_spread.iter().map(|spread| &spread.tally);
        let deciding: BTreeSet<_> =
            new.affinity.iter().flatten().chain(&new.anti_affinity).chain(spreads).collect();
        let meta = &running.pod.meta;
        let change = |id: &TallyId| {
            let (queries, labels) = (self.tallies_by_hash.get(id)?, meta.labels_once_released());
            let is_member = queries.iter().all(|query| query.matches(&meta.id, &labels, inventory));
            Some((*id, i64::from(is_member) - i64::from(running.member_of.contains(id))))
        };
        deciding.into_iter().filter_map(change).collect()
    }

    /// Whether its selectors and volumes rule out every node but this one.
    pub fn is_pinned_to(&self, pod: PodId, home: NodeId) -> bool {
        (0..self.real_nodes).all(|node| self.could_run_on(pod, node) == (node == home))
    }

    /// Whether they also rule out a new node like it.
    pub fn is_tied_to_machine(&mut self, pod: PodId, home: NodeId) -> bool {
        self.is_pinned_to(pod, home) && {
            let copy = self.add_copy(home, &format!("{}-new", self.node(home).name()));
            let could_run = self.could_run_on(pod, copy);
            self.remove_copy(copy);
            !could_run
        }
    }

    fn could_run_on(&self, pod: PodId, node: NodeId) -> bool {
        let plan = self.plan(pod);
        let mut volumes = plan.volumes.iter().flat_map(|volumes| &volumes.placed);
        self.node_match(plan.class, node).is_selected
            && volumes.all(|volume| volume.affinity_allows(self.node(node)))
    }

    /// Takes the pod off its node, if it has one, and binds it to `node`.
    pub fn assign(&mut self, pod: PodId, node: Option<NodeId>) {
        let PodState { node: left, plan, .. } = self.pods[pod];
        self.pods[pod].node = node;
        for (node, sign) in [(left, -1), (node, 1)] {
            if let Some(node) = node {
                self.occupy(plan, Some(pod), node, sign);
                self.count(plan, node, sign, |_| true);
            }
        }
    }

    /// Puts an unbound pod back on `node` as terminating. Such a pod still takes up room and counts
    /// for pod affinity. It does not count for topology spread.
    pub fn add_terminating(&mut self, pod: PodId, node: NodeId) {
        let plan = self.pods[pod].plan;
        self.occupy(plan, None, node, 1);
        self.count(plan, node, 1, |tally| !tally.is_for_spread());
        self.terminating.push((plan, node));
    }

    pub fn remove_terminating(&mut self) {
        for (plan, node) in std::mem::take(&mut self.terminating) {
            self.occupy(plan, None, node, -1);
            self.count(plan, node, -1, |tally| !tally.is_for_spread());
        }
    }

    /// Changes only the node's sums of requests. The caller has to undo it.
    pub(super) fn reserve(&mut self, demand: DemandId, node: NodeId, sign: i64) {
        self.nodes[node].reserve(&self.requests[demand], sign);
    }

    fn occupy(&mut self, id: PlanId, pod: Option<PodId>, node: NodeId, sign: i64) {
        let plan = &self.plans[id];
        let occupant = Occupant {
            priority: plan.pod.spec.priority,
            plan: id,
            pod,
            demand: plan.demand,
            budgets: pod.map_or(Budgets::None, |pod| self.pods[pod].budgets),
        };
        self.nodes[node].change_occupant(occupant, plan, sign);
        for &claim in plan.volumes.iter().flat_map(|volumes| &volumes.exclusive_claims) {
            *self.claim_users.entry(claim).or_default() += sign;
        }
        self.journal.record(node);
    }

    fn count(&mut self, plan: PlanId, node: NodeId, sign: i64, applies: fn(&Tally) -> bool) {
        let plans = Arc::clone(&self.plans);
        let plan = &plans[plan];
        let mut add = |id: TallyId, counts: fn(&mut Tally) -> &mut Counts, amount| {
            if applies(&self.tallies[id]) {
                let domain = self.domain(&self.tallies[id], node);
                counts(&mut self.tallies[id]).add(domain, amount);
            }
        };
        plan.member_of.iter().for_each(|&id| add(id, |tally| &mut tally.members, sign));
        plan.anti_affinity.iter().for_each(|&id| add(id, |tally| &mut tally.repellers, sign));
        for &(id, weight) in &plan.attractions {
            add(id, |tally| &mut tally.attraction, sign * weight);
        }
    }

    fn count_node(&mut self, node: NodeId, sign: i64) {
        self.journal.record(node);
        for id in 0..self.eligibilities.len() {
            if self.eligibilities[id].1.get().is_some() {
                let domain = self.eligible_domain(id, node);
                self.eligibilities[id]
                    .1
                    .get_mut()
                    .into_iter()
                    .for_each(|nodes| nodes.add(domain, sign));
            }
        }
    }

    /// The domain in which the tally counts the node's pods, if any.
    pub(super) fn domain(&self, tally: &Tally, node: NodeId) -> Option<Domain> {
        match tally.eligibility {
            Some(eligibility) => self.eligible_domain(eligibility, node),
            None => self.topologies[tally.topology].domain(node),
        }
    }

    pub(super) fn rules(&self, class: ClassId) -> NodeRules<'a> {
        self.classes[class].rules
    }

    /// Matches the class against all real nodes, once. That pays when one of its pods moves.
    pub(super) fn match_all_nodes(&self, class: ClassId) {
        let Class { rules, node_matches, .. } = &self.classes[class];
        let of = |state: &NodeState| NodeMatch::of(*rules, &state.node);
        node_matches.get_or_init(|| self.nodes[..self.real_nodes].iter().map(of).collect());
    }

    pub(super) fn node_match(&self, class: ClassId, node: NodeId) -> NodeMatch {
        let Class { rules, node_matches, .. } = &self.classes[class];
        let known = node_matches.get().and_then(|matches| matches.get(node));
        known.copied().unwrap_or_else(|| NodeMatch::of(*rules, self.node(node)))
    }

    /// How many of the cluster's nodes the pod's selectors and tolerations allow. Free resources
    /// are not considered.
    pub fn usable_nodes(&self, pod: PodId) -> usize {
        let class = self.plan(pod).class;
        let is_usable = |&node: &NodeId| {
            let node_match = self.node_match(class, node);
            node_match.is_selected && node_match.is_tolerated && !self.node(node).is_cordoned
        };
        *self.classes[class]
            .usable_nodes
            .get_or_init(|| (0..self.real_nodes).filter(is_usable).count())
    }

    /// How many of `nodes`, from the first, the rest of the cluster has the resources to replace if
    /// pods could be split. It is an estimate.
    pub fn nodes_to_spare(&self, nodes: &[NodeId]) -> usize {
        let spare_by = |resource: usize| {
            let room = |node: NodeId| self.nodes[node].room[resource];
            let open = (0..self.real_nodes).filter(|&node| !self.nodes[node].is_cordoned);
            let free: i128 =
                open.map(|node| i128::from(room(node).allocatable - room(node).used)).sum();
            let taken_out = nodes.iter().scan(0, |sum, &node| {
                *sum += i128::from(room(node).allocatable);
                Some(*sum)
            });
            taken_out.take_while(|&sum| sum <= free).count()
        };
        (0..self.resources.len()).map(spare_by).min().unwrap_or(0)
    }
}
