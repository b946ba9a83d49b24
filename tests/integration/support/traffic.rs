//! nginx behind a Service of a `RealCluster`, and a client that counts the requests that fail.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::{deployment, object};
use super::process::Daemon;
use super::real_cluster::RealCluster;
use super::{project_file, wait_until};

const PORT: u16 = 8080;

pub struct Options<'a> {
    pub replicas: usize,
    /// Its pods prefer this node, so they start there, and a drain can still move them.
    pub node: Option<&'a str>,
    /// The length of a `preStop` sleep. With 0 there is no hook.
    pub pre_stop_seconds: u32,
    /// How long a new container waits before it listens.
    pub start_seconds: u32,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { replicas: 1, node: None, pre_stop_seconds: 0, start_seconds: 0 }
    }
}

/// A Deployment and a Service in the namespace `default`. The pods have the label `app=NAME`.
pub struct Nginx<'a> {
    cluster: &'a RealCluster,
    name: String,
}

impl<'a> Nginx<'a> {
    /// Returns once every replica is ready.
    pub fn deploy(cluster: &'a RealCluster, name: &str, options: &Options) -> Self {
        cluster.add_image("nginx");
        let service = json!({"selector": {"app": name}, "ports": [{"port": PORT}]});
        cluster.apply("default", &object("v1", "Service", name, service)).succeeds();
        cluster.apply("default", &deployment(name, options.replicas, pod_spec(options))).succeeds();
        let nginx = Self { cluster, name: name.to_owned() };
        nginx.wait_until_ready();
        nginx
    }

    pub fn wait_until_ready(&self) {
        self.cluster.wait_for_rollout("default", &self.name);
    }

    /// The node of each pod, sorted. Pods that are starting or terminating count too.
    pub fn nodes(&self) -> Vec<String> {
        let pods = self.cluster.get(&format!("pods -l app={}", self.name));
        let pods = pods["items"].as_array().unwrap().iter();
        let mut nodes: Vec<String> =
            pods.filter_map(|pod| pod["spec"]["nodeName"].as_str()).map(String::from).collect();
        nodes.sort();
        nodes
    }

    /// Sends 50 requests a second through the Service, each on a new connection. Returns once the
    /// first has been answered.
    pub fn start_load(&self) -> Load {
        let service = self.cluster.get(&format!("service {}", self.name));
        let args = format!("{} {PORT}", service["spec"]["clusterIP"].as_str().unwrap());
        let program = project_file("tests/steady-client");
        let log = self.cluster.path().join(format!("load-{:x}.log", fastrand::u32(..)));
        let client =
            Daemon::start(&mut self.cluster.command(program.to_str().unwrap(), &args), &log);
        wait_until("the Service to answer", || client.log().starts_with("sending"));
        Load(client)
    }
}

pub struct Load(Daemon);

#[derive(Debug, Deserialize)]
pub struct Requests {
    pub total: usize,
    /// Those without the answer 200 within 5 seconds.
    pub failed: usize,
    /// How many failed for each cause.
    pub causes: BTreeMap<String, usize>,
}

impl Load {
    /// Waits for the requests that are under way.
    pub fn stop(mut self) -> Requests {
        self.0.type_line("stop");
        assert_eq!(self.0.wait(), 0, "{}", self.0.log());
        serde_json::from_str(self.0.log().lines().last().unwrap()).unwrap()
    }
}

impl std::fmt::Display for Requests {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} of {} requests failed {:?}", self.failed, self.total, self.causes)
    }
}

fn pod_spec(options: &Options) -> Value {
    let script = format!(
        r#"echo "$CONFIG" > /tmp/nginx.conf; sleep {}; exec nginx -e stderr -c /tmp/nginx.conf"#,
        options.start_seconds
    );
    let mut container = json!({
        "name": "nginx",
        "image": "local.test/nginx:1",
        "command": ["sh", "-ec", script],
        "env": [{"name": "CONFIG", "value": nginx_config()}],
        // The long timeout keeps a pod ready on a busy machine.
        "readinessProbe": {"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5},
    });
    if options.pre_stop_seconds > 0 {
        container["lifecycle"] =
            json!({"preStop": {"sleep": {"seconds": options.pre_stop_seconds}}});
    }
    let mut spec = json!({"containers": [container]});
    if let Some(node) = options.node {
        let is_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        let preferred = json!([{"weight": 100, "preference": {"matchExpressions": [is_node]}}]);
        spec["affinity"]["nodeAffinity"] =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred});
    }
    spec
}

/// Only /tmp is writable. On SIGTERM, nginx stops at once.
fn nginx_config() -> String {
    format!(
        "daemon off;
        pid /tmp/nginx.pid;
        events {{}}
        http {{
            access_log off;
            client_body_temp_path /tmp/body;
            fastcgi_temp_path /tmp/fastcgi;
            proxy_temp_path /tmp/proxy;
            scgi_temp_path /tmp/scgi;
            uwsgi_temp_path /tmp/uwsgi;
            server {{ listen {PORT}; return 200; }}
        }}"
    )
}
