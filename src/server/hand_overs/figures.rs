//! What the hand-overs do, as metrics and log lines.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use strum::VariantNames;

use crate::maintenance::{EventKind, HoldRuling, Update};
use crate::model::ObjectId;
use crate::server::metrics::{By, Metrics};
use crate::text::plain;

/// A pod that nobody has asked about for this long is no longer being drained.
const LONGEST_RETRY: Duration = Duration::from_secs(45);

pub struct HandOverFigures {
    evictions: By<1, Counter>,
    pods: By<1, Counter>,
    released: Gauge,
    failing: Gauge,
    longest_hold: Gauge,
    /// For each pod that is held: for how long, and when that was last seen.
    holds: Mutex<HashMap<ObjectId, (Duration, Instant)>>,
}

impl HandOverFigures {
    pub fn new(metrics: &Metrics) -> Self {
        let figures = Self {
            evictions: metrics.add("hand_over_evictions", "Evictions reviewed"),
            pods: metrics.add("hand_over_pods", "Pods that were released, given back or let go"),
            released: metrics.add("hand_over_released_pods", "How many pods are released now"),
            failing: metrics
                .add("hand_over_failing", "1 if the last look at the released pods failed"),
            longest_hold: metrics
                .add("hand_over_longest_hold_seconds", "Of the evictions that wait now"),
            holds: Mutex::default(),
        };
        // `increase` misses the first count of a series that does not start at 0.
        for kind in
            [EventKind::Released, EventKind::GivenBack, EventKind::LeftAlone, EventKind::LetGo]
        {
            figures.pods.get_or_create(&[("outcome", kind.into())]).inc_by(0);
        }
        for outcome in HoldRuling::VARIANTS {
            figures.evictions.get_or_create(&[("outcome", outcome)]).inc_by(0);
        }
        figures
    }

    pub fn count_ruling(&self, pod: &ObjectId, ruling: &HoldRuling) {
        self.evictions.get_or_create(&[("outcome", ruling.into())]).inc();
        let mut holds = self.holds.lock();
        let earlier = holds.remove(pod).map(|(waited, seen)| waited + seen.elapsed());
        let waited = match ruling {
            HoldRuling::Held { waited, .. } => *waited,
            HoldRuling::LeftToBudget => Duration::ZERO,
            _ => return,
        };
        holds.insert(pod.clone(), (waited.max(earlier.unwrap_or_default()), Instant::now()));
    }

    pub fn observe(&self, update: Update) {
        let Update::Happened(node, event) = update else { return };
        let outcome: &str = event.kind.into();
        self.pods.get_or_create(&[("outcome", outcome)]).inc();
        let pod = event.pod.as_ref().map(|(id, _)| id.qualified_name());
        tracing::info!(outcome, pod, node, cause = plain(&event.message), "hand-over");
    }

    /// `released` is None if the look failed.
    pub fn record_look(&self, released: Option<usize>) {
        self.failing.set(released.is_none().into());
        if let Some(pods) = released {
            self.released.set(pods as i64);
        }
        let mut holds = self.holds.lock();
        holds.retain(|_, (_, seen)| seen.elapsed() < LONGEST_RETRY);
        let longest = holds.values().map(|(waited, _)| waited.as_secs()).max();
        self.longest_hold.set(longest.unwrap_or(0) as i64);
    }
}
