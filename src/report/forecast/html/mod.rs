//! A forecast as one page that needs no other file. The template escapes every value. Its script only
//! filters and copies: the page is complete without it.

mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::causes::{Cause, Team, order_of};
use super::sections::Section;
use super::{Report, describe_tally, tally, times_of};
use crate::forecast::{NodeForecast, Resident, Verdict};
use crate::inventory::WorkloadId;
use crate::text::{count, plain};

const SCRIPT: &str = include_str!("page.js");
/// Above this many, a node's panel lists only the pods that get nowhere, to keep the page small.
const MOST_MOVES: usize = 5000;
/// Of the pods in one panel then, and of the workloads of one cause.
const MOST_LISTED: usize = 8;
/// Of the nodes in one row or sentence.
const MOST_LINKED: usize = 3;

struct Page<'r, 'a> {
    report: &'r Report<'a>,
    /// By name: the number in a node's id.
    numbers: HashMap<&'a str, usize>,
    /// In the order of their numbers.
    causes: Vec<&'r Cause<'a>>,
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (forecast, teams) = (report.forecast, report.teams());
    let page = Page {
        report,
        numbers: forecast
            .nodes
            .iter()
            .enumerate()
            .map(|(number, node)| (&*node.name, number))
            .collect(),
        causes: teams.iter().flat_map(|team| &team.causes).collect(),
    };
    let verdict = forecast.nodes.iter().map(NodeForecast::verdict).max().unwrap_or(Verdict::Clean);
    let worst =
        forecast.nodes.iter().filter(|node| node.verdict() == verdict && verdict != Verdict::Clean);
    let section = |Section { title, aside, lines }| json!({"title": title, "aside": prose(aside), "lines": all_prose(&lines)});
    let values = json!({
        "verdict": verdict.to_string(),
        "answer": report.answer(),
        "worst": page.links(worst.map(|node| &*node.name)),
        "question": plain(&report.question()),
        "conclusions": all_prose(&report.conclusions()),
        "applied": forecast.applied,
        "teams": page.teams(&teams),
        "pools": page.pools(),
        "timeline": forecast.roll.as_ref().map(|roll| page.timeline(roll)),
        "workloads": page.workloads(),
        "has_teams": report.team_label.is_some(),
        "sections": Value::from_iter(report.sections().into_iter().map(section)),
        "assumptions": all_prose(&forecast.assumptions),
        "style": include_str!("page.css"),
        "script": SCRIPT,
        "script_hash": BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes())),
    });
    writeln!(out, "{}", render(&values).map_err(io::Error::other)?)
}

/// The template's name is what turns escaping on.
fn render(values: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.render_named_str("page.html", include_str!("page.html"), Serde(values))
}

