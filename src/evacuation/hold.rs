//! For how long someone else's eviction may be held.

use std::time::Duration;

use crate::model::{SCALE_DOWN_TAINT, Taint};

pub const DEFAULT_HOLD_LIMIT: Duration = Duration::from_secs(600);
/// The name of the hand-over webhook in its configuration, by which a forecast knows it.
pub const HOLDING_WEBHOOK: &str = "hand-over.drainable.io";

/// A drainer that gives up early, known by a part of its user name or by its taint.
struct Impatient {
    user: &'static str,
    taint: Option<&'static str>,
    /// Leaves time for a last retry, and a quarter more for a sibling that is starting.
    seconds: u64,
}

const IMPATIENT: [Impatient; 3] = [
    // It asks every 10 s, for 2 minutes.
    Impatient { user: "cluster-autoscaler", taint: Some(SCALE_DOWN_TAINT), seconds: 80 },
    // A spot machine ends 2 minutes after its notice, and the pod has yet to shut down.
    Impatient {
        user: "aws-node-termination-handler",
        taint: Some("aws-node-termination-handler/spot-itn"),
        seconds: 60,
    },
    // The upgrade fails after 15 minutes.
    Impatient { user: "eks:node-manager", taint: None, seconds: 11 * 60 },
];

/// `user` sends the eviction, and `taints` are those of the pod's node.
pub fn hold_limit(configured: Duration, user: &str, taints: &[Taint]) -> Duration {
    let is_at_work = |drainer: &&Impatient| {
        user.contains(drainer.user)
            || taints.iter().any(|taint| drainer.taint == Some(taint.key.as_str()))
    };
    let limits = IMPATIENT.iter().filter(is_at_work).map(|it| Duration::from_secs(it.seconds));
    limits.fold(configured, Duration::min)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Effect;

    #[test]
    fn a_drainer_that_gives_up_sooner_shortens_the_hold() {
        let cases = [
            (600, "kubernetes-admin", "example.com/upgrade", 600),
            (600, "system:serviceaccount:kube-system:cluster-autoscaler", "", 80),
            (600, "system:unknown", SCALE_DOWN_TAINT, 80),
            (30, "system:unknown", SCALE_DOWN_TAINT, 30),
            (600, "system:unknown", "aws-node-termination-handler/spot-itn", 60),
            (3600, "eks:node-manager", "", 660),
        ];
        for (configured, user, key, expected) in cases {
            let taint = Taint { key: key.into(), value: String::new(), effect: Effect::NoSchedule };
            let limit = hold_limit(Duration::from_secs(configured), user, &[taint]);
            assert_eq!(limit.as_secs(), expected, "{user} {key}");
        }
    }
}
