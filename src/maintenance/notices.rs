//! Events and Node conditions, from which colleagues can see what is going on. A drain does not depend
//! on them, so a failure to write one is ignored.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use kube::api::{Patch, PostParams};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::api::{Cluster, patch_params};
use super::event::{Event, EventKind};
use crate::live::{Call, FIELD_MANAGER};
use crate::text::clip;

const PATIENCE: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 8;
const MESSAGE_CHARS: usize = 1000;
const IN_PROGRESS: &str = "DrainInProgress";
const DRAINED: &str = "Drained";

#[derive(Clone, Copy)]
pub enum DrainStage {
    Draining,
    Drained,
    /// Only some of its pods were to go.
    PartlyDrained,
    Stopped,
    Undone,
}

impl Event {
    /// As a Kubernetes Event. None for one that colleagues need not see.
    pub(super) fn to_object(&self, node: &str) -> Option<Value> {
        let (severity, reason, text) = match self.kind {
            EventKind::Cordoned => ("Normal", "DrainStarted", "drainable is draining the node"),
            EventKind::Drained => ("Normal", "Drained", "drainable has drained the node"),
            EventKind::Stopped => ("Warning", "DrainStopped", "the drain has stopped"),
            EventKind::Undone => ("Normal", "DrainUndone", "the drain is undone"),
            EventKind::Evicted => ("Normal", "Evicted", "its node is being drained"),
            EventKind::Deleted => ("Warning", "BudgetOverridden", "deleted to drain its node"),
            EventKind::Released => ("Normal", "HandOverStarted", "released from its ReplicaSet"),
            EventKind::GivenBack => ("Normal", "HandOverUndone", "given back to its ReplicaSet"),
            EventKind::Kept => ("Warning", "HandOverUnfinished", "it stays released"),
            EventKind::LeftAlone => ("Warning", "HandOverRefused", "it gets no hand-over"),
            EventKind::LetGo => ("Warning", "HandOverAbandoned", "its eviction is no longer held"),
            _ => return None,
        };
        let (namespace, subject) = match &self.pod {
            Some((id, uid)) => {
                let namespace = id.namespace.as_str();
                (
                    namespace,
                    json!({"kind": "Pod", "namespace": namespace, "name": id.name, "uid": uid}),
                )
            }
            // As a kubelet writes it, which is what `kubectl describe node` looks for.
            None => ("default", json!({"kind": "Node", "name": node, "uid": node})),
        };
        let message = if self.message.is_empty() {
            text.to_owned()
        } else {
            format!("{text}: {}", self.message)
        };
        let mut event = json!({
            "metadata": {"generateName": "drainable-", "namespace": namespace},
            "involvedObject": subject, "type": severity, "reason": reason,
            "message": clip(&message, MESSAGE_CHARS), "source": {"component": FIELD_MANAGER},
            "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
        });
        event["involvedObject"]["apiVersion"] = "v1".into();
        Some(event)
    }
}

impl Cluster {
    pub(super) async fn record(&self, events: Vec<Value>) {
        let record = async |event: Value| {
            let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
            let request = Request::new(format!("/api/v1/namespaces/{namespace}/events"))
                .create(&PostParams::default(), event.to_string().into_bytes());
            let _ = Call::new("create", "events").send::<IgnoredAny>(&self.client, request).await;
        };
        let _ = timeout(PATIENCE, stream::iter(events).for_each_concurrent(AT_ONCE, record)).await;
    }

    pub(super) async fn set_conditions(&self, node: &str, stage: DrainStage) {
        let condition = |kind, holds: bool, reason| {
            json!({
                "type": kind, "status": if holds { "True" } else { "False" }, "reason": reason,
                "message": "set by drainable", "lastTransitionTime": now(), "lastHeartbeatTime": now(),
            })
        };
        let both = |reason, is_in_progress, is_drained| {
            [condition(IN_PROGRESS, is_in_progress, reason), condition(DRAINED, is_drained, reason)]
        };
        let conditions = match stage {
            DrainStage::Draining => both("DrainStarted", true, false),
            DrainStage::Drained => both("DrainFinished", false, true),
            DrainStage::PartlyDrained => both("PodsLeft", false, false),
            DrainStage::Stopped => both("DrainStopped", false, false),
            DrainStage::Undone => {
                [IN_PROGRESS, DRAINED].map(|kind| json!({"type": kind, "$patch": "delete"}))
            }
        };
        let patch = Patch::Strategic(json!({"status": {"conditions": conditions}}));
        let request = Request::new("/api/v1/nodes").patch_subresource(
            "status",
            node,
            &patch_params(),
            &patch,
        );
        let call = Call::new("patch", "nodes/status");
        let _ = timeout(PATIENCE, call.send::<IgnoredAny>(&self.client, request)).await;
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}
