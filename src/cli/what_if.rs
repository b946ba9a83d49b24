//! `forecast --with` and `--with-fixes`, which need whole objects from the snapshot or the cluster.

use foldhash::HashSet;

use crate::forecast::Forecast;
use crate::forecast::what_if::apply::{self, Originals};
use crate::forecast::what_if::fixes;
use crate::manifest::Manifests;
use crate::model::{Kinds, Object, ObjectId};
use crate::report::Kubectl;
use crate::text::listing;

/// `fixes_with` is how to show the patches, if the offered ones are to be applied too.
pub fn forecast(
    fixes_with: Option<Kubectl>,
    manifests: &Manifests,
    kinds: Kinds,
    as_stored: impl Fn(HashSet<&ObjectId>) -> anyhow::Result<Originals>,
    forecast_with: impl Fn(&Originals) -> anyhow::Result<Forecast>,
) -> anyhow::Result<Forecast> {
    let ids: HashSet<_> = manifests.objects.iter().map(Object::id).collect();
    let mut changed = manifests.as_json(&ids);
    let unrecorded = apply::lay_over(&mut changed, as_stored(ids)?);
    let mut assumptions = Vec::new();
    if !unrecorded.is_empty() {
        assumptions.push(format!(
            "a manifest replaces the whole spec where no earlier apply is recorded: {}",
            listing(unrecorded)
        ));
    }
    let mut forecast = forecast_with(&changed)?;
    if let Some(kubectl) = fixes_with {
        let mut patches = fixes::offered(&forecast);
        let unchanged =
            patches.iter().map(|patch| patch.object).filter(|id| !changed.contains_key(id));
        changed.extend(as_stored(unchanged.collect())?);
        patches.retain(|patch| fixes::apply(patch, &mut changed, kinds));
        let commands = kubectl.patch_lines(patches.into_iter());
        assumptions.extend(
            commands
                .is_empty()
                .then(|| "nothing is patched, since no cause has a patch".to_owned()),
        );
        assumptions.extend(
            commands
                .into_iter()
                .map(|(label, command)| format!("this {label} is applied first: {command}")),
        );
        forecast = forecast_with(&changed)?;
    }
    forecast.assumptions.splice(..0, assumptions);
    Ok(forecast)
}
