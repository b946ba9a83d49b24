//! Tests of the binary as a user runs it. Those under `cluster` need a real control plane, and so
//! are ignored unless `tests/run` starts them.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cli;
mod cluster;
mod repository;
mod support;
