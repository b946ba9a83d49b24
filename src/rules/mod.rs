//! One file per rule: its documentation, its message and its check.
//!
//! A check is a pure function that reports problems by field path. It knows nothing of levels.

mod abrupt_shutdown;
mod bare_pod;
mod colocated_replicas;
mod eviction_opt_out;
mod ineffective_toleration;
mod local_storage;
mod missing_pdb;
mod missing_readiness_probe;
mod no_shutdown_delay;
mod no_spare_node;
mod operator_tolerates_cordon;
mod pdb_allows_no_disruption;
mod pdb_overlap;
mod pdb_protects_nothing;
mod pdb_selects_nothing;
mod pdb_too_tight;
mod pdb_traps_unready_pods;
mod pdb_unscalable_pods;
mod pinned_to_node;
mod problem;
mod released_pod;
mod rule;
mod shared_rwo_claim;
mod short_shutdown_delay;
mod single_replica;
mod slow_shutdown;
mod spread_counts_cordoned;
mod stateful_empty_dir;
mod sticky_sessions;
#[cfg(test)]
mod tests;
mod tolerates_cordon;
mod unbounded_toleration;
mod unspread_replicas;

pub use problem::{Problem, Problems};
pub use rule::{Check, Needs, Rule, Surroundings, WorkloadCase};
pub use spread_counts_cordoned::honor_taints;
pub use tolerates_cordon::stop_tolerating_cordon;

use crate::policy::RuleId;
use crate::text::nearest;

/// In the order of `RuleId`.
pub static RULES: [&Rule; 30] = [
    &operator_tolerates_cordon::RULE,
    &tolerates_cordon::RULE,
    &unbounded_toleration::RULE,
    &ineffective_toleration::RULE,
    &pdb_allows_no_disruption::RULE,
    &pdb_too_tight::RULE,
    &pdb_overlap::RULE,
    &pdb_unscalable_pods::RULE,
    &pdb_selects_nothing::RULE,
    &pdb_traps_unready_pods::RULE,
    &missing_pdb::RULE,
    &single_replica::RULE,
    &unspread_replicas::RULE,
    &colocated_replicas::RULE,
    &pinned_to_node::RULE,
    &local_storage::RULE,
    &abrupt_shutdown::RULE,
    &slow_shutdown::RULE,
    &missing_readiness_probe::RULE,
    &sticky_sessions::RULE,
    &eviction_opt_out::RULE,
    &bare_pod::RULE,
    &no_spare_node::RULE,
    &spread_counts_cordoned::RULE,
    &shared_rwo_claim::RULE,
    &pdb_protects_nothing::RULE,
    &stateful_empty_dir::RULE,
    &released_pod::RULE,
    &no_shutdown_delay::RULE,
    &short_shutdown_delay::RULE,
];

pub fn rule(id: RuleId) -> &'static Rule {
    RULES[id as usize]
}

pub fn unknown_rule(name: &str) -> String {
    let closest = nearest(name, RULES.map(|rule| rule.id.as_str())).unwrap_or_default();
    format!("unknown rule `{name}`; did you mean `{closest}`?")
}
