//! `monitor` with the chart's permissions, a real Prometheus, and the chart's alerts.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::chart::{objects, template};
use crate::support::api::{Api, collection, name, pod_path};
use crate::support::control_plane::{ControlPlane, free_addresses};
use crate::support::objects::{budget, deployment, pod};
use crate::support::process::{Daemon, run};
use crate::support::server::{Server, logged};
use crate::support::{http, wait_for, wait_until};

pub struct Monitor {
    pub process: Daemon,
    pub admin: SocketAddr,
    report: SocketAddr,
}

impl Monitor {
    pub fn start(plane: &ControlPlane, flags: &str) -> Self {
        let args =
            format!("monitor --admin-listen=127.0.0.1:0 --report-listen=127.0.0.1:0 {flags}");
        let process = Daemon::start(
            &mut plane.command("drainable", &args),
            &plane.path().join("monitor.log"),
        );
        let listening = wait_for("the monitor to listen", || logged(&process, "listening").pop());
        let [admin, report] =
            ["admin", "report"].map(|key| listening[key].as_str().unwrap().parse().unwrap());
        Self { process, admin, report }
    }

    fn page(&self, host: &str) -> String {
        let (mut stream, mut page) = (http::connect(self.report).unwrap(), String::new());
        write!(stream, "GET / HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    }

    fn status(&self, path: &str) -> u16 {
        http::get(self.admin, path).unwrap().status
    }
}

/// Returns the kubeconfig of the monitor's service account.
fn grant_as_in_chart(plane: &ControlPlane, values: &str) -> PathBuf {
    plane.add_namespace("drainable");
    let is_access = |object: &&Value| {
        name(object).starts_with("drainable-monitor")
            && !["Deployment", "Service"].contains(&object["kind"].as_str().unwrap())
    };
    for object in objects(&template(values).succeeds().stdout).iter().filter(is_access) {
        plane.apply("drainable", object).succeeds();
    }
    plane.service_account_kubeconfig("drainable", "drainable-monitor")
}

struct Prometheus {
    address: SocketAddr,
    _process: Daemon,
}

impl Prometheus {
    fn scraping(directory: &Path, targets: [(&str, SocketAddr); 2]) -> Self {
        let jobs = targets.map(
            |(job, target)| json!({"job_name": job, "static_configs": [{"targets": [target]}]}),
        );
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs});
        std::fs::write(directory.join("prometheus.yml"), config.to_string()).unwrap();
        let address = free_addresses::<1>()[0];
        let mut command = Command::new("prometheus");
        command.arg(format!("--web.listen-address={address}")).current_dir(directory);
        let process = Daemon::start(&mut command, &directory.join("prometheus.log"));
        Self { address, _process: process }
    }

    #[track_caller]
    fn comes_to_have(&self, query: &str) {
        let encoded =
            percent_encoding::utf8_percent_encode(query, percent_encoding::NON_ALPHANUMERIC);
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            &format!("http://{}/api/v1/query?query={encoded}", self.address),
        ]);
        wait_until(query, || run(&mut curl, "").stdout.contains("\"value\""));
    }
}

