//! The chart's own pods, with their probes, service account and security context.

use serde_json::json;

use crate::support::objects::{merged, pod, tolerating_cordon};
use crate::support::real_cluster::RealCluster;
use crate::support::wait_for;

/// The webhook fails open, so the pod is admitted until the API server reaches a replica.
fn wait_for_denial(cluster: &RealCluster) {
    let as_operator = json!({"metadata": {"labels": {"drainable.io/cluster-operator": "true"}}});
    let operator = merged(pod("operator", tolerating_cordon()), as_operator);
    let refusal = wait_for("a denial", || {
        Some(cluster.dry_run("default", &operator)).filter(|outcome| outcome.status != 0)
    });
    refusal.is_rejected("operator-tolerates-cordon", &["spec.tolerations[0]"]);
}

#[test]
#[ignore = "needs real nodes: use tests/run"]
fn the_installed_pods_deny_before_and_after_a_reboot() {
    let cluster = RealCluster::with_nodes(1);
    cluster.install_chart(&[]);
    wait_for_denial(&cluster);
    cluster.dry_run("default", &pod("ordinary", json!({}))).passes_silently();

    cluster.reboot("node-1");
    wait_for_denial(&cluster);
}
