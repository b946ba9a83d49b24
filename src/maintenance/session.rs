//! The work on one node as a series of looks at the cluster, and what ends it early.

use std::time::Duration;

use foldhash::HashMap;
use humantime::format_duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::api::{CallError, Cluster};
use super::event::{Event, Update, Wait, WaitReason};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Each wait costs about two calls for each look.
const PAUSE_FOR_EACH_WAIT: Duration = Duration::from_millis(50);
/// Long enough for an API server to restart.
const PATIENCE_WITH_FAILURES: Duration = Duration::from_secs(120);
/// A starting API server refuses everyone for a moment.
const PATIENCE_WITH_REFUSALS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Limits {
    /// For one node.
    pub total: Option<Duration>,
    /// For one replacement.
    pub ready: Duration,
}

#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub cluster: &'a Cluster,
    pub node: &'a str,
    pub limits: Limits,
    /// It is looked at only between calls, so that no write is in flight when the undoing begins.
    pub interrupt: &'a CancellationToken,
    pub observer: &'a dyn Fn(Update),
}

/// Why the work ends unfinished.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("interrupted")]
    Interrupted,
    #[error("the drain did not finish within {}", format_duration(*.0))]
    Timeout(Duration),
    #[error("gave up on {workload} after {}: {cause}", format_duration(*.limit))]
    NotReplaced { workload: String, limit: Duration, cause: String },
    #[error("someone has uncordoned the node")]
    Uncordoned,
    /// Nothing has been changed.
    #[error("{0} has come to the node since the plan was made")]
    Unplanned(String),
    #[error("{0} came back to the node, which the plan did not foresee")]
    Returned(String),
    #[error("there is no such node")]
    NoNode,
    #[error("the pod {pod} needs {flag}")]
    NeedsFlag { pod: String, flag: &'static str },
    #[error(transparent)]
    Call(#[from] CallError),
}

/// What one look at the cluster came to.
pub(super) enum Look<T> {
    Done(T),
    Again(Vec<Wait>),
}

impl<T> Look<T> {
    /// For a write that finds its object changed.
    pub fn done_if(was_written: bool, value: T) -> Self {
        if was_written { Self::Done(value) } else { Self::Again(Vec::new()) }
    }
}

impl Session<'_> {
    pub(super) fn tell(&self, event: Event) {
        (self.observer)(Update::Happened(event));
    }

    /// Repeats `look` until it is done. Calls that fail are given time to recover.
    pub(super) async fn repeat<T>(
        &self,
        look: impl AsyncFnMut() -> Result<Look<T>, Stop>,
    ) -> Result<T, Stop> {
        let outcome = self.keep_looking(look).await;
        (self.observer)(Update::Waiting(&[]));
        outcome
    }

    async fn keep_looking<T>(
        &self,
        mut look: impl AsyncFnMut() -> Result<Look<T>, Stop>,
    ) -> Result<T, Stop> {
        let started = Instant::now();
        let (mut since, mut refused_since) = (HashMap::default(), None);
        while !self.interrupt.is_cancelled() {
            let (mut waits, failure) = match look().await {
                Ok(Look::Done(value)) => return Ok(value),
                Ok(Look::Again(waits)) => (waits, None),
                Err(Stop::Call(error)) if !error.is_lasting => {
                    (vec![Wait::new(WaitReason::ApiServer, error.to_string())], Some(error))
                }
                Err(stop) => return Err(stop),
            };
            let now = Instant::now();
            since = waits
                .iter()
                .map(|wait| (wait.key(), since.get(&wait.key()).copied().unwrap_or(now)))
                .collect();
            waits.iter_mut().for_each(|wait| wait.so_far = now - since[&wait.key()]);
            let is_refused =
                failure.as_ref().is_some_and(|error| matches!(error.code, Some(400..=428)));
            refused_since = is_refused.then(|| refused_since.unwrap_or(now));
            if let Some(error) = failure
                && (waits[0].so_far > PATIENCE_WITH_FAILURES
                    || refused_since.is_some_and(|first| now - first > PATIENCE_WITH_REFUSALS))
            {
                return Err(error.into());
            }
            if let Some(limit) = self.limits.total.filter(|&limit| started.elapsed() > limit) {
                return Err(Stop::Timeout(limit));
            }
            (self.observer)(Update::Waiting(&waits));
            let pause = SHORTEST_PAUSE.max(PAUSE_FOR_EACH_WAIT.mul_f64(waits.len() as f64));
            self.interrupt.run_until_cancelled(sleep(pause)).await;
        }
        Err(Stop::Interrupted)
    }
}
