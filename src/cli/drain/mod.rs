//! `drainable drain`.

mod interrupt;
mod screen;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use interrupt::Interrupt;
use screen::Screen;
use tokio::runtime::Runtime;

use super::cluster::{Connection, Listing, Need};
use super::forecast::{forecast_changed, read_cluster};
use super::{Status, load_policy, terminal};
use crate::forecast::{
    self, Action, Code, Drainer, Forecast, Mode, Permits, Question, Step, Verdict,
};
use crate::maintenance::{Cluster, Event, EventKind, Limits, Session, Stop};
use crate::model::{Kind, Selector};
use crate::policy::Policy;
use crate::report::forecast::Report;
use crate::text::{count, plain, shell_word};

/// A node takes new pods until it is cordoned, and each new Deployment calls for a new plan.
const MOST_PLANS: usize = 5;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 every node is drained, 1 one is blocked or was stopped, 2 could not run."
)]
pub struct Args {
    /// The nodes to drain, one at a time
    #[arg(value_name = "NODE", required_unless_present = "selector")]
    nodes: Vec<String>,
    /// Choose nodes by label, as with kubectl
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Only print the plan
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before each node. Required without a terminal
    #[arg(short, long)]
    yes: bool,
    /// Give released pods back to their ReplicaSets, and lift a cordon that drain has set
    #[arg(long, conflicts_with_all = ["dry_run", "force", "delete_emptydir_data"])]
    undo: bool,
    #[command(flatten)]
    permits: Permits,
    /// Accepted for kubectl's sake: DaemonSets' pods are always skipped
    #[arg(long, hide = true)]
    ignore_daemonsets: bool,
    /// Give up on a node after this long. 0s waits for ever
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Give up when a replacement is not ready after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = super::positive_duration)]
    ready_timeout: Duration,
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

/// Why a node is not drained, or not undone.
enum Failure {
    Stopped(String),
    CouldNotRun(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::CouldNotRun(error)
    }
}

/// What a person agrees to: each workload's reasons, and its hand-overs, which have no code.
type Consequences = BTreeSet<(String, Option<Code>)>;

struct Run<'a> {
    args: &'a Args,
    policy: Policy,
    screen: Screen,
    runtime: Runtime,
    cluster: Cluster,
    interrupt: Interrupt,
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
    let policy = load_policy(args.policy.as_deref())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let cluster = runtime.block_on(args.connection.for_maintenance(policy.kinds))?;
    let interrupt = Interrupt::listen().context("cannot listen for signals")?;
    let run = Run { args, policy, screen: Screen::new(args.output), runtime, cluster, interrupt };
    let nodes = run.chosen_nodes()?;
    if args.dry_run {
        let forecast = run.forecast(nodes)?;
        run.show(&forecast)?;
        return Ok(Status::failed_if(is_blocked(&forecast)));
    }
    let mut has_failed = false;
    for node in &nodes {
        match if args.undo { run.undo(node) } else { run.drain(node) } {
            Ok(()) => {}
            Err(Failure::CouldNotRun(error)) => return Err(error),
            Err(Failure::Stopped(cause)) => {
                run.screen.tell(node, &Event::of_node(EventKind::Stopped, cause));
                has_failed = true;
            }
        }
        // One node that cannot be undone is no reason to leave the others.
        if (has_failed && !args.undo) || run.interrupt.token.is_cancelled() {
            return Ok(Status::Failed);
        }
    }
    Ok(Status::failed_if(has_failed))
}

fn is_blocked(forecast: &Forecast) -> bool {
    forecast.nodes.iter().any(|node| node.verdict() == Verdict::Blocked)
}

fn consequences(forecast: &Forecast) -> Consequences {
    let reasons = forecast.nodes.iter().flat_map(|node| &node.reasons);
    let steps = forecast.nodes.iter().flat_map(|node| &node.plan);
    let hand_overs = steps
        .filter(|step| step.action == Action::HandOver)
        .map(|step| (step.workload.clone(), None));
    reasons.map(|reason| (reason.workload.clone(), Some(reason.code))).chain(hand_overs).collect()
}

