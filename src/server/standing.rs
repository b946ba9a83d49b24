//! Recomputes the gauge of standing findings, away from the request path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::App;
use crate::engine::Engine;
use crate::live::Cache;
use crate::policy::{Level, RuleId};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Pausing this many times as long as a pass took caps it at 1% of a core.
const PAUSE_FACTOR: u32 = 100;

pub async fn keep_counting(app: Arc<App>, cache: Arc<Cache>) {
    loop {
        let started = Instant::now();
        // A clone, so that no lock is held meanwhile. Without a current cache the gauge is empty.
        let cluster = cache.current().map(|cluster| cluster.clone()).unwrap_or_default();
        let app = app.clone();
        let pass = tokio::task::spawn_blocking(move || {
            let engine = Engine { policy: &app.policy(), floor: Level::Warn };
            let mut findings = engine.judge_set(&cluster);
            // No Pods are cached, so a budget may select more than is known here.
            findings.retain(|finding| finding.rule != RuleId::PdbSelectsNothing);
            app.metrics.set_standing(&findings);
        });
        let _ = pass.await;
        tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
    }
}
