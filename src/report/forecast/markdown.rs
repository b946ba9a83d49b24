//! A forecast for a ticket or a chat.

use std::io::{self, Write};

use super::{Cause, Report, Section, describe_pool, tally};
use crate::forecast::Reason;
use crate::text::{listing, plain};

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    writeln!(out, "# Can the upgrade go ahead?\n\n**{}.**", report.answer())?;
    for sentence in report.conclusions() {
        writeln!(out, "\n{}", inert(&sentence))?;
    }
    writeln!(
        out,
        "\n| Nodes | Blocked | Unknown | Disruptive | Clean |\n| --- | --- | --- | --- | --- |"
    )?;
    for (pool, nodes) in report.pools() {
        let [blocked, unknown, disruptive, clean] = tally(nodes);
        writeln!(
            out,
            "| {} | {blocked} | {unknown} | {disruptive} | {clean} |",
            inert(&describe_pool(pool)).replace('|', "\\|")
        )?;
    }
    for (heading, causes) in report.teams() {
        writeln!(out, "\n## {}", inert(heading.as_deref().unwrap_or("Causes")))?;
        causes.iter().try_for_each(|cause| write_cause(out, cause, report))?;
    }
    for Section { title, aside, lines } in report.sections() {
        write_list(out, &format!("{title} ({aside})"), &lines)?;
    }
    write_list(out, "Assuming that", &report.forecast.assumptions)
}

fn write_cause(
    out: &mut dyn Write,
    Cause { reason, nodes }: &Cause,
    report: &Report,
) -> io::Result<()> {
    let Reason { verdict, code, workload, owner, message, fix, .. } = reason;
    writeln!(out, "\n### {}: {verdict}, `{code}`\n", inert(&workload.to_string()))?;
    if let Some(owner) = &owner.above_workload {
        writeln!(out, "- Owner: {}", inert(owner))?;
    }
    writeln!(out, "- Cause: {}", inert(message))?;
    writeln!(out, "- Nodes: {}", inert(&listing(nodes)))?;
    writeln!(out, "- Fix: {}", inert(&fix.to_string()))?;
    for (label, command) in report.kubectl.patch_lines(fix.patches()) {
        // A command is one line that starts with `kubectl`, so it cannot close the fence.
        writeln!(out, "\nOne {label}:\n\n```sh\n{command}\n```")?;
    }
    Ok(())
}

fn write_list(out: &mut dyn Write, title: &str, lines: &[String]) -> io::Result<()> {
    writeln!(out, "\n## {title}\n")?;
    lines.iter().try_for_each(|line| writeln!(out, "- {}", inert(line)))
}

/// Text that could be markup, a link or a mention goes into a code span. A backslash would not stop
/// the last two.
fn inert(text: &str) -> String {
    let text = plain(text);
    let is_active = text.contains(['\\', '`', '*', '_', '[', '<', '~', '&', '#', '@', '$'])
        || ["://", "www."].iter().any(|start| text.contains(start))
        || !text.starts_with(char::is_alphabetic);
    if !is_active {
        return text;
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}
