//! What a roll is asked to do, beyond its drains.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::text::shell_word;

pub struct RollRequest {
    /// The program and its arguments. Empty where the work is done by hand.
    pub command: Vec<String>,
    pub until: Until,
    /// For a shell.
    pub gate: Option<String>,
    /// For each of the command, the node's return and the gate.
    pub step_timeout: Duration,
    pub deadline: Option<SystemTime>,
    /// Whether to go on with a roll that had another command.
    pub resumes_any: bool,
    pub unfinished: Option<Unfinished>,
    /// Who runs it, for a second roll to name.
    pub holder: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Until {
    Ready,
    Rebooted,
    /// Without its `v`.
    Kubelet(String),
    Replaced,
}

/// What to do about a command whose end no run has seen.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Unfinished {
    /// Run it again
    Repeat,
    /// Take it to have succeeded
    Trust,
}

impl RollRequest {
    pub const PLACEHOLDER: &str = "{node}";

    pub(super) fn command_for(&self, node: &str) -> Vec<String> {
        self.command.iter().map(|word| word.replace(Self::PLACEHOLDER, node)).collect()
    }

    pub(super) fn gate_for(&self, node: &str) -> Option<Vec<String>> {
        let script = self.gate.as_ref()?.replace(Self::PLACEHOLDER, &shell_word(node));
        Some(vec!["/bin/sh".to_owned(), "-c".to_owned(), script])
    }

    /// Tells one roll's work from another's. The command itself may hold a secret.
    pub(super) fn fingerprint(&self) -> String {
        let work = format!("{}\0{}", self.until, self.command.join("\0"));
        BASE64_STANDARD.encode(&digest(&SHA256, work.as_bytes()).as_ref()[..6])
    }
}

impl Until {
    /// `v1.34.3-eks-1` is the version `1.34.3`, and also `1.34`.
    pub(super) fn is_met_by_kubelet(&self, reported: &str) -> bool {
        let Self::Kubelet(wanted) = self else { return false };
        let rest = reported.trim_start_matches('v').strip_prefix(wanted.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '+']))
    }
}

impl FromStr for Until {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix("kubelet=").map(|it| it.trim_start_matches('v'))) {
            ("ready", _) => Ok(Self::Ready),
            ("rebooted", _) => Ok(Self::Rebooted),
            ("replaced", _) => Ok(Self::Replaced),
            (_, Some(version))
                if version.starts_with(|c: char| c.is_ascii_digit()) && version.contains('.') =>
            {
                Ok(Self::Kubelet(version.to_owned()))
            }
            _ => Err("expected ready, rebooted, replaced, or a version as in kubelet=v1.34.3"),
        }
    }
}

/// It ends the sentence "it has yet to".
impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ready => write!(f, "be ready"),
            Self::Rebooted => write!(f, "reboot"),
            Self::Kubelet(version) => write!(f, "run kubelet v{version}"),
            Self::Replaced => write!(f, "be replaced"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_matches_whole_numbers_only() {
        for (wanted, reported, is_met) in [
            ("v1.34.3", "v1.34.3", true),
            ("1.34", "v1.34.3-eks-1", true),
            ("1.34.3", "v1.34.3+k3s1", true),
            ("1.3", "v1.34.3", false),
            ("1.34.3", "v1.34.30", false),
        ] {
            let until: Until = format!("kubelet={wanted}").parse().unwrap();
            assert_eq!(until.is_met_by_kubelet(reported), is_met, "{wanted} {reported}");
        }
        assert!(["kubelet=", "kubelet=1", "reboot"].iter().all(|it| it.parse::<Until>().is_err()));
    }
}
