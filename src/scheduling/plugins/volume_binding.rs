//! VolumeBinding: the node must match the node affinity of each of the pod's bound volumes.

use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::state::NodeState;

pub fn filter(plan: &Plan, state: &NodeState) -> Result<(), Rejection> {
    let reaches_all = plan.volume_affinities.iter().all(|affinity| affinity.matches(&state.node));
    if reaches_all { Ok(()) } else { Err(Rejection::VolumeBinding) }
}
