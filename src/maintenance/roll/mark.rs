//! A node's progress in a roll, kept in an annotation. The roll's taint and label follow from it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::maintenance::api::{Cluster, StoredNode, WriteMode};
use crate::maintenance::cordon::WireGoal;
use crate::maintenance::session::Stop;
use crate::model::{Kind, parse_mark};

/// Of the annotation, and of the taint.
const KEY: &str = "drainable.io/roll";
const EXCLUSION_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollMark {
    pub version: u32,
    /// All nodes of a roll have the same, through all its runs.
    pub id: String,
    /// When the roll began, in seconds since 1970.
    pub began: u64,
    /// How many nodes it had then.
    pub size: usize,
    /// The fingerprint of its command.
    pub work: String,
    /// None once a run has stopped in good order.
    pub holder: Option<Holder>,
    pub step: RollStep,
    /// When that step began.
    pub since: u64,
    pub before: Before,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub run: String,
    pub name: String,
    /// A living run keeps raising this on one of its nodes.
    pub beat: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RollStep {
    #[default]
    Waiting,
    Draining,
    /// Written before the command starts.
    Working,
    /// The command has ended with an error.
    Failed,
    /// The command has succeeded, or there is none.
    Worked,
    /// The node has met `--until`, and is out of service.
    Back,
    /// It is in service, and its pinned pods or the gate are awaited.
    Checking,
    Done,
    /// All nodes are done, and their marks are being removed. This one goes last.
    Closing,
}

/// The node as it was when its turn came. A replacement's mark has that of the node which it replaces.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Before {
    pub uid: String,
    pub boot_id: String,
    /// Whether it was not ready when its work began, so that being down shows no work.
    pub down: bool,
    pub pool: Option<String>,
    pub cordoned: bool,
    /// Whether someone else had taken it out of load balancers.
    pub excluded: bool,
    /// How many DaemonSet and mirror pods were ready on it.
    pub daemons: usize,
    /// The workloads whose pods wait for its return.
    pub owed: Vec<WireGoal>,
}

impl RollStep {
    pub fn is_under_way(self) -> bool {
        (Self::Draining..Self::Done).contains(&self)
    }
}

impl RollMark {
    pub fn on(node: &StoredNode) -> Result<Option<Self>, Stop> {
        node.annotation(KEY).map(parse_mark).transpose().map_err(|cause| {
            let remedy =
                format!("Remove it with `kubectl annotate node {} {KEY}-`", node.model.name());
            Stop::DamagedMark { mark: KEY.to_owned(), cause, remedy }
        })
    }

    pub fn is_held_by(&self, run: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.run == run)
    }

    fn has_taint(&self) -> bool {
        self.step == RollStep::Waiting && self.holder.is_some()
    }

    fn has_label(&self) -> bool {
        (RollStep::Draining..=RollStep::Back).contains(&self.step) && !self.before.excluded
    }
}

impl StoredNode {
    pub fn boot_id(&self) -> &str {
        self.status["nodeInfo"]["bootID"].as_str().unwrap_or_default()
    }

    pub fn kubelet_version(&self) -> &str {
        self.status["nodeInfo"]["kubeletVersion"].as_str().unwrap_or_default()
    }

    pub fn is_excluded_from_balancers(&self) -> bool {
        self.model.meta.labels.get(EXCLUSION_LABEL).is_some()
    }

    pub fn has_roll_taint(&self) -> bool {
        self.model.taints.iter().any(|taint| taint.key == KEY)
    }
}

impl Cluster {
    /// Replaces the node's mark, or removes it. Returns false if the node has changed since it was read.
    pub(super) async fn mark_roll(
        &self,
        node: &StoredNode,
        mark: Option<&RollMark>,
    ) -> Result<bool, Stop> {
        let text = mark.map(|mark| json!(mark).to_string());
        let mut changes = json!({"metadata": {"annotations": {KEY: text}}});
        let has_label = mark.is_some_and(RollMark::has_label);
        if has_label || RollMark::on(node)?.is_some_and(|old| old.has_label()) {
            changes["metadata"]["labels"] =
                json!({EXCLUSION_LABEL: has_label.then_some("drainable")});
        }
        let has_taint = mark.is_some_and(RollMark::has_taint);
        if has_taint != node.has_roll_taint() {
            let others =
                node.spec["taints"].as_array().into_iter().flatten().filter(|it| it["key"] != KEY);
            let own = has_taint.then(|| json!({"key": KEY, "effect": "PreferNoSchedule"}));
            changes["spec"] = json!({"taints": Value::from_iter(others.cloned().chain(own))});
        }
        Ok(self.patch(Kind::NODE, &node.metadata, changes, WriteMode::Stored).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_of_version_1_is_read_whole() {
        let text = include_str!("../../../tests/fixtures/roll-mark-1.json");
        let mark: RollMark = parse_mark(text).unwrap();
        assert_eq!(json!(mark), serde_json::from_str::<Value>(text).unwrap());
        assert_eq!(
            (mark.step, mark.has_label(), mark.has_taint()),
            (RollStep::Working, true, false)
        );
    }
}
