//! Tests of the binary as a user runs it. Those under `cluster` need a real control plane, and
//! those under `real_nodes` also need root. Both are ignored unless `tests/run` starts them.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cli;
mod cluster;
mod real_nodes;
mod repository;
mod support;
