//! A forecast for people: a row for each node, then each cause once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::Kubectl;
use crate::forecast::{Bunching, Forecast, NodeForecast, Reason, Verdict};
use crate::text::{count, plain};

const BOLD: Style = Style::new().bold();
const MOST_LISTED: usize = 20;

fn style(verdict: Verdict) -> Style {
    let color = match verdict {
        Verdict::Blocked => AnsiColor::Red,
        Verdict::Disruptive => AnsiColor::Yellow,
        Verdict::Clean => AnsiColor::Green,
    };
    color.on_default().bold()
}

pub fn write(out: &mut dyn Write, forecast: &Forecast, kubectl: &Kubectl) -> io::Result<()> {
    write_table(out, &forecast.nodes)?;
    write_causes(out, &forecast.nodes, kubectl)?;
    write_bunched(out, "Bunched now", &forecast.bunched)?;
    if let Some(roll) = &forecast.roll {
        write_bunched(out, "Bunched after the roll", &roll.bunched_after)?;
        let title = "At risk of an outage if the roll does not wait for replacements";
        write_list(out, (title, "they have no budget"), roll.at_risk.iter().cloned())?;
    }
    writeln!(out, "\n{BOLD}Assuming that{BOLD:#}")?;
    for assumption in &forecast.assumptions {
        writeln!(out, "  - {}", plain(assumption))?;
    }
    let counts = [Verdict::Blocked, Verdict::Disruptive, Verdict::Clean].map(|verdict| {
        format!(
            "{} {verdict}",
            forecast.nodes.iter().filter(|node| node.verdict() == verdict).count()
        )
    });
    writeln!(out, "\n{}: {}.", count(forecast.nodes.len(), "node"), counts.join(", "))?;
    match forecast.roll.as_ref().map(|roll| roll.largest_batch) {
        Some(0) if forecast.nodes.iter().all(|node| node.verdict() != Verdict::Blocked) => {
            writeln!(
                out,
                "The roll finishes, but no node is spare: even one at a time, some pod goes without a node."
            )
        }
        Some(0) => writeln!(
            out,
            "No batch size works: even one at a time, a drain hangs or leaves a pod without a node."
        ),
        Some(size) => {
            writeln!(out, "Largest batch found to work: {} at a time.", count(size, "node"))
        }
        None => Ok(()),
    }
}

fn write_table(out: &mut dyn Write, nodes: &[NodeForecast]) -> io::Result<()> {
    let width =
        nodes.iter().map(|node| plain(&node.name).chars().count()).fold(4, usize::max).min(255);
    writeln!(out, "{BOLD}{:width$}  {:10}  PODS  CAUSES{BOLD:#}", "NODE", "VERDICT")?;
    for node in nodes {
        let ranked: BTreeSet<_> =
            node.reasons.iter().map(|reason| (Reverse(reason.verdict), reason.code)).collect();
        let mut codes: Vec<&str> = ranked.into_iter().map(|(_, code)| code.into()).collect();
        codes.dedup();
        let (name, verdict, style) = (plain(&node.name), node.verdict(), style(node.verdict()));
        // A line that starts with `::` is a command to a CI runner.
        let name = if name.trim_start().starts_with("::") { format!("\\{name}") } else { name };
        let row = format!(
            "{name:width$}  {style}{verdict:10}{style:#}  {:>4}  {}",
            node.pods,
            codes.join(", ")
        );
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}

fn write_causes(out: &mut dyn Write, nodes: &[NodeForecast], kubectl: &Kubectl) -> io::Result<()> {
    let mut causes: BTreeMap<_, (&Reason, Vec<&str>)> = BTreeMap::new();
    for node in nodes {
        for reason in &node.reasons {
            let key = (Reverse(reason.verdict), reason.code, &reason.workload, &reason.message);
            causes.entry(key).or_insert((reason, Vec::new())).1.push(&node.name);
        }
    }
    for (Reason { verdict, code, workload, owner, message, fix, .. }, nodes) in causes.into_values()
    {
        let style = style(*verdict);
        writeln!(out, "\n{style}{verdict}[{code}]{style:#}: {BOLD}{}{BOLD:#}", plain(workload))?;
        if let Some(owner) = &owner.above_workload {
            writeln!(out, "  owner: {}", plain(owner))?;
        }
        writeln!(out, "  cause: {}", plain(message))?;
        writeln!(out, "  nodes: {}", plain(&nodes.join(", ")))?;
        writeln!(out, "  fix:   {}", plain(&fix.to_string()))?;
        for (label, command) in kubectl.patch_lines(fix.patches()) {
            writeln!(out, "  {label}: {command}")?;
        }
    }
    Ok(())
}

fn write_bunched(out: &mut dyn Write, title: &str, bunched: &[Bunching]) -> io::Result<()> {
    let lines = bunched.iter().map(|Bunching { workload, node, on_node, replicas, .. }| {
        format!("{workload}: {on_node} of {replicas} replicas on {node}")
    });
    write_list(out, (title, "--descheduler-policy prints a remedy"), lines)
}

fn write_list(
    out: &mut dyn Write,
    (title, aside): (&str, &str),
    lines: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    let unlisted = lines.len().saturating_sub(MOST_LISTED);
    if lines.len() > 0 {
        writeln!(out, "\n{BOLD}{title}{BOLD:#} ({aside})")?;
    }
    for line in lines.take(MOST_LISTED) {
        writeln!(out, "  - {}", plain(&line))?;
    }
    match unlisted {
        0 => Ok(()),
        more => writeln!(out, "  - and {more} more, which -o json lists"),
    }
}
