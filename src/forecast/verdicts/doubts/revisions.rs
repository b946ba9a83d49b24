//! StatefulSets that would replace a pod from a template which no ready pod has.

use foldhash::HashMap;

use super::evictions::Doubt;
use crate::forecast::cluster::{Pod, World};
use crate::forecast::question::Code;
use crate::forecast::verdicts::delays::QUOTE_CHARS;
use crate::inventory::Inventory;
use crate::model::{Kind, Revision, Workload};
use crate::scheduling::PodId;
use crate::text::clip;

/// A namespace, a pod's revision, and that of its replacement.
type Update<'a> = [&'a str; 3];

/// By pod. Each update is judged once for all its pods.
pub fn doubts(world: &World) -> HashMap<PodId, Doubt> {
    let mut judged = HashMap::default();
    let doubt = |id: PodId| {
        let pod = &world.pods[id];
        let (update, set) = (update_of(pod)?, pod.creator?);
        let judge = || match set.holds_back(pod.object) {
            true => Some(of_older(update)),
            false => of_newer(world.inventory, set, update),
        };
        Some((id, judged.entry(update).or_insert_with(judge).clone()?))
    };
    (0..world.pods.len()).filter_map(doubt).collect()
}

fn update_of<'a>(pod: &Pod<'a>) -> Option<Update<'a>> {
    let set = pod.creator.filter(|_| pod.replacement.is_unproven())?;
    Some([&set.meta.id.namespace, pod.object.revision()?, set.other_revision_for(pod.object)?])
}

fn of_older([_, _, next]: Update) -> Doubt {
    let message = format!(
        "its partition takes its replacement back to the revision {next}, of which no pod is ready"
    );
    (Code::NewRevision, message, "lower the partition, and let its rollout finish first".to_owned())
}

/// None where the template changes nothing that could keep a pod from getting ready.
fn of_newer(
    inventory: &Inventory,
    set: &Workload,
    [namespace, own, next]: Update,
) -> Option<Doubt> {
    let cause = "its replacement comes from a newer template, of which no pod is ready yet";
    let advice = match set.stateful.as_ref()?.updates_on_delete {
        true => "delete one of its pods, and mend the template if that does not come back ready",
        false => "let its rollout finish first, or roll it back",
    };
    let [old, new] =
        [own, next].map(|name| inventory.find::<Revision>(Kind::REVISION, namespace, name));
    let (message, fix) = match old.zip(new).and_then(|(old, new)| old.risky_changes(new)) {
        Some(fields) if fields.is_empty() => return None,
        Some(fields) => {
            let fields = clip(&Vec::from_iter(fields).join(", "), QUOTE_CHARS);
            (format!("{cause}. It changes {fields}"), advice.to_owned())
        }
        None if inventory.knows(Kind::REVISION) => (cause.to_owned(), advice.to_owned()),
        None => {
            let kind = Kind::REVISION.qualified_resource();
            (
                cause.to_owned(),
                format!("{advice}. With {kind}, the forecast would see what it changes"),
            )
        }
    };
    Some((Code::NewRevision, message, fix))
}
