//! The work on one node as a series of looks at the cluster, and what ends it early.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use foldhash::HashMap;
use humantime::format_duration;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::api::Cluster;
use super::event::{Event, Update, Wait, WaitReason};
use crate::forecast::DrainFlags;
use crate::inventory::WorkloadId;
use crate::live::ApiError;
use crate::policy::Policy;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// After a look that has only found an object changed.
const PAUSE_WITHOUT_WAITS: Duration = Duration::from_millis(100);
/// Each wait costs a few calls for each look.
const PAUSE_FOR_EACH_WAIT: Duration = Duration::from_millis(100);
/// Long enough for an API server to restart.
const PATIENCE_WITH_FAILURES: Duration = Duration::from_secs(120);
/// A starting API server refuses everyone for a moment.
const PATIENCE_WITH_REFUSALS: Duration = Duration::from_secs(10);
/// A look gets this long to end by itself, so that no write is in flight when the undoing begins.
const TIME_TO_FINISH_LOOK: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub node: &'a str,
    pub flags: &'a DrainFlags,
    pub interrupt: CancellationToken,
    pub observer: &'a dyn Fn(Update),
    /// For all of its looks and pauses together.
    timeout: Option<Duration>,
    time_spent: Cell<Duration>,
    unrecorded: RefCell<Vec<Value>>,
}

/// Why the work ends unfinished.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("interrupted")]
    Interrupted,
    #[error("the drain did not finish within {}", format_duration(*.0))]
    Timeout(Duration),
    #[error("gave up on {workload} after {}: {cause}", format_duration(*.limit))]
    GaveUp { workload: Box<WorkloadId>, limit: Duration, cause: String },
    #[error("someone has uncordoned the node")]
    Uncordoned,
    /// Only a new plan can tell how to go on.
    #[error("{0}, which the plan did not foresee")]
    Unforeseen(String),
    #[error("{0} came back to the node, which the plan did not foresee")]
    Returned(Box<WorkloadId>),
    #[error("{0} cannot be given back without an outage, and serves on")]
    StillReleased(String),
    /// The plan is not to be carried out.
    #[error("{cause}")]
    Declined { node: String, cause: String, advice: Option<String> },
    /// A roll cannot go on, for this cause.
    #[error("{0}")]
    Halted(String),
    #[error("there is no such node")]
    NoNode,
    #[error("cannot read the annotation {mark}: {cause}. {remedy}")]
    DamagedMark { mark: String, cause: String, remedy: String },
    #[error(transparent)]
    Call(#[from] ApiError),
    #[error("{}", crate::text::with_causes(.0))]
    CannotPlan(anyhow::Error),
}

/// What one look at the cluster came to.
pub enum Look<T> {
    Done(T),
    Again(Vec<Wait>),
}

impl<T> Look<T> {
    /// For a write that finds its object changed.
    pub fn done_if(was_written: bool, value: T) -> Self {
        if was_written { Self::Done(value) } else { Self::Again(Vec::new()) }
    }
}

impl Look<()> {
    pub fn unless(waits: Vec<Wait>) -> Self {
        if waits.is_empty() { Self::Done(()) } else { Self::Again(waits) }
    }
}

impl<'a> Session<'a> {
    pub fn new(
        cluster: &'a Cluster,
        policy: &'a Policy,
        node: &'a str,
        flags: &'a DrainFlags,
        observer: &'a dyn Fn(Update),
    ) -> Self {
        Self {
            cluster,
            policy,
            node,
            flags,
            interrupt: CancellationToken::new(),
            observer,
            timeout: None,
            time_spent: Cell::default(),
            unrecorded: RefCell::default(),
        }
    }

    /// One on the same node, with a time limit of its own.
    pub fn limited(&self, timeout: Option<Duration>, interrupt: CancellationToken) -> Self {
        let Self { cluster, policy, node, flags, observer, .. } = *self;
        Self { timeout, interrupt, ..Self::new(cluster, policy, node, flags, observer) }
    }

