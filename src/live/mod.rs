//! Calls to a running cluster, and its lists and watches turned into the model. Nothing here stores
//! anything.

mod access;
mod cache;
mod call;
mod collection;
mod listing;
mod page;
mod rehearsal;
#[cfg(test)]
mod tests;
mod watch;

pub use access::Access;
pub use cache::{Cache, Snapshot, SyncState};
pub use call::{ApiError, Call, FIELD_MANAGER};
pub use collection::{Collection, by_name};
pub use listing::{Listing, Need, read_as_json};
pub use rehearsal::{is_denied_by_webhook, is_from_admission, rehearse};
pub use watch::keep_current;

use crate::model::Kind;

/// What a listing or a rehearsal tells as it goes.
pub enum Progress {
    Listing(Kind),
    Rehearsing {
        templates: usize,
    },
    /// One more object is listed, or one more template tried.
    Advanced,
    Warning(String),
}
