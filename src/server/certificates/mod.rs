//! Certificates that the server makes for itself.

pub mod development;
mod issue;
pub mod managed;
mod rotation;
