//! Really drains a scenario, and tells how that ended. Nothing here knows the forecast.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::scenario::HOST;
use super::stage::Stage;
use crate::support::api::{has_condition, name};
use crate::support::objects::merged;
use crate::support::process::Daemon;
use crate::support::wait_for;

/// A drain has come to rest when nothing has changed for this long. kubectl retries after 5 s, and
/// the scheduler backs off for up to 10 s.
const SILENCE: Duration = Duration::from_secs(20);
/// A controller's backoff delays a drain and does not stop it, so the judge cuts it short.
const HURRY_EVERY: Duration = Duration::from_secs(6);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_DRAIN: Duration = Duration::from_secs(600);

#[derive(Debug, Default, PartialEq)]
pub struct Ending {
    pub finishes: bool,
    pub leaves_pending: bool,
    pub returns_pod: bool,
    pub preempts: bool,
    pub fails_job: bool,
    /// The indexes of the nodes that got replacements. Empty unless the scenario compares them.
    pub destinations: BTreeSet<String>,
}

impl Ending {
    pub fn summary(&self) -> String {
        let flags = [
            (self.leaves_pending, " pending"),
            (self.returns_pod, " returned"),
            (self.preempts, " preempted"),
            (self.fails_job, " job-failed"),
        ];
        let flags: String =
            flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)).collect();
        let destinations: String =
            self.destinations.iter().map(|node| format!(" on {node}")).collect();
        format!("{}{flags}{destinations}", if self.finishes { "finishes" } else { "hangs" })
    }
}

fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

fn owner(pod: &Value) -> Option<&str> {
    pod["metadata"]["ownerReferences"][0]["name"].as_str()
}

