//! Whether a workload is getting anywhere.

use foldhash::HashSet;
use tokio::time::Instant;

use super::replicas::Replicas;
use crate::evacuation::Readiness;

/// Beside another drain, a workload can stay one pod short for long, and still be moving well. So it is
/// a new available pod that counts, and not their number. A pod that flaps is new only once.
pub struct Headway {
    /// When it last made any.
    pub since: Instant,
    /// The uids of the pods that have been available.
    seen: HashSet<String>,
}

impl Headway {
    pub fn new() -> Self {
        Self { since: Instant::now(), seen: HashSet::default() }
    }

    pub fn note(&mut self, replicas: &Replicas) {
        for pod in replicas.owned().filter(|pod| replicas.readiness(pod) == Readiness::Available) {
            if self.seen.insert(pod.uid().to_owned()) {
                self.since = Instant::now();
            }
        }
    }
}
