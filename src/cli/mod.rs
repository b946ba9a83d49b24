//! Arguments and exit status.

mod check;
mod cluster;
mod explain;
mod forecast;
mod maintenance;
mod monitor;
mod question;
mod serve;
mod terminal;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::maintenance::{drain, roll};
use crate::policy::{Policy, PolicySource, Profile};
use crate::text::with_causes;

/// Keeps Kubernetes clusters able to drain and upgrade.
#[derive(Parser)]
#[command(name = "drainable", version, max_term_width = 120)]
#[command(
    after_help = "Exit status: 0 all is well, 1 something was found, refused or left undone, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::ServeArgs>),
    /// Find what would get in a drain's way, in manifests or a cluster
    Check(Box<check::CheckArgs>),
    /// Simulate a drain: which nodes would hang, why, and what would go down
    Forecast(Box<forecast::ForecastArgs>),
    /// Empty nodes, and start a replacement first where an eviction would hang or be an outage
    Drain(Box<drain::DrainArgs>),
    /// Take nodes through their maintenance: drain each, run a command, and put it back
    Roll(Box<roll::RollArgs>),
    /// Repeat the forecast, and serve it as metrics and as a page
    Monitor(Box<monitor::MonitorArgs>),
    /// List the rules and their levels, or explain one
    Explain(explain::ExplainArgs),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy)]
enum Status {
    Passed = 0,
    Failed = 1,
    CouldNotRun = 2,
}

impl Status {
    fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Passed }
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let matches = Cli::command().bin_name(program_name()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Serve(args) => serve::run(*args),
        Command::Check(args) => check::run(&args),
        Command::Forecast(args) => forecast::run(&args),
        Command::Drain(args) => drain::run(&args),
        Command::Roll(args) => roll::run(&args),
        Command::Monitor(args) => monitor::run(*args),
        Command::Explain(args) => explain::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "drainable", &mut script);
            terminal::print(|out| out.write_all(&script)).map(|()| Status::Passed)
        }
    };
    let status = result.unwrap_or_else(|error| {
        terminal::error(with_causes(&error));
        Status::CouldNotRun
    });
    ExitCode::from(status as u8)
}

/// How the user calls this program. kubectl runs a plugin by the name of its file.
fn program_name() -> &'static str {
    let called = std::env::args_os().next().unwrap_or_default();
    if Path::new(&called).ends_with("kubectl-drainable") {
        "kubectl drainable"
    } else {
        "drainable"
    }
}

/// At most a year, since longer times would overflow a clock.
fn bounded_duration(text: &str) -> anyhow::Result<Duration> {
    Ok(humantime::parse_duration(text)?.min(Duration::from_secs(365 * 24 * 3600)))
}

fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = bounded_duration(text)?;
    anyhow::ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

/// A file beats the profile of the same name. A directory does not: `default` is a common one.
fn policy_source(argument: Option<&Path>) -> PolicySource {
    let Some(path) = argument else { return PolicySource::Profile(Profile::Default) };
    let is_file = path.symlink_metadata().is_ok() && !path.is_dir();
    match path.to_str().and_then(|name| name.parse().ok()) {
        Some(profile) if !is_file => PolicySource::Profile(profile),
        _ => PolicySource::File(path.to_owned()),
    }
}

fn load_policy(argument: Option<&Path>) -> anyhow::Result<Policy> {
    let path = match policy_source(argument) {
        PolicySource::Profile(profile) => return Ok(Policy::profile(profile)?),
        PolicySource::File(path) => path,
    };
    let name = path.display().to_string();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let policy = Policy::parse(&name, bytes)?;
    policy.warnings.iter().for_each(terminal::warning);
    Ok(policy)
}
