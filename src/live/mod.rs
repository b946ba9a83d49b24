//! Lists and watches of a running cluster, turned into the model. Nothing here stores anything.

mod cache;
mod client;
mod collection;
mod page;
mod rehearsal;
#[cfg(test)]
mod tests;
mod watch;

pub use cache::{Cache, Snapshot, State};
pub use client::{ApiError, CALL_TIMEOUT, client, configure, connect};
pub use collection::Collection;
pub use rehearsal::rehearse;
pub use watch::keep_current;
