//! Leads from a field of Helm's output to a line of the template that made it.
//!
//! Helm names the template in a `# Source:` comment. A template is not YAML, so the line is found by
//! keys and indentation.

use foldhash::HashMap;
use walkdir::{DirEntry, WalkDir};

use super::{Chart, FILE_NAME};
use crate::document::{Span, Tree, Value, steps};
use crate::manifest::{Field, Location, Manifests, STDIN_NAME, display_name, is_hidden, read_text};

use crate::repository::paths::join;

/// How far below the working directory the `Chart.yaml` of piped output is looked for.
const SEARCH_DEPTH: usize = 5;

pub fn locate_in_chart(
    chart: &Chart,
    manifests: &Manifests,
    fields: &[Field],
) -> Vec<Option<Location>> {
    manifests.map_trees(fields, |field, rendered| {
        let source = source_comment(manifests, field).and_then(|source| source.split_once('/'));
        let found = source.and_then(|(_, template)| chart.locate(template, rendered, field.path));
        found.unwrap_or_else(|| Location::of_file(display_name(&chart.file)))
    })
}

/// Locates plain files' fields, and follows the `# Source:` comments of those on standard input.
pub fn locate_piped(manifests: &Manifests, fields: &[Field]) -> Vec<Option<Location>> {
    let mut locations = manifests.locate(fields);
    let source_of = |field: Field| {
        manifests.source(field.origin).is_stdin.then(|| source_comment(manifests, field))?
    };
    let (indexes, piped): (Vec<usize>, Vec<Field>) =
        fields.iter().copied().enumerate().filter(|&(_, field)| source_of(field).is_some()).unzip();
    if piped.is_empty() {
        return locations;
    }
    let charts = charts_nearby();
    let in_templates = manifests.map_trees(&piped, |field, rendered| {
        let source = source_of(field)?;
        let (name, template) = source.split_once('/')?;
        let found = match charts.get(name).map(Vec::as_slice) {
            Some([only]) => only.locate(template, rendered, field.path),
            _ => None,
        };
        let is_unnamed = manifests.source(field.origin).name == STDIN_NAME;
        found.or_else(|| is_unnamed.then(|| Location::of_file(source.to_owned())))
    });
    for (index, location) in indexes.into_iter().zip(in_templates) {
        if let Some(location) = location.flatten() {
            locations[index] = Some(location);
        }
    }
    locations
}

/// "chart/templates/budget.yaml", from the comments above the object.
fn source_comment<'m>(manifests: &'m Manifests, field: Field) -> Option<&'m str> {
    let above = manifests.source(field.origin).text.get(..field.origin.offset)?;
    let comments = above
        .lines()
        .rev()
        .take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    comments.filter_map(|line| line.strip_prefix("# Source: ")).last().map(str::trim)
}

/// By name.
fn charts_nearby() -> HashMap<String, Vec<Chart>> {
    let entries = WalkDir::new(".")
        .max_depth(SEARCH_DEPTH)
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry))
        .flatten();
    let files = entries.filter(|entry| entry.file_name() == FILE_NAME).map(DirEntry::into_path);
    let mut charts: HashMap<_, Vec<_>> = HashMap::default();
    for chart in files.filter_map(|file| Chart::read(file).ok()) {
        charts.entry(chart.field("name").unwrap_or_default().to_owned()).or_default().push(chart);
    }
    charts
}

impl Chart {
    /// `template` is as Helm names it: `templates/a.yaml`, or `charts/NAME/templates/a.yaml`.
    fn locate(&self, template: &str, rendered: &Tree, path: &str) -> Option<Location> {
        if let Some((name, inner)) =
            template.strip_prefix("charts/").and_then(|rest| rest.split_once('/'))
        {
            return self.locate_in_subchart(name, inner, rendered, path);
        }
        let file = self.directory().join(template);
        let is_inside =
            template.starts_with("templates/") && !template.split('/').any(|part| part == "..");
        let text = (is_inside && file.is_file()).then(|| read_text(&file).ok())??;
        Some(match find_line(&text, rendered, path) {
            Some(span) => Location::in_text(&display_name(&file), &text, span),
            None => Location::of_file(display_name(&file)),
        })
    }

    /// A packed subchart has no lines to show, so its entry under `dependencies` stands for it.
    fn locate_in_subchart(
        &self,
        alias: &str,
        template: &str,
        rendered: &Tree,
        path: &str,
    ) -> Option<Location> {
        let is_meant = |dependency: &&Tree| {
            dependency.text("alias").or(dependency.text("name")) == Some(alias)
        };
        let dependency = self.dependencies().iter().find(is_meant);
        let name = dependency.and_then(|dependency| dependency.text("name")).unwrap_or(alias);
        let source = dependency
            .and_then(|dependency| dependency.text("repository")?.strip_prefix("file://"));
        let directories =
            self.subcharts().into_iter().chain(source.map(|source| join(self.directory(), source)));
        let mut unpacked =
            directories.filter_map(|directory| Chart::read(directory.join(FILE_NAME)).ok());
        let subchart = unpacked.find(|subchart| subchart.field("name") == Some(name));
        subchart.and_then(|subchart| subchart.locate(template, rendered, path)).or_else(|| {
            let span = dependency?.locate("name");
            Some(Location::in_text(&display_name(&self.file), &read_text(&self.file).ok()?, span))
        })
    }
}

