//! What clients see while every node is rebooted.

use serde_json::json;

use crate::support::objects::{merged, pod, tolerating_cordon};
use crate::support::process::Daemon;
use crate::support::real_cluster::RealCluster;
use crate::support::traffic::{Nginx, Options};
use crate::support::{project_file, wait_until};

fn deploy_apps(cluster: &RealCluster) -> [Nginx<'_>; 2] {
    [("sole", 1), ("pair", 2)].map(|(name, replicas)| {
        let options =
            Options { replicas, node: Some("node-1"), start_seconds: 8, ..Options::default() };
        Nginx::deploy(cluster, name, &options)
    })
}

/// Its last word is the node.
fn reboot_command(cluster: &RealCluster) -> String {
    format!("{} reboot {}", project_file("tests/real-cluster").display(), cluster.path().display())
}

#[test]
#[ignore = "a measurement: SCENARIOS=1 tests/run --nocapture real_nodes::roll"]
fn compare_with_a_loop_of_kubectl() {
    let cluster = RealCluster::with_nodes(3);
    let apps = deploy_apps(&cluster);
    let loads = apps.each_ref().map(Nginx::start_load);
    for node in ["node-1", "node-2", "node-3"] {
        let boot = || cluster.get(&format!("node {node}"))["status"]["nodeInfo"]["bootID"].take();
        let before = boot();
        cluster.kubectl(&format!("drain {node} --timeout=3m")).succeeds();
        cluster.run("env", &format!("{} {node}", reboot_command(&cluster))).succeeds();
        wait_until("the node to return", || boot() != before);
        cluster.kubectl(&format!("wait node/{node} --for=condition=Ready --timeout=2m")).succeeds();
        cluster.kubectl(&format!("uncordon {node}")).succeeds();
        apps.iter().for_each(Nginx::wait_until_ready);
    }
    let [sole, pair] = loads.map(|load| load.stop());
    println!("with a loop of kubectl:\nsole: {sole}\npair: {pair}");
    assert!(sole.failed > 0);
}

#[test]
#[ignore = "needs real nodes: use tests/run"]
fn one_command_reboots_every_node_and_no_request_fails() {
    let cluster = RealCluster::with_nodes(3);
    cluster.install_chart(&["policy.shutdownDelaySeconds=5"]);
    // The webhook fails open, so a review that it does not answer shows as a pod that is admitted.
    let operator = json!({"metadata": {"labels": {"drainable.io/cluster-operator": "true"}}});
    let operator = merged(pod("operator", tolerating_cordon()), operator);
    let is_reviewed =
        || cluster.dry_run("default", &operator).stderr.contains("operator-tolerates-cordon");
    wait_until("the API server to reach the webhook", is_reviewed);
    let apps = deploy_apps(&cluster);
    let boots = || cluster.kubectl("get nodes -o jsonpath={..bootID}").succeeds().stdout;
    let (before, loads) = (boots(), apps.each_ref().map(Nginx::start_load));

    let reboot = reboot_command(&cluster);
    let args = format!(
        "roll node-1 node-2 node-3 --yes --until rebooted --step-timeout=2m --timeout=3m -- {reboot} {{node}}"
    );
    let mut roll =
        Daemon::start(&mut cluster.command("drainable", &args), &cluster.path().join("roll.log"));
    let reviews = Vec::from_iter(std::iter::from_fn(|| roll.status().is_none().then(is_reviewed)));
    let requests = loads.map(|load| load.stop());

    let missed = reviews.iter().filter(|&&was_reviewed| !was_reviewed).count();
    println!(
        "{}sole: {}\npair: {}\n{missed} of {} reviews failed",
        roll.log(),
        requests[0],
        requests[1],
        reviews.len()
    );
    assert_eq!((roll.wait(), requests.map(|it| it.failed), missed), (0, [0, 0], 0));
    assert!(boots().split(' ').all(|boot| !before.contains(boot)));
}
