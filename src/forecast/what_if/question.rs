//! A forecast of the cluster as it would be: at night, with manifests applied, or with its fixes.

use foldhash::HashSet;

use super::apply::{self, Originals};
use super::{change, fixes};
use crate::fix::Patch;
use crate::forecast::{Forecast, ProgressCallback, Question, forecast};
use crate::inventory::Inventory;
use crate::model::{Object, ObjectId};
use crate::policy::Policy;
use crate::text::listing;

/// Fetches objects with all their fields, from the snapshot or the cluster.
pub type Source<'a> = &'a dyn Fn(HashSet<&ObjectId>) -> anyhow::Result<Originals>;
/// Gives each patch's label and command.
pub type PatchWriter<'a> = &'a dyn Fn(Vec<Patch>) -> Vec<(String, String)>;

#[derive(Clone, Copy)]
pub struct WhatIf<'a> {
    pub policy: &'a Policy,
    pub question: &'a Question,
    /// Whether every autoscaled workload is at its minimum.
    pub at_minimum: bool,
    pub progress: ProgressCallback<'a>,
}

impl WhatIf<'_> {
    /// `changed` are the objects as they would be stored.
    pub fn forecast(
        self,
        mut inventory: Inventory,
        changed: &[Object],
    ) -> anyhow::Result<Forecast> {
        let assumptions = change(&mut inventory, self.policy, changed, self.at_minimum);
        let mut forecast = forecast(&inventory, self.policy, self.question, self.progress)?;
        forecast.assumptions.splice(..0, assumptions);
        Ok(forecast)
    }

    /// Lays the manifests over the cluster. With `fixes`, it then applies the offered patches too.
    pub fn forecast_applying(
        self,
        (inventory, source): (&Inventory, Source),
        mut manifests: Originals,
        fixes: Option<PatchWriter>,
    ) -> anyhow::Result<Forecast> {
        let kinds = self.policy.kinds.for_forecast();
        let as_stored = |mut ids: HashSet<&ObjectId>| {
            ids.retain(|id| inventory.get(id).is_some());
            source(ids)
        };
        let forecast_with = |changed: &Originals| {
            self.forecast(inventory.clone(), &apply::objects(changed, kinds)?)
        };
        let stored = as_stored(manifests.keys().collect())?;
        let unrecorded = apply::lay_over(&mut manifests, stored);
        let mut assumptions = Vec::from_iter((!unrecorded.is_empty()).then(|| {
            let ids = listing(unrecorded);
            format!("a manifest replaces the whole spec where no earlier apply is recorded: {ids}")
        }));
        let mut forecast = forecast_with(&manifests)?;
        if let Some(write) = fixes {
            let mut patches = fixes::offered(&forecast);
            let patched = patches.iter().map(|patch| patch.object);
            manifests
                .extend(as_stored(patched.filter(|id| !manifests.contains_key(id)).collect())?);
            patches.retain(|patch| fixes::apply(patch, &mut manifests, kinds));
            if patches.is_empty() {
                assumptions.push("nothing is patched, since no cause has a patch".to_owned());
            }
            for (label, command) in write(patches) {
                assumptions.push(format!("this {label} is applied first: {command}"));
            }
            forecast = forecast_with(&manifests)?;
        }
        forecast.assumptions.splice(..0, assumptions);
        Ok(forecast)
    }
}
