//! What clients see of a plain `kubectl drain`, for apps with no budget and no hook.

use serde_json::json;

use crate::support::objects::pod;
use crate::support::real_cluster::RealCluster;
use crate::support::traffic::{Nginx, Options, Requests};
use crate::support::{PATIENCE, wait_until};

const APPS: [(&str, usize); 2] = [("sole", 1), ("pair", 2)];

/// Drains `node-1`, on which every app has all its pods.
fn drain_under_load(cluster: &RealCluster, case: &str) -> Vec<Requests> {
    let apps = APPS.map(|(name, replicas)| {
        let options =
            Options { replicas, node: Some("node-1"), start_seconds: 8, ..Options::default() };
        Nginx::deploy(cluster, &format!("{name}-{case}"), &options)
    });
    assert_eq!(apps.iter().flat_map(Nginx::nodes).collect::<Vec<_>>(), ["node-1"; 3]);
    let forecast = cluster.run("drainable", "forecast node-1 -o json").json();

    let loads = apps.each_ref().map(Nginx::start_load);
    cluster.kubectl(&format!("drain node-1 --timeout={PATIENCE:?}")).succeeds();
    apps.iter().for_each(Nginx::wait_until_ready);
    let requests = Vec::from(loads.map(|load| load.stop()));

    for ((name, _), requests) in APPS.iter().zip(&requests) {
        println!("{name}, {case} drainable: {requests}");
        cluster.kubectl(&format!("delete deployment {name}-{case}")).succeeds();
    }
    let has_failures = requests.iter().any(|requests| requests.failed > 0);
    assert_eq!(forecast["nodes"][0]["verdict"], if has_failures { "disruptive" } else { "clean" });
    cluster.kubectl("uncordon node-1").succeeds();
    requests
}

#[test]
#[ignore = "needs real nodes: use tests/run"]
fn with_the_chart_kubectl_loses_no_request_even_as_the_webhooks_move() {
    let cluster = RealCluster::with_nodes(2);
    assert!(drain_under_load(&cluster, "without").iter().all(|requests| requests.failed > 0));

    cluster.install_chart(&["handOver.enabled=true", "policy.shutdownDelaySeconds=5"]);
    cluster.wait_for_rollout("drainable", "drainable-hand-over");
    cluster.kubectl("annotate namespace default drainable.io/hand-over=true").succeeds();
    let container = json!({"name": "app", "image": "app", "ports": [{"containerPort": 80}]});
    let probe = pod("probe", json!({"containers": [container]})).to_string();
    wait_until("the API server to reach the webhook", || {
        let create = &mut cluster.command("kubectl", "create --dry-run=server -o json -f -");
        crate::support::process::run(create, &probe).stdout.contains("preStop")
    });
    let own_pods = cluster.get("pods -n drainable -l app.kubernetes.io/name=drainable-hand-over");
    assert!(own_pods.to_string().contains(r#""nodeName":"node-1""#));
    assert!(drain_under_load(&cluster, "with").iter().all(|requests| requests.failed == 0));
}
