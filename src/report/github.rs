//! GitHub Actions workflow commands.

use std::io::{self, Write};

use super::{omissions, paragraph, remarks, summary};
use crate::check::Outcome;
use crate::document::Position;
use crate::manifest::{Location, STDIN_NAME};
use crate::policy::Level;
use crate::repository::name_from_working_directory;
use crate::text::plain;

/// A file, and perhaps a position in it.
type Place<'a> = Option<(&'a str, Option<Position>)>;

pub fn write(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    for (name, problems) in [("error", &outcome.errors), ("warning", &outcome.warnings)] {
        for problem in problems {
            let place = Some((&*problem.file, problem.position));
            command(out, name, "drainable input", place, &problem.message)?;
        }
    }
    // GitHub shows only the first ten annotations of each level, so findings go before omissions.
    for found in &outcome.findings {
        let name = match found.finding.level {
            Level::Deny => "error",
            Level::Warn => "warning",
            Level::Note | Level::Off => "notice",
        };
        let rule = found.finding.rule.as_str();
        let message = format!("[{rule}] {}", paragraph(found, outcome));
        command(out, name, rule, place_of(found.nearest_location()), &message)?;
    }
    for omission in omissions::by_cause(outcome) {
        let name = if omission.fails { "error" } else { "warning" };
        command(out, name, "drainable", place_of(omission.location), &omission.text)?;
    }
    for remark in remarks(outcome) {
        command(out, "notice", "drainable", None, &remark)?;
    }
    writeln!(out, "{}", summary(outcome))
}

fn place_of(location: Option<&Location>) -> Place<'_> {
    location.map(|location| (&*location.file, Some(location.position)))
}

fn command(
    out: &mut dyn Write,
    name: &str,
    title: &str,
    place: Place,
    message: &str,
) -> io::Result<()> {
    write!(out, "::{name} ")?;
    if let Some((file, position)) = place.filter(|&(file, _)| file != STDIN_NAME) {
        let file = name_from_working_directory(file);
        write!(out, "file={},", escape(&file).replace(':', "%3A").replace(',', "%2C"))?;
        if let Some(Position { line, column }) = position {
            write!(out, "line={line},col={column},")?;
        }
    }
    writeln!(out, "title={title}::{}", escape(message))
}

fn escape(text: &str) -> String {
    plain(text).replace('%', "%25")
}
