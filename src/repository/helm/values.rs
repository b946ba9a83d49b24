//! The values of a release, in the layers that Helm merges.

use std::collections::VecDeque;

use super::HelmRelease;
use crate::document::{Tree, Value};
use crate::repository::setting::Setting;
use crate::repository::shut_budget::{ShutBudget, sole_limit};

const SWITCHES: [&str; 2] = ["enabled", "create"];
const SIZES: [&str; 2] = ["replicas", "replicaCount"];
const AUTOSCALERS: [&str; 5] =
    ["autoscaling", "autoscaler", "horizontalPodAutoscaler", "hpa", "keda"];

/// Each layer with the key under which it goes. Later ones win.
#[derive(Default)]
pub struct Values(VecDeque<(Vec<String>, Setting)>);

/// A value that is in force.
pub struct Found {
    pub path: Vec<String>,
    pub value: Setting,
}

impl Values {
    pub fn of(release: &HelmRelease) -> Self {
        let documents = release.values.iter().map(|values| (Vec::new(), values.clone()));
        let assigned = release.assignments.iter().map(|it| (it.path(), it.value.clone()));
        Self(documents.chain(assigned).collect())
    }

    /// Adds a chart's defaults. A parent's have to be added before its subcharts'.
    pub fn lay_under(&mut self, key: &[String], defaults: Vec<Setting>) {
        defaults.into_iter().rev().for_each(|layer| self.0.push_front((key.to_vec(), layer)));
    }

    /// A map is returned as its last layer has it.
    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<Setting> {
        'layers: for (key, layer) in self.0.iter().rev() {
            let Some((head, rest)) = path.split_at_checked(key.len()) else { continue };
            if !head.iter().map(AsRef::as_ref).eq(key) {
                continue;
            }
            let (mut value, mut is_merged) = (layer.clone(), true);
            for step in rest {
                // Only maps are merged. Anything else hides what is under it.
                is_merged &= matches!(value.tree().value, Value::Map(_));
                match value.child(step.as_ref()) {
                    Some(child) => value = child,
                    None if is_merged => continue 'layers,
                    None => return None,
                }
            }
            return Some(value).filter(|value| !value.tree().is_null());
        }
        None
    }

    /// The values in force that pass the test, which is given the last key of each.
    pub fn find(&self, test: impl Fn(&str, &Tree) -> bool) -> Vec<Found> {
        let mut found = Vec::new();
        for (key, layer) in &self.0 {
            visit(layer.tree(), &mut key.clone(), &mut |path, tree| {
                if test(last_key(path), tree)
                    && let Some(value) = self.get(path)
                    && std::ptr::eq(value.tree(), tree)
                {
                    found.push(Found { path: path.to_vec(), value });
                }
            });
        }
        found
    }

    /// What the values under `key` say of budgets, in the words that most charts use.
    pub fn shut_budgets(&self, key: &[String], release: &HelmRelease) -> Vec<ShutBudget> {
        let limits = self.find(|key, _| ["minAvailable", "maxUnavailable"].contains(&key));
        let budget = |Found { path, .. }: Found| {
            let [component @ .., budget_key, _] = &path[..] else { return None };
            let get =
                |parent: &[String], key: &str| self.get(&[parent, &[key.to_owned()]].concat());
            let is_off = |at: &[String]| {
                SWITCHES
                    .iter()
                    .filter_map(|switch| get(at, switch)?.text(""))
                    .any(|it| it == "false")
            };
            if !path.starts_with(key)
                || !is_budget_key(budget_key)
                || (1..path.len()).any(|depth| is_off(&path[..depth]))
            {
                return None;
            }
            // Where both are given, a chart takes one of them.
            let (field, amount) = sole_limit(|field| get(&path[..path.len() - 1], field))?;
            let is_autoscaled = AUTOSCALERS.iter().any(|&key| {
                get(component, key).is_some() && !is_off(&[component, &[key.to_owned()]].concat())
            });
            let replicas =
                SIZES.iter().find_map(|key| get(component, key)).filter(|_| !is_autoscaled);
            let name =
                [release.release_name()].into_iter().chain(component.iter().map(String::as_str));
            let name = name.collect::<Vec<_>>().join("-");
            Some(ShutBudget { namespace: release.namespace.clone(), name, field, amount, replicas })
        };
        limits.into_iter().filter_map(budget).collect()
    }
}

/// `pdb`, `podDisruptionBudget`, `defaultPodDisruptionBudget` and the like.
pub fn is_budget_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['-', '_'], "");
    key.ends_with("pdb") || key.ends_with("disruptionbudget")
}

/// The last step that is no index.
pub fn last_key(path: &[impl AsRef<str>]) -> &str {
    let mut steps = path.iter().rev().map(AsRef::as_ref);
    steps.find(|step| !is_index(step)).unwrap_or_default()
}

pub fn is_index(step: &str) -> bool {
    step.parse::<usize>().is_ok()
}

fn visit(tree: &Tree, path: &mut Vec<String>, see: &mut impl FnMut(&[String], &Tree)) {
    see(path, tree);
    let entries = tree.entries().iter().map(|entry| (entry.key.to_string(), &entry.node));
    let items = tree.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, child) in entries.chain(items) {
        path.push(step);
        visit(child, path, see);
        path.pop();
    }
}
