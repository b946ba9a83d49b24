//! A forecast's formats, and the wording that they share.

pub mod descheduler;
pub mod html;
pub mod json;
pub mod markdown;
pub mod text;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Kubectl;
use crate::forecast::{Action, Bunching, Code, Forecast, NodeForecast, Reason, Time, Verdict};
use crate::text::{count, spoken};

/// A forecast, and what to show of it. No choice here changes a verdict.
pub struct Report<'a> {
    pub forecast: &'a Forecast,
    pub kubectl: Kubectl,
    /// Show only this namespace's causes.
    pub namespace: Option<&'a str>,
    /// The label by which causes are grouped.
    pub team_label: Option<&'a str>,
    pub shows_notes: bool,
    /// Whether the forecast counts on changes that have not been made.
    pub is_what_if: bool,
}

/// One reason, with all the nodes that have it.
struct Cause<'a> {
    reason: &'a Reason,
    nodes: Vec<&'a str>,
}

/// A list below the causes.
struct Section {
    title: &'static str,
    aside: &'static str,
    lines: Vec<String>,
}

type PoolAndZone<'a> = (Option<&'a str>, Option<&'a str>);

impl<'a> Report<'a> {
    /// Of all namespaces, without notes or teams.
    pub fn whole(forecast: &'a Forecast, kubectl: Kubectl) -> Self {
        Self {
            forecast,
            kubectl,
            namespace: None,
            team_label: None,
            shows_notes: false,
            is_what_if: false,
        }
    }

    fn shows(&self, namespace: &str) -> bool {
        self.namespace.is_none_or(|only| only == namespace || namespace.is_empty())
    }

