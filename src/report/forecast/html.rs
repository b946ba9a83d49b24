//! A forecast as one page that needs no script and no other file. The template escapes every value.

use std::cmp::Reverse;
use std::io::{self, Write};

use foldhash::HashMap;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::{Cause, Report, Section, describe_pool, describe_tally, tally, times_of};
use crate::forecast::{Batch, NodeForecast, Reason, Roll};
use crate::text::{listing, plain, spoken};

/// A longer roll shows runs of batches as one row.
const MOST_TIMELINE_ROWS: usize = 40;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let forecast = report.forecast;
    let numbers: HashMap<&str, usize> =
        forecast.nodes.iter().enumerate().map(|(number, node)| (&*node.name, number)).collect();
    let pools = report.pools().into_iter().map(|(pool, mut nodes)| {
        let counts = describe_tally(tally(nodes.iter().copied()));
        nodes.sort_by_key(|node| numbers[&*node.name]);
        let nodes = nodes.into_iter().map(|shown| node(shown, numbers[&*shown.name], report));
        json!({"name": plain(&describe_pool(pool)), "counts": counts, "nodes": Value::from_iter(nodes)})
    });
    let teams = report.teams().into_iter().map(|(heading, causes)| {
        let causes = causes.iter().map(|Cause { reason, nodes }| {
            let mut shown = cause(reason);
            shown["nodes"] = nodes
                .iter()
                .map(|&name| json!({"name": plain(name), "number": numbers[name]}))
                .collect();
            shown["patches"] = json!(report.kubectl.patch_lines(reason.fix.patches()));
            shown
        });
        json!({"heading": heading.as_deref().map(plain), "causes": Value::from_iter(causes)})
    });
    let sections = report.sections().into_iter().map(|Section { title, aside, lines }| json!({"title": title, "aside": aside, "lines": all_plain(&lines)}));
    let page = json!({
        "verdict": forecast.nodes.first().map(|worst| worst.verdict().to_string()),
        "answer": report.answer(),
        "conclusions": all_plain(&report.conclusions()),
        "pools": Value::from_iter(pools),
        "timeline": forecast.roll.as_ref().map(|roll| timeline(roll, forecast.total_time.settled.expected)),
        "teams": Value::from_iter(teams),
        "sections": Value::from_iter(sections),
        "assumptions": all_plain(&forecast.assumptions),
    });
    writeln!(out, "{}", render(&page).map_err(io::Error::other)?)
}

/// The template's name is what turns escaping on.
fn render(page: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.render_named_str("page.html", include_str!("page.html"), Serde(page))
}

fn all_plain(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| plain(line)).collect()
}

fn node(node: &NodeForecast, number: usize, report: &Report) -> Value {
    let mut reasons: Vec<&Reason> = report.reasons_of(node).collect();
    reasons.sort_by_key(|reason| Reverse(reason.verdict));
    let moves =
        node.moves.iter().map(|moved| json!([plain(&moved.pod), moved.to.as_deref().map(plain)]));
    json!({
        "number": number,
        "name": plain(&node.name),
        "verdict": node.verdict().to_string(),
        "percent": node.requested_percent,
        "pods": node.pods,
        "times": node.time.as_ref().map(|_| times_of(node)),
        "causes": Value::from_iter(reasons.into_iter().map(cause)),
        "moves": Value::from_iter(moves),
    })
}

fn cause(reason: &Reason) -> Value {
    json!({
        "verdict": reason.verdict.to_string(),
        "code": reason.code.to_string(),
        "workload": plain(&reason.workload.to_string()),
        "owner": reason.owner.above_workload.as_deref().map(plain),
        "message": plain(&reason.message),
        "fix": plain(&reason.fix.to_string()),
    })
}

fn timeline(roll: &Roll, total_seconds: u64) -> Value {
    let percent = |seconds: u64| seconds as f64 * 100.0 / total_seconds.max(1) as f64;
    let mut elapsed = 0;
    let row = |batches: &[Batch]| {
        let (start, seconds) =
            (elapsed, batches.iter().map(|batch| batch.time.settled.expected).sum());
        elapsed += seconds;
        let slowest = batches
            .iter()
            .max_by_key(|batch| batch.time.settled.expected)
            .and_then(|batch| batch.time.slowest.as_ref());
        json!({
            "nodes": plain(&listing(batches.iter().flat_map(|batch| &batch.nodes))),
            "verdict": batches.iter().map(|batch| batch.verdict).max().map(|verdict| verdict.to_string()),
            "start": spoken(start),
            "duration": spoken(seconds),
            "slowest": slowest.map(|workload| plain(&workload.to_string())),
            "left": format!("{:.1}", percent(start)),
            "width": format!("{:.1}", percent(seconds)),
        })
    };
    roll.batches.chunks(roll.batches.len().div_ceil(MOST_TIMELINE_ROWS).max(1)).map(row).collect()
}
