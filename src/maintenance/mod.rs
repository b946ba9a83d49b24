//! Changes a cluster: cordons, hand-overs, evictions and their undoing.
//!
//! A hand-over releases a pod from its ReplicaSet, which then makes a replacement while the pod goes
//! on serving. All state is kept in marks on the pod and the node. Each step is decided from a fresh
//! look at the cluster, so a run can die at any point, and another can run beside it.

mod api;
mod assistant;
mod census;
mod cordon;
mod drain;
mod event;
mod mover;
mod outlook;
mod release;
mod session;
mod turns;

pub use api::Cluster;
pub use assistant::{Assistant, Planner};
pub use event::{Event, EventKind, Update, Wait, WaitKey};
pub use session::{Limits, Session, Stop};
