//! Kubeconfigs, proxies and credentials, each given to the real kubectl too.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::control_plane::{ADMIN_TOKEN, ControlPlane, Options, free_addresses};
use crate::support::objects::{merged, node, object, pod};
use crate::support::process::{Daemon, Outcome, run};
use crate::support::proxy::Proxy;
use crate::support::{http, wait_until};

const PROXY_VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];

struct Setup<'a> {
    plane: &'a ControlPlane,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Setup<'a> {
    /// `cluster` is merged into the admin's entry, and `user` replaces the admin's.
    fn new(plane: &'a ControlPlane, cluster: Value, user: Value) -> Self {
        let mut config: Value =
            serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
        json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
        if !user.is_null() {
            config["users"][0]["user"] = user;
        }
        let path = write(plane, &format!("{}.kubeconfig", fastrand::u64(..)), &config.to_string());
        Self { plane, variables: vec![("KUBECONFIG", path)] }
    }

    fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    fn run(&self, program: &str, args: &str) -> Outcome {
        let mut command = self.plane.command(program, args);
        for name in PROXY_VARIABLES {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        run(command.envs(self.variables.iter().cloned()), "")
    }

    fn kubectl(&self) -> Outcome {
        self.run("kubectl", "get --raw /api/v1/nodes")
    }

    fn drainable(&self) -> Outcome {
        self.run("drainable", "forecast --rehearse --fail-on=never")
    }

    #[track_caller]
    fn works_for_both(&self) {
        for outcome in [self.kubectl(), self.drainable()] {
            assert!(outcome.succeeds().stdout.contains("node-1"));
        }
    }

    #[track_caller]
    fn fails_for_both(&self, cause: &str) {
        assert_ne!(self.kubectl().status, 0);
        self.drainable().could_not_run(cause);
    }
}

fn write(plane: &ControlPlane, name: &str, text: &str) -> String {
    let path = plane.path().join(name);
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    path.display().to_string()
}

fn openssl(directory: &TempDir, args: &str) {
    run(Command::new("openssl").args(args.split(' ')).current_dir(directory), "").succeeds();
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_cluster_is_found_as_kubectl_finds_it() {
    let pki = TempDir::new().unwrap();
    openssl(&pki, "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt");
    let trust = format!("--client-ca-file={}/ca.crt", pki.path().display());
    let plane = ControlPlane::start(&Options { api_server_flags: &[&trust], ..Options::default() });
    plane.api.create("", &node("node-1"));
    plane.api.create("default", &pod("on-the-node", json!({"nodeName": "node-1"})));
    files(&plane);
    servers(&plane);
    proxies(&plane);
    plugins(&plane);
    renewal(&plane);
    client_certificates(&plane, &pki);
    broken_add_on(&plane);
    as_a_kubectl_plugin(&plane);
}

fn files(plane: &ControlPlane) {
    let admin = || Setup::new(plane, json!({}), Value::Null);
    let blank = write(plane, "blank", "{apiVersion: v1, kind: Config, current-context: ''}");
    admin()
        .with("KUBECONFIG", format!("/no/such/file::{blank}:{}", plane.kubeconfig().display()))
        .works_for_both();

    let token_file = write(plane, "token", &format!("{ADMIN_TOKEN}\n"));
    Setup::new(plane, json!({}), json!({"tokenFile": token_file, "token": "outdated"}))
        .works_for_both();
    Setup::new(plane, json!({}), json!({"tokenFile": "/no/token"})).fails_for_both("/no/token");

    let mistyped =
        admin().with("KUBECONFIG", write(plane, "mistyped", "users: [{user: {token: hunter2}\n"));
    assert!(!mistyped.drainable().stderr.contains("hunter2"));

    // `tests/release` repeats this with a service account that would work.
    let in_pod = |file: &str| {
        admin()
            .with("KUBECONFIG", file)
            .with("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .with("KUBERNETES_SERVICE_PORT", 1)
    };
    for (name, text) in [("not-yaml", "clusters: ["), ("no-such-context", "current-context: gone")]
    {
        in_pod(&write(plane, name, text)).fails_for_both(&format!(
            "cannot use the kubeconfig {}/{name}",
            plane.path().display()
        ));
    }
}

fn servers(plane: &ControlPlane) {
    let at = |cluster| Setup::new(plane, cluster, Value::Null);
    at(json!({"server": "https://"})).fails_for_both("cluster url");
    at(json!({"certificate-authority": "", "insecure-skip-tls-verify": true})).works_for_both();
    Setup::new(plane, json!({}), json!({"token": "wrong"})).fails_for_both("sign in again");
    let [plain] = free_addresses();
    at(json!({"proxy-url": format!("http://{plain}")}))
        .fails_for_both(&format!("{} through the proxy", plane.address()));
    let mut proxy = plane.command(
        "kubectl",
        &format!("proxy --address={} --port={} --accept-hosts=^127", plain.ip(), plain.port()),
    );
    let _proxy = Daemon::start(&mut proxy, &plane.path().join("kubectl-proxy.log"));
    wait_until("kubectl proxy", || http::connect(plain).is_ok());
    at(json!({"server": plain.to_string(), "certificate-authority": null})).works_for_both();
}

fn proxies(plane: &ControlPlane) {
    let proxy = Proxy::to(plane.address());
    let url = format!("http://{}", proxy.address);
    Setup::new(plane, json!({}), Value::Null).with("HTTPS_PROXY", &url).works_for_both();
    assert_eq!(proxy.take_downloaded(), 0, "a loopback server is reached directly");

    // Only the proxy can reach this name.
    let remote = |extra| {
        let cluster =
            json!({"server": "https://api.invalid", "tls-server-name": plane.address().ip()});
        Setup::new(plane, merged(cluster, extra), Value::Null)
    };
    remote(json!({})).with("HTTPS_PROXY", proxy.address).works_for_both();
    remote(json!({})).with("https_proxy", &url).with("NO_PROXY", "example.com").works_for_both();
    remote(json!({"proxy-url": url})).with("NO_PROXY", "*").works_for_both();

    let padded = json!({"metadata": {"annotations": {"padding": "x".repeat(200_000)}}});
    plane.api.create("default", &merged(pod("large", json!({})), padded));
    let [plain, compressed] = [true, false].map(|is_disabled| {
        proxy.take_downloaded();
        remote(json!({"proxy-url": url, "disable-compression": is_disabled}))
            .drainable()
            .succeeds();
        proxy.take_downloaded()
    });
    assert!(compressed + 150_000 < plain, "{compressed} against {plain}");
}

fn plugin(command: &str, args: Value) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": args,
        "interactiveMode": "IfAvailable", "installHint": "Get it with\n  apt install login-tool",
    }})
}

