//! The hand-over webhook as the chart installs it: its arguments, account, policies and certificates.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::chart::{objects, template};
use crate::support::api::name;
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::objects::pod;
use crate::support::server::{Server, serve};
use crate::support::service::Service;
use crate::support::{policy, wait_until};

pub const NAME: &str = "drainable-hand-over";
/// Only its namespace is opted in by the policy.
pub const BY_POLICY: &str = "by-policy";

pub struct Installed {
    pub replicas: Mutex<Vec<Server>>,
    /// When each replica was ended by SIGKILL.
    pub kills: Mutex<Vec<SystemTime>>,
    service: Service,
    args: Vec<String>,
    kubeconfig: PathBuf,
    pub plane: ControlPlane,
}

impl Installed {
    /// One for all tests that run at the same time, and that leave its replicas alone.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Installed>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock();
        running.upgrade().unwrap_or_else(|| {
            let installed = Arc::new(Self::start("", &[]));
            *running = Arc::downgrade(&installed);
            installed
        })
    }

    /// Each of `values` starts with a comma.
    pub fn start(values: &str, api_server_flags: &'static [&'static str]) -> Self {
        let options = Options {
            controllers: true,
            controller_accounts: true,
            api_server_flags,
            ..Options::default()
        };
        let plane = ControlPlane::start(&options);
        plane.add_namespace("drainable");
        let rendered =
            objects(&template(&format!("handOver.enabled=true{values}")).succeeds().stdout);
        let mut args = Vec::new();
        for mut object in rendered.into_iter().filter(|object| name(object).starts_with(NAME)) {
            if object["kind"] == "Deployment" {
                let stored = object["spec"]["template"]["spec"]["containers"][0]["args"].take();
                args = serde_json::from_value::<Vec<String>>(stored).unwrap().split_off(1);
                continue;
            } else if object["kind"] == "Service" {
                // Its replicas are processes, and no pods.
                object["spec"]["selector"] = Value::Null;
            }
            plane.apply("drainable", &object).succeeds();
        }
        args.retain(|arg| !arg.contains("listen="));
        let opt_in =
            format!("overrides: [{{match: {{namespaces: [{BY_POLICY}]}}, handOver: true}}]");
        std::fs::write(plane.path().join("policy.yaml"), policy(&opt_in)).unwrap();
        let spec =
            plane.api.get(&format!("/api/v1/namespaces/drainable/services/{NAME}"))["spec"].take();
        let address =
            format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
        let installed = Self {
            replicas: Mutex::default(),
            kills: Mutex::default(),
            service: Service::listen(address.parse::<SocketAddr>().unwrap()),
            args: args.iter().map(|arg| arg.replace("/etc/drainable/policy/", "")).collect(),
            kubeconfig: plane.service_account_kubeconfig("drainable", NAME),
            plane,
        };
        installed.replicas.lock().extend([installed.start_replica(), installed.start_replica()]);
        installed.wait_until_called();
        installed
    }

    pub fn start_replica(&self) -> Server {
        let (home, args) =
            (self.plane.path(), Vec::from_iter(self.args.iter().map(String::as_str)));
        let replica =
            Server::from_command(home, serve(home, &args).env("KUBECONFIG", &self.kubeconfig));
        self.service.add(replica.address, replica.admin);
        wait_until("a replica to be ready", || self.service.routes_to(replica.address));
        replica
    }

    /// Does nothing while another replica is being replaced.
    pub fn replace_replica(&self, signal: &str) {
        let Some(mut replicas) = self.replicas.try_lock() else { return };
        let mut ending = replicas.remove(0);
        self.kills.lock().extend((signal == "KILL").then(SystemTime::now));
        ending.process.signal(signal);
        ending.process.wait();
        replicas.push(self.start_replica());
    }

    /// It fails open, so only the webhook can tell that it is being called.
    fn wait_until_called(&self) {
        let mut absent = pod("absent", json!({}));
        absent["metadata"]["namespace"] = "default".into();
        wait_until("the API server to call", || {
            let _ = self.plane.api.evict(&absent, "");
            self.metric("evictions_total", "allowed") > 0.0
        });
    }

    /// Of all replicas together. An empty `outcome` stands for any.
    pub fn metric(&self, name: &str, outcome: &str) -> f64 {
        let labels = Vec::from_iter((!outcome.is_empty()).then_some(("outcome", outcome)));
        let name = format!("hand_over_{name}");
        self.replicas.lock().iter().map(|replica| replica.metric(&name, &labels)).sum()
    }
}