    fn reasons_of(&self, node: &'a NodeForecast) -> impl Iterator<Item = &'a Reason> {
        let notes = node.notes.iter().filter(|_| self.shows_notes);
        node.reasons.iter().chain(notes).filter(|reason| self.shows(&reason.owner.namespace))
    }

    /// Each team's heading and causes, the gravest first. Without a label there is one, with no heading.
    fn teams(&self) -> Vec<(Option<String>, Vec<Cause<'a>>)> {
        let mut teams: BTreeMap<_, BTreeMap<_, Cause>> = BTreeMap::new();
        for node in &self.forecast.nodes {
            for reason in self.reasons_of(node) {
                let key = (Reverse(reason.verdict), reason.code, &reason.workload, &reason.message);
                let causes = teams.entry((reason.team.is_none(), &reason.team)).or_default();
                causes
                    .entry(key)
                    .or_insert(Cause { reason, nodes: Vec::new() })
                    .nodes
                    .push(&node.name);
            }
        }
        let heading = |team: &Option<String>| {
            let label = self.team_label?;
            Some(
                team.as_ref()
                    .map_or_else(|| format!("No {label} label"), |team| format!("{label}: {team}")),
            )
        };
        let mut teams: Vec<(_, Vec<Cause>)> = teams
            .into_iter()
            .map(|((_, team), causes)| (heading(team), causes.into_values().collect()))
            .collect();
        teams.sort_by_key(|(_, causes)| Reverse(causes[0].reason.verdict));
        teams
    }

    fn pools(&self) -> BTreeMap<PoolAndZone<'a>, Vec<&'a NodeForecast>> {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &self.forecast.nodes {
            pools.entry((node.pool.as_deref(), node.zone.as_deref())).or_default().push(node);
        }
        pools
    }

    /// "No: 2 of 9 nodes would not drain".
    fn answer(&self) -> String {
        let nodes = &self.forecast.nodes;
        let all = count(nodes.len(), "node");
        let condition = if self.is_what_if { ", once the assumed changes are made" } else { "" };
        match tally(nodes) {
            [0, 0, 0, _] => format!("Yes{condition}: {} of {all} would drain cleanly", nodes.len()),
            [0, 0, disruptive, _] => {
                format!("Yes, at a cost{condition}: {disruptive} of {all} would disrupt a workload")
            }
            [0, unknown, ..] => format!("Not known: {unknown} of {all} may not drain"),
            [blocked, ..] => format!("No: {blocked} of {all} would not drain"),
        }
    }

    /// The sentences on time and on the largest batch.
    fn conclusions(&self) -> Vec<String> {
        let Forecast { nodes, roll, total_time, .. } = self.forecast;
        let [blocked, ..] = tally(nodes);
        let what_if = self
            .is_what_if
            .then(|| "This is a what-if: the changes have not been made.".to_owned());
        let time = total_time.slowest.as_ref().map(|slowest| {
            let which = if nodes.iter().all(|node| node.time.is_some()) {
                "Draining"
            } else {
                "Without the nodes that never drain, it"
            };
            let Time { expected, longest } = total_time.settled;
            format!(
                "{which} takes about {}, and at most {}. It waits longest for {slowest}.",
                spoken(expected),
                spoken(longest)
            )
        });
        let batch = roll.as_ref().and_then(|roll| roll.largest_batch).map(|size| match size {
            0 if blocked == 0 => "The roll finishes, but no node is spare: even one at a time, some pod is not replaced.".to_owned(),
            0 => "No batch size works: even one at a time, a drain hangs or some pod is not replaced.".to_owned(),
            size => format!("Largest batch found to work: {} at a time.", count(size, "node")),
        });
        let others = nodes
            .iter()
            .flat_map(|node| &node.reasons)
            .filter(|reason| !self.shows(&reason.owner.namespace));
        let others: BTreeSet<_> = others.map(|reason| (reason.code, &reason.workload)).collect();
        let others = (!others.is_empty()).then(|| {
            format!("Not shown: {} outside this namespace.", count(others.len(), "cause"))
        });
        [what_if, time, batch, others].into_iter().flatten().collect()
    }

    /// Those that are not empty.
    fn sections(&self) -> Vec<Section> {
        let Forecast { nodes, roll, bunched, released, shut_at_minimum, .. } = self.forecast;
        let outages = nodes
            .iter()
            .flat_map(|node| &node.reasons)
            .filter(|reason| reason.code == Code::Outage);
        let outages: BTreeSet<_> = outages.map(|reason| &reason.workload).collect();
        let bunched_lines = |all: &[Bunching]| {
            let shown = all.iter().filter(|one| {
                self.shows(&one.workload.namespace)
                    && (self.shows_notes || outages.contains(&one.workload))
            });
            let line = |Bunching { workload, node, on_node, replicas, .. }: &Bunching| {
                format!("{workload}: {on_node} of {replicas} replicas on {node}")
            };
            shown.map(line).collect()
        };
        let remedy = "--descheduler-policy prints a remedy";
        let shut = shut_at_minimum.iter().filter(|budget| self.shows(&budget.namespace));
        let steps = || {
            let all = nodes.iter().flat_map(|node| node.plan.iter().map(move |step| (node, step)));
            all.filter(|(_, step)| self.shows(&step.pod.namespace))
        };
        let with_action = |action| {
            let pods = steps().filter(|(_, step)| step.action == action);
            pods.map(|(node, step)| {
                let doubt = match step.lacks_readiness_probe {
                    true => ": with no readiness probe, nothing tells when its replacement serves",
                    false => "",
                };
                format!("{} on {}{doubt}", step.pod.qualified_name(), node.name)
            })
            .collect()
        };
        let left_alone = steps().filter_map(|(_, step)| {
            Some(format!("{}: {}", step.workload, step.left_alone.as_ref()?))
        });
        let empty_dirs =
            steps().filter(|(_, step)| !step.empty_dirs.is_empty()).map(|(_, step)| {
                format!("{}: {}", step.pod.qualified_name(), step.empty_dirs.join(", "))
            });
        let released =
            released.iter().filter(|pod| self.shows(&pod.meta.id.namespace)).map(|pod| {
                let node = pod.spec.node_name.as_deref().unwrap_or_default();
                format!("{} on {node}", pod.meta.id.qualified_name())
            });
        let mut sections = vec![
            Section {
                title: "Released by a hand-over that has not finished",
                aside: "`drainable drain` finishes it, and --undo goes back",
                lines: released.collect(),
            },
            Section {
                title: "Handed over",
                aside: "the replacement starts first",
                lines: with_action(Action::HandOver),
            },
            Section {
                title: "Deleted in spite of their budget",
                aside: "one at a time",
                lines: with_action(Action::Delete),
            },
            Section {
                title: "Data that is deleted",
                aside: "emptyDir volumes",
                lines: empty_dirs.collect(),
            },
            Section {
                title: "Not handed over",
                aside: "though they need it",
                lines: Vec::from_iter(left_alone.collect::<BTreeSet<_>>()),
            },
            Section {
                title: "Shut when their autoscalers are at the minimum",
                aside: "--at-minimum forecasts that",
                lines: shut.map(ToString::to_string).collect(),
            },
            Section { title: "Bunched now", aside: remedy, lines: bunched_lines(bunched) },
        ];
        if let Some(roll) = roll {
            let title = "At risk of an outage if the roll does not wait for replacements";
            let at_risk = roll.at_risk.iter().filter(|workload| self.shows(&workload.namespace));
            sections.push(Section {
                title: "Bunched after the roll",
                aside: remedy,
                lines: bunched_lines(&roll.bunched_after),
            });
            sections.push(Section {
                title,
                aside: "they have no budget",
                lines: at_risk.map(ToString::to_string).collect(),
            });
        }
        sections.retain(|section| !section.lines.is_empty());
        sections
    }
}

/// How many are blocked, unknown, disruptive and clean.
fn tally<'n>(nodes: impl IntoIterator<Item = &'n NodeForecast>) -> [usize; 4] {
    let mut counts = [0; 4];
    for node in nodes {
        counts[Verdict::Blocked as usize - node.verdict() as usize] += 1;
    }
    counts
}

