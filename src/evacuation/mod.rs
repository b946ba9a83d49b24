//! What to do next with one workload's pods on a leaving node.
//!
//! `next_step` decides, from plain data. The forecast applies its steps to the simulation, and
//! `maintenance` applies them to the API, so a plan is what will happen.

mod consent;
mod plan;
mod state;
mod step;
#[cfg(test)]
mod tests;

pub use consent::{Consent, HashReaders, LeftAlone, check_consent, check_sharing, consent_of};
pub use plan::{DEFAULT_READY_TIMEOUT, HandOver, WorkloadPlan};
pub use state::{BudgetState, LeavingPod, Readiness, Refusal, Released, State, Turn};
pub use step::{Awaited, Impasse, SETTLE_TIME, Step, next_step};
