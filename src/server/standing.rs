//! Recomputes the gauge of standing findings, away from the request path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::App;
use crate::cluster::Cluster;
use crate::engine::{Engine, Finding};
use crate::live::Cache;
use crate::model::{Amount, Limit, Object};
use crate::policy::{Level, RuleId};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Pausing this many times as long as a pass took caps it at 1% of a core.
const PAUSE_FACTOR: u32 = 100;

pub async fn keep_counting(app: Arc<App>, cache: Arc<Cache>) {
    loop {
        let started = Instant::now();
        // A clone, so that no lock is held meanwhile. Without a current cache the gauge is empty.
        let cluster = match cache.read() {
            (cluster, true) => cluster.clone(),
            (_, false) => Cluster::default(),
        };
        let app = app.clone();
        let pass = tokio::task::spawn_blocking(move || {
            let engine = Engine { policy: &app.policy(), floor: Level::Warn };
            let mut findings = engine.judge_set(&cluster);
            findings.retain(|finding| !may_miss_pods(finding));
            app.metrics.set_standing(&findings);
        });
        let _ = pass.await;
        tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
    }
}

/// No Pods are cached, so a budget may select more than the workloads known here. An alert must
/// not rest on that, and the budget's own status tells.
fn may_miss_pods(finding: &Finding) -> bool {
    let Object::Budget(budget) = &finding.object else { return false };
    let workloads = finding.problem.related.iter().filter_map(Object::as_workload);
    let known: u64 = workloads.map(|workload| u64::from(workload.replicas)).sum();
    match (finding.rule, budget.limit) {
        (RuleId::PdbSelectsNothing, _) => true,
        (RuleId::PdbTooTight, Limit::MinAvailable(Amount::Pods(_))) => {
            budget.observed_healthy_pods > known
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{cluster, policy};

    #[test]
    fn a_budget_with_more_healthy_pods_than_are_known_raises_no_alert() {
        let tight = crate::rules::rule(RuleId::PdbTooTight).bad.replace("80%", "4");
        for (healthy, expected) in [(4, false), (5, true)] {
            let objects = cluster(&format!("{tight}status: {{currentHealthy: {healthy}}}"));
            let findings = Engine { policy: &policy(""), floor: Level::Warn }.judge_set(&objects);
            assert_eq!(may_miss_pods(&findings[0]), expected);
        }
    }
}
