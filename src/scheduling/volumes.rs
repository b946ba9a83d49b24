//! A pod's claims, prepared for the four volume plugins.

use crate::inventory::Inventory;
use crate::model::{Claim, ObjectId, Volume, Workload};

#[derive(Default)]
pub struct Volumes<'a> {
    /// Those that a replacement uses again, if only some nodes reach them.
    pub placed: Vec<&'a Volume>,
    /// For each claim that a replacement gets anew from a pool of ready-made volumes: the old
    /// claim and its volume.
    pub wanted: Vec<(&'a Claim, &'a Volume)>,
    /// CSI drivers and the names of their volumes.
    pub attachments: Vec<(&'a str, &'a str)>,
    /// ReadWriteOncePod claims.
    pub exclusive_claims: Vec<&'a ObjectId>,
}

impl<'a> Volumes<'a> {
    /// None for a pod without claims.
    pub fn of(pod: &Workload, inventory: &'a Inventory) -> Option<Box<Self>> {
        let mut claims = pod.claim_ids().peekable();
        claims.peek()?;
        let mut volumes = Self::default();
        for (id, is_ephemeral) in claims {
            let Some(claim) = inventory.claim(&id) else { continue };
            // A StatefulSet makes a deleted claim again.
            let is_new = is_ephemeral || claim.meta.is_terminating;
            volumes
                .exclusive_claims
                .extend((claim.is_for_one_pod() && !is_new).then_some(&claim.meta.id));
            let Some(volume) = inventory.bound_volume(&id) else { continue };
            volumes
                .attachments
                .extend(volume.csi_driver().map(|driver| (driver, &*volume.meta.id.name)));
            if !is_new && volume.has_topology() {
                volumes.placed.push(volume);
            } else if is_new && !volume.was_provisioned() {
                volumes.wanted.push((claim, volume));
            }
        }
        Some(Box::new(volumes))
    }
}
