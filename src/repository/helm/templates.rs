//! Leads from a field of Helm's output to a line of the template that made it.
//!
//! Helm names the template in a `# Source:` comment. A template is not YAML, so the line is found by
//! keys and indentation.

use crate::document::{Span, Tree, Value};
use crate::manifest::Location;
use crate::repository::setting::SourceFile;

/// Where a template makes a field, or else the nearest parent that it spells out.
pub struct TemplateLine {
    pub location: Location,
    /// What follows the field's key. Empty if the line is a parent's.
    pub own_value: String,
    /// The part of the template that makes the whole object.
    pub object: String,
}

/// "chart/templates/budget.yaml", from the comments above the object that starts at `offset`.
pub fn template_above(output: &str, offset: usize) -> Option<&str> {
    let lines = output.get(..offset)?.lines().rev();
    let comments =
        lines.take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    comments.filter_map(|line| line.strip_prefix("# Source: ")).last().map(str::trim)
}

impl TemplateLine {
    pub fn find(SourceFile { name, text }: &SourceFile, rendered: &Tree, path: &[&str]) -> Self {
        let Some((span, own_value)) = find_line(text, rendered, path) else {
            let location = Location::of_file(name.clone());
            return Self { location, own_value: String::new(), object: text.clone() };
        };
        let start = text[..span.start].rfind("\n---").unwrap_or(0);
        let end = text[span.end..].find("\n---").map_or(text.len(), |length| span.end + length);
        Self {
            location: Location::in_text(name, text, span),
            own_value: own_value.to_owned(),
            object: text[start..end].to_owned(),
        }
    }

    /// Whether the template has the field's value as it is, so that no value sets it.
    pub fn spells_out(&self, field: &Tree) -> bool {
        field.scalar().is_some_and(|value| value == unquoted(&self.own_value))
    }
}

fn unquoted(value: &str) -> &str {
    value.split(" #").next().unwrap_or_default().trim_matches(['"', '\''])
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

/// The line of the field with its value, or else that of its nearest parent with none.
fn find_line<'t>(text: &'t str, rendered: &Tree, path: &[&str]) -> Option<(Span, &'t str)> {
    let lines = key_lines(text);
    let starts_object = |line: &KeyLine| line.key == "kind" && line.indent == 0;
    // An `if` and its `else` can give one object two kinds.
    let objects = lines.chunk_by(|line, next| starts_object(line) || !starts_object(next));
    let object = objects.filter(|lines| starts_object(&lines[0])).rev().max_by_key(|lines| {
        let kinds = lines.iter().take_while(|line| starts_object(line));
        let kind = kinds.map(|line| line.likeness(rendered.get("kind"))).max();
        let (line, is_own) = follow(lines, rendered, &["metadata", "name"]);
        (kind, if is_own { line.likeness(rendered.descend(["metadata", "name"])) } else { Some(0) })
    })?;
    let (line, is_own) = follow(object, rendered, path);
    Some((line.span.clone(), if is_own { line.value } else { "" }))
}

/// Also returns whether the line is the field's own.
fn follow<'l, 't>(
    object: &'l [KeyLine<'t>],
    rendered: &Tree,
    path: &[&str],
) -> (&'l KeyLine<'t>, bool) {
    let (mut nearest, mut scope, mut rendered) = (&object[0], object, Some(rendered));
    for &step in path {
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
            return (nearest, false);
        };
        nearest = &scope[index];
        let children =
            scope[index + 1..].iter().take_while(|line| line.indent > nearest.indent).count();
        scope = &scope[index + 1..][..children];
    }
    (nearest, path.last() != Some(&"0"))
}

impl KeyLine<'_> {
    /// How much of the rendered value it spells out. None if it cannot have made that value.
    fn likeness(&self, rendered: Option<&Tree>) -> Option<usize> {
        let rendered = match rendered.map(|tree| &tree.value) {
            Some(Value::String(text)) => text.to_string(),
            Some(Value::Int(number)) => number.to_string(),
            _ => return Some(0),
        };
        let mut literals = unquoted(self.value)
            .split("}}")
            .map(|part| part.split("{{").next().unwrap_or_default());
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
            let path: Vec<&str> = crate::document::steps(path).collect();
            find_line(template, &read_strict(rendered).unwrap(), &path).map(|(span, _)| span)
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
