//! The patches that a forecast offers, and whether it improves with them.

use foldhash::{HashMap, HashSet};

use crate::fix::Patch;
use crate::forecast::{Code, Forecast, NodeForecast, Reason, Verdict};
use crate::inventory::WorkloadId;
use crate::inventory::apply::{Originals, decode};
use crate::model::{Kinds, ObjectId};

/// How bad it is for one workload: its worst verdict, whether it has an outage, and how many of its causes
/// are that grave.
pub type Harm = (Verdict, bool, usize);
/// Tells patches apart.
pub type PatchKey = (ObjectId, String);

pub fn key_of(patch: &Patch) -> PatchKey {
    (patch.object.clone(), patch.operations.to_string())
}

pub fn reasons(forecast: &Forecast) -> impl Iterator<Item = &Reason> {
    forecast.nodes.iter().flat_map(|node| &node.reasons)
}

/// The patch in this place for each cause, once.
pub fn offered(forecast: &Forecast, place: usize) -> Vec<Patch<'_>> {
    let mut seen = HashSet::default();
    let chosen = reasons(forecast).filter_map(|reason| reason.fix.patches().nth(place));
    chosen.filter(|patch| seen.insert(key_of(patch))).collect()
}

/// A workload that is not among them has none.
pub fn harms<'f>(nodes: impl Iterator<Item = &'f NodeForecast>) -> HashMap<WorkloadId, Harm> {
    let mut harms = HashMap::default();
    for reason in nodes.flat_map(|node| &node.reasons) {
        let (worst, has_outage, count) =
            harms.entry(reason.workload.clone()).or_insert((Verdict::Clean, false, 0));
        if reason.verdict > *worst {
            (*worst, *count) = (reason.verdict, 0);
        }
        *has_outage |= reason.code == Code::Outage;
        *count += usize::from(reason.verdict == *worst);
    }
    harms
}

/// Whether it applies. If not, the object stays as it was.
pub fn apply(patch: &Patch, originals: &mut Originals, kinds: Kinds) -> bool {
    let Some(original) = originals.get_mut(patch.object) else { return false };
    let mut patched = original.clone();
    let applies = json_patch::patch(&mut patched, &patch.operations).is_ok()
        && decode(patch.object, &patched, kinds).is_ok();
    if applies {
        *original = patched;
    }
    applies
}