/// A plugin that answers with `status`, and adds a byte to the file `runs` each time.
fn answering(plane: &ControlPlane, status: Value) -> Setup<'_> {
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let (runs, answer) = (write(plane, "runs", ""), write(plane, "answer", &answer.to_string()));
    Setup::new(
        plane,
        json!({}),
        plugin("sh", json!(["-c", format!("echo >>{runs}; cat {answer}")])),
    )
}

fn plugins(plane: &ControlPlane) {
    let runs = || fs::read(plane.path().join("runs")).unwrap().len();
    answering(plane, json!({"token": ADMIN_TOKEN, "expirationTimestamp": "2999-01-01T00:00:00Z"}))
        .works_for_both();
    assert_eq!(runs(), 2, "once for each");
    answering(plane, json!({"token": ADMIN_TOKEN, "expirationTimestamp": "2000-01-01T00:00:00Z"}))
        .drainable()
        .succeeds();
    assert!(runs() > 2, "an expired token is not used again");
    answering(
        plane,
        json!({"token": ADMIN_TOKEN, "clientCertificateData": "", "clientKeyData": ""}),
    )
    .works_for_both();
    answering(plane, json!({})).fails_for_both("gave no ExecCredential");

    let missing = Setup::new(plane, json!({}), plugin("no-such-login-tool", json!([])));
    assert!(missing.kubectl().stderr.contains("apt install login-tool"));
    missing.fails_for_both("Get it with apt install login-tool");
}

