//! One watch for each kind that the policy knows.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::App;
use crate::live::{self, Cache};
use crate::model::ObjectType;

const POLICY_POLL: Duration = Duration::from_millis(250);

/// When the policy's kinds change, all watches start again: objects of any kind may name a new one
/// as their owner or target.
pub async fn keep_watching(app: Arc<App>, cache: Arc<Cache>, client: kube::Client) {
    loop {
        let kinds = app.policy().kinds;
        cache.expect(kinds);
        tracing::info!(
            "the cache is cold; until it is current, rules that need a second object report nothing"
        );
        let mut watches = JoinSet::new();
        for kind in kinds.cached() {
            let (client, cache) = (client.clone(), cache.clone());
            let watch = move || {
                live::keep_current(client.clone(), cache.clone(), ObjectType::new(kinds, kind))
            };
            watches.spawn(app.supervised("watch", watch));
        }
        while app.policy().kinds == kinds {
            tokio::time::sleep(POLICY_POLL).await;
        }
        watches.shutdown().await;
    }
}
