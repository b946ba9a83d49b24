//! A running `drainable serve`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use super::http::{self, Connection, Tls};
use super::process::{Daemon, drainable};
use super::wait_for;

pub struct Server {
    pub process: Daemon,
    pub address: SocketAddr,
    pub admin: SocketAddr,
    /// The development CA, if the server made one.
    pub ca: String,
}

/// `serve` on free ports, in `directory`.
pub fn serve(directory: &Path, args: &[&str]) -> Command {
    let mut command = drainable(["serve"]);
    command.args(args).current_dir(directory);
    command.env("DRAINABLE_LISTEN", "127.0.0.1:0").env("DRAINABLE_ADMIN_LISTEN", "127.0.0.1:0");
    command
}

impl Server {
    pub fn start(directory: &Path, args: &[&str]) -> Self {
        Self::from_command(directory, &mut serve(directory, args))
    }

    pub fn from_command(directory: &Path, command: &mut Command) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = directory.join(format!("drainable-{}.log", STARTED.fetch_add(1, Relaxed)));
        let mut process = Daemon::start(command, &log);
        let listening = wait_for("the server to listen", || {
            assert_eq!(process.status(), None, "the server ended");
            logged(&process, "listening").pop()
        });
        Self::listening(directory, process, &listening)
    }

    /// `listening` is the log line that names its addresses.
    pub fn listening(directory: &Path, process: Daemon, listening: &Value) -> Self {
        let address = |field: &str| listening[field].as_str().unwrap().parse().unwrap();
        let ca = std::fs::read_to_string(directory.join("certs/ca.crt")).unwrap_or_default();
        Self { address: address("webhook"), admin: address("admin"), ca, process }
    }

    pub fn connect(&self) -> Connection<Tls> {
        http::tls(self.address, &self.ca, None).unwrap()
    }

    /// The log lines whose message starts with `message`.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        logged(&self.process, message)
    }

    /// Waits for the first log line whose message starts with `message`. The server logs a request
    /// only after it has answered it.
    pub fn wait_for_log(&self, message: &str) -> Value {
        wait_for(message, || self.logged(message).into_iter().next())
    }

    pub fn is_ready(&self) -> bool {
        http::get(self.admin, "/readyz").is_ok_and(|reply| reply.status == 200)
    }

    /// The sum of the series of `drainable_<name>` that have all of `labels`.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let text = http::get(self.admin, "/metrics").unwrap().body;
        let series =
            text.lines().filter_map(|line| line.strip_prefix("drainable_")?.strip_prefix(name));
        let has_labels = |rest: &&str| {
            labels.iter().all(|(key, value)| rest.contains(&format!("{key}=\"{value}\"")))
        };
        let matching = series.filter(|rest| rest.starts_with([' ', '{'])).filter(has_labels);
        matching.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn cache_is_current(&self) -> bool {
        let kinds_in = |state| self.metric("cache_state", &[("state", state)]);
        let usable = kinds_in("current") + kinds_in("absent");
        usable > 0.0 && usable == self.metric("cache_state", &[])
    }
}

pub fn logged(process: &Daemon, message: &str) -> Vec<Value> {
    let log = process.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines
        .filter(|line| line["message"].as_str().is_some_and(|text| text.starts_with(message)))
        .collect()
}
