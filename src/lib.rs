//! Keeps Kubernetes clusters able to drain. The product is the `drainable` binary; this crate
//! exports only its entry point. `docs/development.md` maps the modules.

mod admission;
mod budget;
mod check;
mod cli;
mod document;
mod engine;
mod evacuation;
mod fix;
mod forecast;
mod inventory;
mod live;
mod maintenance;
mod manifest;
mod model;
mod monitor;
mod mutation;
mod policy;
#[cfg(test)]
mod properties;
mod report;
mod repository;
mod rules;
mod scheduling;
mod server;
#[cfg(test)]
mod testing;
mod text;

pub use cli::run;
