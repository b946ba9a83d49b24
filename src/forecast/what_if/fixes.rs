//! The patches that a forecast offers, applied to copies of their objects.

use foldhash::HashSet;

use super::apply::{Originals, decode};
use crate::fix::Patch;
use crate::forecast::Forecast;
use crate::model::Kinds;

/// The best patch for each cause, once.
pub fn offered(forecast: &Forecast) -> Vec<Patch<'_>> {
    let reasons = forecast.nodes.iter().flat_map(|node| &node.reasons);
    let mut seen = HashSet::default();
    let best = reasons.filter_map(|reason| reason.fix.patches().next());
    best.filter(|patch| seen.insert((patch.object, patch.operations.to_string()))).collect()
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
