//! Judges each thing that is deployed by itself, and gathers the results.

mod baseline;
mod input;
mod outcome;
mod shut_budgets;
mod strays;
mod unknown_fields;

pub use baseline::{Baseline, BaselineEntry, RunScope};
pub use outcome::{LocatedFinding, Occurrence, Omission, Outcome};
use rayon::prelude::*;
use strays::OtherSets;

use crate::engine::{Engine, unjudged};
use crate::inventory::Inventory;
use crate::inventory::apply::Originals;
use crate::policy::Level;
use crate::repository::Input;

/// The set of a cluster's objects.
pub const CLUSTER: &str = "(cluster)";

#[derive(Clone, Copy)]
pub struct Checker<'a> {
    pub engine: Engine<'a>,
    /// The cluster over which files are laid, if any, and its objects that they define too.
    pub live: Option<(&'a Inventory, &'a Originals)>,
    /// Findings below this level are only counted.
    pub lowest_shown: Level,
}

impl Checker<'_> {
    /// A finding that several sets share is in the outcome once for each of them.
    pub fn inputs(self, inputs: &[Input]) -> Outcome {
        let others = OtherSets::new(inputs);
        let outcomes: Vec<Outcome> =
            inputs.par_iter().map(|input| self.input(input, &others)).collect();
        outcomes.into_iter().fold(Outcome::default(), Outcome::plus)
    }

    pub fn cluster(self, live: &Inventory) -> Outcome {
        let findings = self.engine.judge_set(live).into_iter();
        let omissions = unjudged(live, |_| true).into_iter();
        Outcome {
            objects: live.objects().count(),
            findings: findings.map(|finding| LocatedFinding::new(finding, CLUSTER)).collect(),
            omissions: omissions.map(|unjudged| Omission::new(unjudged, CLUSTER)).collect(),
            sets: [CLUSTER.to_owned()].into(),
            ..Outcome::counting(|| live.objects())
        }
    }
}
