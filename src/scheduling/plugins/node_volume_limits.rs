//! NodeVolumeLimits: the node's CSINode must allow as many attachments as the pod would make.

use foldhash::HashSet;

use crate::scheduling::Scheduler;
use crate::scheduling::node_state::NodeState;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::volumes::Volumes;

pub fn filter(
    scheduler: &Scheduler,
    volumes: &Volumes,
    state: &NodeState,
) -> Result<(), Rejection> {
    for &(driver, _) in &volumes.attachments {
        let Some(limit) = state.csi.and_then(|csi| csi.attachment_limit(driver)) else { continue };
        let is_drivers = |attachment: &&(&str, &str)| attachment.0 == driver;
        let others =
            state.occupants.iter().filter_map(|other| scheduler.plans[other.plan].volumes.as_ref());
        let mut attached: HashSet<_> =
            others.flat_map(|volumes| &volumes.attachments).filter(is_drivers).collect();
        let before = attached.len();
        attached.extend(volumes.attachments.iter().filter(is_drivers));
        if attached.len() > limit.max(before) {
            return Err(Rejection::NodeVolumeLimits);
        }
    }
    Ok(())
}
