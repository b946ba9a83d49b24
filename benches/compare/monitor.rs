//! The monitor's memory and time, against a stand-in API server that serves a snapshot.

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::support::process::{Daemon, drainable};
use crate::support::server::logged;
use crate::support::wait_for;
use crate::{megabytes, stand_in, table_head};

const ROUNDS: usize = 3;

pub fn sizes() -> Result<()> {
    table_head(&["Nodes", "Pods", "Peak memory (MB)", "Seconds for a round"]);
    for nodes in [100, 1000, 5000] {
        let directory = TempDir::new()?;
        let kubeconfig = stand_in::serve(directory.path(), nodes)?;
        let mut command = drainable([
            "monitor",
            "--no-rehearse",
            "--interval=1s",
            "--admin-listen=127.0.0.1:0",
            "--report-listen=127.0.0.1:0",
        ]);
        let monitor =
            Daemon::start(command.env("KUBECONFIG", kubeconfig), &directory.path().join("log"));
        let last =
            wait_for("the rounds", || logged(&monitor, "forecast").into_iter().nth(ROUNDS - 1));
        let seconds = last["seconds"].as_f64().context("the round was not timed")?;
        println!(
            "| {nodes} | {} | {:.0} | {seconds:.1} |",
            nodes * 30,
            megabytes(monitor.memory("VmHWM"))
        );
    }
    Ok(())
}
