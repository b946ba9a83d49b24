//! The patches that give a pod what it needs to move safely.
//!
//! A patch is built from what is missing and never from a diff, so that fields which the model does not
//! know stay untouched.

mod shutdown_delay;
mod tolerations;

pub use shutdown_delay::{ShutdownFields, StoppedContainer, shutdown_delay_patch};
pub use tolerations::toleration_patch;
