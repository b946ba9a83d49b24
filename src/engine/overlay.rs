//! Judges manifests as if they had been applied to a cluster.

use foldhash::HashSet;

use super::{Engine, Finding};
use crate::inventory::Inventory;
use crate::model::Object;

impl Engine<'_> {
    /// `manifests` are as they would be stored. Reports only the findings that involve them or that they cause.
    pub fn judge_overlay(self, live: &mut Inventory, manifests: &[Object]) -> Vec<Finding> {
        let key = |finding: &Finding| (finding.rule, finding.object.id().clone());
        live.forget_observed_counts();
        let standing: HashSet<_> = self.judge_set(live).iter().map(key).collect();
        let applied: HashSet<_> = manifests.iter().map(Object::id).collect();
        manifests.iter().for_each(|object| live.insert(object.clone()));
        self.judge_set_where(live, |finding| {
            // Running pods still have the old template, which a repair is about to replace.
            let is_new =
                !standing.contains(&key(finding)) && finding.object.meta().creator_kind().is_none();
            is_new || finding.objects().any(|object| applied.contains(object.id()))
        })
    }
}
