//! Prometheus metrics. Every label comes from a fixed set, but the standing findings' namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use strum::IntoEnumIterator;
use tracing_appender::non_blocking::ErrorCounter;

use crate::admission::Decision;
use crate::engine::Finding;
use crate::live::{Cache, SyncState};
use crate::model::Kind;
use crate::policy::{Level, RuleId};

/// A family with `N` labels of fixed names and values.
pub type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct ReviewLabels {
    pub route: &'static str,
    pub kind: &'static str,
    pub operation: &'static str,
    pub outcome: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct StandingLabels {
    rule: &'static str,
    level: &'static str,
    namespace: String,
}

type StandingCounts = BTreeMap<(RuleId, Level), i64>;

/// What can be reloaded.
pub const POLICY: &str = "policy";
pub const CERTIFICATE: &str = "certificate";
pub const CLIENT_CA: &str = "client_ca";

pub struct Metrics {
    /// Locked while a gauge is rebuilt, so that no scrape sees it half done.
    registry: Mutex<Registry>,
    reviews: Family<ReviewLabels, Counter>,
    findings: By<2, Counter>,
    latency: By<1, Histogram>,
    refusals: By<1, Counter>,
    dropped_connections: By<1, Counter>,
    reloads: By<1, Counter>,
    reload_failures: By<1, Counter>,
    reload_failing: By<1, Gauge>,
    certificate_expiry: Gauge,
    cache_state: Family<[(&'static str, String); 2], Gauge>,
    cache_version: Family<[(&'static str, String); 1], Gauge>,
    cache_unreadable: Gauge,
    standing: Family<StandingLabels, Gauge>,
    /// By namespace. A scrape copies them into `standing`, if the cache is current.
    standing_counts: Mutex<BTreeMap<String, StandingCounts>>,
    task_restarts: By<1, Counter>,
    dropped_log_lines: Counter,
    log_queue_drops: ErrorCounter,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(log_queue_drops: ErrorCounter) -> Self {
        let mut registry = Registry::with_prefix("drainable");
        let into = &mut registry;
        let latency: By<1, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 2.5, 12)));
        into.register("review_duration_seconds", "From headers to answer", latency.clone());
        let metrics = Self {
            latency,
            reviews: add(into, "reviews", "Admission reviews answered"),
            findings: add(into, "findings", "Findings returned in reviews"),
            refusals: add(into, "refused_requests", "Requests that got no verdict"),
            dropped_connections: add(
                into,
                "dropped_connections",
                "Connections closed or not set up",
            ),
            reloads: add(into, "reloads", "Changes loaded without a restart"),
            reload_failures: add(into, "reload_failures", "Changes that could not be loaded"),
            reload_failing: add(into, "reload_failing", "1 while the latest change is not loaded"),
            certificate_expiry: add(
                into,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            cache_state: add(into, "cache_state", "1 for the state that each kind is in"),
            cache_version: add(
                into,
                "cache_resource_version",
                "The last version seen of each kind",
            ),
            standing: add(into, "standing_findings", "Warnings and denials on stored objects"),
            standing_counts: Mutex::default(),
            cache_unreadable: add(
                into,
                "cache_unreadable_objects",
                "Stored objects that cannot be read",
            ),
            task_restarts: add(
                into,
                "task_restarts",
                "Background tasks started again after a panic",
            ),
            dropped_log_lines: add(into, "dropped_log_lines", "Lines that stderr had no room for"),
            log_queue_drops,
            registry: Mutex::new(registry),
        };
        // `increase` misses the first failure of a series that does not start at 0.
        for source in [POLICY, CERTIFICATE, CLIENT_CA] {
            metrics.reload_failures.get_or_create(&[("source", source)]).inc_by(0);
            metrics.set_failing(source, false);
        }
        metrics
    }

    /// For the metrics of a part that is not always on.
    pub fn add<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        add(&mut self.registry.lock(), name, help)
    }

    pub fn time_review(&self, route: &'static str, took: Duration) {
        self.latency.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub fn count_review(&self, labels: &ReviewLabels, decision: &Decision, took: Duration) {
        self.reviews.get_or_create(labels).inc();
        self.time_review(labels.route, took);
        for Finding { rule, level, .. } in &decision.findings {
            let level = if decision.is_trial && *level == Level::Deny {
                "would_deny"
            } else {
                level.into()
            };
            self.findings.get_or_create(&[("rule", rule.into()), ("level", level)]).inc();
        }
    }

    pub fn task_restarts(&self, task: &'static str) -> Counter {
        self.task_restarts.get_or_create(&[("task", task)]).clone()
    }

    pub fn count_refusal(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn count_dropped_connection(&self, reason: &'static str) {
        self.dropped_connections.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn count_reload(&self, source: &'static str, succeeded: bool) {
        let counter = if succeeded { &self.reloads } else { &self.reload_failures };
        counter.get_or_create(&[("source", source)]).inc();
        self.set_failing(source, !succeeded);
    }

    pub fn set_failing(&self, source: &'static str, is_failing: bool) {
        self.reload_failing.get_or_create(&[("source", source)]).set(is_failing.into());
    }

    pub fn set_certificate_expiry(&self, unix_seconds: i64) {
        self.certificate_expiry.set(unix_seconds);
    }

    pub fn set_standing(&self, namespace: String, findings: &[Finding]) {
        let mut counts = StandingCounts::new();
        for finding in findings {
            *counts.entry((finding.rule, finding.level)).or_default() += 1;
        }
        let mut by_namespace = self.standing_counts.lock();
        if counts.is_empty() {
            by_namespace.remove(&namespace);
        } else {
            by_namespace.insert(namespace, counts);
        }
    }

    fn read_cache(&self, cache: &Cache) {
        self.cache_version.clear();
        self.cache_state.clear();
        let kinds = cache.kinds();
        for (&kind, sync) in &kinds {
            let label = kind_label(kind, kinds.keys().copied());
            let kind = || ("kind", label.clone());
            self.cache_version.get_or_create(&[kind()]).set(sync.resource_version);
            for state in SyncState::iter() {
                let gauge = self
                    .cache_state
                    .get_or_create(&[kind(), ("state", <&str>::from(state).to_owned())]);
                gauge.set((state == sync.state).into());
            }
        }
        self.cache_unreadable.set(cache.count_unreadable().try_into().unwrap_or(i64::MAX));
        self.standing.clear();
        if !cache.is_current() {
            return;
        }
        for (namespace, counts) in self.standing_counts.lock().iter() {
            for (&(rule, level), &count) in counts {
                let namespace = namespace.clone();
                let labels = StandingLabels { rule: rule.into(), level: level.into(), namespace };
                self.standing.get_or_create(&labels).set(count);
            }
        }
    }

    pub fn encode(&self, cache: Option<&Cache>) -> String {
        let registry = self.registry.lock();
        if let Some(cache) = cache {
            self.read_cache(cache);
        }
        let dropped = self.log_queue_drops.dropped_lines() as u64;
        self.dropped_log_lines.inc_by(dropped.saturating_sub(self.dropped_log_lines.get()));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

/// Several operators have a kind called Cluster. In one series, each would hide the others' state.
fn kind_label(kind: Kind, mut all: impl Iterator<Item = Kind>) -> String {
    let has_namesake = all.any(|other| other != kind && other.name() == kind.name());
    if has_namesake && kind.declaration().is_some() {
        format!("{}.{}", kind.name(), kind.group())
    } else {
        kind.to_string()
    }
}
