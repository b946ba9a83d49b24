//! Leads from a field of Helm's output to the value that set it, or else to its template.
//!
//! Helm does not say which value went where. So this takes the values that equal the field, and of
//! those the one that the template names, or whose path is most like the field's.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use walkdir::WalkDir;

use super::chart::{Chart, FILE_NAME, alias_of};
use super::templates::{TemplateLine, template_above};
use super::values::{Found, Values, is_budget_key, is_index, last_key};
use crate::document::{Tree, steps};
use crate::manifest::{Field, Location, Manifests, STDIN_NAME, directory_of, is_hidden};
use crate::repository::files::Files;
use crate::repository::setting::Setting;

/// How far below the working directory the `Chart.yaml` of piped output is looked for.
const SEARCH_DEPTH: usize = 5;

pub struct ChartLineage {
    /// None if it was pulled.
    pub chart: Option<Chart>,
    pub values: Values,
    pub at: Setting,
    pub files: Arc<Files>,
}

/// As far as a template could be followed.
enum Traced {
    Line {
        line: TemplateLine,
        /// The key of the values of the subchart that has it.
        subchart: Vec<String>,
    },
    /// A packed subchart has no lines to show, so its entry under `dependencies` stands for it.
    Dependency(Setting),
}

impl ChartLineage {
    pub fn locate(&self, object: &Tree, template: Option<&str>, path: &[&str]) -> Location {
        let traced = self.chart.as_ref().zip(template.and_then(|it| it.split_once('/')));
        let traced =
            traced.and_then(|(chart, (_, file))| chart.trace(file, object, path, &self.files));
        let line = match &traced {
            Some(Traced::Line { line, subchart }) => Some((line, &subchart[..])),
            _ => None,
        };
        let value = self.value_behind(object, path, line).map(|value| value.location());
        value.or(traced.map(Traced::location)).unwrap_or_else(|| self.at.location())
    }

    fn value_behind(
        &self,
        object: &Tree,
        path: &[&str],
        line: Option<(&TemplateLine, &[String])>,
    ) -> Option<Setting> {
        let field = object.descend(path.iter().copied())?;
        let is_identity = path == ["kind"] || path == ["metadata", "name"];
        if is_identity || line.is_some_and(|(line, _)| line.spells_out(field)) {
            return None;
        }
        let in_line = line.map_or("", |(line, _)| &line.own_value);
        let in_object = line.map_or("", |(line, _)| &line.object);
        let subchart = line.map_or(&[][..], |(_, subchart)| subchart);
        let is_named_in = |text: &str, value: &Found| {
            let own_path = value.path.strip_prefix(subchart).unwrap_or(&value.path);
            let mut named = values_named_in(text);
            named.any(|named| own_path.iter().map(String::as_str).take(named.len()).eq(named))
        };
        let kind = object.text("kind").unwrap_or_default();
        let is_of_budget = is_budget_key(kind) || path.iter().any(|step| is_budget_key(step));
        let is_likely = |value: &Found| {
            if values_named_in(in_line).next().is_some() {
                return is_named_in(in_line, value);
            }
            // A rolling update has a `maxUnavailable` too.
            let is_foreign = |step: &String| {
                if is_of_budget { is_of_rollout(step) } else { is_budget_key(step) }
            };
            are_alike(last_key(&value.path), last_key(path))
                && (is_named_in(in_object, value) || !value.path.iter().any(is_foreign))
        };
        let name = object.descend(["metadata", "name"]).and_then(Tree::as_str).unwrap_or_default();
        let rank = |value: &Found| {
            let own_keys = value.path.iter().rev().filter(|step| !is_index(step));
            let keys = path.iter().rev().filter(|step| !is_index(step));
            let shared = own_keys.zip(keys).take_while(|(own, key)| are_alike(own, key)).count();
            let affinity = self.affinity(&value.path, name);
            let is_of_budget = is_of_budget == value.path.iter().any(|step| is_budget_key(step));
            let is_own = value.path.starts_with(subchart);
            (is_own, affinity >= 0, is_named_in(in_object, value), is_of_budget, shared, affinity)
        };
        let equal = self.values.find(|_, value| is_written_as(value, field));
        equal.into_iter().filter(is_likely).max_by_key(rank).map(|found| found.value)
    }

    /// Above 0 for values under the object's name, and below 0 for those under another's.
    fn affinity(&self, path: &[String], name: &str) -> isize {
        let of_step = |depth: usize| {
            let item = is_index(&path[depth]).then(|| self.values.get(&path[..=depth]));
            match item.flatten().and_then(|item| item.text("name")) {
                Some(own) if own == name => 2,
                Some(own) if name.ends_with(&format!("-{own}")) => 1,
                Some(_) => -2,
                None => isize::from(name.contains(&path[depth].to_lowercase())),
            }
        };
        (0..path.len().saturating_sub(1)).map(of_step).sum()
    }
}

