//! The patch that keeps a pod serving until its endpoint has been removed.

use compact_str::CompactString;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::model::{Annotations, Kind, Meta};

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The fields of a pod's spec that decide how it stops.
pub struct ShutdownFields<'a> {
    pub containers: &'a [StoppedContainer],
    pub init_containers: &'a [StoppedContainer],
    pub restart_policy: &'a str,
    pub grace_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoppedContainer {
    ports: Vec<IgnoredAny>,
    readiness_probe: Option<IgnoredAny>,
    restart_policy: CompactString,
    lifecycle: Option<SleepLifecycle>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SleepLifecycle {
    pre_stop: Option<SleepHook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SleepHook {
    sleep: SleepSeconds,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SleepSeconds {
    seconds: i64,
}

impl StoppedContainer {
    fn hook(&self) -> Option<&SleepHook> {
        self.lifecycle.as_ref()?.pre_stop.as_ref()
    }
}

impl ShutdownFields<'_> {
    fn running(&self) -> impl Iterator<Item = &StoppedContainer> {
        let sidecars = self.init_containers.iter().filter(|init| init.restart_policy == "Always");
        self.containers.iter().chain(sidecars)
    }

    /// The delay that an earlier call has added. A later webhook may have added a container since.
    fn added_delay(&self, meta: &Meta) -> Option<i64> {
        let seconds = meta.annotations.get(Annotations::ADDED_SHUTDOWN_DELAY)?.parse().ok()?;
        let mut hooks = self.containers.iter().filter_map(StoppedContainer::hook);
        (seconds > 0 && hooks.any(|hook| hook.sleep.seconds == seconds)).then_some(seconds)
    }

    fn needs_delay(&self, meta: &Meta) -> bool {
        let runs_until_stopped = matches!(self.restart_policy, "" | "Always")
            && meta.controller_kind() != Some(Kind::JOB);
        runs_until_stopped
            && !meta.annotations.opt_out_of_shutdown_delay()
            && self.running().any(|it| !it.ports.is_empty() || it.readiness_probe.is_some())
            && self.running().all(|container| container.hook().is_none())
    }
}

/// Every container gets the sleep, so that a proxy does not stop before its app. A native sidecar needs
/// none, since the kubelet stops it after the others.
pub fn shutdown_delay_patch(
    meta: &Meta,
    spec: &ShutdownFields,
    wanted: u16,
) -> Vec<PatchOperation> {
    let add = |path: &[&str], value: Value| {
        let path = PointerBuf::from_tokens(path.iter().copied());
        PatchOperation::Add(AddOperation { path, value })
    };
    let mut operations = Vec::new();
    let seconds = match spec.added_delay(meta) {
        _ if wanted == 0 => return operations,
        Some(seconds) => seconds,
        None if spec.needs_delay(meta) => {
            let grace = spec.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS).max(0);
            let longer = grace.saturating_add(wanted.into());
            operations.push(add(&["spec", "terminationGracePeriodSeconds"], longer.into()));
            let (key, value) = (Annotations::ADDED_SHUTDOWN_DELAY, wanted.to_string());
            operations.push(match meta.annotations.keys().next() {
                Some(_) => add(&["metadata", "annotations", key], value.into()),
                None => add(&["metadata", "annotations"], json!({key: value})),
            });
            wanted.into()
        }
        None => return operations,
    };
    let hook = json!({"sleep": {"seconds": seconds}});
    for (index, container) in spec.containers.iter().enumerate() {
        let index = index.to_string();
        operations.extend(match &container.lifecycle {
            None => {
                Some(add(&["spec", "containers", &index, "lifecycle"], json!({"preStop": hook})))
            }
            Some(SleepLifecycle { pre_stop: None }) => {
                Some(add(&["spec", "containers", &index, "lifecycle", "preStop"], hook.clone()))
            }
            Some(_) => None,
        });
    }
    operations
}
