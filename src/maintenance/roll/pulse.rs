//! Whether a node's kubelet is still alive. A node that is rebooting reads as ready for up to a minute.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::core::Request;
use serde_json::value::RawValue;

use crate::live::{ApiError, Call};
use crate::maintenance::api::Cluster;
use std::time::Duration;
use tokio::time::Instant;

/// A kubelet renews its Lease every 10 s. The first renewal can come before a shutdown has got to it.
const RENEWALS: usize = 2;

/// Kubernetes takes up to this long to mark a silent node.
const TIME_TO_NOTICE: Duration = Duration::from_secs(70);

pub struct Pulse {
    started: Instant,
    /// The times of the renewals that have been seen.
    renewals: BTreeSet<String>,
}

impl Pulse {
    pub fn start() -> Self {
        Self { started: Instant::now(), renewals: BTreeSet::new() }
    }

    /// Whether the kubelet has gone on renewing its Lease since the start. A node without one is as ready
    /// as it says.
    pub async fn has_lasted(&mut self, cluster: &Cluster, node: &str) -> Result<bool, ApiError> {
        let leases = Request::new("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases");
        let query = (leases, ListParams::default().fields(&format!("metadata.name={node}")));
        let renewal = |raw: &RawValue| {
            Some(serde_json::from_str::<Lease>(raw.get()).ok()?.spec?.renew_time?.0.to_string())
        };
        let (call, mut renewed) = (Call::new("list", "leases.coordination.k8s.io"), None);
        match call.list(&cluster.client, query, renewal, |time| renewed = time).await {
            Err(error) if error.is_forbidden() => {
                return Ok(self.started.elapsed() > TIME_TO_NOTICE);
            }
            listed => listed?,
        };
        let Some(time) = renewed else { return Ok(true) };
        self.renewals.insert(time);
        Ok(self.renewals.len() > RENEWALS)
    }
}
