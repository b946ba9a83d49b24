//! AdmissionReviews in, answers out. Synchronous, and never calls the API server.

mod lines;
mod mutate;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod validate;

pub use mutate::mutate;
pub use request::{BadRequest, Payload, Request};
pub use response::Verdict;
pub use validate::validate;

use crate::cluster::{Cluster, View};

/// What is known of the cluster beyond the request.
#[derive(Clone, Copy)]
pub enum Knowledge<'a> {
    /// The server runs without `--cluster`.
    NotWatching,
    /// The cache is cold, stale or forbidden.
    Unavailable,
    Current(&'a Cluster),
}

impl<'a> Knowledge<'a> {
    fn view(self, namespace: &str) -> View<'a> {
        static NOTHING: Cluster = Cluster::EMPTY;
        match self {
            Self::Current(cluster) => cluster.view(namespace),
            Self::NotWatching | Self::Unavailable => NOTHING.view(namespace),
        }
    }
}
