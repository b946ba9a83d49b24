//! Arguments and exit status.

mod check;
mod cluster;
mod explain;
mod forecast;
mod serve;
mod terminal;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use crate::policy::Policy;
use crate::text::with_causes;

/// Keeps Kubernetes clusters able to drain and upgrade.
#[derive(Parser)]
#[command(name = "drainable", version, max_term_width = 120)]
#[command(
    after_help = "Exit status: 0 nothing at or above --fail-on, 1 otherwise, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Args>),
    /// Find what would get in a drain's way, in manifests or a cluster
    Check(check::Args),
    /// Simulate a drain: which nodes would hang, why, and what would go down
    Forecast(forecast::Args),
    /// List the rules, or explain one
    Explain(explain::Args),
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
    let result = match Cli::parse().command {
        Command::Serve(args) => serve::run(*args),
        Command::Check(args) => check::run(&args),
        Command::Forecast(args) => forecast::run(args),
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

fn load_policy(path: Option<&Path>) -> anyhow::Result<Policy> {
    let Some(path) = path else { return Ok(Policy::built_in()?) };
    let name = path.display().to_string();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    Ok(Policy::parse(&name, bytes)?)
}
