//! Running programs: once to the end, or as daemons that always get stopped.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::wait_for;

pub fn drainable(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_drainable"));
    // Never the developer's own cluster.
    command.args(args).env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    command.env_remove("CLICOLOR_FORCE");
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    Outcome {
        status: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:#?}"))
    }

    /// Exit status 2, with one message that names the cause.
    #[track_caller]
    pub fn could_not_run(&self, cause: &str) {
        assert_eq!(self.status, 2, "{self:#?}");
        assert!(
            self.stderr.contains(cause) && self.stderr.matches("error:").count() == 1,
            "{self:#?}"
        );
    }

    /// The rules of the webhook's warnings that kubectl printed, sorted.
    pub fn warned_rules(&self) -> Vec<&str> {
        let lines = self.stderr.lines().filter_map(|line| line.strip_prefix("Warning: ["));
        let mut rules: Vec<_> = lines.filter_map(|line| Some(line.split_once(']')?.0)).collect();
        rules.sort_unstable();
        rules
    }

    #[track_caller]
    pub fn passes_silently(self) -> Self {
        assert!(self.warned_rules().is_empty(), "{self:#?}");
        self.succeeds()
    }

    /// Admitted with one warning, which has all of `words`.
    #[track_caller]
    pub fn warns(self, rule: &str, words: &[&str]) {
        assert_eq!(self.warned_rules(), [rule], "{self:#?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:#?}");
        self.succeeds();
    }

    #[track_caller]
    pub fn is_rejected(&self, rule: &str, words: &[&str]) {
        assert!(
            self.status != 0 && self.stderr.contains(&format!("denied the request: [{rule}]")),
            "{self:#?}"
        );
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:#?}");
    }
}

pub struct Daemon {
    child: Child,
    /// Kills the child if the test process dies without unwinding: only then does its pipe close.
    watchdog: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        Self::with_own_output(command.stdout(file.try_clone().unwrap()).stderr(file), log)
    }

    /// For a command whose output has been sent somewhere already.
    pub fn with_own_output(command: &mut Command, log: &Path) -> Self {
        let child = command.stdin(Stdio::piped()).spawn();
        let child = child
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; use tests/run"));
        let script = format!("trap '' INT TERM HUP; read _; kill -KILL {}", child.id());
        let mut watchdog = Command::new("sh");
        watchdog
            .args(["-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self { child, watchdog: watchdog.spawn().unwrap(), log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn type_line(&mut self, line: &str) {
        self.press(&format!("{line}\n"));
    }

    pub fn press(&mut self, keys: &str) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]), "").succeeds();
    }

    pub fn status(&mut self) -> Option<i32> {
        let status = self.child.try_wait().unwrap()?;
        // Its id is free for reuse now.
        let _ = self.watchdog.kill();
        Some(status.code().unwrap_or(-1))
    }

    pub fn wait(&mut self) -> i32 {
        wait_for("the process to end", || self.status())
    }

    /// Of `VmRSS` or `VmHWM`, in bytes.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        for process in [&mut self.watchdog, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(20).collect();
            eprintln!("--- the end of {}", self.log.display());
            tail.iter().rev().for_each(|line| eprintln!("{line:.300}"));
        }
    }
}
