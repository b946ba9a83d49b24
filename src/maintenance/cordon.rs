//! The cordon, and the mark that says whose it is and what its drain waits for.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{CallError, Cluster, Node, Write};
use super::census::Goal;
use super::release::{MARK_VERSION, parse_mark};
use crate::live::FIELD_MANAGER;
use crate::model::Kind;

const ANNOTATION: &str = "drainable.io/drain";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainMark {
    version: u32,
    /// Whether the node was schedulable until `drainable drain` cordoned it.
    pub cordoned: bool,
    /// Empty once the drain has finished, or has given up on a replacement.
    pub awaited: Vec<Goal>,
}

impl DrainMark {
    /// A mark outlives a `kubectl uncordon`, and says nothing about a later cordon.
    pub fn of(node: &Node) -> Result<Self, CallError> {
        let Some(text) = node.annotation(ANNOTATION).filter(|_| node.model.is_cordoned) else {
            return Ok(Self::default());
        };
        let mark: Self = parse_mark(text).map_err(|cause| {
            let remedy = format!("kubectl annotate node {} {ANNOTATION}-", node.model.name());
            CallError::lasting(
                &format!("read the annotation {ANNOTATION}"),
                format!("{cause}. Remove it with `{remedy}`"),
            )
        })?;
        Ok(if mark.cordoned && was_cordoned_by_another(node) { Self::default() } else { mark })
    }
}

fn was_cordoned_by_another(node: &Node) -> bool {
    let mut managers = node.metadata.managed_fields.iter().flatten().filter(|entry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| !fields.0["f:spec"]["f:unschedulable"].is_null())
    });
    managers.any(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
}

/// Each returns false if the node has changed since it was read.
impl Cluster {
    pub(super) async fn cordon(&self, node: &Node, awaited: Vec<Goal>) -> Result<bool, CallError> {
        let cordoned = !node.model.is_cordoned || DrainMark::of(node)?.cordoned;
        let mark = DrainMark { version: MARK_VERSION, cordoned, awaited };
        self.mark(node, Some(mark), json!({"unschedulable": true})).await
    }

    /// Keeps only what `--undo` needs.
    pub(super) async fn forget_goals(&self, node: &Node) -> Result<bool, CallError> {
        let mark = DrainMark { version: MARK_VERSION, cordoned: true, awaited: Vec::new() };
        self.mark(node, DrainMark::of(node)?.cordoned.then_some(mark), json!({})).await
    }

    /// Removes the mark, and the cordon if that is ours.
    pub(super) async fn unmark(&self, node: &Node) -> Result<bool, CallError> {
        if node.annotation(ANNOTATION).is_none() {
            return Ok(true);
        }
        let spec =
            if DrainMark::of(node)?.cordoned { json!({"unschedulable": null}) } else { json!({}) };
        self.mark(node, None, spec).await
    }

    async fn mark(
        &self,
        node: &Node,
        mark: Option<DrainMark>,
        spec: Value,
    ) -> Result<bool, CallError> {
        let annotations = json!({ANNOTATION: mark.map(|mark| json!(mark).to_string())});
        let changes = json!({"metadata": {"annotations": annotations}, "spec": spec});
        self.patch(Kind::NODE, &node.metadata, changes, Write::Stored).await
    }
}