    pub fn tell(&self, event: Event) {
        (self.observer)(Update::Happened(self.node, &event));
        self.unrecorded.borrow_mut().extend(event.to_object(self.node));
    }

    /// Stores what has been told as Kubernetes Events.
    pub async fn record_events(&self) {
        self.cluster.record(self.unrecorded.take()).await;
    }

    /// The same, without waiting for it.
    pub fn record_events_later(&self) {
        let (cluster, events) = (self.cluster.clone(), self.unrecorded.take());
        tokio::task::spawn_local(async move { cluster.record(events).await });
    }

    /// Repeats `look` until it is done. Calls that fail are given time to recover.
    pub async fn repeat<T>(
        &self,
        look: impl AsyncFnMut() -> Result<Look<T>, Stop>,
    ) -> Result<T, Stop> {
        let started = Instant::now();
        let is_ending = CancellationToken::new();
        let mut work = std::pin::pin!(self.keep_looking(look, &is_ending));
        let outcome = tokio::select! {
            biased;
            stop = self.early_end() => {
                is_ending.cancel();
                timeout(TIME_TO_FINISH_LOOK, work).await.ok().flatten().unwrap_or(Err(stop))
            }
            Some(outcome) = &mut work => outcome,
        };
        self.time_spent.set(self.time_spent.get() + started.elapsed());
        (self.observer)(Update::Waiting(self.node, &[]));
        self.record_events().await;
        outcome
    }

    async fn early_end(&self) -> Stop {
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let time_left = sleep(limit.saturating_sub(self.time_spent.get()));
        match self.interrupt.run_until_cancelled(time_left).await {
            Some(()) => Stop::Timeout(limit),
            None => Stop::Interrupted,
        }
    }

    /// None if it was ended from outside.
    async fn keep_looking<T>(
        &self,
        mut look: impl AsyncFnMut() -> Result<Look<T>, Stop>,
        is_ending: &CancellationToken,
    ) -> Option<Result<T, Stop>> {
        let (mut since, mut refused_since) = (HashMap::default(), None);
        while !is_ending.is_cancelled() {
            let (mut waits, failure) = match look().await {
                Ok(Look::Done(value)) => return Some(Ok(value)),
                Ok(Look::Again(waits)) => (waits, None),
                Err(Stop::Call(error)) if !error.is_lasting() => {
                    (vec![Wait::new(WaitReason::ApiServer, error.to_string())], Some(error))
                }
                Err(stop) => return Some(Err(stop)),
            };
            let now = Instant::now();
            let began = |wait: &Wait| (wait.key(), since.get(&wait.key()).copied().unwrap_or(now));
            since = waits.iter().map(began).collect();
            waits.iter_mut().for_each(|wait| wait.so_far = now - since[&wait.key()]);
            let is_refused =
                failure.as_ref().is_some_and(|it| matches!(it.code(), Some(400..=428)));
            refused_since = is_refused.then(|| refused_since.unwrap_or(now));
            if let Some(error) = failure
                && (waits[0].so_far > PATIENCE_WITH_FAILURES
                    || refused_since.is_some_and(|first| now - first > PATIENCE_WITH_REFUSALS))
            {
                return Some(Err(error.into()));
            }
            (self.observer)(Update::Waiting(self.node, &waits));
            self.record_events().await;
            is_ending.run_until_cancelled(sleep(pause_after(&waits))).await;
        }
        None
    }
}

/// It varies, so that two runs which have got in each other's way do not do so again.
fn pause_after(waits: &[Wait]) -> Duration {
    let pause = match waits.len() {
        0 => PAUSE_WITHOUT_WAITS,
        count => SHORTEST_PAUSE.max(PAUSE_FOR_EACH_WAIT.mul_f64(count as f64)),
    };
    pause.mul_f64(0.75 + fastrand::f64() / 2.0)
}
