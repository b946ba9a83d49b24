//! Runs a renderer within limits, and without a way to the network or a cluster.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(2);
const MOST_OUTPUT_BYTES: u64 = 512 << 20;
const QUOTED_CHARS: usize = 300;
/// Nothing can listen on port 0.
const DEAD_PROXY: &str = "http://127.0.0.1:0";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("is not on PATH")]
    Missing,
    #[error("took longer than {}; --render-timeout allows more", humantime::format_duration(*.0))]
    TooSlow(Duration),
    #[error("wrote more than {} MiB", MOST_OUTPUT_BYTES >> 20)]
    TooLarge,
    /// With the end of what it wrote to stderr.
    #[error("failed: {0}")]
    Refused(String),
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
}

/// The input is searched for remote references first. This stops those that the search cannot see.
pub fn cut_off_network(command: &mut Command) {
    for variable in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        command.env(variable, DEAD_PROXY);
    }
    command.env_remove("NO_PROXY").env_remove("no_proxy").env("GIT_ALLOW_PROTOCOL", "none");
}

/// What the command writes to stdout.
pub fn output_of(command: &mut Command, time_limit: Duration) -> Result<Vec<u8>, Failure> {
    // A pipe would stay open after the time limit, if the program has children of its own.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child =
        command.env("KUBECONFIG", "/dev/null").spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::Missing,
            _ => error.into(),
        })?;
    let status = wait(&mut child, [&stdout, &stderr], time_limit).inspect_err(|_| {
        let _ = child.kill().and_then(|()| child.wait());
    })?;
    if status.success() {
        return Ok(contents(&mut stdout)?);
    }
    let said = cause_in(&String::from_utf8_lossy(&contents(&mut stderr)?));
    Err(Failure::Refused(if said.is_empty() { status.to_string() } else { said }))
}

fn wait(
    child: &mut Child,
    outputs: [&File; 2],
    time_limit: Duration,
) -> Result<ExitStatus, Failure> {
    let started = Instant::now();
    loop {
        let status = child.try_wait()?;
        for output in outputs {
            if output.metadata()?.len() > MOST_OUTPUT_BYTES {
                return Err(Failure::TooLarge);
            }
        }
        match status {
            Some(status) => return Ok(status),
            None if started.elapsed() > time_limit => return Err(Failure::TooSlow(time_limit)),
            None => std::thread::sleep(LOOK_EVERY),
        }
    }
}

fn contents(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Warnings come before the error, and Go programs put its root cause last.
fn cause_in(stderr: &str) -> String {
    let error = ["Error: ", "error: "].iter().find_map(|label| stderr.split_once(label));
    let error = error.map_or(stderr, |(_, error)| error);
    let error = error.split("\n\nUse --debug").next().unwrap_or(error);
    let line = error.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth_back(QUOTED_CHARS) {
        Some((start, _)) => format!("...{}", &line[start..]),
        None => line,
    }
}
