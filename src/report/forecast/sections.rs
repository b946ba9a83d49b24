//! The lists below the causes.

use std::collections::BTreeSet;

use super::Report;
use super::causes::order_of;
use crate::forecast::{Action, Bunching, Code, Drainer, Forecast, PlannedPod};
use crate::text::{listing, natural_key};

pub struct Section {
    pub title: &'static str,
    pub aside: &'static str,
    pub lines: Vec<String>,
}

/// Those that are not empty.
fn sections<const N: usize>(all: [(&'static str, &'static str, Vec<String>); N]) -> Vec<Section> {
    let filled = all.into_iter().filter(|(.., lines)| !lines.is_empty());
    filled.map(|(title, aside, lines)| Section { title, aside, lines }).collect()
}

impl<'a> Report<'a> {
    pub(super) fn sections(&self) -> Vec<Section> {
        let mut all = self.plan_sections();
        all.extend(self.cluster_sections());
        all
    }

    /// What is done to the pods of the chosen nodes.
    pub(super) fn plan_sections(&self) -> Vec<Section> {
        let Forecast { nodes, roll, drainer, .. } = self.forecast;
        let steps = || nodes.iter().flat_map(|node| &node.plan);
        let lines = |line: &dyn Fn(&PlannedPod) -> Option<String>| {
            let shown = steps().filter(|step| self.shows(&step.pod.namespace));
            let mut lines = Vec::from_iter(shown.filter_map(line));
            lines.sort_by(|a, b| (natural_key(a), a).cmp(&(natural_key(b), b)));
            lines.dedup();
            lines
        };
        let with_action = |action| {
            lines(&|step| {
                let doubt = if step.lacks_readiness_probe { " (no readiness probe)" } else { "" };
                (step.action == action)
                    .then(|| format!("{}{doubt}", step.workload.qualified_name()))
            })
        };
        let left_alone =
            lines(&|step| Some(format!("{}: {}", step.workload, step.left_alone.as_ref()?)));
        let empty_dirs = lines(&|step| {
            (!step.empty_dirs.is_empty()).then(|| {
                format!("{} ({})", step.workload.qualified_name(), step.empty_dirs.join(", "))
            })
        });
        let batches =
            roll.iter().filter(|_| *drainer == Drainer::Drainable).flat_map(|roll| &roll.batches);
        sections([
            (
                "Order",
                "nodes with a + go together",
                batches.map(|batch| batch.nodes.join(" + ")).collect(),
            ),
            ("Handed over", "the replacement starts first", with_action(Action::HandOver)),
            ("Deleted in spite of their budget", "one at a time", with_action(Action::Delete)),
            ("Data that is deleted", "emptyDir volumes", empty_dirs),
            ("Not handed over", "though they need it", left_alone),
        ])
    }

    fn cluster_sections(&self) -> Vec<Section> {
        let Forecast { nodes, roll, bunched, released, shut_at_minimum, .. } = self.forecast;
        let outages = nodes
            .iter()
            .flat_map(|node| &node.reasons)
            .filter(|reason| reason.code == Code::Outage);
        let outages: BTreeSet<_> = outages.map(|reason| &reason.workload).collect();
        let bunched_lines = |all: &'a [Bunching], shows_outages: bool| {
            let is_shown = |id| self.shows_notes || (shows_outages && outages.contains(id));
            let mut shown = Vec::from_iter(
                all.iter()
                    .filter(|it| self.shows(&it.workload.namespace) && is_shown(&it.workload)),
            );
            shown.sort_by_cached_key(|&it| order_of(&it.workload));
            let line = |Bunching { workload, node, on_node, replicas, .. }: &Bunching| {
                format!("{workload}: {on_node} of {replicas} replicas on {node}")
            };
            shown.into_iter().map(line).collect()
        };
        let released = released.iter().filter(|pod| self.shows(&pod.meta.id.namespace));
        let released = released.map(|pod| {
            format!("{} on {}", pod.meta.id.qualified_name(), listing(&pod.spec.node_name))
        });
        let shut = shut_at_minimum.iter().filter(|budget| self.shows(&budget.namespace));
        let at_risk =
            roll.iter().flat_map(|roll| &roll.at_risk).filter(|id| self.shows(&id.namespace));
        let remedy = "--descheduler-policy prints a remedy";
        sections([
            (
                "Released by a hand-over that has not finished",
                "`drainable drain` finishes it, and --undo goes back",
                released.collect(),
            ),
            (
                "Shut when their autoscalers are at the minimum",
                "--at-minimum forecasts that",
                shut.map(ToString::to_string).collect(),
            ),
            ("Bunched now", remedy, bunched_lines(bunched, true)),
            (
                "Bunched after the roll",
                remedy,
                roll.as_ref().map_or(Vec::new(), |it| bunched_lines(&it.bunched_after, false)),
            ),
            (
                "At risk of an outage if the roll does not wait for replacements",
                "they have no budget",
                at_risk.map(|id| id.qualified_name()).collect(),
            ),
        ])
    }
}
