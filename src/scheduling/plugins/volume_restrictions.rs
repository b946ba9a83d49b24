//! VolumeRestrictions: no other pod may be using one of the pod's ReadWriteOncePod claims.

use crate::scheduling::Scheduler;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::volumes::Volumes;

pub fn filter(scheduler: &Scheduler, volumes: &Volumes) -> Result<(), Rejection> {
    let is_in_use = |claim| scheduler.claim_users.get(claim).is_some_and(|&users| users > 0);
    if volumes.exclusive_claims.iter().any(is_in_use) {
        return Err(Rejection::VolumeRestrictions);
    }
    Ok(())
}