impl Stage<'_> {
    pub fn dry_run_finishes(&self) -> bool {
        // kubectl's client retries some refusals for minutes, whatever `--timeout` says.
        let started = Instant::now();
        let mut drains = self.start_drains(&self.drained, "--dry-run=server --timeout=8s");
        drains.iter_mut().all(|kubectl| {
            let is_late = || (started.elapsed() > SILENCE).then_some(false);
            wait_for("the dry run", || kubectl.status().map(|status| status == 0).or_else(is_late))
        })
    }

    /// Of a roll, only whether it finishes is told.
    pub fn really_drain(&self) -> Ending {
        if !self.scenario.rolls {
            return self.drain_batch(&self.drained);
        }
        let before = self.pods();
        let finishes = self.drained.iter().all(|node| {
            if !self.drain_batch(std::slice::from_ref(node)).finishes {
                return false;
            }
            let verb = if self.scenario.surges { "delete node" } else { "uncordon" };
            self.plane.kubectl(&format!("{verb} {node}")).succeeds();
            self.wait_for_rest(&mut [], &before, &[]);
            true
        });
        Ending { finishes, ..Ending::default() }
    }

    fn drain_batch(&self, nodes: &[String]) -> Ending {
        if self.scenario.surges {
            self.add_surge_node(&nodes[0]);
        }
        let before = self.pods();
        self.plane.kubectl(&format!("cordon {}", nodes.join(" "))).succeeds();
        self.wait_for_rest(&mut self.start_drains(nodes, "--timeout=600s"), &before, nodes)
    }

    fn add_surge_node(&self, original: &str) {
        let copy = format!("{original}-surge");
        let identity = json!({"metadata": {"name": copy, "labels": {HOST: copy, "kubernetes.io/hostname": copy}}});
        let objects = self
            .scenario
            .prerequisites
            .iter()
            .chain(&self.scenario.nodes)
            .map(|object| self.named(object));
        for object in objects.filter(|object| name(object) == original) {
            let object = merged(object, self.named(&identity));
            match object["kind"].as_str() {
                Some("Node") => self.plane.add_nodes(&[object]),
                Some("ResourceSlice") => {
                    let spec = json!({"spec": {"nodeName": copy, "pool": {"name": copy}}});
                    self.create(&merged(object, spec));
                }
                _ => drop(self.create(&object)),
            }
        }
    }

    /// One kubectl for each node, since a single one would take them in turn.
    fn start_drains(&self, nodes: &[String], flags: &str) -> Vec<Daemon> {
        let force = if self.scenario.is_careful { "" } else { " --force --delete-emptydir-data" };
        let start = |node: &String| {
            let mut command = self
                .plane
                .command("kubectl", &format!("drain {node} --ignore-daemonsets {flags}{force}"));
            Daemon::start(&mut command, &self.plane.path().join(format!("drain-{node}.log")))
        };
        nodes.iter().map(start).collect()
    }

    fn jobs(&self) -> Vec<Value> {
        let has_job = self.scenario.workloads.iter().any(|(workload, _)| workload["kind"] == "Job");
        let path = format!("/apis/batch/v1/namespaces/{}/jobs", self.name);
        if has_job { self.plane.api.list(&path) } else { Vec::new() }
    }

    /// If a StatefulSet's pod is back before the disruption controller has seen it go, the budget
    /// counts it as evicted for two minutes.
    fn has_unsettled_budget(&self) -> bool {
        let path = format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets", self.name);
        self.plane.api.list(&path).iter().any(|budget| {
            let status = &budget["status"];
            status["disruptedPods"].is_object() && status["conditions"][0]["reason"] != "SyncFailed"
        })
    }

    fn wait_for_rest(&self, drains: &mut [Daemon], before: &[Value], nodes: &[String]) -> Ending {
        let started = Instant::now();
        let (mut last, mut changed, mut hurried) = (Vec::new(), started, started);
        loop {
            let statuses: Vec<_> = drains.iter_mut().map(Daemon::status).collect();
            let (pods, jobs) = (self.pods(), self.jobs());
            // The scheduler's message in a pod's status also counts other scenarios' nodes.
            let state = |pod: &Value| {
                json!([
                    pod["metadata"]["uid"],
                    pod["spec"]["nodeName"],
                    pod["status"]["phase"],
                    is_terminating(pod)
                ])
            };
            let states: Vec<_> = pods.iter().map(state).collect();
            if states != last {
                (last, changed) = (states, Instant::now());
            }
            let finishes = statuses.iter().all(|status| *status == Some(0));
            let ending = Ending { finishes, ..self.compare(before, &pods, &jobs, nodes) };
            let is_over = statuses.iter().all(Option::is_some) && !ending.leaves_pending;
            if is_over {
                return ending;
            }
            if changed.max(hurried).elapsed() > HURRY_EVERY {
                self.hurry_controllers();
                hurried = Instant::now();
            }
            if changed.elapsed() > SILENCE / 2 && self.has_unsettled_budget() {
                changed = Instant::now();
            } else if changed.elapsed() > SILENCE + job_backoff(&jobs, &pods) {
                return ending;
            }
            assert!(started.elapsed() < LONGEST_DRAIN, "{} does not come to rest", self.name);
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn compare(
        &self,
        before: &[Value],
        pods: &[Value],
        jobs: &[Value],
        nodes: &[String],
    ) -> Ending {
        let failed_jobs: Vec<_> = jobs.iter().filter(|job| has_failed(job)).map(name).collect();
        let counts = |pod: &&Value| {
            !is_terminating(pod) && owner(pod).is_none_or(|owner| !failed_jobs.contains(&owner))
        };
        let (before, pods): (Vec<_>, Vec<_>) =
            (before.iter().filter(counts).collect(), pods.iter().filter(counts).collect());
        let is_among = |pod: &Value, others: &[&Value]| {
            others.iter().any(|other| other["metadata"]["uid"] == pod["metadata"]["uid"])
        };
        let is_drained = |pod: &Value| nodes.iter().any(|node| pod["spec"]["nodeName"] == **node);
        let owned = |pods: &[&Value]| pods.iter().filter_map(|pod| owner(pod)).count();
        let new = || pods.iter().filter(|pod| !is_among(pod, &before));
        Ending {
            finishes: false,
            // A controller may fail to create the replacement at all.
            leaves_pending: new().any(|pod| pod["status"]["phase"] == "Pending")
                || owned(&pods) < owned(&before),
            returns_pod: new().any(|pod| is_drained(pod)),
            preempts: before.iter().any(|old| !is_drained(old) && !is_among(old, &pods)),
            fails_job: !failed_jobs.is_empty(),
            destinations: self.destinations(new().map(|pod| &pod["spec"]["nodeName"])),
        }
    }
}

fn has_failed(job: &Value) -> bool {
    has_condition(job, "FailureTarget", "True")
}

/// How long a Job may wait before it replaces a pod: 10 s, doubled for each further failure.
/// Meanwhile its finalizer can keep the evicted pods, and its status need not count them yet.
fn job_backoff(jobs: &[Value], pods: &[Value]) -> Duration {
    let failures_if_short = |job: &Value| {
        let its_pods = pods.iter().filter(|pod| owner(pod) == Some(name(job)));
        let (terminating, active): (Vec<_>, Vec<_>) = its_pods.partition(|pod| is_terminating(pod));
        let is_short = !has_failed(job) && job["spec"]["parallelism"] != active.len();
        is_short.then(|| job["status"]["failed"].as_u64().unwrap_or(0) + terminating.len() as u64)
    };
    let failures = jobs.iter().filter_map(failures_if_short).max();
    failures.map_or(Duration::ZERO, |failures| Duration::from_secs(5 << failures.min(6)))
}
