//! The progress of `drainable drain` and `roll`, one line for each event. The JSON fields are a public interface.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value, json};

use super::forecast::{self, Report};
use crate::maintenance::{Event, Summary, Wait};
use crate::model::ObjectId;
use crate::text::{count, plain, spoken};

#[derive(Serialize)]
pub struct EventLine<'a> {
    event: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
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

impl<'a> EventLine<'a> {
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
    pub fn text(&self, names_node: bool) -> String {
        let subject = self.pod.as_deref().or(self.workload.as_deref()).unwrap_or_default();
        let node = if names_node || subject.is_empty() { self.node } else { "" };
        let wait = self
            .reason
            .zip(self.seconds)
            .map(|(reason, seconds)| format!("for {reason}, {}", spoken(seconds)));
        let parts = [node, subject, wait.as_deref().unwrap_or_default(), self.message];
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

pub fn summary_text(summary: &Summary) -> String {
    let Summary { done, left, time, forecast, measured_work, pods_moved, outages } = summary;
    let said = |time: &Duration| spoken(time.as_secs_f64().round() as u64);
    let mut first = format!(
        "Rolled {} in {}, and moved {}.",
        count(*done, "node"),
        said(time),
        count(*pods_moved, "pod")
    );
    if !forecast.is_zero() {
        let work =
            measured_work.map(|work| format!(", with the {} that a node's work took", said(&work)));
        first += &format!(" The forecast was {}{}.", said(forecast), work.unwrap_or_default());
    }
    let mut lines = vec![first];
    lines.extend(
        outages
            .iter()
            .map(|(id, time)| format!("Outage: {id} had no ready pod for {}.", said(time))),
    );
    lines.extend(outages.is_empty().then(|| "No outage was seen.".to_owned()));
    if !left.is_empty() {
        let nodes = count(left.len(), "node");
        lines.push(format!(
            "{nodes} left: {}. The same command goes on from here.",
            left.join(", ")
        ));
    }
    Vec::from_iter(lines.iter().map(|line| format!("\n{}", plain(line)))).concat()
}

pub fn summary_json(summary: &Summary, now: SystemTime) -> String {
    let outage = |(id, time): (_, &Duration)| json!({"workload": id, "seconds": time.as_secs_f64().ceil() as u64});
    let event = json!({
        "event": "summary", "done": summary.done, "left": summary.left, "podsMoved": summary.pods_moved,
        "seconds": summary.time.as_secs(), "forecastSeconds": summary.forecast.as_secs(),
        "outages": Value::from_iter(summary.outages.iter().map(outage)),
    });
    stamped(event, now)
}

fn stamped(mut event: Value, now: SystemTime) -> String {
    event["version"] = 1.into();
    event["time"] = humantime::format_rfc3339_seconds(now).to_string().into();
    event.to_string()
}
