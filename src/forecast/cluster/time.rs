//! How long a pod takes to start and to stop.

use std::ops::Add;

use crate::forecast::question::Question;
use crate::model::Workload;

/// For a workload whose pods do not show how long they took.
pub const ASSUMED_START: Time = Time { expected: 30, longest: 60 };
/// Timestamps are in whole seconds, and controllers take a moment.
const SLACK_SECONDS: u64 = 3;

/// In seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Time {
    pub expected: u64,
    pub longest: u64,
}

impl Time {
    pub fn exactly(seconds: u64) -> Self {
        Self { expected: seconds, longest: seconds }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            expected: self.expected.max(other.expected),
            longest: self.longest.max(other.longest),
        }
    }

    /// The median and the slowest of the times that these pods took.
    pub(super) fn to_start<'a>(pods: impl Iterator<Item = &'a Workload>) -> Option<Self> {
        let mut seconds: Vec<u64> =
            pods.filter_map(|pod| pod.start_seconds.map(u64::from)).collect();
        seconds.sort_unstable();
        let longest = seconds.last()? + SLACK_SECONDS;
        Some(Self { expected: seconds[(seconds.len() - 1) / 2], longest })
    }

    /// A container is expected to end a second after its preStop sleep, and may use all its grace.
    pub fn to_stop(pod: &Workload, question: &Question) -> Self {
        let sleep = pod
            .spec
            .longest_pre_stop_sleep
            .as_ref()
            .map_or(0, |sleep| sleep.seconds.unsigned_abs());
        let grace =
            question.flags.grace_seconds.unwrap_or_else(|| question.drainer.grace_seconds(pod));
        Self { expected: sleep.saturating_add(1).min(grace), longest: grace + SLACK_SECONDS }
    }

    pub fn at_next_retry(self, every: u64) -> Self {
        Self {
            expected: (self.expected + 1).next_multiple_of(every),
            longest: self.longest + every,
        }
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { expected: self.expected + other.expected, longest: self.longest + other.longest }
    }
}
