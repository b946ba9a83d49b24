//! What is taken for granted about replacements and their volumes.

use super::Assumptions;
use crate::forecast::rehearsal::{Answer, template_holder};
use crate::forecast::world::{Fate, Pod, World};
use crate::model::{Selector, Volume};
use crate::scheduling::{Budgets, NodeRules};

impl Assumptions<'_> {
    pub(super) fn about_replacements(&mut self) {
        let world = self.world;
        self.say_of_moving("the replacement of an unready pod is unready too", |pod| {
            !pod.object.is_ready && pod.home.is_some_and(|node| world.nodes[node].is_ready)
        });
        self.say_of_moving(
            "controllers that were not found replace their pods with equal ones",
            |pod| world.groups[pod.group].workload.is_none(),
        );
        self.say_of_moving("a replacement from a changed template gets ready", |pod| {
            pod.replacement.has_newer_template
        });
        self.say_of_moving(
            "what the old pod has beyond that template came from admission, and is added again",
            |pod| pod.replacement.has_newer_template && !pod.replacement.was_admitted,
        );
        self.say_of_moving(
            "replacements are given the labels that their budget needs and their template lacks",
            |pod| needs_added_label(world, pod),
        );
        self.say_of_moving("another scheduler places pods as the default one would", |pod| {
            pod.as_replaced().spec.scheduler.is_some()
        });
        self.say_of_moving(
            "timing does not change where replacements that tolerate the cordon land. Any of them may return to a drained node",
            |pod| NodeRules::of(&pod.as_replaced().spec).tolerates_cordon(),
        );
        self.say_of_moving("resource claims can be met on any node", |pod| {
            pod.as_replaced().spec.has_resource_claims
        });
        let is_unrecorded = |pod: &&Pod| {
            pod.fate == Fate::Replaced
                && pod.object.meta.manages_node_name.is_none()
                && !pod.replacement.was_admitted
        };
        self.say(
            self.evicted.iter().any(is_unrecorded),
            "pods without managedFields were not resized in place",
        );
        let is_selected_by_namespace = |pod: &Pod| {
            let affinity = pod.as_replaced().spec.affinity();
            let mut terms = affinity.pod.required.iter().chain(&affinity.anti.required);
            terms.any(|term| term.namespace_selector.is_some())
        };
        let reads_namespace = world
            .gatekeepers
            .iter()
            .any(|gatekeeper| !gatekeeper.webhook.namespace_selector.is_empty());
        if !world.inventory.knows_namespaces() {
            self.say_of_moving(
                "Namespaces, which were not found, have no label but their name",
                |pod| reads_namespace || is_selected_by_namespace(pod),
            );
        }
    }

    pub(super) fn about_volumes(&mut self) {
        let inventory = self.world.inventory;
        let has_volume = |pod: &Pod, applies: &dyn Fn(Option<&Volume>, bool) -> bool| {
            pod.as_replaced().claim_ids().any(|(claim, is_ephemeral)| {
                applies(inventory.bound_volume(&claim).map(AsRef::as_ref), is_ephemeral)
            })
        };
        self.say_of_moving(
            "volumes that were not found exist, and can be attached anywhere",
            |pod| has_volume(pod, &|volume, _| volume.is_none()),
        );
        self.say_of_moving("new ephemeral volumes can be provisioned on any node", |pod| {
            has_volume(pod, &|volume, is_ephemeral| {
                is_ephemeral && volume.is_some_and(Volume::was_provisioned)
            })
        });
        let knows_limits =
            self.world.nodes.iter().all(|node| inventory.csi_node(node.name()).is_some());
        let has_unknown_limit = |volume: &Volume| {
            volume.is_attached() && !(knows_limits && volume.csi_driver().is_some())
        };
        self.say_of_moving("nodes have attachment slots free, where no CSINode tells", |pod| {
            has_volume(pod, &|volume, _| volume.is_none_or(has_unknown_limit))
        });
        self.say_of_moving("only the volumes of running pods take up attachment slots", |pod| {
            has_volume(pod, &|volume, _| {
                volume.is_some_and(|volume| volume.is_attached() && !has_unknown_limit(volume))
            })
        });
    }
}

/// Whether its budget selects it by a label that neither its template nor its controller gives it,
/// and that no rehearsal has shown admission to add.
fn needs_added_label(world: &World, pod: &Pod) -> bool {
    let (Budgets::One(ledger), Some(holder)) =
        (pod.budgets, template_holder(pod.object, pod.creator))
    else {
        return false;
    };
    let made = match pod.answers.and_then(|answers| answers.creation.as_ref()) {
        Some(Answer::Admitted(admitted)) => admitted.pod_labels(),
        _ => holder.pod_labels(),
    };
    let generated = holder.kind().shape().map_or(&[][..], |shape| shape.generated_labels);
    let mut requirements =
        world.ledgers[ledger].budget.selector.iter().flat_map(Selector::requirements);
    requirements.any(|requirement| {
        !requirement.allows(made.value(&requirement.key))
            && !generated.contains(&requirement.key.as_str())
    }) && !pod.leaves_budget
}
