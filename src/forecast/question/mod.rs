//! What a forecast is asked, and the words that all its stages share.

mod code;
mod drain_flags;
mod drainer;
mod node_count;
mod platform;
mod rehearsal;

use std::time::Duration;

pub use code::{Code, Verdict};
pub use drain_flags::DrainFlags;
pub use drainer::{
    CLUSTER_API_LABEL, Drainer, OnDenial, Permits, is_awaited_by_cluster_api, is_expendable,
};
pub use node_count::NodeCount;
pub use platform::Order;
pub use rehearsal::{Answers, DryRunAnswer, Rehearsal, Sample, template_holder, template_key};

use crate::model::Selector;

/// Each thread has a copy of the simulation, which pays only for this many nodes.
const NODES_PER_THREAD: usize = 200;
const MOST_THREADS: usize = 8;

#[derive(Clone, Default)]
pub struct Question {
    /// With neither names nor a selector, all nodes are chosen.
    pub names: Vec<String>,
    pub selector: Option<Selector>,
    pub mode: Mode,
    /// None for the drainer's own.
    pub surge: Option<NodeCount>,
    pub drainer: Drainer,
    /// Whether the platform that the nodes' labels show takes the place of `drainer`.
    pub picks_platform: bool,
    pub permits: Permits,
    pub flags: DrainFlags,
    /// A node is blocked if its drain can take longer.
    pub timeout: Option<Duration>,
    /// In a roll: how long a node is out after its drain.
    pub work_time: Option<Duration>,
    /// Whether a new machine takes each node's place, whatever the drainer.
    pub replaces_nodes: bool,
    /// The label that says which team a workload belongs to.
    pub team_label: Option<String>,
    /// The label that says which pool a node belongs to.
    pub pool_label: Option<String>,
    pub rehearsal: Option<Rehearsal>,
    /// Whether the objects come from a dump, which may lack some.
    pub is_of_snapshot: bool,
    pub finds_largest_batch: bool,
    /// How many threads may be used. The answer does not depend on it.
    pub threads: usize,
}

impl Question {
    pub(super) fn threads_for(&self, nodes: usize) -> usize {
        self.threads.min(nodes / NODES_PER_THREAD).clamp(1, MOST_THREADS)
    }

    pub fn is_roll(&self) -> bool {
        matches!(self.mode, Mode::Roll(_))
    }

    /// Whether `drainable` does the draining.
    pub fn is_ours(&self) -> bool {
        self.drainer == Drainer::Drainable
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Each node from the present state.
    #[default]
    Alone,
    Together,
    /// All cordoned first, and then drained one after another.
    InTurn,
    Roll(NodeCount),
}