/// Every second part was between backticks, and is code.
fn prose(text: &str) -> Vec<String> {
    let text = plain(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    text.split(|c| is_paired && c == '`').map(String::from).collect()
}

fn all_prose(lines: &[String]) -> Vec<Vec<String>> {
    lines.iter().map(|line| prose(line)).collect()
}

impl Page<'_, '_> {
    /// The first few nodes, and how many more there are.
    fn links<'n>(&self, names: impl Iterator<Item = &'n str>) -> Value {
        let mut all = self.all_links(names);
        let more = all.split_off(all.len().min(MOST_LINKED)).len();
        json!({"first": all, "more": more})
    }

    fn all_links<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<Value> {
        names.map(|name| json!([self.numbers[name], plain(name)])).collect()
    }

    fn teams(&self, teams: &[Team]) -> Value {
        let mut numbers = 0..;
        let mut cause = |cause: &Cause| {
            let workloads = cause.workloads();
            json!({
                "number": numbers.next(),
                "verdict": cause.verdict.to_string(),
                "code": cause.code.to_string(),
                "subject": plain(&cause.subject()),
                "workloads": Vec::from_iter(workloads.iter().take(MOST_LISTED).map(|id| plain(&id.to_string()))),
                "more_workloads": workloads.len().saturating_sub(MOST_LISTED),
                "owner": cause.owner().map(plain),
                "message": prose(&cause.message),
                "fix": prose(&cause.fix),
                "nodes": self.links(cause.nodes.iter().map(|node| &*node.name)),
                "patches": cause.patches,
            })
        };
        let team = |Team { heading, causes }: &Team| json!({"heading": heading.as_deref().map(plain), "causes": Value::from_iter(causes.iter().map(&mut cause))});
        teams.iter().map(team).collect()
    }

    fn pools(&self) -> Value {
        let mut causes: HashMap<&str, Vec<usize>> = HashMap::default();
        for (number, cause) in self.causes.iter().enumerate() {
            cause.nodes.iter().for_each(|node| causes.entry(&node.name).or_default().push(number));
        }
        let lists_all =
            self.report.forecast.nodes.iter().map(|node| node.moves.len()).sum::<usize>()
                <= MOST_MOVES;
        let pool = |(name, nodes): (Option<String>, Vec<&NodeForecast>)| {
            let node = |&node: &&NodeForecast| {
                self.node(node, causes.get(&*node.name).map_or(&[], |it| it), lists_all)
            };
            let counts = describe_tally(tally(nodes.iter().copied()));
            json!({"name": name.as_deref().map(plain), "counts": counts, "nodes": Value::from_iter(nodes.iter().map(node))})
        };
        self.report.pools().into_iter().map(pool).collect()
    }

    fn node(&self, node: &NodeForecast, causes: &[usize], lists_all: bool) -> Value {
        let cause = |&number: &usize| {
            let cause = self.causes[number];
            json!([
                number,
                cause.verdict.to_string(),
                cause.code.to_string(),
                plain(&cause.subject()),
                prose(&cause.message)
            ])
        };
        let hidden = node
            .reasons
            .iter()
            .map(|it| &it.owner.namespace)
            .filter(|name| !self.report.shows(name));
        let mut moves = Vec::from_iter(node.moves.iter().filter(|it| lists_all || it.to.is_none()));
        moves.sort_by_key(|it| it.to.is_some());
        let stuck = node.stuck.iter().map(|pod| json!([plain(pod), "is not evicted"]));
        let moves = moves.iter().map(|it| {
            json!([plain(&it.pod), it.to.as_deref().map_or("no node".to_owned(), plain)])
        });
        let pods = Vec::from_iter(stuck.chain(moves).take(if lists_all {
            usize::MAX
        } else {
            MOST_LISTED
        }));
        json!({
            "number": self.numbers[&*node.name],
            "name": plain(&node.name),
            "verdict": node.verdict().to_string(),
            "percent": node.requested_percent,
            "pods": count(node.pods, "pod"),
            "times": times_of(node),
            "causes": Value::from_iter(causes.iter().map(cause)),
            "other_namespaces": Vec::from_iter(BTreeSet::from_iter(hidden.map(|name| plain(name)))).join(", "),
            "unlisted": (node.stuck.len() + node.moves.len()).saturating_sub(pods.len()),
            "moves": pods,
        })
    }

    /// Those with the gravest causes come first.
    fn workloads(&self) -> Value {
        let mut gravest: HashMap<&WorkloadId, (Verdict, Reverse<usize>)> = HashMap::default();
        for (number, cause) in self.causes.iter().enumerate() {
            for reason in &cause.reasons {
                let found = (reason.verdict, Reverse(number));
                gravest
                    .entry(&reason.workload)
                    .and_modify(|it| *it = found.max(*it))
                    .or_insert(found);
            }
        }
        let mut all = Vec::from_iter(
            self.report.forecast.workloads.iter().filter(|it| self.report.shows(&it.id.namespace)),
        );
        all.sort_by_cached_key(|&it| {
            (Reverse(gravest.get(&it.id).map(|found| found.0)), order_of(&it.id))
        });
        let row = |Resident { id, team, nodes }: &Resident| {
            let cause = gravest
                .get(id)
                .map(|&(verdict, Reverse(number))| json!([number, verdict.to_string()]));
            let first = self.all_links(nodes.iter().take(1).map(|node| node.name())).pop();
            json!([
                plain(&id.to_string()),
                team.as_deref().map(plain),
                cause,
                first,
                nodes.len() - 1
            ])
        };
        all.into_iter().map(row).collect()
    }
}
