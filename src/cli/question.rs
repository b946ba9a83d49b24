//! The question's flags, which `forecast` and `monitor` share.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::ensure;

use crate::forecast::{DrainFlags, Drainer, Mode, NodeCount, Permits, Question};
use crate::model::Selector;

/// The most nodes that Kubernetes supports.
const MOST_SURGE_NODES: usize = 5000;

#[derive(clap::Args)]
pub struct QuestionArgs {
    /// The nodes to forecast [default: all]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Choose nodes by label, as with kubectl
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Take the nodes out at once, and not each alone
    #[arg(long, conflicts_with = "roll")]
    together: bool,
    /// Play an upgrade, N nodes or N% at a time, and find the largest batch that works
    #[arg(long, value_name = "N")]
    roll: Option<NodeCount>,
    /// First add N copies of the drained node, or N% of the chosen nodes [default: the platform's, else 0]
    #[arg(long, value_name = "N")]
    surge: Option<NodeCount>,
    /// What does the draining. A platform implies --roll 1 [default: for a roll the nodes' platform, else force]
    #[arg(long)]
    drainer: Option<Drainer>,
    #[command(flatten)]
    permits: Permits,
    /// Count a node as blocked if its drain can take longer, as in 15m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// In a roll, how long each node is out after its drain, as in 5m
    #[arg(long, value_name = "DURATION", value_parser = super::bounded_duration)]
    work_time: Option<Duration>,
    /// Forecast with every autoscaled workload at its minimum
    #[arg(long)]
    pub at_minimum: bool,
    /// Group the causes by this label of the workload or its Namespace, such as team
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,
    /// The label that names a node's pool [default: a provider's, or pool]
    #[arg(long, value_name = "LABEL")]
    pool_label: Option<String>,
    /// Do not send each replacement and eviction to the API server as a dry run
    #[arg(long)]
    pub no_rehearse: bool,
}

impl QuestionArgs {
    pub fn to_question(&self) -> anyhow::Result<Question> {
        let (drainer, surge) = (self.drainer.unwrap_or_default(), self.surge.unwrap_or_default());
        ensure!(!self.roll.is_some_and(NodeCount::is_zero), "--roll must be at least 1");
        ensure!(
            surge.rounded_up(1) <= MOST_SURGE_NODES,
            "--surge must be at most {MOST_SURGE_NODES}"
        );
        ensure!(
            drainer != Drainer::ClusterAutoscaler || surge.is_zero(),
            "a scale-down adds no node, so --surge does not go with this --drainer"
        );
        ensure!(
            self.permits == Permits::default()
                || matches!(drainer, Drainer::Kubectl | Drainer::Drainable),
            "--force and --delete-emptydir-data go only with --drainer kubectl or drainable"
        );
        Ok(Question {
            names: self.nodes.clone(),
            selector: self.selector.clone(),
            mode: match self.roll {
                Some(size) => Mode::Roll(size),
                None if self.together => Mode::Together,
                None if drainer.platform().is_some() => Mode::Roll(NodeCount::Nodes(1)),
                None => Mode::Alone,
            },
            surge: self.surge,
            drainer,
            picks_platform: self.drainer.is_none() && self.roll.is_some(),
            permits: self.permits,
            flags: DrainFlags::default(),
            timeout: self.timeout,
            work_time: self.work_time,
            replaces_nodes: false,
            team_label: self.group_by.clone(),
            pool_label: self.pool_label.clone(),
            rehearsal: None,
            is_of_snapshot: false,
            finds_largest_batch: true,
            threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
        })
    }
}
