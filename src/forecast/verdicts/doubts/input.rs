//! What is missing from the objects themselves.

use std::collections::BTreeSet;

use crate::forecast::cluster::World;
use crate::forecast::question::Question;
use crate::model::{Kind, Object};
use crate::scheduling::PodId;
use crate::text::listing;

const MAKE_ANEW: &str = "make it again with the command in `drainable forecast --help`";

pub struct InputGap {
    /// None if it may touch any node.
    namespace: Option<String>,
    pub message: String,
    pub fix: &'static str,
}

impl InputGap {
    /// `pods` are those that a node's drain evicts.
    pub fn touches(&self, world: &World, pods: &[PodId]) -> bool {
        let has_pod_in = |name: &String| {
            pods.iter().any(|&pod| world.pods[pod].object.meta.id.namespace == *name)
        };
        self.namespace.as_ref().is_none_or(has_pod_in)
    }
}

pub fn gaps(world: &World, question: &Question) -> Vec<InputGap> {
    let (inventory, mut gaps) = (world.inventory, Vec::new());
    let of_snapshot = |message| InputGap { namespace: None, message, fix: MAKE_ANEW };
    if question.is_of_snapshot {
        if world.budget_states.is_empty() && !inventory.knows_namespaces() {
            let message = "the snapshot has neither budgets nor Namespaces, as when `kubectl get all` makes it";
            gaps.push(of_snapshot(message.to_owned()));
        }
        let homeless = world.pods.iter().filter(|pod| pod.home.is_none());
        let missing = listing(BTreeSet::from_iter(
            homeless.filter_map(|pod| pod.object.spec.node_name.as_ref()),
        ));
        if !missing.is_empty() {
            gaps.push(of_snapshot(format!("the snapshot has pods on {missing}, but no such node")));
        }
    }
    if inventory.count_unreadable() > 0 {
        for id in
            inventory.objects().filter(|it| matches!(it, Object::Unreadable(_))).map(Object::id)
        {
            // A pod that cannot be read may be on any node.
            let is_confined = id.kind.is_namespaced() && id.kind != Kind::POD;
            gaps.push(InputGap {
                namespace: is_confined.then(|| id.namespace.clone()),
                message: format!("{id} could not be read, and may bear on its drain"),
                fix: "mend the field whose value is not valid",
            });
        }
    }
    gaps
}
