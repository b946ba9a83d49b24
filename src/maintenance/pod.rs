//! What a stored pod's status says.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::api::StoredPod;
use crate::evacuation::Readiness;
use crate::model::{Kind, Node, Phase};
use crate::scheduling::NodeRules;

/// How long a controller may take to make a replacement.
const REACTION_TIME: Duration = Duration::from_secs(5);
/// How long a kubelet may take beyond a pod's grace period.
const CLEAN_UP_TIME: Duration = Duration::from_secs(30);

impl StoredPod {
    pub fn name(&self) -> String {
        self.model.meta.id.qualified_name()
    }

    pub fn node_name(&self) -> Option<&str> {
        self.model.spec.node_name.as_deref()
    }

    pub fn is_terminating(&self) -> bool {
        self.model.meta.is_terminating
    }

    /// Whether it runs until it is stopped, and a controller then makes another.
    pub fn gets_replacement(&self) -> bool {
        let meta = &self.model.meta;
        self.model.is_long_running() && (meta.controller().is_some() || meta.is_released())
    }

    /// Whether it is released, and has yet to be evicted or given back.
    pub fn is_in_hand_over(&self) -> bool {
        self.model.meta.is_released() && !self.is_terminating()
    }

    /// Whether a pod like it can come to a cordoned node.
    pub fn ignores_cordons(&self) -> bool {
        self.model.meta.manages_node_name == Some(true)
            || NodeRules::of(&self.model.spec).tolerates_cordon()
    }

    /// Whether its replacement could not land on this node.
    pub fn is_barred_from(&self, node: &Node) -> bool {
        NodeRules::of(&self.model.spec).is_barred_from(node)
    }

    /// When its readiness last changed.
    pub fn ready_since(&self) -> Option<SystemTime> {
        self.condition("Ready").and_then(|ready| time(&ready["lastTransitionTime"]))
    }

    pub fn readiness(&self, min_ready: Duration, now: SystemTime) -> Readiness {
        let ready_since = self.ready_since();
        if self.model.phase == Phase::Finished {
            Readiness::Finished
        } else if !self.model.is_ready || self.is_terminating() {
            Readiness::Unready
        } else if min_ready.is_zero() || ready_since.is_some_and(|since| since + min_ready < now) {
            Readiness::Available
        } else {
            Readiness::Ready
        }
    }

    /// Whether its deletion should have been over more than `margin` ago.
    pub fn is_overdue(&self, margin: Duration, now: SystemTime) -> bool {
        self.deletion_due().is_some_and(|due| since(due, now) > margin)
    }

    /// Whether it is terminating, and its replacement may not have been made yet.
    pub fn is_making_way(&self, now: SystemTime) -> bool {
        let Some(due) = self.deletion_due() else { return false };
        let grace = self.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs();
        let prompt = [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER].map(Some);
        if !self.gets_replacement() || self.model.meta.is_released() {
            false
        } else if prompt.contains(&self.model.meta.creator_kind()) {
            since(due, now + Duration::from_secs(grace)) < REACTION_TIME
        } else {
            !self.is_overdue(CLEAN_UP_TIME, now)
        }
    }

    /// Since its containers last started, or else since it was created.
    pub fn time_in_start_up(&self, now: SystemTime) -> Duration {
        let created = self.metadata.creation_timestamp.as_ref().map(|time| time.0.into());
        let started = self.containers().filter_map(|it| time(&it["state"]["running"]["startedAt"]));
        started.chain(created).max().map_or(Duration::MAX, |start| since(start, now))
    }

    pub fn is_unschedulable(&self) -> bool {
        self.scheduling_failure().is_some()
    }

    /// Whether the scheduler has tried, and is not making room for it either.
    pub fn has_found_no_room(&self) -> bool {
        self.scheduling_failure().is_some_and(|found| found["reason"] == "Unschedulable")
            && self.status["nominatedNodeName"].is_null()
    }

    /// Whether it has no node, or a container that fails to start.
    pub fn is_failing(&self) -> bool {
        let is_fault = |reason| !matches!(reason, "ContainerCreating" | "PodInitializing");
        self.is_unschedulable() || self.why_waiting().any(is_fault)
    }

    /// Why it is not available.
    pub fn trouble(&self) -> String {
        let name = &self.model.meta.id.name;
        match (self.scheduling_failure(), self.why_waiting().next()) {
            // The scheduler's first sentence counts the nodes, and the rest is about preemption.
            (Some(failure), _) => {
                let message = failure["message"].as_str().unwrap_or_default();
                format!("{name} has no node ({})", message.split(". ").next().unwrap_or_default())
            }
            (None, Some(reason)) => format!("{name} is in {reason}"),
            _ if self.model.is_ready => format!("{name} has yet to be ready for minReadySeconds"),
            _ => format!("{name} is not ready yet"),
        }
    }

    /// The scheduler's report can arrive after something else has bound the pod.
    fn scheduling_failure(&self) -> Option<&Value> {
        let scheduled = self.condition("PodScheduled").filter(|_| self.node_name().is_none());
        scheduled.filter(|found| found["status"] == "False")
    }

    fn why_waiting(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|container| container["state"]["waiting"]["reason"].as_str())
    }

    fn deletion_due(&self) -> Option<SystemTime> {
        self.metadata.deletion_timestamp.as_ref().map(|time| time.0.into())
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.status_list("conditions").find(|condition| condition["type"] == kind)
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        self.status_list("initContainerStatuses").chain(self.status_list("containerStatuses"))
    }

    fn status_list(&self, field: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.status[field].as_array().into_iter().flatten()
    }
}

fn time(text: &Value) -> Option<SystemTime> {
    humantime::parse_rfc3339(text.as_str()?).ok()
}

fn since(earlier: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(earlier).unwrap_or_default()
}
