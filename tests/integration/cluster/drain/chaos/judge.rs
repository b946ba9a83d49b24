//! Holds a history of pods to what always has to be true. It knows nothing of how a drain decides.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::cluster::drain::run::{Run, is_released, uid};
use crate::cluster::drain::witness::Sighting;
use crate::support::api::{has_condition, is_ready, name};

/// A ReplicaSet's deletion this soon after a give-back is taken to be its answer.
const REACTION: Duration = Duration::from_secs(1);

/// The webhook fails open until its Service has noticed that a replica was killed.
const FAILING_OPEN: Duration = Duration::from_secs(2);

/// A run reads the time in whole seconds, so it can take a pod for available this much later.
pub const CLOCK_SLACK: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct App {
    pub name: &'static str,
    pub is_deployment: bool,
    pub replicas: usize,
    /// The fewest available pods that a drain may leave it with: its budget's, or else one.
    pub floor: usize,
    pub min_ready_seconds: u64,
}

pub struct EndedRun {
    pub run: Run,
    pub status: i32,
    /// Of the cluster, from before its start to after its end.
    pub versions: RangeInclusive<u64>,
    /// The smallest size that each workload has had.
    pub smallest: BTreeMap<&'static str, usize>,
}

pub struct Judge<'a> {
    pub apps: &'a [App],
    pub history: &'a [Sighting],
    /// None without the hand-over webhook.
    pub webhook_kills: Option<Vec<SystemTime>>,
}

