//! Keeps one kind current in the cache.
//!
//! kube's `watcher` does not tell when a lost watch is back, and the cache has to know.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use foldhash::HashSet;
use futures_util::{AsyncBufReadExt, StreamExt};
use kube::Client;
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::list::{PageMeta, Unreadable, collection, decode, list, resource_name};
use super::{ApiError, Cache, State};
use crate::model::{Kind, Object};

/// A connection that dies silently is noticed when its watch fails to end on time.
const WATCH_SECONDS: u32 = 60;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
/// How often to look for an optional API that may be installed later.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventHeader {
    metadata: PageMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorStatus {
    message: String,
}

pub async fn keep_current(client: Client, cache: Arc<Cache>, kind: Kind) {
    let watch = Watch { client, cache, kind, resource: resource_name(kind) };
    let backoff = (ExponentialBuilder::new().with_jitter().without_max_times())
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(LONGEST_RETRY);
    let mut delays = backoff.build();
    let mut last_cause = String::new();
    loop {
        let started = Instant::now();
        let Err(error) = watch.follow().await;
        let before = watch.cache.progress(kind).state;
        let state = match error {
            ApiError::Forbidden { .. } => State::Forbidden,
            _ if before == State::Cold => State::Cold,
            _ => State::Stale,
        };
        watch.cache.set_state(kind, state);
        let cause = error.to_string();
        if before != state || cause != last_cause {
            tracing::warn!(%kind, cause, "cannot watch; retrying");
        }
        last_cause = cause;
        if before == State::Current && started.elapsed() > LONGEST_RETRY {
            delays = backoff.build();
        }
        sleep(delays.next().unwrap_or(LONGEST_RETRY)).await;
    }
}

struct Watch {
    client: Client,
    cache: Arc<Cache>,
    kind: Kind,
    resource: String,
}

impl Watch {
    /// Lists, then watches until something fails.
    async fn follow(&self) -> Result<Infallible, ApiError> {
        let mut version = loop {
            if let Some(version) = self.relist().await? {
                break version;
            }
            self.cache.set_state(self.kind, State::Absent);
            sleep(DISCOVERY_INTERVAL).await;
        };
        self.cache.set_version(self.kind, &version);
        loop {
            let started = Instant::now();
            let watch = timeout_at(started + WATCH_DEADLINE, self.watch_from(&mut version));
            watch.await.map_err(|_| self.failed("the connection went silent"))??;
            if started.elapsed() < Duration::from_secs(1) {
                return Err(self.failed("the watch ended at once"));
            }
        }
    }

    /// Replaces objects one by one, so that the cache is never in memory twice.
    async fn relist(&self) -> Result<Option<String>, ApiError> {
        let mut listed = HashSet::default();
        let store = |decoded: Result<Object, Unreadable>| {
            listed.extend(decoded.iter().map(|object| object.id().clone()));
            self.store(decoded);
        };
        let version = list(&self.client, self.kind, None, store).await?;
        self.cache.keep_only(self.kind, &listed);
        Ok(version)
    }

    async fn watch_from(&self, version: &mut String) -> Result<(), ApiError> {
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = collection(self.kind, None).watch(&params, version);
        let stream = self.client.request_stream(request.map_err(|error| self.failed(error))?);
        let mut lines =
            std::pin::pin!(ApiError::call("watch", &self.resource, stream).await?.lines());
        self.cache.set_state(self.kind, State::Current);
        while let Some(line) = lines.next().await {
            let line = line.map_err(|error| self.failed(error))?;
            let Event { r#type, object } =
                serde_json::from_str(&line).map_err(|_| self.failed("an event is malformed"))?;
            match r#type {
                "ADDED" | "MODIFIED" => self.store(decode(self.kind, object)),
                "DELETED" => {
                    if let Ok(deleted) = decode(self.kind, object) {
                        self.cache.remove(deleted.id());
                    }
                }
                "BOOKMARK" => {}
                _ => {
                    return Err(
                        self.failed(ErrorStatus::deserialize(object).unwrap_or_default().message)
                    );
                }
            }
            let header = EventHeader::deserialize(object)
                .map_err(|_| self.failed("an event is malformed"))?;
            *version = header.metadata.resource_version;
            self.cache.set_version(self.kind, version);
        }
        Ok(())
    }

    fn store(&self, decoded: Result<Object, Unreadable>) {
        match decoded {
            Ok(object) => self.cache.apply(object),
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "an object is left out of the cache");
                self.cache.remove(&error.id);
            }
        }
    }

    fn failed(&self, cause: impl ToString) -> ApiError {
        ApiError::failed("watch", &self.resource, cause)
    }
}
