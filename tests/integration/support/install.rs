//! The webhook as `deploy/` installs it: its arguments, its service account and its Service.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::api::{Api, collection};
use super::control_plane::ControlPlane;
use super::server::{Server, serve};
use super::service::Service;
use super::{objects, policy, wait_until};

pub const HELM: &str = "upgrade --install drainable deploy/chart -n drainable --create-namespace";
pub const SECRET: &str = "/api/v1/namespaces/drainable/secrets/drainable-tls";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/drainable";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/drainable";

pub struct Installation {
    pub replicas: Vec<Server>,
    api: Api,
    service: Service,
    home: PathBuf,
    kubeconfig: PathBuf,
    /// The Deployment's own, less its addresses and paths.
    pub args: Vec<String>,
    /// Another binary to start in place of the one under test.
    pub program: Option<PathBuf>,
}

pub fn stored_arguments(api: &Api) -> Vec<String> {
    let mut deployment = api.get("/apis/apps/v1/namespaces/drainable/deployments/drainable");
    serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].take())
        .unwrap()
}

impl Installation {
    /// Applies `deploy/install.yaml` and starts one replica.
    pub fn running(plane: &ControlPlane, policy_body: &str) -> Self {
        let mut installation = Self::applied(plane);
        installation.write_policy(&policy(policy_body));
        installation.start_replicas(1);
        installation
    }

    pub fn applied(plane: &ControlPlane) -> Self {
        plane.kubectl("apply -f deploy/install.yaml").succeeds();
        Self::of_stored_objects(plane)
    }

    pub fn of_stored_objects(plane: &ControlPlane) -> Self {
        let api = plane.api.clone();
        let service = api.get("/api/v1/namespaces/drainable/services/drainable")["spec"].take();
        let port = service["ports"][0]["port"].as_u64().unwrap() as u16;
        let address =
            SocketAddr::new(service["clusterIP"].as_str().unwrap().parse().unwrap(), port);
        let mut installation = Self {
            replicas: Vec::new(),
            service: Service::listen(address),
            home: plane.path().to_owned(),
            kubeconfig: plane.service_account_kubeconfig("drainable", "drainable"),
            args: Vec::new(),
            program: None,
            api,
        };
        installation.read_arguments();
        installation.write_policy(&installation.stored_policy());
        installation
    }

    pub fn read_arguments(&mut self) {
        let args =
            stored_arguments(&self.api).into_iter().skip(1).filter(|arg| !arg.contains("listen="));
        self.args = args.map(|arg| arg.replace("/etc/drainable/policy/", "")).collect();
    }

    pub fn stored_policy(&self) -> String {
        let config_map = self.api.get("/api/v1/namespaces/drainable/configmaps/drainable");
        config_map["data"]["policy.yaml"].as_str().unwrap().to_owned()
    }

    /// Swaps a symlink, as the kubelet does.
    fn write_policy(&self, text: &str) {
        let version = self.home.join(format!("policy-{}.yaml", fastrand::u64(..)));
        fs::write(&version, text).unwrap();
        std::os::unix::fs::symlink(version, self.home.join("policy.new")).unwrap();
        fs::rename(self.home.join("policy.new"), self.home.join("policy.yaml")).unwrap();
    }

    /// Returns once every replica has loaded it.
    pub fn change_policy(&self, text: &str) {
        let reloads = |replica: &Server| replica.metric("reloads_total", &[("source", "policy")]);
        let before: Vec<f64> = self.replicas.iter().map(reloads).collect();
        self.write_policy(text);
        wait_until("the policy to load", || {
            self.replicas.iter().zip(&before).all(|(replica, &count)| reloads(replica) > count)
        });
    }

    /// Starts them at once, and returns when the API server calls them.
    pub fn start_replicas(&mut self, count: usize) {
        let args: Vec<&str> = self.args.iter().map(String::as_str).collect();
        let (home, kubeconfig) = (&self.home, &self.kubeconfig);
        let start = |_: &()| {
            let mut command = serve(home, &args);
            if let Some(program) = &self.program {
                let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
                let mut other = Command::new(program);
                other.args(command.get_args()).envs(variables).current_dir(home);
                command = other;
            }
            Server::from_command(home, command.env("KUBECONFIG", kubeconfig))
        };
        for replica in super::in_parallel(&vec![(); count], count, start) {
            self.service.add(replica.address, replica.admin);
            wait_until("a replica to be ready", || self.service.routes_to(replica.address));
            if args.contains(&"--cluster") {
                wait_until("the cache", || !replica.logged("the cache is current").is_empty());
            }
            self.replicas.push(replica);
        }
        self.wait_until_called();
    }

    /// Under `failurePolicy: Ignore`, only the webhook can tell that it is being called.
    pub fn wait_until_called(&self) {
        let reviews = |route| -> f64 {
            self.replicas
                .iter()
                .map(|replica| replica.metric("reviews_total", &[("route", route)]))
                .sum()
        };
        let before = ["mutate", "validate"].map(|route| (route, reviews(route)));
        let probe = objects::always_reviewed_pod();
        wait_until("the API server to call both routes", || {
            let _ = self.api.call(
                "POST",
                &format!("{}?dryRun=All", collection("default", &probe)),
                &probe,
            );
            before.iter().all(|&(route, count)| reviews(route) > count)
        });
    }

    /// Returns once the cache has this version of an object.
    pub fn wait_for_cache(&self, stored: &Value) {
        let version: f64 = stored["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        let kind = [("kind", stored["kind"].as_str().unwrap())];
        wait_until("the cache to catch up", || {
            self.replicas
                .iter()
                .all(|replica| replica.metric("cache_resource_version", &kind) >= version)
        });
    }
}