fn version(sighting: &Sighting) -> u64 {
    sighting.pod["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn claim(pod: &Value) -> &Value {
    &pod["metadata"]["annotations"]["drainable.io/claim"]
}

fn is_evicted(pod: &Value) -> bool {
    has_condition(pod, "DisruptionTarget", "True")
}

fn is_serving(sighting: &Sighting) -> bool {
    !sighting.is_gone && is_ready(&sighting.pod)
}

impl App {
    pub fn has(&self, pod: &Value) -> bool {
        pod["metadata"]["labels"]["workload"] == self.name
    }

    pub fn is_available(&self, pod: &Value, at: SystemTime) -> bool {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        let since = conditions
            .find(|it| it["type"] == "Ready")
            .and_then(|it| it["lastTransitionTime"].as_str());
        let min_ready = Duration::from_secs(self.min_ready_seconds);
        is_ready(pod)
            && since.is_some_and(|since| humantime::parse_rfc3339(since).unwrap() + min_ready <= at)
    }
}

impl Judge<'_> {
    /// As they were after the sighting with this index.
    fn pods_at(&self, index: usize) -> impl Iterator<Item = &Value> {
        let latest: BTreeMap<_, _> =
            self.history[..=index].iter().map(|it| (uid(&it.pod), it)).collect();
        latest.into_values().filter(|sighting| !sighting.is_gone).map(|sighting| &sighting.pod)
    }

    /// The indexes of the earlier sightings of the same pod, latest first.
    fn earlier(&self, index: usize) -> impl Iterator<Item = usize> {
        (0..index)
            .rev()
            .filter(move |&it| uid(&self.history[it].pod) == uid(&self.history[index].pod))
    }

    /// Whether a pod stops serving there.
    fn is_loss(&self, index: usize) -> bool {
        let was_serving =
            self.earlier(index).next().is_some_and(|it| is_serving(&self.history[it]));
        was_serving && !is_serving(&self.history[index])
    }

    /// If the loss is a run's doing, the moment after which that run last looked at the cluster.
    fn decided_at(&self, loss: usize) -> Option<usize> {
        let Sighting { pod, at, .. } = &self.history[loss];
        if pod["metadata"]["deletionTimestamp"].is_null() {
            return None;
        }
        if !claim(pod).is_null() {
            return self
                .earlier(loss)
                .take_while(|&it| claim(&self.history[it].pod) == claim(pod))
                .last();
        }
        let is_give_back = |index: &usize| {
            let Sighting { pod: other, at: then, .. } = &self.history[*index];
            let was_released =
                self.earlier(*index).next().is_some_and(|it| is_released(&self.history[it].pod));
            let is_sibling = other["metadata"]["generateName"] == pod["metadata"]["generateName"];
            was_released && !is_released(other) && is_sibling && *then + REACTION > *at
        };
        match (is_evicted(pod), &self.webhook_kills) {
            (false, _) => (0..loss).rev().find(is_give_back),
            (true, None) => Some(loss),
            // The webhook writes nothing where it allows an eviction at once.
            (true, Some(_)) => self.history.iter().position(|it| it.at + REACTION > *at),
        }
    }

    /// No run may take a workload below its floor. It cannot know of a pod that something else takes
    /// away between its last look and its write, nor that the pod which a give-back costs turns ready
    /// just then. It has to know of what other runs do.
    ///
    /// Returns how many outages came while the webhook failed open, and the others.
    pub fn harmful_removals(&self) -> (usize, Vec<String>) {
        let harm = |loss: usize| {
            let Sighting { pod, at, .. } = &self.history[loss];
            let (app, decided) =
                (self.apps.iter().find(|app| app.has(pod))?, self.decided_at(loss)?);
            let turned_ready = !is_evicted(pod)
                && self.pods_at(decided).any(|it| uid(it) == uid(pod) && !is_ready(it));
            // Some pod still has to serve, though it may not be available yet either.
            let counts =
                |it: &Value| if turned_ready { is_ready(it) } else { app.is_available(it, *at) };
            let left = self.pods_at(loss).filter(|it| app.has(it) && counts(it)).count();
            let is_unforeseeable = |&other: &usize| {
                app.has(&self.history[other].pod)
                    && self.is_loss(other)
                    && self.decided_at(other).is_none()
            };
            let unforeseeable = (decided..loss).filter(is_unforeseeable).count();
            let before = &self.history[self.earlier(loss).next()?].pod;
            // A pod that was not yet available never counted for the budget.
            let counted = app.is_available(before, *at - CLOCK_SLACK);
            // The webhook leaves budgets to Kubernetes, which counts pods that are only ready.
            let floor = if counted && self.webhook_kills.is_none() { app.floor } else { 1 };
            (left + unforeseeable < floor).then(|| {
                format!(
                    "{} went at {} and left {left} of {floor}",
                    name(pod),
                    version(&self.history[loss])
                )
            })
        };
        let is_unguarded = |&loss: &usize| {
            let Sighting { pod, at, .. } = &self.history[loss];
            let mut kills = self.webhook_kills.iter().flatten();
            is_evicted(pod) && kills.any(|&kill| (kill..kill + FAILING_OPEN).contains(at))
        };
        let (unguarded, guarded): (Vec<_>, Vec<_>) =
            (0..self.history.len()).filter(|&index| self.is_loss(index)).partition(is_unguarded);
        (
            unguarded.into_iter().filter_map(harm).count(),
            guarded.into_iter().filter_map(harm).collect(),
        )
    }

    pub fn count_held(&self) -> usize {
        let pods = self.history.iter().map(|sighting| &sighting.pod);
        let held = pods
            .filter(|pod| pod["metadata"]["annotations"]["drainable.io/held-since"].is_string());
        BTreeSet::from_iter(held.map(uid)).len()
    }

    /// Exit 0 has to mean that the nodes were empty, and that what the run evicted was replaced.
    pub fn false_success(&self, ended: &EndedRun) -> Vec<String> {
        let EndedRun { run, versions, smallest, .. } = ended;
        let Some(last) = self
            .history
            .iter()
            .rposition(|it| version(it) <= *versions.end())
            .filter(|_| ended.status == 0)
        else {
            return Vec::new();
        };
        let first =
            self.history.iter().rposition(|it| version(it) <= *versions.start()).unwrap_or(0);
        let mut faults = Vec::new();
        for drained in run.events("drained") {
            let is_empty =
                |index| self.pods_at(index).all(|pod| pod["spec"]["nodeName"] != drained["node"]);
            faults.extend(
                (!(first..=last).any(is_empty))
                    .then(|| format!("{} was never empty", drained["node"])),
            );
        }
        let stranded = run.workloads("stranded");
        for evicted in run.events("evicted") {
            let is_it = |&index: &usize| {
                let pod = &self.history[index].pod;
                evicted["pod"].as_str().unwrap().ends_with(&format!("/{}", name(pod)))
                    && is_evicted(pod)
                    && self.is_loss(index)
            };
            let Some(loss) = (first..=last).find(is_it) else { continue };
            let app = self.apps.iter().find(|app| app.has(&self.history[loss].pod)).unwrap();
            let owned = |index: usize, at: SystemTime| {
                self.pods_at(index)
                    .filter(|pod| app.has(pod) && !is_released(pod) && app.is_available(pod, at))
                    .count()
            };
            let decided = self.decided_at(loss).unwrap_or(loss).min(loss - 1);
            let before = (decided..loss)
                .map(|index| owned(index, self.history[decided].at - CLOCK_SLACK))
                .min();
            let owed = before.unwrap_or(0).min(smallest[app.name]);
            let is_replaced = (loss..=last).any(|index| owned(index, SystemTime::now()) >= owed);
            if !is_replaced && !stranded.iter().any(|name| name == app.name) {
                faults
                    .push(format!("{} was not replaced when its run ended with 0", evicted["pod"]));
            }
        }
        faults
    }

    pub fn describe(&self) -> String {
        let line = |sighting: &Sighting| {
            let Sighting { pod, at, is_gone } = sighting;
            let facts = [
                ("ready", has_condition(pod, "Ready", "True")),
                ("released", is_released(pod)),
                ("claimed", !claim(pod).is_null()),
                ("evicted", is_evicted(pod)),
                ("terminating", !pod["metadata"]["deletionTimestamp"].is_null()),
                ("gone", *is_gone),
            ];
            let facts =
                Vec::from_iter(facts.iter().filter(|(_, holds)| *holds).map(|(fact, _)| *fact));
            let (time, node) = (humantime::format_rfc3339_millis(*at), &pod["spec"]["nodeName"]);
            format!("{} {time} {} on {node}: {}", version(sighting), name(pod), facts.join(" "))
        };
        Vec::from_iter(self.history.iter().map(line)).join("\n")
    }
}

