//! Runs renderers within limits of time, memory and output.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use humantime::format_duration;

use super::Rendering;
use super::gap::Failure;
use super::stage::Stage;
use crate::document::decode_text;
use crate::manifest::real;

const LOOK_EVERY: Duration = Duration::from_millis(2);
const MEMORY_MIB: u64 = 1024;
/// Of all programs together, since it is kept until it is judged.
const MOST_OUTPUT_BYTES: u64 = 512 << 20;
const QUOTED_CHARS: usize = 300;
/// Nothing can listen on port 0.
const DEAD_PROXY: &str = "http://127.0.0.1:0";

pub struct Programs<'a> {
    /// None if rendering is turned off.
    rendering: Option<&'a Rendering>,
    started: Instant,
    output_bytes: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    CutOff,
    Allowed,
}

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

impl<'a> Programs<'a> {
    pub fn new(rendering: Option<&'a Rendering>) -> Self {
        Self { rendering, started: Instant::now(), output_bytes: AtomicU64::new(0) }
    }

    /// The settings, unless no more is to be rendered.
    pub fn rendering(&self) -> Result<&'a Rendering, Failure> {
        let rendering =
            self.rendering.ok_or_else(|| Failure::out_of_reach("rendering is turned off"))?;
        if self.started.elapsed() > rendering.total_time_limit {
            let limit = format_duration(rendering.total_time_limit);
            let advice = "--total-render-timeout allows more";
            return Err(Failure::unfinished(format!(
                "rendering took over {limit} in all; {advice}"
            )));
        }
        Ok(rendering)
    }

    pub fn allows_remote(&self) -> bool {
        self.rendering.is_some_and(|rendering| rendering.allows_remote)
    }

    /// What the program writes to stdout.
    pub fn output_of(
        &self,
        program: &str,
        arguments: &[impl AsRef<OsStr>],
        network: Network,
        stage: &Stage,
    ) -> Result<String, Failure> {
        self.rendering()?;
        if !is_installed(program) {
            return Err(Failure::unfinished(format!("{program} is not on PATH")));
        }
        // A pipe would stay open after the time limit, if the program has children of its own.
        let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = confined(program, network);
        command.args(arguments).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut child = command.spawn()?;
        let status = self.wait(program, &mut child, [&stdout, &stderr]).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        if status.success() {
            self.output_bytes.fetch_add(stdout.metadata()?.len(), Relaxed);
            let broken = |error| Failure::broken(format!("the output of {program}: {error}"));
            return decode_text(contents(&mut stdout)?).map_err(broken);
        }
        let cause = cause_in(&unstaged(&String::from_utf8_lossy(&contents(&mut stderr)?), stage));
        let cause = if cause.is_empty() { status.to_string() } else { cause };
        Err(Failure::broken(format!("{program} failed: {cause}")))
    }

    fn wait(
        &self,
        program: &str,
        child: &mut Child,
        [stdout, stderr]: [&File; 2],
    ) -> Result<ExitStatus, Failure> {
        let started = Instant::now();
        loop {
            let status = child.try_wait()?;
            let written = stdout.metadata()?.len() + stderr.metadata()?.len();
            if written + self.output_bytes.load(Relaxed) > MOST_OUTPUT_BYTES {
                let limit = MOST_OUTPUT_BYTES >> 20;
                return Err(Failure::unfinished(format!(
                    "renderers wrote over {limit} MiB in all"
                )));
            }
            if let Some(status) = status {
                return Ok(status);
            }
            if resident_kib(child).is_some_and(|kib| kib > MEMORY_MIB << 10) {
                return Err(Failure::broken(format!(
                    "{program} needed more than {MEMORY_MIB} MiB of memory"
                )));
            }
            let time_limit = self.rendering()?.time_limit;
            if started.elapsed() > time_limit {
                let limit = format_duration(time_limit);
                let advice = "--render-timeout allows more";
                return Err(Failure::broken(format!(
                    "{program} took longer than {limit}; {advice}"
                )));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// None except on Linux. An rlimit would not do: Go maps its heap over address space that it has
/// reserved, which `RLIMIT_DATA` lets pass and `RLIMIT_AS` refuses from the start.
fn resident_kib(child: &Child) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}

/// It has no cluster, plugin or settings file that could add flags.
fn confined(program: &str, network: Network) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    // Go then collects its garbage before it reaches the limit.
    command.env("GOMEMLIMIT", format!("{}MiB", MEMORY_MIB * 3 / 4));
    command
        .env("KUBECONFIG", "/dev/null")
        .env("KUBERC", "off")
        .env("HELM_PLUGINS", "/dev/null/none");
    // Git's `file` protocol would reach any repository on this machine.
    command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git");
    if network == Network::CutOff {
        for variable in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env(variable, DEAD_PROXY);
        }
        command.env_remove("NO_PROXY").env_remove("no_proxy").env("GIT_ALLOW_PROTOCOL", "none");
    }
    command
}

fn contents(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Names the originals in place of their copies.
fn unstaged(message: &str, stage: &Stage) -> String {
    let here = format!("{}/", stage.mirror(&real(Path::new("."))).display());
    message.replace(&here, "").replace(&*stage.root.to_string_lossy(), "")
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
