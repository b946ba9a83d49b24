//! A forecast's formats. They share the `summary`, the `causes` and the `sections` below those.

mod causes;
pub mod descheduler;
pub mod html;
pub mod json;
pub mod markdown;
mod sections;
mod shortage;
mod summary;
pub mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::Kubectl;
use crate::forecast::{Forecast, NodeForecast, Reason, Verdict};
use crate::text::{count, natural_key, spoken};

/// A forecast, and what to show of it. No choice here changes a verdict.
pub struct Report<'a> {
    pub forecast: &'a Forecast,
    pub origin: &'a ForecastOrigin,
    /// When the objects were read, or the snapshot saved.
    pub time: SystemTime,
    /// Show only this namespace's causes.
    pub namespace: Option<&'a str>,
    /// The label by which causes are grouped.
    pub team_label: Option<&'a str>,
    /// Whether no list is cut short, and what changes no verdict is shown too.
    pub shows_notes: bool,
    /// Whether the forecast counts on changes that have not been made.
    pub is_what_if: bool,
    /// Whether patches were asked for, and none improves it.
    pub found_no_patch: bool,
}

/// Where the objects came from.
#[derive(Default)]
pub struct ForecastOrigin {
    /// The API server's address, or "snapshot FILE".
    pub cluster: String,
    pub kubectl: Kubectl,
}

impl<'a> Report<'a> {
    /// Of a live cluster, with all namespaces and without notes or teams.
    pub fn whole(forecast: &'a Forecast, origin: &'a ForecastOrigin) -> Self {
        let time = SystemTime::now();
        Self {
            forecast,
            origin,
            time,
            namespace: None,
            team_label: None,
            shows_notes: false,
            is_what_if: false,
            found_no_patch: false,
        }
    }

    fn shows(&self, namespace: &str) -> bool {
        self.namespace.is_none_or(|only| only == namespace || namespace.is_empty())
    }

    fn reasons_of(&self, node: &'a NodeForecast) -> impl Iterator<Item = &'a Reason> {
        let notes = node.notes.iter().filter(|_| self.shows_notes);
        node.reasons.iter().chain(notes).filter(|reason| self.shows(&reason.owner.namespace))
    }

    /// Each has a name, unless the nodes have neither pools nor zones. The worst come first.
    fn pools(&self) -> Vec<(Option<String>, Vec<&'a NodeForecast>)> {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &self.forecast.nodes {
            pools.entry(place_of(node)).or_default().push(node);
        }
        let mut pools = Vec::from_iter(pools);
        pools.sort_by(|(a, _), (b, _)| {
            a.as_deref().map(natural_key).cmp(&b.as_deref().map(natural_key))
        });
        pools.sort_by_key(|(_, nodes)| Reverse(nodes.iter().map(|node| node.verdict()).max()));
        pools
    }
}

/// "pool web, zone a".
fn place_of(node: &NodeForecast) -> Option<String> {
    let parts = [("pool", &node.pool), ("zone", &node.zone)];
    let parts = Vec::from_iter(
        parts.iter().filter_map(|(what, name)| Some(format!("{what} {}", name.as_ref()?))),
    );
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// How many are blocked, unknown, disruptive and clean.
fn tally<'n>(nodes: impl IntoIterator<Item = &'n NodeForecast>) -> [usize; 4] {
    let mut counts = [0; 4];
    for node in nodes {
        counts[Verdict::Blocked as usize - node.verdict() as usize] += 1;
    }
    counts
}

/// "3 nodes: 1 blocked, 2 clean".
fn describe_tally(counts: [usize; 4]) -> String {
    let words = counts.iter().zip(["blocked", "unknown", "disruptive", "clean"]);
    let parts = Vec::from_iter(
        words.filter(|(nodes, _)| **nodes > 0).map(|(nodes, word)| format!("{nodes} {word}")),
    );
    format!("{}: {}", count(counts.iter().sum::<usize>(), "node"), parts.join(", "))
}

/// The expected and the longest time. None for a drain that never ends.
fn times_of(node: &NodeForecast) -> Option<[String; 2]> {
    node.time.as_ref().map(|time| [time.settled.expected, time.settled.longest].map(spoken))
}
