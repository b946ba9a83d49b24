//! A forecast for a ticket or a chat.

use std::io::{self, Write};

use super::causes::{Cause, Team};
use super::sections::Section;
use super::{Report, tally};
use crate::text::{abridged, plain};

/// In one list, without `--notes`.
const MOST_NAMED: usize = 20;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    writeln!(out, "# Can the upgrade go ahead?\n\n**{}.**", report.answer())?;
    for sentence in [report.question()].into_iter().chain(report.conclusions()) {
        writeln!(out, "\n{}", inert(&sentence))?;
    }
    if !report.forecast.applied.is_empty() {
        writeln!(out, "\n## Applied first")?;
        write_patches(out, &report.forecast.applied)?;
    }
    for Team { heading, causes } in report.teams() {
        writeln!(out, "\n## {}", inert(heading.as_deref().unwrap_or("Causes")))?;
        causes.iter().try_for_each(|cause| write_cause(out, cause, report))?;
    }
    writeln!(
        out,
        "\n## Nodes\n\n| In | Blocked | Unknown | Disruptive | Clean |\n| --- | --- | --- | --- | --- |"
    )?;
    let pools = report.pools();
    for (name, nodes) in &pools {
        let [blocked, unknown, disruptive, clean] = tally(nodes.iter().copied());
        let name =
            inert(name.as_deref().unwrap_or(if pools.len() > 1 { "no pool" } else { "all" }));
        writeln!(
            out,
            "| {} | {blocked} | {unknown} | {disruptive} | {clean} |",
            name.replace('|', "\\|")
        )?;
    }
    for Section { title, aside, mut lines } in report.sections() {
        if !report.shows_notes && lines.len() > MOST_NAMED {
            let more = lines.split_off(MOST_NAMED).len();
            lines.push(format!("and {more} more"));
        }
        write_list(out, &format!("{title} ({aside})"), &lines)?;
    }
    write_list(out, "Assuming that", &report.forecast.assumptions)
}

fn write_cause(out: &mut dyn Write, cause: &Cause, report: &Report) -> io::Result<()> {
    let Cause { verdict, code, message, fix, nodes, patches, .. } = cause;
    let most = if report.shows_notes { usize::MAX } else { MOST_NAMED };
    writeln!(out, "\n### {}: {verdict}, `{code}`\n", inert(&cause.subject()))?;
    for (label, text) in [
        ("Which", abridged(&cause.workloads(), most)),
        ("Owner", cause.owner().unwrap_or_default().to_owned()),
        ("Cause", message.clone()),
        ("Nodes", abridged(&Vec::from_iter(nodes.iter().map(|node| &node.name)), most)),
        ("Fix", fix.clone()),
    ] {
        if !text.is_empty() {
            writeln!(out, "- {label}: {}", inert(&text))?;
        }
    }
    write_patches(out, patches)
}

/// A command is one line that starts with `kubectl`, so it cannot close the fence.
fn write_patches(out: &mut dyn Write, patches: &[(String, String)]) -> io::Result<()> {
    patches
        .iter()
        .try_for_each(|(label, command)| writeln!(out, "\n{label}:\n\n```sh\n{command}\n```"))
}

fn write_list(out: &mut dyn Write, title: &str, lines: &[String]) -> io::Result<()> {
    writeln!(out, "\n## {title}\n")?;
    lines.iter().try_for_each(|line| writeln!(out, "- {}", inert(line)))
}

/// Text that could be markup, a link or a mention goes into a code span. A backslash would not stop
/// the last two.
fn inert(text: &str) -> String {
    let text = plain(text);
    // Our own sentences have code between backticks, which can stay as it is.
    let parts = Vec::from_iter(text.split('`'));
    let is_paired = parts.len() % 2 == 1 && !text.contains("``");
    let is_markup = |part: &&str| {
        part.contains(['\\', '*', '_', '[', '<', '~', '&', '#', '@', '$'])
            || ["://", "www."].iter().any(|start| part.contains(start))
    };
    let is_active = !is_paired
        || parts.iter().step_by(2).any(is_markup)
        || !text.starts_with(char::is_alphanumeric)
        || text.trim_start_matches(char::is_numeric).starts_with(['.', ')']);
    if !is_active {
        return text;
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}