/// "3 nodes: 1 blocked, 0 unknown, 0 disruptive, 2 clean".
fn describe_tally(counts @ [blocked, unknown, disruptive, clean]: [usize; 4]) -> String {
    let all = count(counts.iter().sum::<usize>(), "node");
    format!("{all}: {blocked} blocked, {unknown} unknown, {disruptive} disruptive, {clean} clean")
}

/// "Pool web, zone a".
fn describe_pool((pool, zone): PoolAndZone) -> String {
    let pool = pool.map_or("No pool".to_owned(), |name| format!("Pool {name}"));
    zone.map_or(pool.clone(), |zone| format!("{pool}, zone {zone}"))
}

/// The expected and the longest time until it is empty. A drain that never ends has dashes.
fn times_of(node: &NodeForecast) -> [String; 2] {
    let emptied =
        node.time.as_ref().map(|time| [time.emptied.expected, time.emptied.longest].map(spoken));
    emptied.unwrap_or_else(|| ["-"; 2].map(String::from))
}

/// "outage, preempted": each code once, the gravest first.
fn list_codes(causes: impl IntoIterator<Item = (Code, Verdict)>) -> String {
    let mut ranked: Vec<_> = causes.into_iter().collect();
    ranked.sort_by_key(|&(code, verdict)| (Reverse(verdict), code));
    let mut listed = BTreeSet::new();
    ranked.retain(|&(code, _)| listed.insert(code));
    let codes: Vec<&str> = ranked.into_iter().map(|(code, _)| code.into()).collect();
    codes.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_with_two_verdicts_is_listed_once_at_the_graver() {
        let causes = [
            (Code::AdmissionRefused, Verdict::Disruptive),
            (Code::Outage, Verdict::Disruptive),
            (Code::AdmissionRefused, Verdict::Blocked),
        ];
        assert_eq!(list_codes(causes), "admission-refused, outage");
    }
}