/// The paths after each `.Values` in a template. That of all values is empty.
fn values_named_in(template: &str) -> impl Iterator<Item = Vec<&str>> {
    template.split(".Values").skip(1).map(|rest| {
        let path = rest.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).next();
        path.unwrap_or_default().split('.').skip(1).collect()
    })
}

fn is_of_rollout(key: &str) -> bool {
    ["update", "strategy"].iter().any(|word| key.to_lowercase().contains(word))
}

/// `replicas` and `replicaCount`, or `tolerations` and `workerTolerations`.
fn are_alike(value_key: &str, field_key: &str) -> bool {
    let stem = field_key.trim_end_matches('s').to_lowercase();
    !stem.is_empty() && value_key.to_lowercase().contains(&stem)
}

/// Quotes come and go on the way through a template.
fn is_written_as(value: &Tree, field: &Tree) -> bool {
    let (entries, items) = (value.entries(), value.items());
    value.scalar() == field.scalar()
        && (entries.len(), items.len()) == (field.entries().len(), field.items().len())
        && (value.scalar().is_some() || entries.len() + items.len() > 0)
        && items.iter().zip(field.items()).all(|(own, other)| is_written_as(own, other))
        && entries.iter().all(|own| {
            own.node.is_null()
                || field.get(&own.key).is_some_and(|other| is_written_as(&own.node, other))
        })
}

impl Traced {
    fn location(self) -> Location {
        match self {
            Self::Line { line, .. } => line.location,
            Self::Dependency(dependency) => dependency.location_of(&["name"]),
        }
    }
}

impl Chart {
    /// `template` is as Helm names it: `templates/a.yaml`, or `charts/NAME/templates/a.yaml`.
    fn trace(&self, template: &str, object: &Tree, path: &[&str], files: &Files) -> Option<Traced> {
        let Some((alias, inner)) =
            template.strip_prefix("charts/").and_then(|rest| rest.split_once('/'))
        else {
            // A template can write such a comment itself.
            let is_own = template.starts_with("templates/") && !template.contains("..");
            let file = files.text(&self.directory.join(template)).ok().filter(|_| is_own)?;
            let line = TemplateLine::find(&file, object, path);
            return Some(Traced::Line { line, subchart: Vec::new() });
        };
        let dependency = self.dependencies.iter().find(|dependency| alias_of(dependency) == alias);
        let name = dependency.and_then(|dependency| dependency.text("name"));
        let subchart = self
            .unpacked(name.as_deref().unwrap_or(alias), files)
            .or_else(|| Self::read(&self.source_of(dependency?)?, files).ok());
        match subchart.and_then(|subchart| subchart.trace(inner, object, path, files)) {
            Some(Traced::Line { line, subchart }) => {
                Some(Traced::Line { line, subchart: [vec![alias.to_owned()], subchart].concat() })
            }
            deeper => deeper.or(dependency.cloned().map(Traced::Dependency)),
        }
    }
}

/// Locates plain files' fields, and follows the `# Source:` comments of those on standard input.
pub fn locate_piped(manifests: &Manifests, fields: &[Field]) -> Vec<Option<Location>> {
    let mut locations = manifests.locate(fields);
    let template_of = |field: Field| {
        let source = manifests.source(field.origin);
        source.is_stdin.then(|| template_above(&source.text, field.origin.offset))?
    };
    let (indexes, piped): (Vec<usize>, Vec<Field>) = fields
        .iter()
        .copied()
        .enumerate()
        .filter(|&(_, field)| template_of(field).is_some())
        .unzip();
    if piped.is_empty() {
        return locations;
    }
    let files = Files::around(&[Path::new(".")]);
    let charts = charts_nearby(&files);
    let in_templates = manifests.map_trees(&piped, |field, object| {
        let template = template_of(field)?;
        let (name, file) = template.split_once('/')?;
        let traced = match charts.get(name).map(Vec::as_slice) {
            Some([only]) => {
                only.trace(file, object, &steps(field.path).collect::<Vec<_>>(), &files)
            }
            _ => None,
        };
        let is_unnamed = manifests.source(field.origin).name == STDIN_NAME;
        let by_comment = || is_unnamed.then(|| Location::of_file(template.to_owned()));
        traced.map(Traced::location).or_else(by_comment)
    });
    for (index, location) in indexes.into_iter().zip(in_templates) {
        if let Some(location) = location.flatten() {
            locations[index] = Some(location);
        }
    }
    locations
}

/// By name.
fn charts_nearby(files: &Files) -> HashMap<String, Vec<Chart>> {
    let entries = WalkDir::new(".").max_depth(SEARCH_DEPTH).into_iter();
    let entries = entries.filter_entry(|entry| !is_hidden(entry.path())).flatten();
    let found = entries.filter(|entry| entry.file_name() == FILE_NAME);
    let mut charts: HashMap<_, Vec<_>> = HashMap::default();
    for chart in found.filter_map(|file| Chart::read(directory_of(file.path()), files).ok()) {
        charts.entry(chart.name()).or_default().push(chart);
    }
    charts
}
