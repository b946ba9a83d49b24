//! `drainable drain`.

mod interrupt;
mod screen;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use screen::Screen;

use super::cluster::Connection;
use super::{Status, load_policy};
use crate::forecast::{DrainFlags, Permits};
use crate::maintenance::{Acceptance, Cluster, Ending, Request, Run, Update};
use crate::model::{Kind, ObjectId, Selector};
use crate::text::shell_word;

/// How long a run that was cut short waits for a terminal that is paused.
const TIME_TO_WRITE: Duration = Duration::from_secs(5);
/// Longer times would overflow a clock.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 every node is drained, 1 the plan was refused or the drain stopped, 2 could not run."
)]
pub struct Args {
    /// The nodes to drain. All are cordoned first, and then drained one at a time
    #[arg(value_name = "NODE", required_unless_present = "selector", conflicts_with = "selector")]
    nodes: Vec<String>,
    /// Choose nodes by label, as with kubectl
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Only print the plan
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Required without a terminal. A plan that does harm then needs --accept
    #[arg(short, long)]
    yes: bool,
    /// Accept a cause in the plan: CODE, CODE=NAMESPACE/NAME for one workload, or all. Repeatable
    #[arg(long, value_name = "CAUSE", value_delimiter = ',')]
    accept: Vec<Acceptance>,
    /// Give released pods back to their ReplicaSets, and lift a cordon that drain has set
    #[arg(long, conflicts_with_all = [
        "dry_run", "force", "delete_emptydir_data", "accept", "override_budget", "wait_for_jobs", "pod_selector",
    ])]
    undo: bool,
    #[command(flatten)]
    permits: Permits,
    /// If this budget refuses, delete its pods one at a time, waiting for each replacement. Repeatable
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = budget_id)]
    override_budget: Vec<ObjectId>,
    /// After the cordon, let running Jobs' pods finish for up to this long
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait_for_jobs: Option<Duration>,
    /// Give each pod this long to stop, as with kubectl. If negative, its own grace period counts
    #[arg(long, value_name = "SECONDS", default_value = "-1", allow_negative_numbers = true)]
    grace_period: i32,
    /// Move only the pods with these labels, as with kubectl
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Do not wait for a pod whose deletion is overdue by more than this, as with kubectl. 0 waits
    #[arg(long, value_name = "SECONDS", default_value = "0")]
    skip_wait_for_delete_timeout: u32,
    /// Accepted for kubectl's sake: DaemonSets' pods are always skipped
    #[arg(long, hide = true)]
    ignore_daemonsets: bool,
    /// Give up on a node after this long. 0s waits for ever
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Give up when a replacement is not available after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = super::positive_duration)]
    ready_timeout: Duration,
    /// Wait this long for an empty node's volumes to detach
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    detach_timeout: Duration,
    /// A policy file, or default, audit or strict. It says whose budgets block on purpose [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The output format. json has one event on each line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: DrainFormat,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DrainFormat {
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    ensure!(
        args.yes || args.dry_run || args.undo || io::stdin().is_terminal(),
        "there is no terminal to ask at; pass --yes, or --dry-run for the plan"
    );
    ensure!(
        args.selector.as_ref().is_none_or(|selector| !selector.is_empty()),
        "the selector is empty, and would choose every node"
    );
    let (policy, request) = (load_policy(args.policy.as_deref())?, args.to_request());
    let access = args.connection.access()?;
    let interrupt = interrupt::listen().context("cannot listen for signals")?;
    let screen = Screen::open(args.output, args.connection.kubectl())?;
    let (show, ask) = (|update: Update| screen.show(update), |question| screen.ask(question));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ending = runtime.block_on(async {
        let cluster = Cluster::new(access, policy.kinds)?;
        let ask = (!args.yes).then_some(&ask as _);
        let run = Run::new(&cluster, &policy, &request, &show, ask, interrupt);
        match args {
            Args { dry_run: true, .. } => run.dry_run().await,
            Args { undo: true, .. } => run.undo().await,
            _ => run.drain().await,
        }
    });
    runtime.shutdown_background();
    screen.close(if matches!(ending, Ok(Ending::CutShort)) {
        TIME_TO_WRITE
    } else {
        Duration::MAX
    });
    Ok(Status::failed_if(ending? != Ending::Finished))
}

impl Args {
    fn to_request(&self) -> Request {
        let unless_zero = |time: Duration| Some(time).filter(|time| !time.is_zero());
        let skip_wait = Duration::from_secs(self.skip_wait_for_delete_timeout.into());
        let connection = self.connection.kubectl().flags;
        let undo = [super::program_name().to_owned(), "drain --undo".to_owned()];
        let undo = undo.into_iter().chain(connection.iter().map(|flag| shell_word(flag)));
        Request {
            names: self.nodes.clone(),
            selector: self.selector.clone(),
            permits: self.permits,
            flags: DrainFlags {
                ready_timeout: self.ready_timeout,
                overridden_budgets: self.override_budget.clone(),
                grace_seconds: self.grace_period.try_into().ok(),
                pod_selector: self.pod_selector.clone(),
                skip_wait_for_delete: unless_zero(skip_wait),
            },
            accepted: self.accept.clone(),
            timeout: unless_zero(self.timeout),
            wait_for_jobs: self
                .wait_for_jobs
                .and_then(unless_zero)
                .map(|time| time.min(LONGEST_WAIT)),
            detach_timeout: self.detach_timeout,
            undo_command: Vec::from_iter(undo).join(" "),
        }
    }
}

fn budget_id(text: &str) -> Result<ObjectId, &'static str> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    let (namespace, name) = parts.ok_or("name the budget as NAMESPACE/NAME")?;
    Ok(ObjectId::new(Kind::BUDGET, namespace, name))
}
