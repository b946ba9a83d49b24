//! AdmissionReviews in, answers out. Synchronous, and never calls the API server.

mod denial;
mod eviction;
mod lines;
mod mutate;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod validate;
mod write;

pub use eviction::{EvictionAnswer, EvictionBody};
pub use mutate::Mutable;
pub use request::{BadRequest, Payload, Request, Route};
pub use response::Decision;
pub use validate::Reviewed;

use crate::inventory::{Inventory, View};

static NOTHING: Inventory = Inventory::EMPTY;

/// What is known of the cluster beyond the request.
#[derive(Clone, Copy)]
pub enum Knowledge<'a> {
    /// The server runs without `--cluster`.
    NotWatching,
    /// The cache is cold, stale or forbidden. This is what it last held.
    Outdated(&'a Inventory),
    Current(&'a Inventory),
}

impl<'a> Knowledge<'a> {
    /// For verdicts, which must not rest on what may have changed.
    fn view(self, namespace: &str) -> View<'a> {
        match self {
            Self::Outdated(_) => NOTHING.view(namespace),
            _ => self.last_known_view(namespace),
        }
    }

    /// For mutation, which has to choose some seconds now: old labels are better than none.
    fn last_known_view(self, namespace: &str) -> View<'a> {
        match self {
            Self::Current(inventory) | Self::Outdated(inventory) => inventory.view(namespace),
            Self::NotWatching => NOTHING.view(namespace),
        }
    }
}
