//! A forecast for people: the answer, what stands in the way, and then the nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::causes::{Cause, Team};
use super::sections::Section;
use super::{Report, describe_tally, tally, times_of};
use crate::forecast::{Code, Verdict};
use crate::text::{abridged, count, plain};

const BOLD: Style = Style::new().bold();
const MOST_ROWS: usize = 12;
/// In one list of names.
const MOST_NAMED: usize = 8;
/// Of the causes with one code that block nothing.
const MOST_WORDINGS: usize = 3;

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
    write_answer(out, report)?;
    writeln!(out, "{}", plain(&report.question()))?;
    report.conclusions().iter().try_for_each(|sentence| writeln!(out, "{}", plain(sentence)))?;
    if !report.forecast.applied.is_empty() {
        writeln!(out, "\n{BOLD}Applied first{BOLD:#}")?;
        write_patches(out, &report.forecast.applied)?;
    }
    for Team { heading, causes } in report.teams() {
        if let Some(heading) = heading {
            writeln!(out, "\n{BOLD}== {}{BOLD:#}", plain(&heading))?;
        }
        write_causes(out, &causes, report, true)?;
    }
    write_table(out, report)?;
    for section in report.sections() {
        writeln!(out)?;
        write_section(out, &section, report)?;
    }
    writeln!(out, "\n{BOLD}Assuming that{BOLD:#}")?;
    report.forecast.assumptions.iter().try_for_each(|line| writeln!(out, "  - {}", plain(line)))
}

/// For `drain` and `roll`: only what their user is asked to agree to.
pub fn write_plan(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let nodes = &report.forecast.nodes;
    let pods = count(nodes.iter().map(|node| node.pods).sum::<usize>(), "pod");
    let verdict = nodes.iter().map(|node| node.verdict()).max().unwrap_or(Verdict::Clean);
    let subject = match &nodes[..] {
        [only] => format!("{} is {verdict}", only.name),
        _ => describe_tally(tally(nodes)),
    };
    let (style, time) = (style(verdict), report.expected_time().unwrap_or_default());
    let line =
        format!("{style}Plan: {}{style:#}, with {pods} to move. {}", plain(&subject), plain(&time));
    writeln!(out, "{}\n{}", line.trim_end(), plain(&report.question()))?;
    if report.forecast.roll.is_some() {
        report
            .forecast
            .assumptions
            .iter()
            .try_for_each(|it| writeln!(out, "Assuming that {}.", plain(it)))?;
    }
    report.plan_sections().iter().try_for_each(|section| write_section(out, section, report))?;
    report.teams().iter().try_for_each(|team| write_causes(out, &team.causes, report, false))
}

fn write_answer(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let verdicts = report.forecast.nodes.iter().map(|node| node.verdict());
    let style = style(verdicts.max().unwrap_or(Verdict::Clean));
    writeln!(out, "{style}{}.{style:#}", report.answer())
}

fn named(items: &[impl ToString], report: &Report) -> String {
    let items = Vec::from_iter(items.iter().map(ToString::to_string));
    plain(&abridged(&items, if report.shows_notes { usize::MAX } else { MOST_NAMED }))
}

/// A plan hides no cause, since its user consents to them, and has no patches.
fn write_causes(
    out: &mut dyn Write,
    causes: &[Cause],
    report: &Report,
    is_forecast: bool,
) -> io::Result<()> {
    for kind in causes.chunk_by(|a, b| (a.verdict, a.code) == (b.verdict, b.code)) {
        let shows_all = report.shows_notes || !is_forecast || kind[0].verdict == Verdict::Blocked;
        let (shown, rest) =
            kind.split_at(if shows_all { kind.len() } else { kind.len().min(MOST_WORDINGS) });
        for cause in shown {
            write_cause(out, cause, report)?;
            write_patches(out, if is_forecast { &cause.patches } else { &[] })?;
        }
        let rest = Vec::from_iter(
            rest.iter().flat_map(|it| &it.reasons).map(|it| it.workload.qualified_name()),
        );
        if !rest.is_empty() {
            writeln!(out, "  also:  {}, for causes that --notes shows", named(&rest, report))?;
        }
    }
    Ok(())
}

