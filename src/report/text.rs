//! Findings as a compiler prints them.

use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Level as Style, Renderer, Snippet};

use super::{Kubectl, LocatedFinding, Report};
use crate::manifest::Location;
use crate::policy::Level;
use crate::text::{clip, listing_of, plain};

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let renderer = Renderer::styled();
    for entry in &report.entries {
        writeln!(out, "{}\n", render(&renderer, entry, &report.kubectl))?;
    }
    for item in report.unjudged {
        writeln!(out, "{}", plain(&item.to_string()))?;
    }
    writeln!(out, "{}", report.summary())
}

fn render(
    renderer: &Renderer,
    LocatedFinding { finding, location, related }: &LocatedFinding,
    kubectl: &Kubectl,
) -> String {
    let (problem, id) = (&finding.problem, finding.object.id());
    let style = match finding.level {
        Level::Deny => Style::ERROR.with_name("deny"),
        Level::Warn => Style::WARNING.with_name("warn"),
        Level::Note | Level::Off => Style::NOTE,
    };
    let title = style.primary_title(plain(&problem.message)).id(finding.rule.as_str());
    let footer =
        |name: &str, text: &str| Style::NOTE.with_name(name.to_owned()).message(plain(text));
    let mut group = match location {
        Some(location) => {
            title.element(snippet(location, AnnotationKind::Primary, &id.to_string()))
        }
        None => title.element(footer("at", &format!("{id} {}", problem.path))),
    };
    for (id, location) in related {
        if let Some(location) = location {
            group = group.element(snippet(location, AnnotationKind::Context, &id.to_string()));
        }
    }
    let unlocated = related.iter().filter(|(_, location)| location.is_none()).map(|(id, _)| id);
    let notes = [
        (
            "with",
            Some(listing_of(unlocated, finding.unnamed_related)).filter(|names| !names.is_empty()),
        ),
        ("policy", finding.reason.clone()),
        ("note", finding.unenforced().map(|effect| format!("the webhook {}", effect.describe()))),
        ("fix", Some(problem.fix.to_string())),
    ];
    let notes = notes.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?)));
    let commands = kubectl.patch_lines(problem.fix.patches().filter(|patch| patch.is_stored));
    renderer
        .render(&[group.elements(notes.chain(commands).map(|(name, text)| footer(&name, &text)))])
}

fn snippet(
    location: &Location,
    kind: AnnotationKind,
    label: &str,
) -> Snippet<'static, Annotation<'static>> {
    let excerpt = location.excerpt();
    let shown = |text: &str| {
        text.lines().map(|line| plain(&line.replace('\t', " "))).collect::<Vec<_>>().join("\n")
    };
    let [before, marked, after] = [excerpt.before, excerpt.marked, excerpt.after].map(shown);
    Snippet::source(format!("{before}{marked}{after}"))
        .path(plain(location.file))
        .line_start(location.position.line)
        .fold(false)
        .annotation(
            kind.span(before.len()..before.len() + marked.len()).label(plain(&clip(label, 200))),
        )
}
