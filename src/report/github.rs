//! GitHub Actions workflow commands.

use std::io::{self, Write};

use super::Report;
use crate::document::Position;
use crate::manifest::STDIN_NAME;
use crate::policy::Level;
use crate::text::plain;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for error in report.errors {
        command(out, "error", "drainable", Some(&error.file), error.position, &error.message)?;
    }
    for item in report.unjudged {
        command(out, "warning", "drainable", None, None, &item.to_string())?;
    }
    for entry in &report.entries {
        let name = match entry.finding.level {
            Level::Deny => "error",
            Level::Warn => "warning",
            Level::Note | Level::Off => "notice",
        };
        let (rule, location) = (entry.finding.rule.as_str(), entry.location.as_ref());
        let message = format!("[{rule}] {}", entry.paragraph());
        command(
            out,
            name,
            rule,
            location.map(|location| location.file),
            location.map(|location| location.position),
            &message,
        )?;
    }
    writeln!(out, "{}", report.summary())
}

fn command(
    out: &mut dyn Write,
    name: &str,
    title: &str,
    file: Option<&str>,
    position: Option<Position>,
    message: &str,
) -> io::Result<()> {
    write!(out, "::{name} ")?;
    if let Some(file) = file.filter(|&file| file != STDIN_NAME) {
        write!(out, "file={},", escape(file).replace(':', "%3A").replace(',', "%2C"))?;
        if let Some(Position { line, column }) = position {
            write!(out, "line={line},col={column},")?;
        }
    }
    writeln!(out, "title={title}::{}", escape(message))
}

fn escape(text: &str) -> String {
    plain(text).replace('%', "%25")
}
