//! Keeps the assistant at work, and turns what it does into logs and metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Latest;
use crate::maintenance::{Assistant, Cluster, Event, Planner};
use crate::text::{plain, with_causes};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// It rests at least this many times as long as it works, which bounds its load on a large cluster.
const REST_FACTOR: u32 = 3;

pub struct HandOvers {
    pub cluster: Cluster,
    pub planner: Planner,
    pub ready_timeout: Duration,
}

/// Never returns. A shutdown leaves released pods as they are, for the next monitor to find.
pub async fn run(
    HandOvers { cluster, planner, ready_timeout }: HandOvers,
    latest: Arc<Mutex<Latest>>,
) {
    let counts = latest.clone();
    let mut assistant = Assistant::start(cluster, planner, ready_timeout, move |event: &Event| {
        let outcome: &str = event.kind.into();
        tracing::info!(
            outcome,
            pod = event.pod.as_ref().map(|(id, _)| id.qualified_name()),
            cause = plain(&event.message),
            "hand-over"
        );
        counts.lock().hand_overs.get_or_insert_default().count(event.kind);
    });
    let mut last_failure = None;
    loop {
        let started = Instant::now();
        let outcome = assistant.look().await.map_err(|error| plain(&with_causes(&error)));
        latest
            .lock()
            .hand_overs
            .get_or_insert_default()
            .record_look(outcome.as_ref().ok().copied());
        let failure = outcome.err();
        if failure.is_some() && failure != last_failure {
            tracing::error!(cause = failure, "hand-overs are failing");
        }
        last_failure = failure;
        tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * REST_FACTOR)).await;
    }
}
