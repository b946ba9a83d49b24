//! StatefulSets that would replace a pod from a template which no ready pod has yet.

use foldhash::{HashMap, HashSet};

use super::evictions::Doubt;
use crate::forecast::cluster::{Pod, World};
use crate::forecast::question::Code;
use crate::forecast::verdicts::delays::QUOTE_CHARS;
use crate::inventory::Inventory;
use crate::model::{Kind, Revision};
use crate::scheduling::PodId;
use crate::text::{clip, listing};

/// By pod. None where the template changes nothing that could keep a pod from getting ready.
pub struct UnprovenTemplates(HashMap<PodId, Option<Doubt>>);

impl UnprovenTemplates {
    pub fn of(world: &World) -> Self {
        let is_proof = |pod: &&Pod| {
            let set = pod.creator.filter(|creator| creator.stateful.is_some());
            pod.object.is_ready
                && set
                    .is_some_and(|set| !set.would_update(pod.object) && !set.holds_back(pod.object))
        };
        let proven: HashSet<_> = world.pods.iter().filter(is_proof).map(|pod| pod.group).collect();
        let (mut by_update, mut by_pod) = (HashMap::default(), HashMap::default());
        for (id, pod) in world.pods.iter().enumerate() {
            if let Some(update) = pod.creator.and_then(|set| set.update_of(pod.object))
                && !proven.contains(&pod.group)
            {
                let namespace = &*pod.object.meta.id.namespace;
                let judge = || doubt(world.inventory, namespace, update);
                by_pod
                    .insert(id, by_update.entry((namespace, update)).or_insert_with(judge).clone());
            }
        }
        Self(by_pod)
    }

    pub fn include(&self, pod: PodId) -> bool {
        self.0.contains_key(&pod)
    }

    pub fn about(&self, pod: PodId) -> Option<Doubt> {
        self.0.get(&pod)?.clone()
    }
}

fn doubt(inventory: &Inventory, namespace: &str, update: [&str; 2]) -> Option<Doubt> {
    let cause = "its replacement comes from a newer template, of which no pod is ready yet";
    let advice = "update one of its pods first, and see it get ready";
    let [old, new] = update.map(|name| inventory.find::<Revision>(Kind::REVISION, namespace, name));
    let (message, fix) = match old.zip(new).and_then(|(old, new)| old.risky_changes(new)) {
        Some(fields) if fields.is_empty() => return None,
        Some(fields) => {
            let fields = clip(&listing(fields), QUOTE_CHARS);
            (format!("{cause}. It changes {fields}"), advice.to_owned())
        }
        None if inventory.knows(Kind::REVISION) => (cause.to_owned(), advice.to_owned()),
        None => {
            let kind = Kind::REVISION.qualified_resource();
            (
                cause.to_owned(),
                format!("{advice}, or let the forecast read {kind} to see what it changes"),
            )
        }
    };
    Some((Code::NewRevision, message, fix))
}
