//! `forecast -o json`. Its fields are a public interface.

use std::io::{self, Write};

use serde::Serialize;

use crate::forecast::{self, Forecast};

#[derive(Serialize)]
struct Output<'a> {
    version: u32,
    assumptions: &'a [String],
    nodes: Vec<Node<'a>>,
    bunched: Vec<Bunching<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    roll: Option<Roll<'a>>,
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a str,
    verdict: &'static str,
    reasons: Vec<Reason<'a>>,
    moves: Vec<Move<'a>>,
}

#[derive(Serialize)]
struct Reason<'a> {
    code: &'static str,
    verdict: &'static str,
    pod: &'a str,
    workload: &'a str,
    message: &'a str,
    fix: &'a str,
}

#[derive(Serialize)]
struct Move<'a> {
    pod: &'a str,
    to: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Bunching<'a> {
    workload: &'a str,
    node: &'a str,
    on_node: usize,
    replicas: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Roll<'a> {
    batch_size: usize,
    largest_batch: usize,
    bunched_after: Vec<Bunching<'a>>,
}

pub fn write(out: &mut dyn Write, forecast: &Forecast) -> io::Result<()> {
    let output = Output {
        version: 1,
        assumptions: &forecast.assumptions,
        nodes: forecast.nodes.iter().map(node).collect(),
        bunched: forecast.bunched.iter().map(bunching).collect(),
        roll: forecast.roll.as_ref().map(|roll| Roll {
            batch_size: roll.batch_size,
            largest_batch: roll.largest_batch,
            bunched_after: roll.bunched_after.iter().map(bunching).collect(),
        }),
    };
    super::json::write_value(out, &output)
}

fn node(node: &forecast::NodeForecast) -> Node<'_> {
    let reasons = node.reasons.iter().map(
        |forecast::Reason { code, verdict, pod, workload, message, fix }| Reason {
            code: code.into(),
            verdict: verdict.into(),
            pod,
            workload,
            message,
            fix,
        },
    );
    let moves = node.moves.iter().map(|forecast::Move { pod, to }| Move { pod, to: to.as_deref() });
    Node {
        name: &node.name,
        verdict: node.verdict().into(),
        reasons: reasons.collect(),
        moves: moves.collect(),
    }
}

fn bunching(own: &forecast::Bunching) -> Bunching<'_> {
    Bunching {
        workload: &own.workload,
        node: &own.node,
        on_node: own.on_node,
        replicas: own.replicas,
    }
}
