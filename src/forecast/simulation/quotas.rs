//! Keeps count of what pods take of their quotas.

use super::Simulation;
use crate::forecast::cluster::QuotaLine;
use crate::scheduling::PodId;

/// Which version of a pod exists, and counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Charge {
    None,
    Original,
    Replacement,
}

impl<'a> Simulation<'a> {
    pub(super) fn set_charge(&mut self, pod: PodId, charge: Charge) {
        let before = std::mem::replace(&mut self.charges[pod], charge);
        for share in &self.world.pods[pod].quota_shares {
            let amount = |charge| match charge {
                Charge::None => 0,
                Charge::Original => share.old,
                Charge::Replacement => share.new,
            };
            let used = &mut self.quota_used[share.line];
            *used = used.saturating_add(amount(charge) - amount(before));
        }
    }

    /// The line that one more pod like its replacement would exceed.
    pub(super) fn full_quota_for(&self, pod: PodId) -> Option<&'a QuotaLine<'a>> {
        let world = self.world;
        world.pods[pod].quota_shares.iter().find_map(|share| {
            let (line, used) = (&world.quotas.lines[share.line], self.quota_used[share.line]);
            (share.new > 0 && used.saturating_add(share.new) > line.limit).then_some(line)
        })
    }

    /// Creates these pods anew, in order. Returns those that a quota refuses.
    pub fn over_quota(&mut self, pods: &[PodId]) -> Vec<PodId> {
        pods.iter().for_each(|&pod| self.set_charge(pod, Charge::None));
        pods.iter().copied().filter(|&pod| self.charge_replacement(pod).is_err()).collect()
    }

    /// Creates a stopped pod's replacement, unless it exists already.
    pub(super) fn charge_replacement(&mut self, pod: PodId) -> Result<(), &'a QuotaLine<'a>> {
        if self.charges[pod] != Charge::Replacement {
            // It runs on while it migrates.
            if self.world.pods[pod].migrates {
                self.set_charge(pod, Charge::Original);
            }
            self.full_quota_for(pod).map_or(Ok(()), Err)?;
            self.set_charge(pod, Charge::Replacement);
        }
        Ok(())
    }
}
