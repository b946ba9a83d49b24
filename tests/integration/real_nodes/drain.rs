//! What a Service's clients see of a drain.

use crate::support::PATIENCE;
use crate::support::real_cluster::RealCluster;
use crate::support::traffic::{Nginx, Options, Requests};

/// kube-proxy falls back on a terminating pod while no other is ready. So an eviction causes an
/// outage only if the replacement takes longer to start than the `preStop` sleep lasts.
const SOLE_REPLICA: Options =
    Options { replicas: 1, node: Some("node-1"), pre_stop_seconds: 5, start_seconds: 8 };

/// The replacement's start alone takes 8 seconds, at 50 requests a second.
const FEWEST_REQUESTS: usize = 400;

/// Starts a sole replica on `node-1`, and has `program` drain that node.
fn drain_under_load(cluster: &RealCluster, program: &str, flags: &str) -> Requests {
    let nginx = Nginx::deploy(cluster, &format!("moved-by-{program}"), &SOLE_REPLICA);
    assert_eq!(nginx.nodes(), ["node-1"]);

    let load = nginx.start_load();
    cluster.run(program, &format!("drain node-1 --timeout={PATIENCE:?}{flags}")).succeeds();
    nginx.wait_until_ready();
    let requests = load.stop();

    println!("{program} drain: {requests}");
    assert_eq!(nginx.nodes(), ["node-2"]);
    assert!(requests.total >= FEWEST_REQUESTS, "{requests}");
    requests
}

#[test]
#[ignore = "needs real nodes: use tests/run"]
fn a_sole_replica_loses_no_request_where_kubectl_loses_some() {
    let cluster = RealCluster::with_nodes(2);
    assert_eq!(drain_under_load(&cluster, "drainable", " --yes").failed, 0);

    cluster.kubectl("uncordon node-1").succeeds();
    assert_ne!(drain_under_load(&cluster, "kubectl", "").failed, 0);
}