/// A line of a template that has a key.
struct KeyLine<'t> {
    indent: usize,
    key: &'t str,
    value: &'t str,
    span: Span,
}

fn key_lines(text: &str) -> Vec<KeyLine<'_>> {
    let mut end = 0;
    let key_line = |line| {
        let start = end;
        end += str::len(line);
        let content = line.trim_start_matches([' ', '-']);
        let (key, value) = content.split_once(':').filter(|_| !content.starts_with(['#', '{']))?;
        let indent = line.len() - content.len();
        let span = start + indent..start + line.trim_end().len();
        Some(KeyLine { indent, key: key.trim_matches(['"', '\'']), value: value.trim(), span })
    };
    text.split_inclusive('\n').filter_map(key_line).collect()
}

/// The line of the field, or else of its nearest parent that the template spells out.
fn find_line(text: &str, rendered: &Tree, path: &str) -> Option<Span> {
    let lines = key_lines(text);
    let starts_object = |line: &KeyLine| line.key == "kind" && line.indent == 0;
    // An `if` and its `else` can give one object two kinds.
    let objects = lines.chunk_by(|line, next| starts_object(line) || !starts_object(next));
    let object = objects.filter(|lines| starts_object(&lines[0])).rev().max_by_key(|lines| {
        let kinds = lines.iter().take_while(|line| starts_object(line));
        let kind = kinds.map(|line| line.likeness(rendered.get("kind"))).max();
        (kind, follow(lines, rendered, "metadata.name").1)
    })?;
    Some(follow(object, rendered, path).0.span.clone())
}

/// Also returns the line's likeness to the rendered value.
fn follow<'l, 't>(
    object: &'l [KeyLine<'t>],
    rendered: &Tree,
    path: &str,
) -> (&'l KeyLine<'t>, Option<usize>) {
    let (mut nearest, mut scope, mut rendered) = (&object[0], object, Some(rendered));
    for step in steps(path) {
        rendered = rendered.and_then(|tree| tree.child(step));
        // Conditions and loops decide which line a later item of a list comes from.
        if step == "0" {
            continue;
        }
        let indent = scope.iter().map(|line| line.indent).min();
        let with_key = (0..scope.len())
            .filter(|&index| scope[index].key == step && Some(scope[index].indent) == indent);
        let Some(index) = with_key.rev().max_by_key(|&index| scope[index].likeness(rendered))
        else {
            return (nearest, Some(0));
        };
        nearest = &scope[index];
        let children =
            scope[index + 1..].iter().take_while(|line| line.indent > nearest.indent).count();
        scope = &scope[index + 1..][..children];
    }
    (nearest, nearest.likeness(rendered))
}

impl KeyLine<'_> {
    /// How much of the rendered value it spells out. None if it cannot have made that value.
    fn likeness(&self, rendered: Option<&Tree>) -> Option<usize> {
        let rendered = match rendered.map(|tree| &tree.value) {
            Some(Value::String(text)) => text.to_string(),
            Some(Value::Int(number)) => number.to_string(),
            _ => return Some(0),
        };
        let written = self.value.split(" #").next().unwrap_or_default().trim_matches(['"', '\'']);
        let mut literals =
            written.split("}}").map(|part| part.split("{{").next().unwrap_or_default());
        literals.try_fold(0, |length, literal| {
            rendered.contains(literal).then_some(length + literal.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::yaml::read_strict;

    #[test]
    fn finds_the_field_or_its_nearest_parent() {
        let template = "\
{{- if .Values.on }}
kind: Deployment
metadata:
  name: {{ include \"name\" . }}
spec:
  template:
    metadata:
      replicas: label
    spec:
      containers:
      - name: app
        image: {{ .Values.image }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  replicas: {{ .Values.replicas }}
---
kind: PodDisruptionBudget
spec:
{{ toYaml .Values.budget | indent 2 }}
---
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-second
spec:
  {{- if .Values.open }}
  maxUnavailable: 1
  {{- else }}
  maxUnavailable: 0
  {{- end }}
{{- end }}";
        let find = |template, rendered: &str, path| {
            find_line(template, &read_strict(rendered).unwrap(), path)
        };
        let second =
            "{kind: PodDisruptionBudget, metadata: {name: a-second}, spec: {maxUnavailable: 0}}";
        assert_eq!(
            &template[find(template, second, "spec.maxUnavailable").unwrap()],
            "maxUnavailable: 0"
        );
        for (kind, path, line) in [
            ("Deployment", "spec.replicas", "replicas: {{ .Values.replicas }}"),
            ("Deployment", "spec.template.spec.tolerations[1]", "tolerations:"),
            ("Deployment", "spec.template.spec.containers[0].image", "image: {{ .Values.image }}"),
            ("Deployment", "spec.template.spec.containers[1].image", "containers:"),
            ("PodDisruptionBudget", "spec.replicas", "spec:"),
            ("PodDisruptionBudget", "metadata.name", "kind: PodDisruptionBudget"),
        ] {
            let rendered = format!("{{kind: {kind}, metadata: {{name: a}}}}");
            assert_eq!(&template[find(template, &rendered, path).unwrap()], line, "{path}");
        }
        assert_eq!(find("{{ include \"common.all\" . }}", second, "spec"), None);
    }
}
