//! Findings as a compiler prints them.

use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Level as Style, Renderer, Snippet};

use super::{Kubectl, omissions, remarks, set_names, summary};
use crate::check::{LocatedFinding, Outcome};
use crate::manifest::Location;
use crate::model::ObjectId;
use crate::policy::Level;
use crate::text::{clip, listing_of, plain};

/// The gravest findings come last, where a terminal and a CI log end. Those below `in_full_from` get one line.
pub fn write(
    out: &mut dyn Write,
    outcome: &Outcome,
    lists_each_omission: bool,
    in_full_from: Level,
    kubectl: &Kubectl,
) -> io::Result<()> {
    for omission in
        if lists_each_omission { omissions::each(outcome) } else { omissions::by_cause(outcome) }
    {
        let line = omission.location.filter(|location| location.excerpt.is_some());
        let place = line.map(|location| format!(" ({}:{})", location.file, location.position.line));
        writeln!(out, "{}", plain(&(omission.text + &place.unwrap_or_default())))?;
    }
    for remark in remarks(outcome) {
        writeln!(out, "{}", plain(&remark))?;
    }
    let (renderer, mut findings) = (Renderer::styled(), Vec::from_iter(&outcome.findings));
    findings.sort_by_key(|found| found.finding.level);
    let (brief, full) =
        findings.split_at(findings.partition_point(|it| it.finding.level < in_full_from));
    brief.iter().try_for_each(|found| writeln!(out, "{}", plain(&one_line(found))))?;
    if !full.is_empty()
        && (!brief.is_empty() || !outcome.omissions.is_empty() || remarks(outcome).next().is_some())
    {
        writeln!(out)?;
    }
    full.iter()
        .try_for_each(|found| writeln!(out, "{}\n", render(&renderer, found, outcome, kubectl)))?;
    writeln!(out, "{}", summary(outcome))
}

fn one_line(LocatedFinding { finding, location, .. }: &LocatedFinding) -> String {
    let place = location
        .as_ref()
        .map(|it| format!(" ({}:{})", it.file, it.position.line))
        .unwrap_or_default();
    format!(
        "{}[{}]: {}: {}{place}",
        finding.level,
        finding.rule.as_str(),
        finding.object.id(),
        finding.problem.message
    )
}

fn render(
    renderer: &Renderer,
    found: &LocatedFinding,
    outcome: &Outcome,
    kubectl: &Kubectl,
) -> String {
    let LocatedFinding { finding, location, .. } = found;
    let (problem, id) = (&finding.problem, finding.object.id());
    let style = match finding.level {
        Level::Deny => Style::ERROR.with_name("deny"),
        Level::Warn => Style::WARNING.with_name("warn"),
        Level::Note | Level::Off => Style::NOTE,
    };
    let title = style.primary_title(plain(&problem.message)).id(finding.rule.as_str());
    let footer =
        |name: &str, text: &str| Style::NOTE.with_name(name.to_owned()).message(plain(text));
    let marked =
        location.as_ref().and_then(|location| snippet(location, AnnotationKind::Primary, id));
    let mut group = match marked {
        Some(snippet) => title.element(snippet),
        None => {
            let file = location.as_ref().map(|location| format!(", from {}", location.file));
            title.element(footer(
                "at",
                &format!("{id} {}{}", problem.path, file.unwrap_or_default()),
            ))
        }
    };
    let mut unlocated = Vec::new();
    for (id, location) in found.related() {
        match location.and_then(|location| snippet(location, AnnotationKind::Context, id)) {
            Some(snippet) => group = group.element(snippet),
            None => unlocated.push(id),
        }
    }
    let notes = [
        (
            "with",
            Some(listing_of(unlocated, finding.unnamed_related)).filter(|names| !names.is_empty()),
        ),
        ("set", set_names(found, outcome)),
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
    id: &ObjectId,
) -> Option<Snippet<'static, Annotation<'static>>> {
    let excerpt = location.excerpt.as_ref()?;
    let shown = |text: &str| {
        text.lines().map(|line| plain(&line.replace('\t', " "))).collect::<Vec<_>>().join("\n")
    };
    let [before, marked, after] =
        [&excerpt.before, &excerpt.marked, &excerpt.after].map(|part| shown(part));
    let annotation = kind
        .span(before.len()..before.len() + marked.len())
        .label(plain(&clip(&id.to_string(), 200)));
    let snippet = Snippet::source(format!("{before}{marked}{after}"))
        .path(plain(&location.file))
        .line_start(location.position.line);
    Some(snippet.fold(false).annotation(annotation))
}
