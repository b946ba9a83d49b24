//! The set of open connections, and which to close when it is full.
//!
//! Refusing new connections would let idle clients lock the API server out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Connections {
    open: Mutex<Vec<Arc<Activity>>>,
    /// A logical clock. It advances with every connection and request.
    clock: AtomicU64,
}

#[derive(Default)]
struct Activity {
    last_used: AtomicU64,
    has_been_served: AtomicBool,
    evicted: CancellationToken,
}

/// One connection's entry in the set. Dropping it removes the entry.
pub struct Seat {
    activity: Arc<Activity>,
    set: Arc<Connections>,
}

impl Connections {
    pub fn len(&self) -> usize {
        self.open.lock().len()
    }

    pub fn seat(self: &Arc<Self>) -> Seat {
        let seat = Seat { activity: Arc::default(), set: self.clone() };
        seat.touch();
        self.open.lock().push(seat.activity.clone());
        seat
    }

    /// Closes the least recently used connection of the larger group. One group is the connections
    /// that have been served, and the other is those that have not. A flood of either kind
    /// therefore displaces only connections of that kind.
    pub fn evict_one(&self) {
        let mut open = self.open.lock();
        let served = open.iter().filter(|activity| activity.has_been_served.load(Relaxed)).count();
        let larger_class = served * 2 > open.len();
        let rank = |&index: &usize| {
            let Activity { has_been_served, last_used, .. } = &*open[index];
            (has_been_served.load(Relaxed) != larger_class, last_used.load(Relaxed))
        };
        if let Some(index) = (0..open.len()).min_by_key(rank) {
            open.swap_remove(index).evicted.cancel();
        }
    }
}

impl Seat {
    pub fn touch(&self) {
        self.activity.last_used.store(self.set.clock.fetch_add(1, Relaxed), Relaxed);
    }

    pub fn mark_served(&self) {
        self.activity.has_been_served.store(true, Relaxed);
    }

    pub async fn evicted(&self) {
        self.activity.evicted.cancelled().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.set.open.lock().retain(|activity| !Arc::ptr_eq(activity, &self.activity));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_kind() {
        for flood_was_served in [false, true] {
            let set = Arc::<Connections>::default();
            let seats: Vec<Seat> = (0..4).map(|_| set.seat()).collect();
            let served = if flood_was_served { &seats[1..] } else { &seats[..1] };
            served.iter().for_each(Seat::mark_served);
            seats[1].touch();
            set.evict_one();
            let evicted: Vec<_> =
                seats.iter().map(|seat| seat.activity.evicted.is_cancelled()).collect();
            assert_eq!(evicted, [false, false, true, false]);
        }
    }
}
