//! Threads for the reviews that may be slow, so that those which serve connections never are.
//!
//! A lane runs one review at a time. So a slow review delays only its own lane, and few objects are
//! in memory in decoded form.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::limits::NAMESPACE_THREADS;

pub enum Lane {
    /// Small reviews that read many cached objects of this namespace.
    Namespace(String),
    MediumBodies,
    LargeBodies,
}

pub struct Lanes {
    /// A lane lasts as long as a review runs or waits in it.
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
    namespace_threads: Arc<Semaphore>,
    medium_bodies: Arc<Semaphore>,
    large_bodies: Arc<Semaphore>,
}

fn one_at_a_time() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(1))
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            namespaces: Mutex::default(),
            namespace_threads: Arc::new(Semaphore::new(NAMESPACE_THREADS)),
            medium_bodies: one_at_a_time(),
            large_bodies: one_at_a_time(),
        }
    }
}

impl Lanes {
    /// None if `work` panicked.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let gates = match lane {
            Lane::Namespace(name) => vec![self.lane_of(name), self.namespace_threads.clone()],
            Lane::MediumBodies => vec![self.medium_bodies.clone()],
            Lane::LargeBodies => vec![self.large_bodies.clone()],
        };
        let mut permits = Vec::new();
        for gate in gates {
            permits.push(gate.acquire_owned().await.ok()?);
        }
        // The thread holds the permits, because it goes on even if the client leaves.
        let thread = tokio::task::spawn_blocking(move || {
            let _permits = permits;
            work()
        });
        thread.await.ok()
    }

    fn lane_of(&self, namespace: String) -> Arc<Semaphore> {
        let mut lanes = self.namespaces.lock();
        lanes.get(&namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let lane = one_at_a_time();
            lanes.insert(namespace, Arc::downgrade(&lane));
            lane
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_stuck_review_delays_only_its_own_lane() {
        let lanes = Lanes::default();
        let namespace = |name: &str| Lane::Namespace(name.to_owned());
        let (release, released) = std::sync::mpsc::channel::<()>();
        // Polled once and dropped, as when the API server gives up on a call.
        assert!(lanes.run(namespace("slow"), move || released.recv()).now_or_never().is_none());
        let mut queued: Vec<_> = (0..2 * NAMESPACE_THREADS)
            .map(|_| Box::pin(lanes.run(namespace("slow"), || ())))
            .collect();
        for _ in 0..2 {
            assert!(queued.iter_mut().all(|review| review.now_or_never().is_none()));
            for lane in [namespace("other"), Lane::MediumBodies, Lane::LargeBodies] {
                assert_eq!(lanes.run(lane, || ()).await, Some(()));
            }
        }
        drop(release);
        for review in queued {
            assert_eq!(review.await, Some(()));
        }
    }
}
