//! Leads from a field of rendered output to the line of the repository that set it.

use std::sync::LazyLock;

use super::helm::ChartLineage;
use super::kustomize::Lineage;
use super::setting::Setting;
use crate::document::Tree;
use crate::manifest::Location;

pub enum Provenance {
    Chart(ChartLineage),
    Kustomization {
        /// It parses every file, so it is made only when it is asked.
        lineage: LazyLock<Lineage, Box<dyn FnOnce() -> Lineage + Send>>,
        variables: Parameters,
    },
}

impl Provenance {
    /// `template` is from the comment that Helm puts above the object.
    pub fn locate(&self, object: &Tree, template: Option<&str>, path: &[&str]) -> Location {
        match self {
            Self::Chart(lineage) => lineage.locate(object, template, path),
            Self::Kustomization { lineage, variables } => {
                variables.follow(lineage.locate(object, path))
            }
        }
    }
}

/// Flux's variables, or what a generator gives the template of an ApplicationSet. The fields of a map
/// are parameters too, as `NAME.FIELD`, or as `FIELD` if its name is empty. Later ones win.
#[derive(Clone, Default)]
pub struct Parameters(pub Vec<(String, Setting)>);

impl Parameters {
    pub fn get(&self, name: &str) -> Option<Setting> {
        self.0.iter().rev().find_map(|(own_name, value)| {
            let field = match name.strip_prefix(own_name)? {
                "" => return Some(value.clone()),
                field if own_name.is_empty() => field,
                rest => rest.strip_prefix('.')?,
            };
            value.child(field).or_else(|| value.get(field))
        })
    }

    /// If the location shows a parameter, it goes on to where that is set.
    pub fn follow(&self, location: Location) -> Location {
        let parameter = location.excerpt.as_ref().and_then(|excerpt| {
            let written = format!("{}{}", excerpt.marked, excerpt.after);
            let written = written.trim_start_matches(['"', '\'']);
            let name = match written.strip_prefix("${") {
                Some(inside) => inside.split(['}', ':', '=', '-']).next(),
                None => written.strip_prefix("{{")?.trim_start().split(['}', ' ', '|']).next(),
            };
            self.get(name?.trim_start_matches('.'))
        });
        parameter.map_or(location, |parameter| parameter.location())
    }
}
