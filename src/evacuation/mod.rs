//! What to do next with one workload's pods on a leaving node.
//!
//! `next_step` decides, from plain data. The forecast applies its steps to the simulation, and
//! `maintenance` applies them to the API, so a plan is what will happen. The hand-over webhook turns
//! them into answers.

mod consent;
mod hold;
mod plan;
mod state;
mod step;
#[cfg(test)]
mod tests;

pub use consent::{Consent, HashReaders, LeftAlone, check_consent, check_sharing, consent_of};
pub use hold::{DEFAULT_HOLD_LIMIT, HOLDING_WEBHOOK, hold_limit};
pub use plan::{DEFAULT_READY_TIMEOUT, HandOver, WorkloadPlan};
pub use state::{BudgetStance, EvictionRefusal, LeavingPod, Readiness, Released, State, Turn};
pub use step::{Awaited, Impasse, SETTLE_TIME, Step, next_step};