#[test]
fn a_give_back_may_cost_a_pod_that_turned_ready_after_its_claim_if_another_serves() {
    let at = SystemTime::now();
    let sighting = |name: &str, is_ready: bool, is_claimed: bool, is_deleted: bool| {
        let since = humantime::format_rfc3339_seconds(at).to_string();
        let status = if is_ready { "True" } else { "False" };
        let metadata = json!({
            "name": name, "uid": name, "resourceVersion": "1", "labels": {"workload": "web"},
            "annotations": {"drainable.io/claim": is_claimed.then_some("run")},
            "deletionTimestamp": is_deleted.then_some(&since),
        });
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": since});
        Sighting {
            pod: json!({"metadata": metadata, "status": {"conditions": [ready]}}),
            at,
            is_gone: false,
        }
    };
    let apps =
        [App { name: "web", is_deployment: true, replicas: 1, floor: 1, min_ready_seconds: 2 }];
    for (other_is_ready, was_ready_at_claim, faults) in
        [(true, false, 0), (false, false, 1), (true, true, 1)]
    {
        let history = &[
            sighting("old", other_is_ready, false, false),
            sighting("new", was_ready_at_claim, true, false),
            sighting("new", true, true, false),
            sighting("new", true, true, true),
        ];
        let (_, harmful) = Judge { apps: &apps, history, webhook_kills: None }.harmful_removals();
        assert_eq!(harmful.len(), faults, "{other_is_ready} {was_ready_at_claim}");
    }
}
