//! Lists and watches of a running cluster, turned into the model. Nothing here stores anything.

mod access;
mod cache;
mod client;
mod collection;
mod page;
mod rehearsal;
#[cfg(test)]
mod tests;
mod watch;

pub use access::{Access, PluginCache};
pub use cache::{Cache, Snapshot, State};
pub use client::{ApiError, CALL_TIMEOUT, FIELD_MANAGER, cause_of};
pub use collection::{Collection, PAGE_SIZE, by_name};
pub use rehearsal::rehearse;
pub use watch::keep_current;
