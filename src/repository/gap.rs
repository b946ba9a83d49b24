//! What could not be rendered or read.

use std::io;

use super::setting::Setting;
use crate::manifest::InputError;
use crate::model::ObjectName;

pub const REMOTE: &str = "it is remote, and only --allow-remote fetches it";

pub struct Gap {
    /// What it is, such as `HelmRelease` or `Chart`.
    pub kind: String,
    pub object: Option<ObjectName>,
    /// "HelmRelease shop/web" or "chart charts/web".
    pub subject: String,
    /// Gaps with the same reason are shown together, so it names no more than it must.
    pub reason: String,
    pub severity: Severity,
    pub at: Setting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// The rest of its set was judged.
    Part,
    /// A whole set is out of reach, through no fault of its own.
    Set,
    /// A set does not render. That fails the run, unless the baseline accepts it.
    Broken,
    /// The run lacked a program, time or room. No baseline can accept that.
    Unfinished,
}

/// Why a chart or a directory gave no output.
#[derive(Clone)]
pub struct Failure {
    pub reason: String,
    pub severity: Severity,
}

impl Gap {
    /// A part that is no object. `kind` is in the form `RemoteResource`.
    pub fn of_part(kind: &str, name: &str, reason: &str, at: Setting) -> Self {
        Self {
            kind: kind.to_owned(),
            object: None,
            subject: format!("{} {name}", in_words(kind)),
            reason: reason.to_owned(),
            severity: Severity::Part,
            at,
        }
    }
}

/// "remote resource" for `RemoteResource`.
pub fn in_words(kind: &str) -> String {
    let spaced = kind.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    spaced.collect::<String>().trim_start().to_lowercase()
}

impl Failure {
    pub fn out_of_reach(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), severity: Severity::Set }
    }

    pub fn broken(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), severity: Severity::Broken }
    }

    pub fn unfinished(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), severity: Severity::Unfinished }
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::broken(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::unfinished(format!("rendering could not be done here: {error}"))
    }
}
