//! Lists and watches of a running cluster, turned into the model. Nothing here writes.

mod cache;
mod client;
mod collection;
mod page;
#[cfg(test)]
mod tests;
mod watch;

pub use cache::{Cache, Snapshot, State};
pub use client::{ApiError, connect};
pub use collection::Collection;
pub use watch::keep_current;
