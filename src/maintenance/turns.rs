//! Which workloads may move now, so that a drain keeps to the order that its plan relies on.

use std::collections::BTreeMap;

use super::mover::Mover;
use crate::evacuation::Turn;
use crate::inventory::WorkloadId;

/// In the order of `movers`.
pub fn turns(movers: &BTreeMap<WorkloadId, Mover>) -> Vec<Turn> {
    let is_unfinished = |id: &WorkloadId| movers.get(id).is_some_and(|mover| !mover.is_done);
    let has_to_wait =
        |mover: &Mover| !mover.has_acted && mover.plan.follows.iter().any(is_unfinished);
    let is_room_scarce = movers.values().any(|mover| {
        mover.needs_room && mover.plan.stranded == 0 && !mover.is_done && !has_to_wait(mover)
    });
    let turn = |mover| match has_to_wait(mover) {
        true => Turn::Later,
        false if is_room_scarce => Turn::RoomIsScarce,
        false => Turn::Now,
    };
    movers.values().map(turn).collect()
}
