//! `drainable drain`.

use super::flags::{Errand, Flags};
use crate::cli::Status;
use crate::maintenance::DrainRequest;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 every node is drained, 1 the plan was refused or the drain stopped, 2 could not run."
)]
pub struct DrainArgs {
    #[command(flatten)]
    flags: Flags,
    /// Give released pods back to their ReplicaSets, and lift a cordon that drain has set
    #[arg(long, conflicts_with_all = Flags::NOT_FOR_UNDO)]
    undo: bool,
}

pub fn run(DrainArgs { flags, undo }: &DrainArgs) -> anyhow::Result<Status> {
    let request =
        DrainRequest { undo_command: flags.command_line("drain --undo"), ..flags.to_request() };
    flags.carry_out(&request, *undo, async |job, run, []| match job {
        Errand::DryRun => run.dry_run().await,
        Errand::Undo => run.undo().await,
        Errand::Work => run.drain().await,
    })
}
