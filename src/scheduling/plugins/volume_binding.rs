//! VolumeBinding: the node must reach each bound volume, and have a volume for each new claim.

use crate::scheduling::rejection::Rejection;
use crate::scheduling::volumes::Volumes;
use crate::scheduling::{NodeId, PodId, Scheduler};

pub fn filter(scheduler: &Scheduler, volumes: &Volumes, node: NodeId) -> Result<(), Rejection> {
    if !volumes.placed.iter().all(|volume| volume.affinity_allows(scheduler.node(node))) {
        return Err(Rejection::VolumeBinding);
    }
    scheduler.find_spare_volumes(volumes, node).map(drop).ok_or(Rejection::NoSpareVolume)
}

impl Scheduler<'_> {
    /// Gives the new claims of a bound pod their volumes. A used volume is not offered again.
    pub fn bind_volumes(&mut self, pod: PodId, node: NodeId) {
        let volumes = self.plan(pod).volumes.as_deref();
        let found = volumes.and_then(|volumes| self.find_spare_volumes(volumes, node));
        self.taken_volumes.extend(found.into_iter().flatten());
    }

    pub fn release_volumes(&mut self) {
        self.taken_volumes.clear();
    }

    fn find_spare_volumes(&self, volumes: &Volumes, node: NodeId) -> Option<Vec<usize>> {
        let state = &self.nodes[node];
        let mut found = Vec::new();
        for (claim, old) in &volumes.wanted {
            let reachable = state.spare_volumes.get_or_init(|| {
                let reaches =
                    |&index: &usize| self.spare_volumes[index].affinity_allows(&state.node);
                (0..self.spare_volumes.len()).filter(reaches).collect()
            });
            let suits = |index: &&usize| {
                let spare = self.spare_volumes[**index];
                let is_free = !self.taken_volumes.contains(index) && !found.contains(*index);
                is_free && spare.class() == old.class() && spare.is_large_enough_for(claim)
            };
            found.push(*reachable.iter().find(suits)?);
        }
        Some(found)
    }
}
