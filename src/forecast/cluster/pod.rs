//! A running pod, and what follows its eviction.

use std::sync::Arc;

use super::quotas::QuotaShare;
use super::replacement::Replacement;
use crate::forecast::question::Answers;
use crate::inventory::View;
use crate::model::{ObjectId, Workload};
use crate::policy::Operator;
use crate::scheduling::{Budgets, NodeId};

pub struct Pod<'a> {
    pub object: &'a Arc<Workload>,
    /// Its controller, if that is among the objects.
    pub creator: Option<&'a Workload>,
    pub home: Option<NodeId>,
    pub group: usize,
    pub budgets: Budgets,
    pub fate: Fate,
    pub replacement: Replacement<'a>,
    pub quota_shares: Box<[QuotaShare]>,
    /// Whether its operator answers an eviction by moving its work, without an outage.
    pub migrates: bool,
    /// Whether its only budget does not select its replacement.
    pub leaves_budget: bool,
    pub turn: Option<StartOrder<'a>>,
    pub answers: Option<&'a Answers>,
}

impl<'a> Pod<'a> {
    pub fn as_replaced(&self) -> &Workload {
        self.replacement.pod.as_deref().unwrap_or(self.object)
    }

    /// Its Job, if that counts evictions as failures, and how many of them the Job survives.
    pub fn job(&self) -> Option<(&'a ObjectId, u32)> {
        self.creator.and_then(|job| Some((&job.meta.id, job.evictions_survived?)))
    }

    /// Whether it runs until it is stopped, and its controller then replaces it.
    pub fn is_replaced_for_good(&self) -> bool {
        self.fate.has_replacement() && self.object.is_long_running()
    }

    /// Whether it is an outage if this is the last ready pod of its group to go.
    pub fn serves_its_workload(&self) -> bool {
        let meta = &self.object.meta;
        let is_replica = meta.controller().is_some() || self.fate == Fate::Released;
        is_replica && self.fate != Fate::WaitsForNode && !meta.belongs_to_node() && !self.migrates
    }
}

/// A pod's place in a StatefulSet that creates it only when all before it are ready.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StartOrder<'a> {
    pub set: &'a ObjectId,
    pub ordinal: u32,
}

/// What follows a pod's eviction.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Replaced,
    /// The replacement skips the scheduler, or is made for that very node.
    ReplacedInPlace,
    /// Its operator ties it to its node on purpose, and starts it again when the node is back.
    WaitsForNode,
    Lost,
    /// An unfinished hand-over has had its replacement made already.
    Released,
    /// A DaemonSet or mirror pod, which drains skip.
    Stays,
}

impl Fate {
    pub(super) fn of<'a>(pod: &'a Workload, view: View<'a>, operator: Option<Operator>) -> Self {
        let is_tied_on_purpose = match operator {
            Some(Operator::OpenShift) => pod.meta.controller().is_none(),
            Some(Operator::Longhorn) => true,
            Some(Operator::Rook) => pod.spec.only_node().is_some(),
            _ => false,
        };
        if pod.meta.is_skipped_by_drains() {
            Self::Stays
        } else if pod.meta.is_released() {
            Self::Released
        } else if is_tied_on_purpose {
            Self::WaitsForNode
        } else if pod.meta.controller().is_none() {
            Self::Lost
        } else if pod.meta.belongs_to_node() || view.was_born_on_node(pod) == Some(true) {
            Self::ReplacedInPlace
        } else {
            Self::Replaced
        }
    }

    pub fn has_replacement(self) -> bool {
        matches!(self, Self::Replaced | Self::ReplacedInPlace)
    }
}
