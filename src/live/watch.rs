//! Keeps one kind current in the cache.
//!
//! kube's `watcher` does not tell when a lost watch is back, and the cache has to know.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use foldhash::HashSet;
use futures_util::{AsyncBufRead, AsyncBufReadExt, StreamExt};
use kube::Client;
use kube::api::WatchParams;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::page::ListMeta;
use super::{ApiError, Cache, Call, Collection, SyncState};
use crate::model::{Kind, Object, ObjectType};

/// A connection that dies silently is noticed when its watch fails to end on time.
const WATCH_SECONDS: u32 = 60;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
/// A resumed watch starts with the events that were missed, or with a 410, and does not say when
/// it has caught up.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);
/// How often to look for an optional API that may be installed later.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventHeader {
    metadata: ListMeta,
}

pub async fn keep_current(client: Client, cache: Arc<Cache>, object_type: ObjectType) {
    let kind = object_type.kind;
    let mut watch = Watch {
        client,
        cache,
        kind,
        object_type,
        call: Call::new("watch", kind.qualified_resource()).of_add_on(true),
        resume_at: None,
    };
    let backoff = (ExponentialBuilder::new().with_jitter().without_max_times())
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(LONGEST_RETRY);
    let mut delays = backoff.build();
    let mut last_cause = String::new();
    loop {
        let started = Instant::now();
        let Err(error) = watch.follow().await;
        if error.is_expired() || error.is_not_found() {
            watch.resume_at = None;
        }
        let before = watch.cache.sync(kind).state;
        let state = if error.is_forbidden() {
            SyncState::Forbidden
        } else if before == SyncState::Cold && kind.declaration().is_none() {
            // The other kinds wait for a cold one, and must not for a custom resource that fails.
            SyncState::Cold
        } else {
            SyncState::Stale
        };
        watch.cache.set_state(kind, state);
        let cause = error.to_string();
        if before != state || cause != last_cause {
            tracing::warn!(%kind, cause, "cannot watch; retrying");
        }
        last_cause = cause;
        if before == SyncState::Current && started.elapsed() > LONGEST_RETRY {
            delays = backoff.build();
        }
        sleep(delays.next().unwrap_or(LONGEST_RETRY)).await;
    }
}

struct Watch {
    client: Client,
    cache: Arc<Cache>,
    kind: Kind,
    call: Call,
    object_type: ObjectType,
    /// The collection and version at which the next watch starts. None calls for a list.
    resume_at: Option<(Collection, String)>,
}

/// After a panic nothing updates the cache until the task has been started again.
impl Drop for Watch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.cache.set_state(self.kind, SyncState::Stale);
        }
    }
}

impl Watch {
    /// Watches until something fails.
    async fn follow(&mut self) -> Result<Infallible, ApiError> {
        let mut catch_up_time = CATCH_UP_TIME;
        loop {
            let params = WatchParams::default().timeout(WATCH_SECONDS);
            let Some((collection, version)) = &self.resume_at else {
                self.relist().await?;
                catch_up_time = Duration::ZERO;
                continue;
            };
            let open = || async {
                let request = collection.request(None).watch(&params, version);
                self.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await
            };
            let started = Instant::now();
            // The API server answers 429 while it fills its own cache of a new kind. That must not
            // count as a lost watch.
            let is_first =
                catch_up_time.is_zero() && self.cache.sync(self.kind).state != SyncState::Current;
            let stream = if is_first {
                self.call.repeat(open).await?
            } else {
                self.call.make(open()).await?
            };
            let watch =
                timeout_at(Instant::now() + WATCH_DEADLINE, self.watch(stream, catch_up_time));
            watch.await.map_err(|_| self.failed("the connection went silent"))??;
            if started.elapsed() < Duration::from_secs(1) {
                return Err(self.failed("the watch ended at once"));
            }
        }
    }

    /// Replaces objects one by one, so that the cache is never in memory twice.
    async fn relist(&mut self) -> Result<(), ApiError> {
        let mut listed = HashSet::default();
        let store = |object: Object| {
            // The API has been installed since the last look, and its objects are not all here yet.
            if listed.is_empty() && self.cache.sync(self.kind).state == SyncState::Absent {
                self.cache.set_state(self.kind, SyncState::Stale);
            }
            listed.insert(object.id().clone());
            self.cache.apply(object);
        };
        let Some(collection) = Collection::find(&self.client, self.object_type).await? else {
            self.cache.finish_list(self.kind, &HashSet::default());
            self.cache.set_state(self.kind, SyncState::Absent);
            sleep(DISCOVERY_INTERVAL).await;
            return Ok(());
        };
        let version = collection.list(&self.client, None, store).await?;
        self.cache.finish_list(self.kind, &listed);
        self.cache.set_version(self.kind, &version);
        self.resume_at = Some((collection, version));
        Ok(())
    }

    async fn watch(
        &mut self,
        stream: impl AsyncBufRead,
        catch_up_time: Duration,
    ) -> Result<(), ApiError> {
        let mut lines = std::pin::pin!(stream.lines());
        let caught_up_at = Instant::now() + catch_up_time;
        let mut has_caught_up = false;
        loop {
            tokio::select! {
                line = lines.next() => {
                    let Some(line) = line else { return Ok(()) };
                    self.handle(&line.map_err(|error| self.failed(error))?)?;
                }
                () = sleep_until(caught_up_at), if !has_caught_up => {
                    has_caught_up = true;
                    self.cache.set_state(self.kind, SyncState::Current);
                }
            }
        }
    }

    fn handle(&mut self, line: &str) -> Result<(), ApiError> {
        let event = serde_json::from_str(line).and_then(|event: WatchEvent| {
            Ok((EventHeader::deserialize(event.object)?.metadata.resource_version, event))
        });
        let Ok((version, WatchEvent { r#type, object })) = event else {
            // Resuming could bring the same event again.
            self.resume_at = None;
            return Err(self.failed("an event is malformed"));
        };
        match r#type {
            "ADDED" | "MODIFIED" => self.cache.apply(self.object_type.decode_or_name(object)),
            "DELETED" => self.cache.remove(self.object_type.decode_or_name(object).id()),
            "BOOKMARK" => {}
            _ => {
                let status = Status::deserialize(object).unwrap_or_default();
                return Err(self.call.refused(status.boxed()));
            }
        }
        self.cache.set_version(self.kind, &version);
        if let Some((_, last_seen)) = &mut self.resume_at {
            *last_seen = version;
        }
        Ok(())
    }

    fn failed(&self, cause: impl ToString) -> ApiError {
        self.call.unanswered(cause)
    }
}
