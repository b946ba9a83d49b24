//! Containers. They are decoded only to be summed up in a `PodSpec`.

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Resources;
use super::security::SecurityContext;

/// The names of images that keep data, which a second replica would not share.
const DATA_STORES: [&str; 18] = [
    "cassandra",
    "clickhouse-server",
    "couchdb",
    "elasticsearch",
    "etcd",
    "influxdb",
    "kafka",
    "mariadb",
    "minio",
    "mongo",
    "mongodb",
    "mysql",
    "postgres",
    "postgresql",
    "rabbitmq",
    "redis",
    "valkey",
    "zookeeper",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: CompactString,
    image: CompactString,
    pub security_context: SecurityContext,
    pub resources: Requirements,
    pub ports: Vec<HostPort>,
    pub volume_mounts: Vec<Mount>,
    restart_policy: CompactString,
    readiness_probe: Option<IgnoredAny>,
    startup_probe: Option<IgnoredAny>,
    lifecycle: Lifecycle,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Mount {
    pub name: CompactString,
    pub read_only: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HostPort {
    /// 0 where the port is not published on the node.
    #[serde(rename = "hostPort")]
    pub port: i32,
    #[serde(rename = "hostIP")]
    address: String,
    protocol: Protocol,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Protocol {
    Udp,
    Sctp,
    #[default]
    #[serde(other)]
    Tcp,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let is_wildcard = |port: &Self| matches!(port.address.as_str(), "" | "0.0.0.0");
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address == other.address || is_wildcard(self) || is_wildcard(other))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    sleep: Option<Sleep>,
    exec: Exec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exec {
    command: Vec<String>,
}

impl Requirements {
    /// The API server defaults a missing request to the limit.
    pub fn effective_requests(&self) -> Resources {
        self.limits.overlaid_with(&self.requests)
    }
}

impl Container {
    /// Meaningful for an init container: it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub fn is_data_store(&self) -> bool {
        let without_digest = self.image.split('@').next().unwrap_or_default();
        let tagged = without_digest.rsplit('/').next().unwrap_or_default();
        DATA_STORES.contains(&tagged.split(':').next().unwrap_or_default())
    }

    pub fn delays_readiness(&self) -> bool {
        self.readiness_probe.is_some() || self.startup_probe.is_some()
    }

    pub fn has_pre_stop_hook(&self) -> bool {
        self.lifecycle.pre_stop.is_some()
    }

    pub fn serves_traffic(&self) -> bool {
        !self.ports.is_empty() || self.readiness_probe.is_some()
    }

    /// The seconds of a preStop hook that only sleeps. One that does more may be the shutdown itself.
    pub fn pre_stop_sleep(&self) -> Option<i64> {
        let hook = self.lifecycle.pre_stop.as_ref()?;
        if let Some(sleep) = &hook.sleep {
            return Some(sleep.seconds);
        }
        let words: Vec<&str> = match hook.exec.command.as_slice() {
            [shell, flag, script] if shell.ends_with("sh") && flag.ends_with('c') => {
                script.trim().trim_end_matches(';').split_whitespace().collect()
            }
            command => command.iter().map(String::as_str).collect(),
        };
        let [program, duration] = words[..] else { return None };
        if program.rsplit('/').next() != Some("sleep") {
            return None;
        }
        let (number, unit) = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)]
            .into_iter()
            .find_map(|(suffix, unit)| Some((duration.strip_suffix(suffix)?, unit)))?;
        Some((number.parse::<f64>().ok()? * unit) as i64)
    }
}
