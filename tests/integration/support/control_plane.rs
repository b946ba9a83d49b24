//! A real Kubernetes control plane on loopback, with simulated nodes.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, RUNTIME, is_ready};
use super::process::{Daemon, Outcome, drainable, run};
use super::{kubelet, objects, wait_for, wait_until};

pub const ADMIN_TOKEN: &str = "test-admin";

#[derive(Default)]
pub struct Options<'a> {
    /// Whether to run the controller manager, the scheduler and the simulated kubelets.
    pub controllers: bool,
    /// Whether each controller acts as its own service account, as in a real cluster.
    pub controller_accounts: bool,
    pub nodes: usize,
    pub api_server_flags: &'a [&'a str],
}

pub struct ControlPlane {
    pub api: Api,
    url: String,
    api_server_command: Command,
    _kubelet: Option<AbortOnDropHandle<()>>,
    api_server: Option<Daemon>,
    others: Vec<Daemon>,
    directory: TempDir,
    _turn: Turn,
}

impl ControlPlane {
    pub fn with_nodes(nodes: usize) -> Self {
        Self::start(&Options { controllers: true, nodes, ..Options::default() })
    }

    pub fn start(options: &Options) -> Self {
        let turn = Turn::wait();
        let directory = TempDir::with_prefix("drainable-cluster-").unwrap();
        let home = directory.path();
        let [store, peer, secure] = free_addresses();
        let host = secure.ip();

        let mut etcd = Command::new("etcd");
        etcd.arg(format!("--data-dir={}/etcd", home.display())).args([
            format!("--listen-client-urls=http://{store}"),
            format!("--advertise-client-urls=http://{store}"),
            format!("--listen-peer-urls=http://{peer}"),
        ]);
        let etcd = Daemon::start(&mut etcd, &home.join("etcd.log"));

        let serving = rcgen::generate_simple_self_signed([host.to_string()]).unwrap();
        fs::write(home.join("api.crt"), serving.cert.pem()).unwrap();
        fs::write(home.join("api.key"), serving.signing_key.serialize_pem()).unwrap();
        fs::write(home.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n"))
            .unwrap();
        let mut api_server_command = Command::new("kube-apiserver");
        api_server_command.current_dir(home).args([
            &format!("--etcd-servers=http://{store}"),
            &format!("--bind-address={host}"),
            &format!("--advertise-address={host}"),
            &format!("--secure-port={}", secure.port()),
            // Webhooks are dialled at their Service's address, which must be on loopback too.
            &format!("--service-cluster-ip-range=127.{}.0.0/16", fastrand::u8(64..255)),
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=api.crt",
            "--service-account-signing-key-file=api.key",
        ]);
        api_server_command.args(options.api_server_flags).env("NO_PROXY", "*").env("no_proxy", "*");

        let url = format!("https://{secure}");
        let api = Api::new(&write_kubeconfig(home, &url, "admin", ADMIN_TOKEN)).unwrap();
        let mut plane = Self {
            api,
            url,
            api_server_command,
            _kubelet: None,
            api_server: None,
            others: vec![etcd],
            directory,
            _turn: turn,
        };
        plane.start_api_server();
        if options.controllers {
            plane.start_controllers(options);
        }
        plane.add_nodes(
            &(1..=options.nodes).map(|n| objects::node(&format!("node-{n}"))).collect::<Vec<_>>(),
        );
        plane.add_namespace("default");
        plane
    }

    pub fn start_api_server(&mut self) {
        let log = self.path().join("kube-apiserver.log");
        let process = self.api_server.insert(Daemon::start(&mut self.api_server_command, &log));
        wait_until("the API server", || {
            assert_eq!(process.status(), None, "the API server ended");
            self.api.call("GET", "/readyz", &Value::Null).is_ok()
        });
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    fn start_controllers(&mut self, options: &Options) {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig().display());
        let common = [
            &kubeconfig,
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ];
        // Simulated nodes send no heartbeat; the long grace periods keep them Ready.
        let manager = [
            "--node-monitor-grace-period=24h",
            "--node-startup-grace-period=24h",
            &format!("--use-service-account-credentials={}", options.controller_accounts),
        ];
        for (program, flags) in [("kube-controller-manager", &manager[..]), ("kube-scheduler", &[])]
        {
            let log = self.path().join(format!("{program}.log"));
            self.others.push(Daemon::start(Command::new(program).args(common).args(flags), &log));
        }
        self._kubelet = Some(AbortOnDropHandle::new(RUNTIME.spawn(kubelet::run(self.api.clone()))));
    }

    /// Returns once the nodes are schedulable.
    pub fn add_nodes(&self, nodes: &[Value]) {
        let created: Vec<Value> = nodes.iter().map(|node| self.api.create("", node)).collect();
        for node in &created {
            let path = format!("/api/v1/nodes/{}", super::api::name(node));
            wait_until("a node to be ready", || {
                !self.api.get(&path)["spec"].to_string().contains("not-ready")
            });
        }
    }

    /// Returns once pods can be created in it.
    pub fn add_namespace(&self, name: &str) {
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        for object in [objects::namespace(name), account] {
            let result = self.api.call("POST", &super::api::collection(name, &object), &object);
            assert!(matches!(result, Ok(_) | Err((409, _))), "{result:?}");
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.url.trim_start_matches("https://").parse().unwrap()
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path().join("admin.kubeconfig")
    }

    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let token = self.kubectl(&format!("create token {name} -n {namespace}")).succeeds().stdout;
        write_kubeconfig(self.path(), &self.url, name, token.trim())
    }

    /// `args` are split at spaces.
    pub fn command(&self, program: &str, args: &str) -> Command {
        let mut command =
            if program == "drainable" { drainable([""; 0]) } else { Command::new(program) };
        command.args(args.split(' ')).current_dir(super::project_file(""));
        // kubectl and helm keep their caches under HOME.
        command.env("KUBECONFIG", self.kubeconfig()).env("HOME", self.path());
        command
    }

    pub fn run(&self, program: &str, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        run(&mut self.command(program, args), input)
    }

    pub fn kubectl(&self, args: &str) -> Outcome {
        self.run("kubectl", args, "")
    }

    pub fn apply(&self, namespace: &str, object: &Value) -> Outcome {
        self.run("kubectl", &format!("apply -n {namespace} -o json -f -"), object.to_string())
    }

    pub fn dry_run(&self, namespace: &str, object: &Value) -> Outcome {
        self.run(
            "kubectl",
            &format!("apply -n {namespace} --dry-run=server -o json -f -"),
            object.to_string(),
        )
    }

    #[track_caller]
    pub fn wait_for_ready_pods(&self, namespace: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} ready pods in {namespace}"), || {
            Some(self.api.pods(namespace))
                .filter(|pods| pods.len() == count && pods.iter().all(is_ready))
        })
    }
}

/// Ports on a loopback address of their own, where no other test takes them meanwhile.
pub fn free_addresses<const N: usize>() -> [SocketAddr; N] {
    let host = Ipv4Addr::new(127, fastrand::u8(1..64), fastrand::u8(..), fastrand::u8(1..255));
    [(); N]
        .map(|()| TcpListener::bind((host, 0)).unwrap())
        .map(|listener| listener.local_addr().unwrap())
}

pub fn write_kubeconfig(home: &Path, url: &str, user: &str, token: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": home.join("api.crt")}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
    });
    let path = home.join(format!("{user}.kubeconfig"));
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// Limits how many control planes run at once, however many threads the test runner has.
pub(super) struct Turn;

static RUNNING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

impl Turn {
    pub(super) fn wait() -> Self {
        let most = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        let mut running = RUNNING.lock();
        FREED.wait_while(&mut running, |running| *running >= most);
        *running += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        FREED.notify_one();
    }
}
