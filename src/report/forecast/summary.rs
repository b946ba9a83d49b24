//! What every format says first: the answer, the question, and the time.

use std::collections::BTreeSet;

use super::{Report, tally};
use crate::forecast::{Drainer, Forecast, Mode, RollForecast, Time};
use crate::text::{count, listing, spoken};

/// A workload is named as a cause of the longest time if it makes this part of the difference.
const NOTABLE_MARGIN: u64 = 10;

impl Report<'_> {
    /// "No: 2 of 9 nodes would not drain".
    pub(super) fn answer(&self) -> String {
        let Forecast { nodes, all_nodes, .. } = self.forecast;
        let all = count(nodes.len(), "node");
        let mut condition = String::new();
        if nodes.len() < *all_nodes {
            condition += &format!(", for {} of the cluster's {all_nodes} nodes", nodes.len());
        }
        if self.is_what_if {
            condition += ", once the assumed changes are made";
        }
        match tally(nodes) {
            [0, 0, 0, _] => format!("Yes{condition}: {all} would drain cleanly"),
            [0, 0, disruptive, _] => {
                format!("Yes, at a cost{condition}: {disruptive} of {all} would disrupt a workload")
            }
            [0, unknown, ..] => format!("Not known: {unknown} of {all} may not drain"),
            [blocked, ..] => format!("No: {blocked} of {all} would not drain"),
        }
    }

    /// "For 9 of 9 nodes, 2 at a time, drained by EKS. From https://host, as of 2026-12-29T21:00:00Z."
    pub(super) fn question(&self) -> String {
        let Forecast { nodes, all_nodes, mode, roll, surge, drainer, .. } = self.forecast;
        let which = format!("{} of {}", nodes.len(), count(*all_nodes, "node"));
        let how = match (mode, roll) {
            (_, Some(roll)) if *drainer == Drainer::Drainable && roll.batch_size > 1 => {
                format!("up to {} at a time", roll.batch_size)
            }
            (_, Some(roll)) => format!("{} at a time", roll.batch_size),
            (Mode::Together, _) => "all at once".to_owned(),
            (Mode::InTurn, _) => "one after another".to_owned(),
            _ => "each alone".to_owned(),
        };
        let surge = if *surge > 0 {
            format!(" with {}", count(*surge, "extra node"))
        } else {
            String::new()
        };
        let time = humantime::format_rfc3339_seconds(self.time);
        format!(
            "For {which}, {how}{surge}, drained by {}. From {}, as of {time}.",
            drainer.title(),
            self.origin.cluster
        )
    }

    pub(super) fn conclusions(&self) -> Vec<String> {
        let Forecast { nodes, roll, .. } = self.forecast;
        let what_if = self
            .is_what_if
            .then(|| "This is a what-if: the changes have not been made.".to_owned());
        let hidden = nodes
            .iter()
            .flat_map(|node| &node.reasons)
            .filter(|it| !self.shows(&it.owner.namespace));
        let hidden =
            BTreeSet::from_iter(hidden.map(|reason| (reason.code, &reason.workload))).len();
        let hidden = (hidden > 0)
            .then(|| format!("Not shown: {} outside this namespace.", count(hidden, "cause")));
        let all = [
            what_if,
            self.found_no_patch.then(|| "No patch improves this, so none was applied.".to_owned()),
            self.expected_time(),
            self.longest_time(),
            roll.as_ref()
                .filter(|it| it.largest_batch == Some(0) || tally(nodes)[1] == 0)
                .and_then(largest_batch),
            hidden,
        ];
        all.into_iter().flatten().collect()
    }

    pub(super) fn expected_time(&self) -> Option<String> {
        let Forecast { nodes, total_time, mode, .. } = self.forecast;
        let subject = match (nodes.iter().all(|node| node.time.is_some()), mode) {
            (true, Mode::Alone) if nodes.len() > 1 => "One after another, the drains take",
            (true, _) => "It takes",
            (false, _) => "The nodes that do drain take",
        };
        let slowest = total_time
            .slowest
            .as_ref()
            .map(|it| format!(", waiting longest for {it}"))
            .unwrap_or_default();
        let expected = total_time.settled.expected;
        (expected > 0).then(|| format!("{subject} about {}{slowest}.", spoken(expected)))
    }

    fn longest_time(&self) -> Option<String> {
        let Forecast { total_time, margins, .. } = self.forecast;
        let Time { expected, longest } = total_time.settled;
        let notable = margins
            .iter()
            .take_while(|(_, seconds)| seconds * NOTABLE_MARGIN >= longest - expected);
        let named = listing(
            notable.take(3).map(|(id, seconds)| format!("{id} can add {}", spoken(*seconds))),
        );
        let named = if named.is_empty() {
            "no one workload makes the difference".to_owned()
        } else {
            named
        };
        (!margins.is_empty()).then(|| {
            format!(
                "If every pod uses its whole grace period and starts slowly, {}: {named}.",
                spoken(longest)
            )
        })
    }
}

fn largest_batch(roll: &RollForecast) -> Option<String> {
    Some(match roll.largest_batch? {
        0 if roll.hangs_singly => {
            "No batch size works: even one node at a time does not finish.".to_owned()
        }
        0 => {
            "One node at a time finishes, but no node is spare: some pod is not replaced meanwhile."
                .to_owned()
        }
        size => format!(
            "The largest batch that leaves room for every pod and adds no outage is {}.",
            count(size, "node")
        ),
    })
}
