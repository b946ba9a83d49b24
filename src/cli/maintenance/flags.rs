//! The flags that `drain` and `roll` share, and the frame around their work.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use tokio_util::sync::CancellationToken;

use super::interrupt;
use super::screen::Screen;
use crate::cli::cluster::Connection;
use crate::cli::{Status, bounded_duration, load_policy, positive_duration, program_name};
use crate::forecast::{DrainFlags, Drainer, Mode, Permits, Question};
use crate::maintenance::{Acceptance, Cluster, DrainRequest, Ending, Run, Update};
use crate::model::{Kind, ObjectId, Selector};
use crate::text::shell_word;

/// How long a run that was cut short waits for a terminal that is paused.
const TIME_TO_WRITE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Flags {
    /// The nodes, unless -l chooses them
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
    /// Accept a cause in the plan: CODE, CODE=NAMESPACE/NAME for one workload, or all, which includes --force and --delete-emptydir-data. Repeatable
    #[arg(long, value_name = "CAUSE", value_delimiter = ',')]
    accept: Vec<Acceptance>,
    #[command(flatten)]
    permits: Permits,
    /// If this budget refuses, delete its pods one at a time, waiting for each replacement. Repeatable
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = budget_id)]
    override_budget: Vec<ObjectId>,
    /// After the cordon, let running Jobs' pods finish for up to this long
    #[arg(long, value_name = "DURATION", value_parser = bounded_duration)]
    wait_for_jobs: Option<Duration>,
    /// Give each pod this long to stop, as with kubectl. If negative, its own grace period counts
    #[arg(long, value_name = "SECONDS", default_value = "-1", allow_negative_numbers = true)]
    grace_period: i32,
    /// Move only the pods with these labels, as with kubectl. The others stay on the node
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Do not wait for a pod whose deletion is overdue by more than this, as with kubectl. 0 waits
    #[arg(long, value_name = "SECONDS", default_value = "0")]
    skip_wait_for_delete_timeout: u32,
    /// Accepted for kubectl's sake: DaemonSets' pods are always skipped
    #[arg(long, hide = true)]
    ignore_daemonsets: bool,
    /// Give up on a node's drain after this long. 0s waits for ever
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Give up when a replacement is not available after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    ready_timeout: Duration,
    /// Wait this long for an empty node's volumes to detach
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    detach_timeout: Duration,
    /// A policy file, or default, audit or strict. It says whose budgets block on purpose [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The output format. json has one event on each line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: EventFormat,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum EventFormat {
    Text,
    Json,
}

#[derive(Clone, Copy)]
pub enum Errand {
    DryRun,
    Undo,
    Work,
}

impl Flags {
    pub const NOT_FOR_UNDO: [&str; 7] = [
        "dry_run",
        "force",
        "delete_emptydir_data",
        "accept",
        "override_budget",
        "wait_for_jobs",
        "pod_selector",
    ];

    /// `work` gets a run that the first signal interrupts, and a token for each further signal that it
    /// answers. The signal after those ends the process.
    pub fn carry_out<const FURTHER: usize>(
        &self,
        request: &DrainRequest,
        is_undo: bool,
        work: impl AsyncFnOnce(Errand, &Run, [CancellationToken; FURTHER]) -> anyhow::Result<Ending>,
    ) -> anyhow::Result<Status> {
        ensure!(
            self.yes || self.dry_run || is_undo || io::stdin().is_terminal(),
            "there is no terminal to ask at; pass --yes, or --dry-run for the plan"
        );
        ensure!(
            self.selector.as_ref().is_none_or(|selector| !selector.is_empty()),
            "the selector is empty, and would choose every node"
        );
        let (policy, access) = (load_policy(self.policy.as_deref())?, self.connection.access()?);
        let (first, further) =
            (CancellationToken::new(), [(); FURTHER].map(|()| CancellationToken::new()));
        interrupt::listen([&first].into_iter().chain(&further).cloned().collect())
            .context("cannot listen for signals")?;
        let screen =
            Screen::open(self.output, self.connection.origin()?, request.question.is_roll())?;
        let (show, ask) = (|update: Update| screen.show(update), |question| screen.ask(question));
        let job = match (self.dry_run, is_undo) {
            (true, _) => Errand::DryRun,
            (_, true) => Errand::Undo,
            _ => Errand::Work,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ending = runtime.block_on(async {
            let cluster = Cluster::new(access, policy.kinds)?;
            let ask = (!self.yes).then_some(&ask as _);
            work(job, &Run::new(&cluster, &policy, request, &show, ask, first), further).await
        });
        runtime.shutdown_background();
        screen.close(if matches!(ending, Ok(Ending::CutShort)) {
            TIME_TO_WRITE
        } else {
            Duration::MAX
        });
        Ok(Status::failed_if(ending? != Ending::Finished))
    }

    /// This program with `arguments`, for the same cluster.
    pub fn command_line(&self, arguments: &str) -> String {
        let connection = self.connection.kubectl().flags;
        let words = [program_name().to_owned(), arguments.to_owned()];
        Vec::from_iter(words.into_iter().chain(connection.iter().map(|flag| shell_word(flag))))
            .join(" ")
    }

    /// The arguments that choose the nodes.
    pub fn choice(&self) -> String {
        match &self.selector {
            Some(selector) => format!("-l {}", shell_word(&selector.to_string())),
            None => Vec::from_iter(self.nodes.iter().map(|node| shell_word(node))).join(" "),
        }
    }

    pub fn to_request(&self) -> DrainRequest {
        let unless_zero = |time: Duration| Some(time).filter(|time| !time.is_zero());
        let skip_wait = Duration::from_secs(self.skip_wait_for_delete_timeout.into());
        let question = Question {
            names: self.nodes.clone(),
            selector: self.selector.clone(),
            mode: Mode::InTurn,
            drainer: Drainer::Drainable,
            permits: self.permits,
            flags: DrainFlags {
                ready_timeout: self.ready_timeout,
                overridden_budgets: self.override_budget.clone(),
                grace_seconds: self.grace_period.try_into().ok(),
                pod_selector: self.pod_selector.clone(),
                skip_wait_for_delete: unless_zero(skip_wait),
                ..DrainFlags::default()
            },
            ..Question::default()
        };
        DrainRequest {
            question,
            skips_blocked: false,
            accepted: self.accept.clone(),
            timeout: unless_zero(self.timeout),
            wait_for_jobs: self.wait_for_jobs.and_then(unless_zero),
            detach_timeout: self.detach_timeout,
            undo_command: String::new(),
        }
    }
}

fn budget_id(text: &str) -> Result<ObjectId, &'static str> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    let (namespace, name) = parts.ok_or("name the budget as NAMESPACE/NAME")?;
    Ok(ObjectId::new(Kind::BUDGET, namespace, name))
}
