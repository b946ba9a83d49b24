//! Which workloads may move now, so that a drain keeps to the order that its plan relies on.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::census::WorkloadName;
use super::event::Wait;
use super::mover::Mover;

/// Where room is short, the pods that the plan leaves without it go last, so that they do not take it
/// from others. The others may also need them gone, and so this is how long they wait at most.
const HEAD_START: Duration = Duration::from_secs(45);

pub struct Turns {
    /// Each with how many of its pods have to stay for now.
    pub due: HashMap<WorkloadName, usize>,
    /// Of the workloads that keep a webhook up for others.
    pub waits: Vec<Wait>,
}

impl Turns {
    pub fn of(movers: &BTreeMap<WorkloadName, Mover>, since_cordon: Duration) -> Self {
        let (mut free, mut waits) = (Vec::new(), Vec::new());
        for (workload, mover) in movers {
            let mut unfinished =
                movers.iter().filter(|(name, it)| !it.is_done && *name != workload);
            match unfinished.find(|(_, other)| mover.outlook.follows(&other.outlook)) {
                Some((first, _)) if !mover.has_acted => {
                    waits.push(Wait::for_turn(workload, first));
                }
                _ => free.push((workload, mover)),
            }
        }
        let is_head_start = since_cordon < HEAD_START
            && free.iter().any(|(_, mover)| mover.outlook.stranded == 0 && !mover.is_done);
        let due = free.into_iter().map(|(workload, mover)| {
            (workload.clone(), if is_head_start { mover.outlook.stranded as usize } else { 0 })
        });
        Self { due: due.collect(), waits }
    }
}
