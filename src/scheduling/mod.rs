//! Where kube-scheduler's default profile puts a pod.
//!
//! A replacement has the labels and spec of the pod that it replaces, so it is the same `PodId` on
//! another node. All label matching is therefore done once, up front, and placing a pod costs
//! only look-ups in counts that are kept as pods come and go.

mod filter;
mod node_rules;
mod plan;
mod preempt;
mod score;
mod spread;
mod state;
mod tally;

pub use filter::NoFit;
pub use node_rules::NodeRules;
pub use state::Scheduler;

pub type NodeId = usize;
pub type PodId = usize;

/// Like the real scheduler, it ranks only a sample of a large cluster's nodes that fit.
const SAMPLE_SIZE: usize = 100;

impl Scheduler<'_> {
    /// The best node for a pod that is on none. `origin` is always considered, and wins a tie:
    /// the real scheduler throws dice, and a pod's return is the outcome to warn of.
    pub fn choose(&self, pod: PodId, origin: NodeId) -> Result<NodeId, NoFit> {
        let filter = self.filter_for(pod);
        let mut no_fit = NoFit::default();
        let mut feasible = Vec::with_capacity(SAMPLE_SIZE);
        for node in self.search_order(pod, origin) {
            match filter.test(node) {
                Ok(()) => feasible.push(node),
                Err(rejection) => no_fit.count(rejection),
            }
            if feasible.len() == SAMPLE_SIZE {
                break;
            }
        }
        self.best(pod, &feasible).ok_or(no_fit)
    }

    /// Starts at a place that depends on the pod alone, so that samples differ and runs do not.
    fn search_order(&self, pod: PodId, origin: NodeId) -> impl Iterator<Item = NodeId> {
        let count = self.nodes.len();
        let start = if count > SAMPLE_SIZE { pod * 7919 % count } else { 0 };
        let others = (start..count).chain(0..start).filter(move |&node| node != origin);
        std::iter::once(origin).chain(others).filter(|&node| self.nodes[node].is_present)
    }
}
