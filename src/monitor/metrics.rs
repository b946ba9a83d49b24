//! The latest forecast as Prometheus metrics.

use std::collections::BTreeMap;
use std::time::SystemTime;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::forecast::{Forecast, Verdict};

type Series = BTreeMap<Vec<(&'static str, String)>, i64>;

#[derive(Default)]
pub struct Figures {
    /// Each node's name, pool and verdict.
    nodes: Vec<(String, String, Verdict)>,
    blockers: Series,
    doubts: Series,
    /// Since 1970, and 0 before the first good forecast.
    last_success_seconds: i64,
    is_failing: bool,
}

/// An owner reference can give a workload any name.
fn label_value(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_")
}

impl Figures {
    pub fn of(forecast: &Forecast, at: SystemTime) -> Self {
        let (mut blockers, mut doubts) = (Series::new(), Series::new());
        let reasons = forecast.nodes.iter().flat_map(|node| &node.reasons);
        for reason in reasons.filter(|reason| reason.verdict >= Verdict::Unknown) {
            let series =
                if reason.verdict == Verdict::Blocked { &mut blockers } else { &mut doubts };
            let labels = [
                ("namespace", &*reason.owner.namespace),
                ("workload", &format!("{}/{}", reason.owner.kind, reason.owner.name)),
                ("budget", reason.budget.as_ref().map_or("", |budget| &budget.name)),
                ("code", reason.code.into()),
            ];
            *series
                .entry(labels.map(|(name, value)| (name, label_value(value))).into())
                .or_default() += 1;
        }
        let nodes = forecast.nodes.iter().map(|node| {
            (
                label_value(&node.name),
                label_value(node.pool.as_deref().unwrap_or_default()),
                node.verdict(),
            )
        });
        let since_1970 = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self {
            nodes: nodes.collect(),
            blockers,
            doubts,
            last_success_seconds: since_1970.as_secs().cast_signed(),
            is_failing: false,
        }
    }

    pub fn blocked_nodes(&self) -> usize {
        self.nodes.iter().filter(|(.., verdict)| *verdict == Verdict::Blocked).count()
    }

    /// A blocked node stays blocked, so that its alert goes on. No other keeps its verdict.
    pub fn mark_failed(&mut self) {
        self.is_failing = true;
        for (.., verdict) in &mut self.nodes {
            *verdict = Verdict::Unknown.max(*verdict);
        }
    }

    pub fn encode(&self) -> String {
        let verdicts = self.nodes.iter().map(|(name, pool, verdict)| {
            (
                vec![
                    ("node", name.clone()),
                    ("pool", pool.clone()),
                    ("verdict", verdict.to_string()),
                ],
                1,
            )
        });
        let mut registry = Registry::with_prefix("drainable_forecast");
        for (name, help, series) in [
            ("node_verdict", "1 for each node's verdict", &verdicts.collect()),
            ("blocker", "How many nodes each cause blocks", &self.blockers),
            ("doubt", "How many nodes each cause makes unknown", &self.doubts),
        ] {
            let family: Family<_, Gauge> = Family::default();
            for (labels, &value) in series {
                family.get_or_create(labels).set(value);
            }
            registry.register(name, help, family);
        }
        for (name, help, value) in [
            (
                "last_success_timestamp_seconds",
                "When the last good forecast ended",
                self.last_success_seconds,
            ),
            ("failing", "1 if the last forecast failed", self.is_failing.into()),
        ] {
            let gauge: Gauge = Gauge::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}
