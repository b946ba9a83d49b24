//! Lists and watches of a running cluster, turned into the model. Nothing here writes.

mod cache;
mod client;
mod list;
#[cfg(test)]
mod tests;
mod watch;

pub use cache::{CACHED_KINDS, Cache, Snapshot, State};
pub use client::{ApiError, connect};
pub use list::list;
pub use watch::keep_current;
