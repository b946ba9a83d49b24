//! The real control plane is the judge.

mod access;
mod admission;
mod budgets;
mod cache;
mod chart;
mod custom_admission;
mod custom_budgets;
mod drain;
mod forecast;
mod lifecycle;
mod monitor;
mod narrowing;
mod release_files;
mod values;