/// The account of the first token is deleted in mid-roll, and the current context is changed too.
fn renewal(plane: &ControlPlane) {
    plane.kubectl("create serviceaccount night").succeeds();
    plane.kubectl("create clusterrolebinding night --clusterrole=cluster-admin --serviceaccount=default:night").succeeds();
    let kubeconfig = plane.service_account_kubeconfig("default", "night");
    let config = format!("kubectl --kubeconfig={} config", kubeconfig.display());
    let script = format!(
        "kubectl delete serviceaccount night
        while kubectl --kubeconfig={} get nodes; do sleep 0.5; done
        {config} set-credentials night --token={ADMIN_TOKEN}
        {config} set-context elsewhere --cluster=none
        {config} use-context elsewhere",
        kubeconfig.display()
    );
    plane.api.create("", &node("empty"));
    let args = format!(
        "roll empty --yes --kubeconfig={} -- sh {} {{node}}",
        kubeconfig.display(),
        write(plane, "expire", &script)
    );
    assert!(plane.run("drainable", &args, "").succeeds().stdout.contains("Rolled 1 node"));
}

fn client_certificates(plane: &ControlPlane, pki: &TempDir) {
    openssl(
        pki,
        "req -newkey rsa:2048 -nodes -subj /CN=admin/O=system:masters -keyout user.key -out user.csr",
    );
    fs::write(pki.path().join("v3.cnf"), "extendedKeyUsage=clientAuth").unwrap();
    let sign = "x509 -req -in user.csr -CA ca.crt -CAkey ca.key -set_serial 1";
    openssl(pki, &format!("{sign} -extfile v3.cnf -out v3.crt"));
    let with = |name: &str| {
        let files = json!({"client-certificate": pki.path().join(name), "client-key": pki.path().join("user.key")});
        Setup::new(plane, json!({}), files)
    };
    with("v3.crt").works_for_both();
    let read = |name: &str| fs::read_to_string(pki.path().join(name)).unwrap();
    answering(
        plane,
        json!({"clientCertificateData": read("v3.crt"), "clientKeyData": read("user.key")}),
    )
    .works_for_both();
}

fn broken_add_on(plane: &ControlPlane) {
    let spec = json!({
        "group": "argoproj.io", "version": "v1alpha1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "no-such-service"}, "insecureSkipTLSVerify": true,
    });
    let service = object("apiregistration.k8s.io/v1", "APIService", "v1alpha1.argoproj.io", spec);
    plane.api.call("POST", "/apis/apiregistration.k8s.io/v1/apiservices", &service).unwrap();
    wait_until("a 503", || {
        matches!(plane.api.call("GET", "/apis/argoproj.io/v1alpha1", &Value::Null), Err((503, _)))
    });
    let started = Instant::now();
    let report = plane.run("drainable", "check --cluster -o json", "").json();
    assert_eq!(report["unjudged"][0]["kind"], "Rollout", "{report}");
    // Retrying would take half a minute.
    assert!(started.elapsed() < Duration::from_secs(25));
}

fn as_a_kubectl_plugin(plane: &ControlPlane) {
    symlink(env!("CARGO_BIN_EXE_drainable"), plane.path().join("kubectl-drainable")).unwrap();
    let path = format!("{}:{}", plane.path().display(), std::env::var("PATH").unwrap());
    let setup = Setup::new(plane, json!({}), Value::Null).with("PATH", path);
    assert!(
        setup
            .run("kubectl", "drainable forecast --context=test")
            .succeeds()
            .stdout
            .contains("node-1")
    );
    assert!(
        setup
            .run("kubectl", "drainable drain --help")
            .stdout
            .contains("Usage: kubectl drainable drain")
    );
}
