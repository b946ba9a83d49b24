//! Recomputes the gauge of standing findings, away from the request path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::App;
use crate::engine::{Engine, Finding};
use crate::live::Cache;
use crate::policy::{Level, Policy, RuleId};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Pausing this many times as long as a pass took keeps it under a tenth of a core.
const PAUSE_FACTOR: u32 = 10;

/// Judges only the namespaces that have changed, so that the delay does not grow with the cluster.
pub async fn keep_counting(app: Arc<App>, cache: Arc<Cache>) {
    let mut last_policy: Option<Arc<Policy>> = None;
    loop {
        let started = Instant::now();
        if cache.is_current() {
            let policy = app.policy();
            let mut namespaces = cache.take_changed_namespaces();
            if last_policy.replace(policy.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &policy)) {
                namespaces.extend(cache.namespaces());
            }
            let (app, cache) = (app.clone(), cache.clone());
            let pass =
                move || namespaces.into_iter().for_each(|name| count(&app, &cache, &policy, name));
            if let Err(error) = tokio::task::spawn_blocking(pass).await
                && let Ok(panic) = error.try_into_panic()
            {
                std::panic::resume_unwind(panic);
            }
        }
        tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
    }
}

fn count(app: &App, cache: &Cache, policy: &Policy, namespace: String) {
    let inventory = cache.snapshot(&namespace).inventory;
    // No Pods are cached, so a budget that seems to select nothing may have ownerless ones.
    let is_certain = |finding: &Finding| finding.rule != RuleId::PdbSelectsNothing;
    let findings = Engine { policy, floor: Level::Warn }
        .judge_namespace(inventory.view(&namespace), is_certain);
    app.metrics.set_standing(namespace, &findings);
}
