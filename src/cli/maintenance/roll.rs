//! `drainable roll`.

use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use k8s_openapi::jiff::Timestamp;

use super::flags::{Errand, Flags};
use crate::cli::{Status, bounded_duration, positive_duration, terminal};
use crate::forecast::{Mode, NodeCount};
use crate::maintenance::{DrainRequest, Roll, RollRequest, Unfinished, Until};

#[derive(clap::Args)]
#[command(after_help = "Example:
  drainable roll -l pool=general --until rebooted -- ssh {node} sudo systemctl reboot

The same command resumes a roll that has stopped.
Exit status: 0 every node is done, 1 the plan was refused or nodes are left, 2 could not run.")]
pub struct RollArgs {
    /// How many nodes may be out at once, as N or N%. Nodes that are down already count
    #[arg(long, value_name = "N", default_value = "1")]
    max_unavailable: NodeCount,
    /// What shows that a node's work is done: ready, rebooted, replaced or kubelet=VERSION
    #[arg(long, value_name = "STATE", default_value = "ready")]
    until: Until,
    /// After each node, repeat this shell command until it passes. {node} is replaced
    #[arg(long, value_name = "COMMAND")]
    gate: Option<String>,
    /// Go on without the nodes that may not drain, and try them again at the end
    #[arg(long)]
    skip_blocked: bool,
    /// Start no node that is not expected to finish by then: 4h from now, or 2027-01-10T05:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    deadline: Option<SystemTime>,
    /// How long you expect each node to be out after its drain. The plan's time and --deadline count it
    #[arg(long, value_name = "DURATION", value_parser = bounded_duration)]
    work_time: Option<Duration>,
    /// The limit for each of the command, the node's return, its DaemonSets and the gate
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive_duration)]
    step_timeout: Duration,
    /// If the cluster has load balancers, give them this long to drop a node before its work begins
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = bounded_duration)]
    balancer_delay: Duration,
    /// The label that names a node's pool, for --until replaced [default: a provider's, or pool]
    #[arg(long, value_name = "LABEL")]
    pool_label: Option<String>,
    /// Go on with an unfinished roll, though it had another command or --until
    #[arg(long)]
    resume: bool,
    /// What to do about a command whose end an earlier run did not see. --undo needs it too
    #[arg(long, value_name = "ACTION")]
    unfinished: Option<Unfinished>,
    /// Remove an unfinished roll's marks, taints, labels and cordons
    #[arg(long, conflicts_with_all = Flags::NOT_FOR_UNDO)]
    undo: bool,
    #[command(flatten)]
    flags: Flags,
    /// What to run for each empty node, without a shell. {node} is replaced [default: wait for your work]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn run(args: &RollArgs) -> anyhow::Result<Status> {
    ensure!(!args.max_unavailable.is_zero(), "--max-unavailable must be at least 1");
    if !args.undo {
        check_command(&args.command)?;
    }
    let (request, work) = (args.to_request(), args.to_roll_request());
    args.flags.carry_out(&request, args.undo, async |job, run, [second_signal]| {
        let roll = Roll::new(run, &work, second_signal);
        match job {
            Errand::DryRun => roll.dry_run().await,
            Errand::Undo => roll.undo().await,
            Errand::Work => roll.roll().await,
        }
    })
}

/// A mistake is better found now than after the first drain.
fn check_command(words: &[String]) -> anyhow::Result<()> {
    let Some(program) = words.first() else { return Ok(()) };
    if !program.contains(RollRequest::PLACEHOLDER) {
        which::which(program).with_context(|| format!("cannot run `{program}`"))?;
    }
    if !words.iter().any(|word| word.contains(RollRequest::PLACEHOLDER)) {
        terminal::warning(
            "the command has no {node}. It runs on this machine, and is the same for every node",
        );
    }
    Ok(())
}

impl RollArgs {
    fn to_request(&self) -> DrainRequest {
        let undo_command =
            format!("{} {}", self.flags.command_line("roll --undo"), self.flags.choice());
        let mut request = DrainRequest {
            undo_command,
            skips_blocked: self.skip_blocked,
            ..self.flags.to_request()
        };
        let question = &mut request.question;
        question.mode = Mode::Roll(self.max_unavailable);
        question.work_time = self.work_time;
        question.replaces_nodes = self.until == Until::Replaced;
        question.pool_label.clone_from(&self.pool_label);
        question.flags.balancer_delay = self.balancer_delay;
        question.flags.stops_node = true;
        request
    }

    fn to_roll_request(&self) -> RollRequest {
        let user = std::env::var("USER").unwrap_or_else(|_| "someone".to_owned());
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        RollRequest {
            command: self.command.clone(),
            until: self.until.clone(),
            gate: self.gate.clone(),
            step_timeout: self.step_timeout,
            deadline: self.deadline,
            resumes_any: self.resume,
            unfinished: self.unfinished,
            holder: format!("{user}@{host} (process {})", std::process::id()),
        }
    }
}

fn deadline(text: &str) -> anyhow::Result<SystemTime> {
    let from_now = bounded_duration(text).map(|time| SystemTime::now() + time);
    let time = from_now.or_else(|_| text.parse::<Timestamp>().map(SystemTime::from));
    time.ok().context(
        "expected a duration as in 4h, or a time with its zone as in 2027-01-10T05:00:00+01:00",
    )
}
