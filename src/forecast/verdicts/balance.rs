//! Workloads whose replicas are bunched on one node.

use std::cmp::Reverse;

use super::outcome::Bunching;
use crate::forecast::cluster::{Fate, Group};
use crate::forecast::simulation::Simulation;
use crate::model::Workload;

/// By the descheduler's own measure: more on a node than an even share of the usable nodes.
pub fn bunched(simulation: &Simulation) -> Vec<Bunching> {
    let Simulation { world, scheduler, .. } = simulation;
    let bunching = |group: &Group| {
        let first = &world.pods[*group.pods.first()?];
        if first.fate != Fate::Replaced || !first.object.is_long_running() {
            return None;
        }
        let mut nodes: Vec<_> =
            group.pods.iter().filter_map(|&pod| scheduler.node_of(pod)).collect();
        nodes.sort_unstable();
        let fullest = nodes.chunk_by(|a, b| a == b).min_by_key(|same| Reverse(same.len()))?;
        let even_share = || nodes.len().div_ceil(scheduler.usable_nodes(group.pods[0]).max(1));
        (fullest.len() > 1 && fullest.len() > even_share()).then(|| Bunching {
            workload: group.id.clone(),
            node: scheduler.node(fullest[0]).name().to_owned(),
            on_node: fullest.len(),
            replicas: nodes.len(),
            spared_for: why_descheduler_spares(first.object),
        })
    };
    world.groups.iter().filter_map(bunching).collect()
}

/// By the defaults of its `DefaultEvictor`.
fn why_descheduler_spares(pod: &Workload) -> Option<&'static str> {
    if pod.spec.is_critical() {
        Some("a critical priority")
    } else {
        (pod.spec.has_empty_dir() || !pod.spec.local_volumes.is_empty())
            .then_some("an emptyDir or a hostPath")
    }
}