#[test]
#[ignore = "needs a control plane and Prometheus: use tests/run"]
fn prometheus_hears_of_a_blocker_and_never_takes_a_failure_for_a_clean_cluster() {
    let plane = ControlPlane::with_nodes(2);
    let kubeconfig = grant_as_in_chart(&plane, "monitor.enabled=true");
    let monitor =
        Monitor::start(&plane, &format!("--interval=500ms --kubeconfig={}", kubeconfig.display()));
    let server = Server::start(plane.path(), &[]);
    let prometheus =
        Prometheus::scraping(plane.path(), [("serve", server.admin), ("monitor", monitor.admin)]);
    prometheus.comes_to_have(
        "sum(up) == 2 and on () drainable_certificate_expiry_timestamp_seconds > time()",
    );
    prometheus.comes_to_have("sum(drainable_forecast_node_verdict{verdict='clean'}) == 2");

    plane.apply("default", &deployment("web", 1, json!({}))).succeeds();
    plane.apply("default", &budget("keep", "web", json!({"minAvailable": 1}))).succeeds();
    let blocker = "drainable_forecast_blocker{namespace='default', workload='Deployment/web', budget='keep', code='budget-too-tight'} == 1";
    prometheus.comes_to_have(blocker);
    let page = monitor.page("localhost:8081");
    assert!(page.contains("No: 1 of 2 nodes") && !page.contains("could not be listed"), "{page}");
    assert!(monitor.page("example.com").starts_with("HTTP/1.0 403"));
    assert_eq!([monitor.status("/readyz"), monitor.status("/")], [200, 404]);

    plane.kubectl("delete clusterrolebinding drainable-monitor").succeeds();
    prometheus.comes_to_have("drainable_forecast_failing == 1 unless on () drainable_forecast_node_verdict{verdict='clean'}");
    prometheus
        .comes_to_have("count(drainable_forecast_node_verdict{verdict=~'unknown|blocked'}) == 2");
    assert!(monitor.page("127.0.0.1").contains("the last forecast failed: missing permission"));
    assert_eq!([monitor.status("/readyz"), monitor.status("/healthz")], [503, 200]);
    plane.run("drainable", "monitor --report-listen=0.0.0.0:0", "").could_not_run("loopback");
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn its_account_can_send_only_dry_runs() {
    let plane = ControlPlane::with_nodes(1);
    let monitor = Api::new(&grant_as_in_chart(&plane, "monitor.enabled=true")).unwrap();
    plane.apply("default", &deployment("web", 1, json!({}))).succeeds();
    let before = plane.wait_for_ready_pods("default", 1);
    let new = pod("new", json!({}));
    let pods = collection("default", &new);
    let is_held = |answer: Result<Value, (u16, String)>| {
        answer.is_err_and(|(_, message)| message.contains("only dry runs"))
    };
    // Until the policy is in force, the API server refuses this eviction for its precondition.
    let doomed = json!({"metadata": {"name": name(&before[0])}, "deleteOptions": {"preconditions": {"uid": "other"}}});
    let eviction = format!("{}/eviction", pod_path(&before[0]));
    wait_until("the policy", || is_held(monitor.call("POST", &eviction, &doomed)));

    assert!(is_held(monitor.call("POST", &pods, &new)) && is_held(monitor.evict(&before[0], "")));
    monitor.call("POST", &format!("{pods}?dryRun=All"), &new).unwrap();
    monitor.evict(&before[0], "?dryRun=All").unwrap();
    assert_eq!(plane.api.pods("default"), before);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn memory_is_flat_over_200_rounds() {
    let plane = ControlPlane::with_nodes(3);
    plane.apply("default", &deployment("web", 30, json!({}))).succeeds();
    plane.wait_for_ready_pods("default", 30);
    let mut monitor = Monitor::start(&plane, "--interval=1ms");
    let resident_after = |rounds: usize| {
        (0..rounds).step_by(10).for_each(|so_far| {
            wait_until("ten more rounds", || {
                logged(&monitor.process, "forecast").len() >= so_far + 10
            })
        });
        monitor.process.memory("VmRSS")
    };
    let [early, late] = [30, 200].map(resident_after);
    println!("resident after 30 and 200 rounds: {early}, {late}");
    // Leaking each round's objects would add about 20 MB.
    assert!(late < early + 4_000_000, "{early} then {late}");
    monitor.process.signal("TERM");
    assert_eq!(monitor.process.wait(), 0);
}

#[test]
#[ignore = "needs helm and promtool: use tests/run"]
fn every_alert_fires_when_it_should_and_not_otherwise() {
    let rendered = objects(
        &template("monitor.enabled=true,handOver.enabled=true,monitoring.alertRules=true")
            .succeeds()
            .stdout,
    );
    let rules = &rendered.iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"];
    // The alert, its series, two hours of values that fire it, and two hours that do not.
    let cases = [
        ("DrainableDown", "up{job='drainable'}", "1x100 0x20", "1x120"),
        (
            "DrainableCertificateExpiring",
            "drainable_certificate_expiry_timestamp_seconds{job='drainable'}",
            "500000x120",
            "700000x120",
        ),
        (
            "DrainableReloadFailing",
            "drainable_reload_failing{job='drainable'}",
            "1x120",
            "0x115 1x5",
        ),
        (
            "DrainableCacheNotCurrent",
            "drainable_cache_state{job='drainable', state='stale'}",
            "1x120",
            "0x120",
        ),
        (
            "DrainableDrainBlocked",
            "drainable_standing_findings{job='drainable', rule='pdb-too-tight'}",
            "1x120",
            "0x90 1x30",
        ),
        (
            "DrainableEvictionHeld",
            "drainable_hand_over_longest_hold_seconds{job='drainable-hand-over'}",
            "0x110 0+60x10",
            "0x116 0+60x4",
        ),
        (
            "DrainableHandOversFailing",
            "drainable_hand_over_failing{job='drainable-hand-over'}",
            "0x100 1x20",
            "0x117 1x3",
        ),
        (
            "DrainableNodeBlocked",
            "drainable_forecast_node_verdict{job='drainable-monitor', verdict='blocked'}",
            "1x120",
            "_x90 1x30",
        ),
        (
            "DrainableNodeUnknown",
            "drainable_forecast_node_verdict{job='drainable-monitor', verdict='unknown'}",
            "1x120",
            "_x90 1x30",
        ),
        (
            "DrainableForecastStale",
            "drainable_forecast_last_success_timestamp_seconds{job='drainable-monitor'}",
            "0+60x80 4800x40",
            "0+60x110 6600x10",
        ),
        (
            "DrainableForecastStale",
            "drainable_forecast_last_success_timestamp_seconds{job='drainable-monitor'}",
            "0+60x60 stale",
            "0+60x120",
        ),
    ];
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(cases.iter().any(|case| rule["alert"] == case.0), "{rule} has no test");
    }
    let tests = cases.iter().flat_map(|(alert, series, firing, quiet)| {
        [(firing, 1), (quiet, 0)].map(|(values, alerts)| {
            let expr = format!("count(ALERTS{{alertname='{alert}', alertstate='firing'}}) or vector(0)");
            let expectation = json!({"expr": expr, "eval_time": "2h", "exp_samples": [{"labels": "{}", "value": alerts}]});
            json!({"interval": "1m", "input_series": [{"series": series, "values": values}], "promql_expr_test": [expectation]})
        })
    });
    let directory = TempDir::new().unwrap();
    let suite = json!({"rule_files": ["rules.json"], "tests": Value::from_iter(tests)});
    for (name, content) in [("rules.json", rules), ("tests.json", &suite)] {
        std::fs::write(directory.path().join(name), content.to_string()).unwrap();
    }
    run(Command::new("promtool").args(["test", "rules", "tests.json"]).current_dir(&directory), "")
        .succeeds();
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn without_a_rehearsal_the_monitor_only_lists_and_changes_nothing_of_the_webhook() {
    let [without, with] = ["false", "true"].map(|enabled| {
        let values =
            format!("monitor.enabled={enabled},monitor.args[0]=--no-rehearse,nodeSelector.a=b");
        template(&values).succeeds().stdout
    });
    let (without, all) = (objects(&without), objects(&with));
    let added: Vec<&Value> = all.iter().filter(|object| !without.contains(object)).collect();
    assert_eq!((added.len(), all.len() - without.len()), (5, 5));
    let mut rules = added.iter().filter_map(|object| object["rules"].as_array()).flatten();
    assert!(
        rules.all(|rule| rule["verbs"] == json!(["list"]) && !rule.to_string().contains("secrets"))
    );
    let mut check = crate::support::process::drainable(["check", "-", "--fail-on=note"]);
    run(&mut check, with).succeeds();
}
