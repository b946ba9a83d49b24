//! A forecast for people: a row for each node, then each cause once.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Cause, Report, Section, describe_pool, describe_tally, list_codes, tally, times_of};
use crate::forecast::{Reason, Verdict};
use crate::text::{count, plain};

const BOLD: Style = Style::new().bold();
const MOST_LISTED: usize = 20;

fn style(verdict: Verdict) -> Style {
    let color = match verdict {
        Verdict::Blocked => AnsiColor::Red,
        Verdict::Unknown => AnsiColor::Magenta,
        Verdict::Disruptive => AnsiColor::Yellow,
        Verdict::Clean => AnsiColor::Green,
    };
    color.on_default().bold()
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    write_table(out, report)?;
    for (heading, causes) in report.teams() {
        if let Some(heading) = heading {
            writeln!(out, "\n{BOLD}== {}{BOLD:#}", plain(&heading))?;
        }
        causes.iter().try_for_each(|cause| write_cause(out, cause, report))?;
    }
    report.sections().iter().try_for_each(|section| write_section(out, section))?;
    writeln!(out, "\n{BOLD}Assuming that{BOLD:#}")?;
    for assumption in &report.forecast.assumptions {
        writeln!(out, "  - {}", plain(assumption))?;
    }
    writeln!(out)?;
    let pools = report.pools();
    for (&pool, nodes) in pools.iter().filter(|_| pools.len() > 1) {
        writeln!(
            out,
            "{}: {}.",
            plain(&describe_pool(pool)),
            describe_tally(tally(nodes.iter().copied()))
        )?;
    }
    writeln!(out, "{}.", describe_tally(tally(&report.forecast.nodes)))?;
    report.conclusions().iter().try_for_each(|sentence| writeln!(out, "{}", plain(sentence)))
}

fn write_table(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let all = &report.forecast.nodes;
    let [.., clean] = tally(all);
    let rows = if report.shows_notes {
        all.len()
    } else {
        (all.len() - clean + MOST_LISTED).min(all.len())
    };
    let width = all[..rows]
        .iter()
        .map(|node| plain(&node.name).chars().count())
        .fold(4, usize::max)
        .min(255);
    writeln!(out, "{BOLD}{:width$}  VERDICT     PODS  EXPECTED   LONGEST  CAUSES{BOLD:#}", "NODE")?;
    for node in &all[..rows] {
        let (name, verdict, style) = (plain(&node.name), node.verdict(), style(node.verdict()));
        // A line that starts with `::` is a command to a CI runner.
        let name = if name.trim_start().starts_with("::") { format!("\\{name}") } else { name };
        let [expected, longest] = times_of(node);
        let codes = list_codes(report.reasons_of(node).map(|reason| (reason.code, reason.verdict)));
        let row = format!(
            "{name:width$}  {style}{verdict:10}{style:#}  {:>4}  {expected:>8}  {longest:>8}  {codes}",
            node.pods
        );
        writeln!(out, "{}", row.trim_end())?;
    }
    match all.len() - rows {
        0 => Ok(()),
        more => writeln!(out, "and {}, which --notes lists", count(more, "more clean node")),
    }
}

fn write_cause(
    out: &mut dyn Write,
    Cause { reason, nodes }: &Cause,
    report: &Report,
) -> io::Result<()> {
    let Reason { verdict, code, workload, owner, message, fix, .. } = reason;
    let style = style(*verdict);
    writeln!(
        out,
        "\n{style}{verdict}[{code}]{style:#}: {BOLD}{}{BOLD:#}",
        plain(&workload.to_string())
    )?;
    if let Some(owner) = &owner.above_workload {
        writeln!(out, "  owner: {}", plain(owner))?;
    }
    writeln!(out, "  cause: {}", plain(message))?;
    writeln!(out, "  nodes: {}", plain(&nodes.join(", ")))?;
    writeln!(out, "  fix:   {}", plain(&fix.to_string()))?;
    for (label, command) in report.kubectl.patch_lines(fix.patches()) {
        writeln!(out, "  {label}: {command}")?;
    }
    Ok(())
}

fn write_section(out: &mut dyn Write, Section { title, aside, lines }: &Section) -> io::Result<()> {
    writeln!(out, "\n{BOLD}{title}{BOLD:#} ({aside})")?;
    for line in lines.iter().take(MOST_LISTED) {
        writeln!(out, "  - {}", plain(line))?;
    }
    match lines.len().saturating_sub(MOST_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "  - and {more} more, which -o json lists"),
    }
}
