//! A cluster whose nodes run containers. `tests/real-cluster` keeps it in a network of its own, so
//! only the commands made here can reach it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::control_plane::Turn;
use super::install::HELM;
use super::process::{Outcome, run};
use super::{PATIENCE, project_file, wait_until};

pub struct RealCluster {
    /// Removes the cluster when its input closes, which also happens if the test is killed.
    script: Child,
    home: PathBuf,
    _turn: Turn,
}

impl RealCluster {
    /// Returns once pods can run on `node-1`, `node-2` and so on.
    pub fn with_nodes(nodes: usize) -> Self {
        let turn = Turn::wait();
        let home = std::env::temp_dir().join(format!("drainable-nodes-{:x}", fastrand::u32(..)));
        let mut up = script("up", &home);
        up.arg(format!("--nodes={nodes}")).stdin(Stdio::piped()).stdout(Stdio::piped());
        // It has to outlive a kill of the test's process group, to clean up.
        let mut script = up.process_group(0).spawn().unwrap();
        let first_line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let cluster = Self { script, home, _turn: turn };
        assert!(first_line.is_some_and(|line| line.unwrap() == "ready"), "no cluster started");
        cluster
    }

    pub fn path(&self) -> &Path {
        &self.home
    }

    /// Runs beside the API server, where Services and pods answer too. `args` are split at spaces.
    pub fn command(&self, program: &str, args: &str) -> Command {
        let mut command = script("exec", &self.home);
        command.arg(locate(program)).args(args.split(' ')).current_dir(project_file(""));
        // kubectl and helm keep their caches under HOME.
        command.env("HOME", &self.home);
        command
    }

    pub fn run(&self, program: &str, args: &str) -> Outcome {
        run(&mut self.command(program, args), "")
    }

    pub fn kubectl(&self, args: &str) -> Outcome {
        self.run("kubectl", args)
    }

    /// `args` are those of `kubectl get`.
    #[track_caller]
    pub fn get(&self, args: &str) -> Value {
        self.kubectl(&format!("get {args} -o json")).succeeds().json()
    }

    pub fn apply(&self, namespace: &str, object: &Value) -> Outcome {
        let args = format!("apply -n {namespace} -f -");
        run(&mut self.command("kubectl", &args), object.to_string())
    }

    pub fn dry_run(&self, namespace: &str, object: &Value) -> Outcome {
        let args = format!("apply -n {namespace} --dry-run=server -f -");
        run(&mut self.command("kubectl", &args), object.to_string())
    }

    /// Gives every node the image `local.test/PROGRAM:1`, which also has busybox's commands.
    pub fn add_image(&self, program: &str) {
        run(script("image", &self.home).arg(program).arg(locate(program)), "").succeeds();
    }

    /// Installs the binary under test, and returns once its pods are ready. Each of `values` is
    /// for helm's `--set`.
    pub fn install_chart(&self, values: &[&str]) {
        self.add_image("drainable");
        let image = ["image.repository=local.test/drainable", "image.tag=1"];
        let mut helm = self.command("helm", HELM);
        helm.args(["--set-string", &image.join(",")]);
        helm.args(values.iter().flat_map(|value| ["--set", value]));
        run(&mut helm, "").succeeds();
        self.wait_for_rollout("drainable", "drainable");
    }

    #[track_caller]
    pub fn wait_for_rollout(&self, namespace: &str, deployment: &str) {
        let args = format!("-n {namespace} deployment/{deployment} --timeout={PATIENCE:?}");
        self.kubectl(&format!("rollout status {args}")).succeeds();
    }

    /// Kills all that runs on the node, and returns once its kubelet reports a new boot.
    pub fn reboot(&self, node: &str) {
        let boot_id = || self.get(&format!("node {node}"))["status"]["nodeInfo"]["bootID"].take();
        let before = boot_id();
        run(script("reboot", &self.home).arg(node), "").succeeds();
        wait_until("the node to boot", || boot_id() != before);
    }
}

impl Drop for RealCluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.kubectl("get nodes,pods,events -A -o wide --request-timeout=10s");
            eprintln!("--- the cluster\n{}", state.stdout);
        }
        drop(self.script.stdin.take());
        let is_removed = self.script.wait().is_ok_and(|status| status.success());
        assert!(is_removed || std::thread::panicking(), "the cluster did not end cleanly");
    }
}

fn script(verb: &str, home: &Path) -> Command {
    let mut command = Command::new(project_file("tests/real-cluster"));
    command.arg(verb).arg(home);
    command
}

/// `drainable` is the binary under test. Any other name is left to PATH.
fn locate(program: &str) -> &OsStr {
    if program == "drainable" { env!("CARGO_BIN_EXE_drainable") } else { program }.as_ref()
}
