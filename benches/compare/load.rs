//! wrk, and servers pinned beside it.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::median;
use crate::support::process::run;
use crate::support::server::Server;

const ROUNDS: usize = 7;
/// wrk stalls for up to 80 ms during its handshakes. In a shorter run, that would be the p99.
const SECONDS: u32 = 10;

/// Posts the file named by its first argument. A second argument, N, closes the connection after
/// every N requests.
const SCRIPT: &str = r#"
function init(args)
  wrk.method = "POST"
  wrk.body = io.open(args[1]):read("*a")
  wrk.headers["Content-Type"] = "application/json"
  local kept, every, sent = wrk.format(), tonumber(args[2]), 0
  wrk.headers["Connection"] = "close"
  local closing = wrk.format()
  request = function()
    sent = sent + 1
    return every > 0 and sent % every == 0 and closing or kept
  end
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "rate": %f, "p99_ms": %f, "errors": %d}', summary.requests,
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"#;

#[derive(Deserialize)]
pub struct Sample {
    pub requests: u64,
    pub rate: f64,
    pub p99_ms: f64,
    pub errors: u64,
}

pub struct Target<'a> {
    pub name: &'a str,
    pub address: SocketAddr,
    pub route: &'a str,
}

pub fn on_server_core(program: impl AsRef<OsStr>, directory: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", "0"]).arg(program).current_dir(directory);
    command
}

pub fn start_drainable(directory: &Path, args: &[&str]) -> Server {
    let mut command = on_server_core(env!("CARGO_BIN_EXE_drainable"), directory);
    command.args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]).args(args);
    Server::from_command(directory, &mut command)
}

pub fn sample(directory: &Path, target: &Target, body: &str, close_every: u32) -> Result<Sample> {
    std::fs::write(directory.join("post.lua"), SCRIPT)?;
    std::fs::write(directory.join("body.json"), body)?;
    let url = format!("https://{}{}", target.address, target.route);
    let args =
        format!("-c 1 wrk -t1 -c16 -d{SECONDS}s -s post.lua {url} -- body.json {close_every}");
    let output = run(Command::new("taskset").args(args.split(' ')).current_dir(directory), "")
        .succeeds()
        .stdout;
    Ok(serde_json::from_str(output.lines().last().unwrap_or_default())?)
}

/// The median rate and p99 of each target. Each round measures every target in turn.
pub fn interleaved(directory: &Path, targets: &[Target], body: &str) -> Result<Vec<(f64, f64)>> {
    let mut samples: Vec<Vec<Sample>> = targets.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (target, runs) in targets.iter().zip(&mut samples) {
            let sample = sample(directory, target, body, 0)?;
            ensure!(sample.errors == 0, "{} failed {} requests", target.name, sample.errors);
            runs.push(sample);
        }
    }
    let medians = |runs: &Vec<Sample>| {
        (median(runs.iter().map(|s| s.rate)), median(runs.iter().map(|s| s.p99_ms)))
    };
    Ok(samples.iter().map(medians).collect())
}
