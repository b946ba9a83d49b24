//! Lists and watches of a running cluster, turned into the model. Nothing here writes.

mod cache;
mod client;
mod list;
mod watch;

pub use cache::{CACHED_KINDS, Cache, State};
pub use client::{ApiError, connect};
pub use list::list;
pub use watch::keep_current;
