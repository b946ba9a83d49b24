//! The mark that says since when a pod's eviction has been held, so that all replicas of the webhook
//! keep one deadline.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::live::ApiError;
use crate::maintenance::api::{Cluster, StoredPod};

pub const HELD_SINCE: &str = "drainable.io/held-since";
/// How long after its deadline a mark still lets evictions through. After that it is taken to be
/// left from an earlier drain.
const AFTERLIFE: Duration = Duration::from_secs(600);

impl StoredPod {
    pub fn has_hold_mark(&self) -> bool {
        self.annotation(HELD_SINCE).is_some()
    }

    pub fn held_for(&self, now: SystemTime, limit: Duration) -> Option<Duration> {
        let since = humantime::parse_rfc3339(self.annotation(HELD_SINCE)?).ok()?;
        // Each replica knows the API server's time only to the second.
        let time = now.duration_since(since).or_else(|early| match early.duration().as_secs() {
            ..5 => Ok(Duration::ZERO),
            _ => Err(early),
        });
        time.ok().filter(|time| *time < limit.saturating_add(AFTERLIFE))
    }
}

/// Each returns false if the pod has changed since it was read.
impl Cluster {
    pub(in crate::maintenance) async fn mark_as_held(
        &self,
        pod: &StoredPod,
        now: SystemTime,
    ) -> Result<bool, ApiError> {
        let since = humantime::format_rfc3339_seconds(now).to_string();
        self.annotate(pod, json!({HELD_SINCE: since})).await
    }

    pub(super) async fn drop_hold_mark(&self, pod: &StoredPod) -> Result<bool, ApiError> {
        self.annotate(pod, json!({HELD_SINCE: null})).await
    }
}
