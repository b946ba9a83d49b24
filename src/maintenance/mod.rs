//! Changes a cluster: cordons, hand-overs, evictions and their undoing.
//!
//! A hand-over releases a pod from its ReplicaSet, which then makes a replacement while the pod goes
//! on serving. All state is kept in marks on the pod and the node. `evacuation` decides each step from
//! a fresh look at the cluster, so a run can die at any point, and others can run beside it.

mod acceptance;
mod api;
mod budgets;
mod claim;
mod conditions;
mod cordon;
mod drain;
mod event;
mod eviction;
mod give_back;
mod headway;
mod hold;
mod mover;
mod node_by_node;
mod notices;
mod owners;
mod planning;
mod pod;
mod release;
mod replicas;
mod roll;
mod run;
mod session;
mod turns;
mod undo;
mod waits;

pub use acceptance::Acceptance;
pub use api::Cluster;
pub use event::{Event, EventKind, Update, Wait, WaitKey};
pub use hold::{Eviction, EvictionHolder, HoldRuling};
pub use roll::{Roll, RollRequest, Standing, Summary, Unfinished, Until};
pub use run::{DrainRequest, Ending, Run};
