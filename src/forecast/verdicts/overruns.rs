//! The pods that can outlast a time limit.

use super::outcome::Reason;
use crate::forecast::cluster::{Group, Time};
use crate::forecast::question::Verdict::{Blocked, Unknown};
use crate::forecast::question::{Code, Question, Verdict};
use crate::forecast::simulation::{Departure, Log, Simulation};
use crate::scheduling::NodeId;
use crate::text::spoken;

const OPEN_BUDGET: &str =
    "let its budget allow more disruptions at once, or spread its pods over more nodes";

/// A reason for each pod that can outlast `--timeout` or the drainer's own limits.
pub fn of(simulation: &Simulation, log: &Log, node: NodeId) -> Vec<Reason> {
    let (world, question) = (simulation.world, simulation.question);
    let reason = |&Departure { pod, evicted, gone, .. }: &Departure| {
        let patience = question.drainer.patience_seconds().filter(|&it| evicted.expected > it);
        if let Some(patience) = patience.map(spoken) {
            let message = format!(
                "its budget holds a pod back for over {patience}, and the drainer then gives up"
            );
            return Some(simulation.reason((Blocked, Code::Timeout), pod, message, OPEN_BUDGET));
        }
        let (verdict, message) = overrun(question, gone)?;
        let fix = match evicted.longest > gone.longest / 2 {
            true => OPEN_BUDGET,
            false => {
                "shorten its terminationGracePeriodSeconds, or let your drainer wait longer and say so with --timeout"
            }
        };
        Some(simulation.reason((verdict, Code::Timeout), pod, message, fix))
    };
    let terminating = world.terminating_on.get(&node).into_iter().flatten().filter_map(|&pod| {
        let (verdict, message) = overrun(question, Time::to_stop(pod, question))?;
        let fix = "wait until the terminating pod is gone";
        Some(Group::of(pod, world).reason((verdict, Code::Timeout), pod, message, fix))
    });
    // The last pod of a workload comes first, since only one reason is kept for each.
    log.clock.departures(node).rev().filter_map(reason).chain(terminating).collect()
}

/// `--timeout` holds the longest time to the limit. For a platform's own limit, that is only a doubt.
fn overrun(question: &Question, gone: Time) -> Option<(Verdict, String)> {
    let can_take = || format!("its pods can take {} to go", spoken(gone.longest));
    if let Some(limit) = question.timeout.map(|limit| limit.as_secs()) {
        let message = || format!("{}, and the limit is {}", can_take(), spoken(limit));
        return (gone.longest > limit).then(|| (Blocked, message()));
    }
    let platform = question.drainer.platform().filter(|it| gone.longest > it.limit_seconds)?;
    let limit =
        format!("after {} {} {}", spoken(platform.limit_seconds), platform.name, platform.at_limit);
    Some(match gone.expected > platform.limit_seconds {
        true => (Blocked, format!("its pods take {} to go, and {limit}", spoken(gone.expected))),
        false => (Unknown, format!("{}, and {limit}", can_take())),
    })
}
