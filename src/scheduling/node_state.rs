//! One node, with what is on it.

use std::cell::OnceCell;
use std::sync::Arc;

use super::plan::{DemandId, Plan, PlanId, ResourceId};
use super::{Budgets, PodId};
use crate::model::{CsiNode, Node};

#[derive(Clone)]
pub struct NodeState<'a> {
    pub node: Arc<Node>,
    pub csi: Option<&'a CsiNode>,
    pub is_present: bool,
    pub is_cordoned: bool,
    /// Whether a roll has marked it as still to do.
    pub is_avoided: bool,
    /// Lowest priority first.
    pub occupants: Vec<Occupant>,
    /// Of the occupants that can be preempted.
    pub lowest_priority: Option<i32>,
    /// Indexed by `ResourceId`.
    pub room: Vec<Room>,
    /// The cpu and memory that the pods request, with assumed amounts for missing requests.
    pub assumed_use: [i64; 2],
    /// The indexes of the spare volumes that it reaches, found on first use.
    pub spare_volumes: OnceCell<Vec<usize>>,
}

/// Preemption weighs the pods of many nodes at a time. What it reads of each is copied here, since
/// looking it up would miss the processor's cache in a large cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupant {
    pub priority: i32,
    pub plan: PlanId,
    /// None for a terminating pod, and for a DaemonSet's pod on a copy of its node.
    pub pod: Option<PodId>,
    pub demand: DemandId,
    pub budgets: Budgets,
}

/// One resource of one node, in thousandths.
#[derive(Clone, Copy)]
pub struct Room {
    pub allocatable: i64,
    pub used: i64,
}

impl Room {
    /// `amount` as a share of what is allocatable, at most 1.
    pub fn share(self, amount: i64) -> f64 {
        (amount as f64 / self.allocatable.max(1) as f64).min(1.0)
    }
}

impl<'a> NodeState<'a> {
    /// `allocatable` is by `ResourceId`.
    pub fn new(
        node: Arc<Node>,
        csi: Option<&'a CsiNode>,
        allocatable: impl Iterator<Item = i64>,
    ) -> Self {
        Self {
            room: allocatable.map(|allocatable| Room { allocatable, used: 0 }).collect(),
            is_avoided: false,
            is_cordoned: node.is_cordoned,
            node,
            csi,
            is_present: true,
            occupants: Vec::new(),
            lowest_priority: None,
            assumed_use: [0; 2],
            spare_volumes: OnceCell::new(),
        }
    }

    /// The pods that one of this priority may preempt, lowest priority first.
    pub fn occupants_below(&self, priority: i32) -> impl Iterator<Item = (PodId, &Occupant)> {
        let lower = self.occupants.iter().take_while(move |other| other.priority < priority);
        lower.filter_map(|other| Some((other.pod?, other)))
    }

    /// Adds it if `sign` is 1, and removes it if that is -1.
    pub fn change_occupant(&mut self, occupant: Occupant, plan: &Plan, sign: i64) {
        match self.occupants.binary_search(&occupant) {
            Ok(index) | Err(index) if sign > 0 => self.occupants.insert(index, occupant),
            Ok(index) => drop(self.occupants.remove(index)),
            Err(_) => return,
        }
        self.lowest_priority =
            self.occupants.iter().find(|other| other.pod.is_some()).map(|other| other.priority);
        self.reserve(&plan.requests, sign);
        for (used, amount) in self.assumed_use.iter_mut().zip(plan.assumed_requests()) {
            *used = used.saturating_add(sign * amount);
        }
    }

    pub fn reserve(&mut self, requests: &[(ResourceId, i64)], sign: i64) {
        for &(resource, amount) in requests {
            let used = &mut self.room[resource].used;
            *used = used.saturating_add(sign * amount);
        }
    }
}
