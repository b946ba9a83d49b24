//! The cordon, and the mark that says whose it is and what its drain waits for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Cluster, StoredNode, WriteMode};
use super::session::{Look, Session, Stop};
use crate::inventory::WorkloadId;
use crate::live::FIELD_MANAGER;
use crate::model::{Kind, Kinds, MARK_VERSION, parse_mark};

const ANNOTATION: &str = "drainable.io/drain";

/// How many available pods each workload is to have, unless it is scaled below that.
pub type Goals = BTreeMap<WorkloadId, u32>;

#[derive(Default)]
pub struct DrainMark {
    /// Whether the node was schedulable until `drainable drain` cordoned it.
    pub cordoned: bool,
    /// Empty until the node's turn has come, and again once its drain has finished.
    pub awaited: Goals,
}

#[derive(Serialize, Deserialize)]
struct WireMark {
    version: u32,
    cordoned: bool,
    awaited: Vec<WireGoal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WireGoal {
    namespace: String,
    group: String,
    kind: String,
    name: String,
    ready: u32,
}

impl WireGoal {
    pub fn of((workload, ready): (WorkloadId, u32)) -> Self {
        Self {
            namespace: workload.namespace.into(),
            group: workload.group.into(),
            kind: workload.kind_name.into(),
            name: workload.name.into(),
            ready,
        }
    }

    pub fn read(&self, kinds: Kinds) -> (WorkloadId, u32) {
        let Self { namespace, group, kind, name, ready } = self;
        (WorkloadId::new(kinds, (group, kind), namespace, name), *ready)
    }
}

fn was_cordoned_by_another(node: &StoredNode) -> bool {
    let mut managers = node.metadata.managed_fields.iter().flatten().filter(|entry| {
        let fields = entry.fields_v1.as_ref();
        fields.is_some_and(|fields| !fields.0["f:spec"]["f:unschedulable"].is_null())
    });
    managers.any(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
}

impl Session<'_> {
    /// What the node's mark says that a drain is still owed.
    pub async fn recorded_goals(&self) -> Result<Goals, Stop> {
        let read = async || {
            let node = self.cluster.node(self.node).await?.ok_or(Stop::NoNode)?;
            Ok(Look::Done(self.cluster.mark_of(&node)?.awaited))
        };
        self.repeat(read).await
    }

    pub async fn forget_goals(&self, workloads: &[WorkloadId]) -> Result<(), Stop> {
        let write = async || {
            let node = self.cluster.node(self.node).await?.ok_or(Stop::NoNode)?;
            let mut goals = self.cluster.mark_of(&node)?.awaited;
            goals.retain(|workload, _| !workloads.contains(workload));
            Ok(Look::done_if(self.cluster.set_goals(&node, goals).await?, ()))
        };
        if workloads.is_empty() { Ok(()) } else { self.repeat(write).await }
    }
}

/// Each write returns false if the node has changed since it was read.
impl Cluster {
    /// A mark outlives a `kubectl uncordon`, and says nothing about a later cordon.
    pub(super) fn mark_of(&self, node: &StoredNode) -> Result<DrainMark, Stop> {
        let Some(text) = node.annotation(ANNOTATION).filter(|_| node.model.is_cordoned) else {
            return Ok(DrainMark::default());
        };
        let WireMark { cordoned, awaited, .. } = parse_mark(text).map_err(|cause| {
            let command = format!("kubectl annotate node {} {ANNOTATION}-", node.model.name());
            let remedy = format!("Remove it with `{command}`");
            Stop::DamagedMark { mark: ANNOTATION.to_owned(), cause, remedy }
        })?;
        if cordoned && was_cordoned_by_another(node) {
            return Ok(DrainMark::default());
        }
        Ok(DrainMark { cordoned, awaited: awaited.iter().map(|it| it.read(self.kinds)).collect() })
    }

    pub(super) async fn cordon(&self, node: &StoredNode) -> Result<bool, Stop> {
        if node.model.is_cordoned {
            return Ok(true);
        }
        let mark = DrainMark { cordoned: true, awaited: Goals::new() };
        self.mark(node, mark, json!({"unschedulable": true})).await
    }

    pub(super) async fn set_goals(&self, node: &StoredNode, awaited: Goals) -> Result<bool, Stop> {
        let mark = self.mark_of(node)?;
        if mark.awaited == awaited {
            return Ok(true);
        }
        self.mark(node, DrainMark { awaited, ..mark }, json!({})).await
    }

    /// Removes the mark, and the cordon if that is ours.
    pub(super) async fn unmark(&self, node: &StoredNode) -> Result<bool, Stop> {
        if node.annotation(ANNOTATION).is_none() {
            return Ok(true);
        }
        let is_ours = self.mark_of(node)?.cordoned;
        let spec = if is_ours { json!({"unschedulable": null}) } else { json!({}) };
        self.mark(node, DrainMark::default(), spec).await
    }

    /// A mark that says nothing is removed.
    async fn mark(&self, node: &StoredNode, mark: DrainMark, spec: Value) -> Result<bool, Stop> {
        let text = (mark.cordoned || !mark.awaited.is_empty()).then(|| {
            let awaited = mark.awaited.into_iter().map(WireGoal::of).collect();
            json!(WireMark { version: MARK_VERSION, cordoned: mark.cordoned, awaited }).to_string()
        });
        let changes = json!({"metadata": {"annotations": {ANNOTATION: text}}, "spec": spec});
        Ok(self.patch(Kind::NODE, &node.metadata, changes, WriteMode::Stored).await?)
    }
}