fn write_cause(out: &mut dyn Write, cause: &Cause, report: &Report) -> io::Result<()> {
    let Cause { verdict, code, message, fix, nodes, .. } = cause;
    let style = style(*verdict);
    let nodes = named(&Vec::from_iter(nodes.iter().map(|node| &node.name)), report);
    let is_obvious = report.forecast.nodes.len() == 1;
    let place = if is_obvious { String::new() } else { format!(", on {nodes}") };
    writeln!(
        out,
        "\n{style}{verdict}[{code}]{style:#}: {BOLD}{}{BOLD:#}{place}",
        plain(&cause.subject())
    )?;
    let workloads = Vec::from_iter(cause.workloads().iter().map(|id| id.qualified_name()));
    let lines = [
        ("which:", Some(named(&workloads, report)).filter(|names| !names.is_empty())),
        ("owner:", cause.owner().map(plain)),
        ("cause:", Some(plain(message))),
        ("fix:  ", Some(plain(fix))),
    ];
    let mut lines = lines.into_iter().filter_map(|(label, text)| Some((label, text?)));
    lines.try_for_each(|(label, text)| writeln!(out, "  {label} {text}"))
}

fn write_patches(out: &mut dyn Write, patches: &[(String, String)]) -> io::Result<()> {
    patches.iter().try_for_each(|(label, command)| writeln!(out, "  {label}: {command}"))
}

fn write_table(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let all = &report.forecast.nodes;
    let (shown, rest) =
        all.split_at(if report.shows_notes { all.len() } else { all.len().min(MOST_ROWS) });
    let width =
        shown.iter().map(|node| plain(&node.name).chars().count()).fold(4, usize::max).min(255);
    writeln!(
        out,
        "\n{BOLD}{:width$}  VERDICT     PODS  EXPECTED   LONGEST  CAUSES{BOLD:#}",
        "NODE"
    )?;
    for node in shown {
        let (name, verdict, style) = (plain(&node.name), node.verdict(), style(node.verdict()));
        // A line that starts with `::` is a command to a CI runner.
        let name = if name.trim_start().starts_with("::") { format!("\\{name}") } else { name };
        let [expected, longest] =
            times_of(node).unwrap_or_else(|| ["never", "-"].map(String::from));
        let codes = list_codes(report.reasons_of(node).map(|reason| (reason.code, reason.verdict)));
        let row = format!(
            "{name:width$}  {style}{verdict:10}{style:#}  {:>4}  {expected:>8}  {longest:>8}  {codes}",
            node.pods
        );
        writeln!(out, "{}", row.trim_end())?;
    }
    if rest.is_empty() && !report.shows_notes {
        return Ok(());
    } else if !rest.is_empty() {
        writeln!(out, "--notes lists the other {}.", describe_tally(tally(rest)))?;
    }
    let pools = report.pools();
    for (name, nodes) in pools.iter().filter(|_| pools.len() > 1) {
        let name = name.as_deref().unwrap_or("no pool");
        writeln!(out, "In {}, {}.", plain(name), describe_tally(tally(nodes.iter().copied())))?;
    }
    Ok(())
}

fn write_section(
    out: &mut dyn Write,
    Section { title, aside, lines }: &Section,
    report: &Report,
) -> io::Result<()> {
    write!(out, "{BOLD}{title}{BOLD:#} ({aside})")?;
    // Lines that are sentences would run into each other.
    if !lines.iter().any(|line| line.contains(": ")) {
        return writeln!(out, ": {}", named(lines, report));
    }
    let most = if report.shows_notes { lines.len() } else { MOST_NAMED };
    lines.iter().take(most).try_for_each(|line| write!(out, "\n  - {}", plain(line)))?;
    match lines.len().saturating_sub(most) {
        0 => writeln!(out),
        more => writeln!(out, "\n  - and {more} more"),
    }
}

/// "outage, preempted": each code once, the gravest first.
fn list_codes(causes: impl IntoIterator<Item = (Code, Verdict)>) -> String {
    let mut ranked: Vec<_> = causes.into_iter().collect();
    ranked.sort_by_key(|&(code, verdict)| (Reverse(verdict), code));
    let mut listed = BTreeSet::new();
    ranked.retain(|&(code, _)| listed.insert(code));
    let codes: Vec<&str> = ranked.into_iter().map(|(code, _)| code.into()).collect();
    codes.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_with_two_verdicts_is_listed_once_at_the_graver() {
        let causes = [
            (Code::AdmissionRefused, Verdict::Disruptive),
            (Code::Outage, Verdict::Disruptive),
            (Code::AdmissionRefused, Verdict::Blocked),
        ];
        assert_eq!(list_codes(causes), "admission-refused, outage");
    }
}
