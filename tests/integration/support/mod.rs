pub mod api;
pub mod browser;
pub mod control_plane;
pub mod foreign_webhook;
pub mod http;
pub mod install;
mod kubelet;
pub mod objects;
pub mod process;
pub mod proxy;
pub mod real_cluster;
pub mod server;
pub mod service;
pub mod traffic;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use kubelet::{ATTACHES_VOLUMES, ATTACHMENTS, HOLD, NEVER_READY, START_SECONDS};

/// Generous, because a wait ends as soon as its condition holds.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn policy(body: &str) -> String {
    format!("apiVersion: drainable.io/v1\nkind: Policy\n{body}\n")
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Maps `items` on `threads` threads, keeping their order.
pub fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    threads: usize,
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let queue = parking_lot::Mutex::new(items.iter().enumerate());
    let next = || queue.lock().next();
    let worker =
        || std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
