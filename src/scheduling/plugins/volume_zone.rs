//! VolumeZone: the node must be in the zone and region that each volume's labels name.

use crate::model::Node;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::volumes::Volumes;

pub fn filter(volumes: &Volumes, node: &Node) -> Result<(), Rejection> {
    let reaches_all = volumes.placed.iter().all(|volume| volume.zone_allows(node));
    if reaches_all { Ok(()) } else { Err(Rejection::VolumeBinding) }
}
