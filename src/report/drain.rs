//! The progress of `drainable drain`, one line for each event. The JSON fields are a public interface.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

use super::forecast::{self, Report};
use crate::maintenance::{Event, Wait};
use crate::model::ObjectId;
use crate::text::{plain, spoken};

#[derive(Serialize)]
pub struct Line<'a> {
    event: &'static str,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<String>,
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<u64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
}

impl<'a> Line<'a> {
    pub fn of_event(node: &'a str, Event { kind, pod, workload, message }: &'a Event) -> Self {
        let pod = pod.as_ref().map(|(id, _)| id.qualified_name());
        let workload = workload.as_ref().map(ToString::to_string);
        Self { event: kind.into(), node, pod, workload, reason: None, seconds: None, message }
    }

    pub fn of_wait(
        node: &'a str,
        Wait { reason, pod, workload, message, so_far }: &'a Wait,
    ) -> Self {
        let pod = pod.as_ref().map(ObjectId::qualified_name);
        let workload = workload.as_ref().map(ToString::to_string);
        let (reason, seconds) = (Some(reason.into()), Some(so_far.as_secs()));
        Self { event: "waiting", node, pod, workload, reason, seconds, message }
    }

    /// "waiting     shop/web-1: for replacement, 12s: 0 of 1 ready".
    pub fn text(&self) -> String {
        let subject = self.pod.as_deref().or(self.workload.as_deref()).unwrap_or(self.node);
        let wait = self
            .reason
            .zip(self.seconds)
            .map(|(reason, seconds)| format!("for {reason}, {}", spoken(seconds)));
        let parts = [subject, wait.as_deref().unwrap_or_default(), self.message];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        format!("{:11} {}", self.event, plain(&parts.join(": ")))
    }

    pub fn json(&self, now: SystemTime) -> String {
        stamped(json!(self), now)
    }
}

pub fn plan_json(report: &Report, now: SystemTime) -> String {
    stamped(json!({"event": "plan", "forecast": forecast::json::value(report)}), now)
}

fn stamped(mut event: Value, now: SystemTime) -> String {
    event["version"] = 1.into();
    event["time"] = humantime::format_rfc3339_seconds(now).to_string().into();
    event.to_string()
}