impl Run<'_> {
    fn chosen_nodes(&self) -> anyhow::Result<Vec<String>> {
        let only_nodes = |kind| if kind == Kind::NODE { Need::Required } else { Need::None };
        let listing =
            Listing { kinds: self.policy.kinds.for_forecast(), namespaces: None, need: only_nodes };
        let (names, selector) = (self.args.nodes.clone(), self.args.selector.clone());
        let question = Question { names, selector, ..Question::default() };
        Ok(forecast::chosen_names(&self.args.connection.read(&listing)?, &self.policy, &question)?)
    }

    fn show(&self, forecast: &Forecast) -> anyhow::Result<()> {
        self.screen.show_plan(&Report::whole(forecast, self.args.connection.kubectl()))
    }

    /// With a rehearsal.
    fn forecast(&self, names: Vec<String>) -> anyhow::Result<Forecast> {
        let Self { args: Args { connection, permits, .. }, policy, .. } = self;
        let mut question = Question {
            names,
            mode: Mode::InTurn,
            drainer: Drainer::Drainable,
            permits: *permits,
            ..Question::default()
        };
        let inventory = read_cluster(connection, policy.kinds.for_forecast())?;
        let samples = forecast::samples(&inventory, policy, &question)?;
        question.rehearsal = Some(connection.rehearse(policy.kinds.for_forecast(), samples)?);
        forecast_changed(inventory, policy, &question, &[], false)
    }

    fn undo(&self, node: &str) -> Result<(), Failure> {
        self.act(node, async |session| session.undo().await)
            .map_err(|stop| Failure::Stopped(stop.to_string()))
    }

    fn drain(&self, node: &str) -> Result<(), Failure> {
        let undo = self.undo_command(node);
        let stopped = |stop: Stop| {
            Failure::Stopped(format!("{stop}. A new run goes on from here, and `{undo}` goes back"))
        };
        let released = self.act(node, async |session| session.catch_up().await).map_err(stopped)?;
        let unchanged = |cause: &str| {
            Failure::Stopped(match released {
                0 => format!("{cause}, so nothing was changed"),
                _ => format!(
                    "{cause}. An earlier run has released {}, which `{undo}` gives back",
                    count(released, "pod")
                ),
            })
        };
        let (mut agreed, mut plans_left) = (None, MOST_PLANS);
        loop {
            let plan = self.agree_on_plan(node, &mut agreed, unchanged)?;
            plans_left -= 1;
            match self.act(node, async |session| session.drain(&plan, self.args.permits).await) {
                Err(change @ Stop::Unplanned(_)) if plans_left > 0 => terminal::warning(change),
                outcome => return outcome.map_err(stopped),
            }
        }
    }

    /// The cluster may change while the question stands. So after a yes it plans again, and asks
    /// again if the consequences differ.
    fn agree_on_plan(
        &self,
        node: &str,
        agreed: &mut Option<Consequences>,
        refusal: impl Fn(&str) -> Failure,
    ) -> Result<Vec<Step>, Failure> {
        loop {
            let forecast = self.forecast(vec![node.to_owned()])?;
            let is_new = *agreed != Some(consequences(&forecast));
            if is_new {
                self.show(&forecast)?;
            }
            if is_blocked(&forecast) {
                return Err(refusal("the drain would not finish"));
            }
            if self.args.yes || !is_new {
                return Ok(forecast.nodes.into_iter().flat_map(|node| node.plan).collect());
            }
            if !terminal::confirm(&format!("Drain {}?", plain(node)))? {
                return Err(refusal("the answer was not yes"));
            }
            *agreed = Some(consequences(&forecast));
        }
    }

    fn undo_command(&self, node: &str) -> String {
        let flags = self.args.connection.kubectl().flags;
        let words = flags.iter().map(String::as_str).chain([node]).map(shell_word);
        format!("{} drain --undo {}", super::program_name(), Vec::from_iter(words).join(" "))
    }

    fn act<T>(
        &self,
        node: &str,
        work: impl AsyncFnOnce(Session) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let total = Some(self.args.timeout).filter(|limit| !limit.is_zero());
        let session = Session {
            cluster: &self.cluster,
            node,
            limits: Limits { total, ready: self.args.ready_timeout },
            interrupt: &self.interrupt.token,
            observer: &|update| self.screen.show(node, update),
        };
        self.interrupt.defer(|| self.runtime.block_on(work(session)))
    }
}
