//! `forecast -o json`. Its fields are a public interface.

use std::io::{self, Write};

use serde::Serialize;

use super::patches::{self, PatchJson};
use crate::forecast::{self, Forecast};
use crate::model::ObjectName;

#[derive(Serialize)]
struct ForecastJson<'a> {
    version: u32,
    assumptions: &'a [String],
    nodes: Vec<NodeJson<'a>>,
    bunched: Vec<BunchingJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    roll: Option<RollJson<'a>>,
}

#[derive(Serialize)]
struct NodeJson<'a> {
    name: &'a str,
    verdict: &'static str,
    reasons: Vec<ReasonJson<'a>>,
    moves: Vec<MoveJson<'a>>,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    code: &'static str,
    verdict: &'static str,
    pod: &'a str,
    workload: &'a str,
    owner: ObjectName,
    budget: Option<ObjectName>,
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
    workload: &'a str,
    node: &'a str,
    on_node: usize,
    replicas: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RollJson<'a> {
    batch_size: usize,
    largest_batch: usize,
    bunched_after: Vec<BunchingJson<'a>>,
    at_risk: &'a [String],
}

pub fn write(out: &mut dyn Write, forecast: &Forecast) -> io::Result<()> {
    let output = ForecastJson {
        version: 1,
        assumptions: &forecast.assumptions,
        nodes: forecast.nodes.iter().map(node).collect(),
        bunched: forecast.bunched.iter().map(bunching).collect(),
        roll: forecast.roll.as_ref().map(|roll| RollJson {
            batch_size: roll.batch_size,
            largest_batch: roll.largest_batch,
            bunched_after: roll.bunched_after.iter().map(bunching).collect(),
            at_risk: &roll.at_risk,
        }),
    };
    super::json::write_value(out, &output)
}

fn node(node: &forecast::NodeForecast) -> NodeJson<'_> {
    let reasons = node.reasons.iter().map(reason);
    let moves =
        node.moves.iter().map(|forecast::Move { pod, to }| MoveJson { pod, to: to.as_deref() });
    NodeJson {
        name: &node.name,
        verdict: node.verdict().into(),
        reasons: reasons.collect(),
        moves: moves.collect(),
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
