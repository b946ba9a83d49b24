//! `forecast -o json`. Its fields are a public interface.

use std::io::{self, Write};

use serde::Serialize;

use super::Report;
use crate::forecast::{self, DrainTime, Time};
use crate::inventory::WorkloadId;
use crate::model::ObjectName;
use crate::report::patches::{self, PatchJson};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ForecastJson<'a> {
    version: u32,
    cluster: &'a str,
    as_of: String,
    cluster_nodes: usize,
    mode: &'static str,
    surge: usize,
    drainer: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    applied: Vec<&'a str>,
    assumptions: &'a [String],
    nodes: Vec<NodeJson<'a>>,
    time: TimeJson<'a>,
    shut_at_minimum: Vec<ObjectName>,
    bunched: Vec<BunchingJson<'a>>,
    released: Vec<ReleasedJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    roll: Option<RollJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TimeJson<'a> {
    expected_seconds: u64,
    longest_seconds: u64,
    slowest: Option<&'a WorkloadId>,
}

impl<'a> TimeJson<'a> {
    fn of(time: &'a DrainTime) -> Self {
        let Time { expected, longest } = time.settled;
        Self {
            expected_seconds: expected,
            longest_seconds: longest,
            slowest: time.slowest.as_ref(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeJson<'a> {
    name: &'a str,
    verdict: &'static str,
    pool: Option<&'a str>,
    zone: Option<&'a str>,
    requested_percent: u8,
    time: Option<TimeJson<'a>>,
    reasons: Vec<ReasonJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<ReasonJson<'a>>,
    moves: Vec<MoveJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    plan: Vec<StepJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StepJson<'a> {
    pod: String,
    workload: &'a WorkloadId,
    action: &'static str,
    left_alone: Option<LeftAloneJson>,
    lacks_readiness_probe: bool,
    empty_dirs: &'a [String],
}

#[derive(Serialize)]
struct ReleasedJson<'a> {
    pod: String,
    node: Option<&'a str>,
}

#[derive(Serialize)]
struct LeftAloneJson {
    code: &'static str,
    message: String,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    code: &'static str,
    verdict: &'static str,
    pod: &'a str,
    workload: &'a WorkloadId,
    owner: ObjectName,
    budget: Option<ObjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    team: Option<&'a str>,
    message: &'a str,
    fix: String,
    patches: Vec<PatchJson<'a>>,
}

#[derive(Serialize)]
struct MoveJson<'a> {
    pod: &'a str,
    to: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BunchingJson<'a> {
    workload: &'a WorkloadId,
    node: &'a str,
    on_node: usize,
    replicas: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RollJson<'a> {
    batch_size: usize,
    batches: Vec<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    largest_batch: Option<usize>,
    bunched_after: Vec<BunchingJson<'a>>,
    at_risk: &'a [WorkloadId],
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    crate::report::json::write_value(out, &value(report))
}

pub fn value<'a>(report: &'a Report) -> impl Serialize + 'a {
    let forecast = report.forecast;
    ForecastJson {
        version: 1,
        cluster: &report.origin.cluster,
        as_of: humantime::format_rfc3339_seconds(report.time).to_string(),
        cluster_nodes: forecast.all_nodes,
        mode: forecast.mode.into(),
        surge: forecast.surge,
        drainer: forecast.drainer.to_string(),
        applied: forecast.applied.iter().map(|(_, command)| &**command).collect(),
        assumptions: &forecast.assumptions,
        nodes: forecast.nodes.iter().map(|shown| node(shown, report)).collect(),
        time: TimeJson::of(&forecast.total_time),
        shut_at_minimum: forecast.shut_at_minimum.iter().map(Into::into).collect(),
        bunched: forecast.bunched.iter().map(bunching).collect(),
        released: (forecast.released.iter())
            .map(|pod| ReleasedJson {
                pod: pod.meta.id.qualified_name(),
                node: pod.spec.node_name.as_deref(),
            })
            .collect(),
        roll: forecast.roll.as_ref().map(|roll| RollJson {
            batch_size: roll.batch_size,
            batches: roll.batches.iter().map(|batch| &batch.nodes[..]).collect(),
            largest_batch: roll.largest_batch,
            bunched_after: roll.bunched_after.iter().map(bunching).collect(),
            at_risk: &roll.at_risk,
        }),
    }
}

fn node<'a>(node: &'a forecast::NodeForecast, report: &Report<'a>) -> NodeJson<'a> {
    let shown = |all: &'a [forecast::Reason]| {
        all.iter().filter(|it| report.shows(&it.owner.namespace)).map(reason).collect()
    };
    let moves =
        node.moves.iter().map(|forecast::Move { pod, to }| MoveJson { pod, to: to.as_deref() });
    NodeJson {
        name: &node.name,
        verdict: node.verdict().into(),
        pool: node.pool.as_deref(),
        zone: node.zone.as_deref(),
        requested_percent: node.requested_percent,
        time: node.time.as_ref().map(TimeJson::of),
        reasons: shown(&node.reasons),
        notes: shown(&node.notes),
        moves: moves.collect(),
        plan: node.plan.iter().map(step).collect(),
    }
}

fn step(step: &forecast::PlannedPod) -> StepJson<'_> {
    StepJson {
        pod: step.pod.qualified_name(),
        workload: &step.workload,
        action: step.action.into(),
        lacks_readiness_probe: step.lacks_readiness_probe,
        empty_dirs: &step.empty_dirs,
        left_alone: step
            .left_alone
            .as_ref()
            .map(|reason| LeftAloneJson { code: reason.into(), message: reason.to_string() }),
    }
}

fn reason(reason: &forecast::Reason) -> ReasonJson<'_> {
    let forecast::OwnerName { group, kind, namespace, name, .. } = &reason.owner;
    ReasonJson {
        code: reason.code.into(),
        verdict: reason.verdict.into(),
        pod: &reason.pod,
        workload: &reason.workload,
        owner: ObjectName {
            group: group.clone(),
            kind: kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        },
        budget: reason.budget.as_ref().map(Into::into),
        team: reason.team.as_deref(),
        message: &reason.message,
        fix: reason.fix.to_string(),
        patches: patches::as_json(&reason.fix),
    }
}

fn bunching(bunched: &forecast::Bunching) -> BunchingJson<'_> {
    BunchingJson {
        workload: &bunched.workload,
        node: &bunched.node,
        on_node: bunched.on_node,
        replicas: bunched.replicas,
    }
}
