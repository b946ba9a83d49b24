//! Whether a node's kubelet is still alive. A node that is rebooting reads as ready for up to a minute.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::core::Request;
use serde_json::value::RawValue;

use crate::live::{ApiError, Call};
use crate::maintenance::api::{Cluster, unless_unreadable};

/// A kubelet renews its Lease every 10 s. The first renewal can come before a shutdown has got to it.
const RENEWALS: usize = 2;

/// The times of the renewals that have been seen.
#[derive(Default)]
pub struct Pulse(BTreeSet<String>);

impl Pulse {
    /// Whether the kubelet has gone on renewing its Lease since the first call. Without one to read, a
    /// node is as ready as it says.
    pub async fn has_lasted(&mut self, cluster: &Cluster, node: &str) -> Result<bool, ApiError> {
        let leases = Request::new("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases");
        let query = (leases, ListParams::default().fields(&format!("metadata.name={node}")));
        let renewal = |raw: &RawValue| {
            Some(serde_json::from_str::<Lease>(raw.get()).ok()?.spec?.renew_time?.0.to_string())
        };
        let (call, mut renewed) = (Call::new("list", "leases.coordination.k8s.io"), None);
        unless_unreadable(call.list(&cluster.client, query, renewal, |time| renewed = time).await)?;
        let Some(time) = renewed else { return Ok(true) };
        self.0.insert(time);
        Ok(self.0.len() > RENEWALS)
    }
}
