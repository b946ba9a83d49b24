//! Predicts where kube-scheduler's default profile puts a pod.
//!
//! `framework` runs the filters in order and adds up the weighted scores. `plugins` has one file
//! for each kube-scheduler plugin. `state` records which pod is on which node.
//!
//! A forecast moves the same pods many times. A replacement is modelled as the same `PodId` on
//! another node, with a second plan if its spec differs. All pod selectors can therefore be matched
//! once, up front. Placing a pod then only looks up counts, which are updated as pods come and go.
//! Four ideas that kube-scheduler does not have make this work:
//!
//! - A **plan** is one pod's spec, prepared for scheduling. It holds the pod's requests, affinity
//!   terms and spread constraints, with each pod selector replaced by the number of a tally.
//! - A **class** is all the pods that have the same `nodeSelector`, node affinity and tolerations
//!   (their `NodeRules`). These are matched against each node once for the whole class. It has
//!   nothing to do with a PriorityClass or a RuntimeClass.
//! - A **topology** is one `topologyKey`. It records which domain each node is in. Nodes that have
//!   the same value for that label are in the same domain.
//! - A **tally** counts the pods of one set in each domain of one topology. All terms that have the
//!   same selector, namespaces and `topologyKey` share a tally. A spread constraint's tally counts
//!   only the pods on its eligible nodes.
//!
//! For example, take ten `app: web` pods with a required anti-affinity to `app: web` by zone. They
//! have ten plans and one class. Their ten terms share one tally, which counts the `app: web` pods
//! in each zone. The filter asks the topology for a node's zone, and rejects the node if the
//! tally's count for that zone is above zero.

mod devices;
mod eligibility;
mod framework;
mod node_rules;
mod node_state;
mod plan;
mod plugins;
mod rejection;
mod shortlist;
mod state;
mod tally;
#[cfg(test)]
mod tests;
mod volumes;

pub use node_rules::NodeRules;
pub use plugins::{BudgetAllowance, Budgets};
pub use rejection::{NearestMisfit, NoFit};
pub use state::{PodEntry, Scheduler};

pub type NodeId = usize;
pub type PodId = usize;
