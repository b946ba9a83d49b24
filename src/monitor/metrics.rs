//! The latest forecast and the hand-overs as Prometheus metrics.

use std::collections::BTreeMap;
use std::time::SystemTime;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::forecast::{Forecast, Verdict};
use crate::maintenance::EventKind;

type Series = BTreeMap<Vec<(&'static str, String)>, i64>;

#[derive(Default)]
pub struct Figures {
    /// Each node's name, pool and verdict. The verdict is None if it is no longer known.
    nodes: Vec<(String, String, Option<Verdict>)>,
    blockers: Series,
    /// Since 1970, and 0 before the first good forecast.
    last_success_seconds: i64,
    is_failing: bool,
}

pub struct HandOverFigures {
    pods: Family<[(&'static str, &'static str); 1], Counter>,
    released: Gauge,
    failing: Gauge,
}

impl Default for HandOverFigures {
    fn default() -> Self {
        let figures =
            Self { pods: Family::default(), released: Gauge::default(), failing: Gauge::default() };
        // A counter that starts at 1 shows no increase.
        for kind in [EventKind::Released, EventKind::GivenBack, EventKind::LeftAlone] {
            drop(figures.pods.get_or_create(&[("outcome", kind.into())]));
        }
        figures
    }
}

impl HandOverFigures {
    pub fn count(&self, kind: EventKind) {
        self.pods.get_or_create(&[("outcome", kind.into())]).inc();
    }

    /// `released` is None if the look failed.
    pub fn record_look(&self, released: Option<usize>) {
        self.failing.set(released.is_none().into());
        if let Some(pods) = released {
            self.released.set(pods as i64);
        }
    }

    fn register(&self, registry: &mut Registry) {
        registry.register(
            "pods",
            "Pods that were released, given back or left alone",
            self.pods.clone(),
        );
        registry.register("released_pods", "How many pods are released now", self.released.clone());
        registry.register(
            "failing",
            "1 if the last look at the leaving nodes failed",
            self.failing.clone(),
        );
    }
}

/// An owner reference can give a workload any name.
fn label_value(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_")
}

impl Figures {
    pub fn of(forecast: &Forecast, at: SystemTime) -> Self {
        let mut blockers = Series::new();
        let reasons = forecast.nodes.iter().flat_map(|node| &node.reasons);
        for reason in reasons.filter(|reason| reason.verdict == Verdict::Blocked) {
            let labels = [
                ("namespace", &*reason.owner.namespace),
                ("workload", &format!("{}/{}", reason.owner.kind, reason.owner.name)),
                ("budget", reason.budget.as_ref().map_or("", |budget| &budget.name)),
                ("code", reason.code.into()),
            ];
            *blockers
                .entry(labels.map(|(name, value)| (name, label_value(value))).into())
                .or_default() += 1;
        }
        let nodes = forecast.nodes.iter().map(|node| {
            (
                label_value(&node.name),
                label_value(node.pool.as_deref().unwrap_or_default()),
                Some(node.verdict()),
            )
        });
        let since_1970 = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self {
            nodes: nodes.collect(),
            blockers,
            last_success_seconds: since_1970.as_secs().cast_signed(),
            is_failing: false,
        }
    }

    pub fn blocked_nodes(&self) -> usize {
        self.nodes.iter().filter(|(.., verdict)| *verdict == Some(Verdict::Blocked)).count()
    }

    /// A blocked node stays blocked, so that its alert goes on. No other keeps its verdict.
    pub fn mark_failed(&mut self) {
        self.is_failing = true;
        for (.., verdict) in &mut self.nodes {
            verdict.take_if(|verdict| *verdict != Verdict::Blocked);
        }
    }

    pub fn encode(&self, hand_overs: Option<&HandOverFigures>) -> String {
        let verdicts = self.nodes.iter().map(|(name, pool, verdict)| {
            let verdict = verdict.map_or("unknown", Into::into);
            (
                vec![
                    ("node", name.clone()),
                    ("pool", pool.clone()),
                    ("verdict", verdict.to_owned()),
                ],
                1,
            )
        });
        let mut root = Registry::with_prefix("drainable");
        if let Some(figures) = hand_overs {
            figures.register(root.sub_registry_with_prefix("hand_over"));
        }
        let registry = root.sub_registry_with_prefix("forecast");
        for (name, help, series) in [
            ("node_verdict", "1 for each node's verdict", &verdicts.collect()),
            ("blocker", "How many nodes each cause blocks", &self.blockers),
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
        let _ = encode(&mut text, &root);
        text
    }
}
