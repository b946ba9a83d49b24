//! The Pod Security Standard that a pod meets, by the checks that ordinary pods fail.

use compact_str::CompactString;
use serde::Deserialize;
use strum::{Display, EnumString};

/// The label with which a Namespace demands a level.
pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum SecurityLevel {
    Privileged,
    Baseline,
    Restricted,
}

/// Of a pod or of a container.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SecurityContext {
    privileged: bool,
    allow_privilege_escalation: Option<bool>,
    run_as_non_root: Option<bool>,
    run_as_user: Option<i64>,
    capabilities: Capabilities,
    seccomp_profile: Option<SeccompProfile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    add: Vec<CompactString>,
    drop: Vec<CompactString>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SeccompProfile {
    r#type: CompactString,
}

impl SecurityContext {
    /// For a container's, which wins over its pod's.
    pub fn level_within(&self, pod: &Self) -> SecurityLevel {
        let adds_only =
            |allowed: &[&str]| self.capabilities.add.iter().all(|it| allowed.contains(&&**it));
        let seccomp = self.seccomp_profile.as_ref().or(pod.seccomp_profile.as_ref());
        let is_restricted = self.allow_privilege_escalation == Some(false)
            && self.run_as_non_root.or(pod.run_as_non_root) == Some(true)
            && self.run_as_user.or(pod.run_as_user) != Some(0)
            && self.capabilities.drop.iter().any(|it| it == "ALL")
            && adds_only(&["NET_BIND_SERVICE"])
            && seccomp.is_some();
        if self.privileged
            || !adds_only(&BASELINE_CAPABILITIES)
            || seccomp.is_some_and(|profile| profile.r#type == "Unconfined")
        {
            SecurityLevel::Privileged
        } else if is_restricted {
            SecurityLevel::Restricted
        } else {
            SecurityLevel::Baseline
        }
    }
}
