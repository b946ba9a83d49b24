//! A roll's batches, as rows.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{MOST_LINKED, Page};
use crate::forecast::{Batch, RollForecast, Verdict};
use crate::text::{plain, spoken};

/// In a longer roll, the batches that are sure to finish share rows.
const MOST_ROWS: usize = 40;

impl Page<'_, '_> {
    pub(super) fn timeline(&self, roll: &RollForecast) -> Value {
        let forecast = self.report.forecast;
        let seconds_of = |batch: &Batch| batch.time.settled.expected;
        let percent = |seconds: u64| {
            format!(
                "{:.1}",
                seconds as f64 * 100.0 / forecast.total_time.settled.expected.max(1) as f64
            )
        };
        let (mut elapsed, mut done) = (0, 0);
        let row = |batches: &[Batch]| {
            let (start, seconds, first) = (elapsed, batches.iter().map(seconds_of).sum(), done + 1);
            (elapsed, done) = (elapsed + seconds, done + batches.len());
            let (verdict, longest) = (
                batches.iter().map(|it| it.verdict).max(),
                batches.iter().max_by_key(|it| seconds_of(it)),
            );
            let mut names = Vec::from_iter(batches.iter().flat_map(|batch| &batch.nodes));
            names
                .sort_by_key(|name| Reverse(forecast.nodes[self.numbers[name.as_str()]].verdict()));
            let mut reasons =
                names.iter().flat_map(|name| &forecast.nodes[self.numbers[name.as_str()]].reasons);
            let blocker = reasons.find(|it| it.verdict == Verdict::Blocked).map(|it| &it.workload);
            let slowest = blocker.or(longest.and_then(|batch| batch.time.slowest.as_ref()));
            let mut nodes = self.all_links(names.into_iter().map(String::as_str));
            json!({
                "batches": if first == done { first.to_string() } else { format!("{first} to {done}") },
                "more": nodes.split_off(nodes.len().min(MOST_LINKED)),
                "nodes": nodes,
                "verdict": verdict.map(|verdict| verdict.to_string()),
                "start": spoken(start),
                "duration": if verdict == Some(Verdict::Blocked) { "never ends".to_owned() } else { spoken(seconds) },
                "longest": longest.filter(|_| batches.len() > 1).map(|batch| spoken(seconds_of(batch))),
                "slowest": slowest.map(|id| plain(&id.to_string())),
                "left": percent(start),
                "width": percent(seconds),
            })
        };
        let runs = roll.batches.chunk_by(|a, b| a.verdict.max(b.verdict) < Verdict::Unknown);
        runs.flat_map(|run| run.chunks(roll.batches.len().div_ceil(MOST_ROWS))).map(row).collect()
    }
}
