//! A forecast of the cluster as it would be: at night, with manifests applied, or with its fixes.

use foldhash::{HashMap, HashSet};

use super::change;
use super::fixes::{self, Harm, PatchKey, key_of};
use crate::fix::Patch;
use crate::forecast::{
    Forecast, Mode, NodeForecast, ProgressCallback, Question, Verdict, forecast,
};
use crate::inventory::apply::{self, Originals};
use crate::inventory::{Inventory, WorkloadId};
use crate::model::ObjectId;
use crate::policy::Policy;
use crate::text::listing;

/// No cause has more patches.
const MOST_PATCHES: usize = 3;

/// Fetches objects with all their fields, from the snapshot or the cluster.
pub type JsonSource<'a> = &'a dyn Fn(HashSet<&ObjectId>) -> anyhow::Result<Originals>;
/// Gives each patch's label and command.
pub type PatchWriter<'a> = &'a dyn Fn(Vec<Patch>) -> Vec<(String, String)>;

#[derive(Clone, Copy)]
pub struct WhatIf<'a> {
    pub inventory: &'a Inventory,
    pub source: JsonSource<'a>,
    pub policy: &'a Policy,
    pub question: &'a Question,
    /// Whether every autoscaled workload is at its minimum.
    pub at_minimum: bool,
    pub progress: ProgressCallback<'a>,
}

impl WhatIf<'_> {
    /// Lays the manifests over the cluster. With `fixes`, it then applies the best patches too.
    pub fn forecast(
        self,
        mut manifests: Originals,
        fixes: Option<PatchWriter>,
    ) -> anyhow::Result<Forecast> {
        let stored = self.as_stored(manifests.keys().collect())?;
        let unrecorded = apply::lay_over(&mut manifests, &stored);
        let mut assumptions = Vec::from_iter((!unrecorded.is_empty()).then(|| {
            let ids = listing(unrecorded);
            format!("a manifest replaces the whole spec where no earlier apply is recorded: {ids}")
        }));
        let mut forecast = self.with_tried_patches(&manifests)?;
        if let Some(write) = fixes {
            let mut patches = fixes::offered(&forecast, 0);
            self.patch(&mut manifests, &mut patches)?;
            if patches.is_empty() {
                assumptions.push("nothing is patched, since no cause has a patch".to_owned());
            }
            let applied = write(patches);
            forecast = Forecast { applied, ..self.with_tried_patches(&manifests)? };
        }
        forecast.assumptions.splice(..0, assumptions);
        Ok(forecast)
    }

    fn as_stored(self, mut ids: HashSet<&ObjectId>) -> anyhow::Result<Originals> {
        ids.retain(|id| self.inventory.get(id).is_some());
        if ids.is_empty() { Ok(Originals::default()) } else { (self.source)(ids) }
    }

    /// Keeps those of the patches that apply.
    fn patch(self, changed: &mut Originals, patches: &mut Vec<Patch>) -> anyhow::Result<()> {
        let patched = patches.iter().map(|patch| patch.object);
        changed.extend(self.as_stored(patched.filter(|id| !changed.contains_key(id)).collect())?);
        patches.retain(|patch| fixes::apply(patch, changed, self.policy.kinds.for_forecast()));
        Ok(())
    }

    /// `changed` are the objects as they would be stored.
    fn with(self, changed: &Originals) -> anyhow::Result<Forecast> {
        let (mut inventory, mut question) = (self.inventory.clone(), self.question.clone());
        let objects = apply::objects(changed, self.policy.kinds.for_forecast())?;
        let assumptions = change(&mut inventory, self.policy, &objects, self.at_minimum);
        if let Some(rehearsal) = &mut question.rehearsal {
            rehearsal.forget(|workload| {
                workload.object_id().is_some_and(|id| changed.contains_key(&id))
            });
        }
        let mut forecast = forecast(&inventory, self.policy, &question, self.progress)?;
        forecast.assumptions.splice(..0, assumptions);
        Ok(forecast)
    }

    /// Offers a patch only if its cause's workload does better with it, and puts the best first. To take
    /// a few more forecasts and not one for each patch, it tries all first patches together, then all
    /// second ones.
    fn with_tried_patches(self, changed: &Originals) -> anyhow::Result<Forecast> {
        let mut forecast = self.with(changed)?;
        let mut question = Question { finds_largest_batch: false, ..self.question.clone() };
        let has_patch =
            |node: &&NodeForecast| node.reasons.iter().any(|it| it.fix.patches().next().is_some());
        if question.mode == Mode::Alone {
            question.names =
                forecast.nodes.iter().filter(has_patch).map(|it| it.name.clone()).collect();
            question.selector = None;
        }
        let is_tried = |node: &&NodeForecast| question.mode != Mode::Alone || has_patch(node);
        let before = fixes::harms(forecast.nodes.iter().filter(is_tried));
        let mut gains: HashMap<(WorkloadId, PatchKey), Harm> = HashMap::default();
        for place in 0..MOST_PATCHES {
            let (mut patched, mut patches) = (changed.clone(), fixes::offered(&forecast, place));
            self.patch(&mut patched, &mut patches)?;
            if patches.is_empty() {
                break;
            }
            let trial = WhatIf { question: &question, ..self }.with(&patched)?;
            let after = fixes::harms(trial.nodes.iter());
            for reason in fixes::reasons(&forecast) {
                let Some(patch) = reason.fix.patches().nth(place) else { continue };
                let harm =
                    after.get(&reason.workload).copied().unwrap_or((Verdict::Clean, false, 0));
                if harm < before[&reason.workload] {
                    gains.insert((reason.workload.clone(), key_of(&patch)), harm);
                }
            }
        }
        for reason in forecast.nodes.iter_mut().flat_map(|node| &mut node.reasons) {
            // What an operator makes of a change to its resource is not played out.
            let is_operators = |patch: &Patch| {
                patch.object.kind.shape().is_some() && !patch.object.kind.has_template()
            };
            if !reason.fix.patches().all(|patch| is_operators(&patch)) {
                let had_outage = before.get(&reason.workload).is_some_and(|harm| harm.1);
                reason.fix.rank(|patch| {
                    let harm @ (_, has_outage, _) =
                        *gains.get(&(reason.workload.clone(), key_of(patch)))?;
                    Some((
                        harm,
                        (has_outage && !had_outage).then_some("trades the hang for an outage"),
                    ))
                });
            }
        }
        Ok(forecast)
    }
}
