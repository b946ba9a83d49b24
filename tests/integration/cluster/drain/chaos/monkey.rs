//! Does random things to a scenario and to the runs that drain it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::judge::{App, CLOCK_SLACK, EndedRun};
use crate::cluster::drain::held::installed::Installed;
use crate::cluster::drain::run::{Run, is_released};
use crate::cluster::forecast::stage::Stage;
use crate::support::api::is_ready;
use crate::support::{HOLD, wait_until};

pub const NODES: usize = 5;
const MOST_NODES_OUT: usize = 3;
const ACTIONS: usize = 20;
const MOST_RUNS: usize = 3;
const LONGEST_PAUSE_MILLIS: u64 = 1500;
const TICK: Duration = Duration::from_millis(100);

pub struct Monkey<'a> {
    stage: &'a Stage<'a>,
    apps: &'a [App],
    random: fastrand::Rng,
    /// Each with the version of the cluster at its start.
    running: Vec<(Run, u64)>,
    pub ended: Vec<EndedRun>,
    webhook: Option<&'a Installed>,
    /// With the webhook: each `kubectl drain`, by its node.
    kubectls: BTreeMap<String, Run>,
    /// The nodes whose drain has been started, and not undone.
    out: BTreeSet<String>,
    unready: Vec<Value>,
    sizes: BTreeMap<&'static str, usize>,
    /// The smallest size that each workload has had.
    smallest: BTreeMap<&'static str, usize>,
    diary: Vec<String>,
}

impl<'a> Monkey<'a> {
    pub fn new(
        stage: &'a Stage<'a>,
        apps: &'a [App],
        random: fastrand::Rng,
        webhook: Option<&'a Installed>,
    ) -> Self {
        let sizes: BTreeMap<_, _> = apps.iter().map(|app| (app.name, app.replicas)).collect();
        let (running, ended, out, unready, diary) = Default::default();
        Self {
            stage,
            apps,
            random,
            running,
            ended,
            webhook,
            kubectls: BTreeMap::new(),
            out,
            unready,
            smallest: sizes.clone(),
            sizes,
            diary,
        }
    }

    pub fn play(&mut self) {
        self.drain();
        for _ in 0..ACTIONS {
            let until =
                Instant::now() + Duration::from_millis(self.random.u64(..LONGEST_PAUSE_MILLIS));
            while Instant::now() < until {
                self.collect_ended();
                std::thread::sleep(TICK);
            }
            self.act();
        }
    }

    fn act(&mut self) {
        if let Some(webhook) = self.webhook.filter(|_| self.random.u8(..20) == 0) {
            let signal = self.random.choice(["KILL", "TERM"]).unwrap();
            self.note(format!("{signal} to a replica of the webhook"));
            return webhook.replace_replica(signal);
        }
        // Most can go wrong during a hand-over, so that is never left in peace for long.
        if self.stage.pods().iter().any(is_released) && self.random.bool() {
            return match self.random.u8(..4) {
                0 => self.roll_out(),
                1 => self.undo(),
                _ => self.signal("INT"),
            };
        }
        match self.random.u8(..16) {
            0..=3 => self.drain(),
            4 => self.undo(),
            5 | 6 => self.signal("INT"),
            7 => self.signal("KILL"),
            8 | 9 => self.roll_out(),
            10 => self.scale(),
            11 | 12 => self.flap(),
            13 => self.heal(),
            _ => {
                let holds = self.random.bool();
                self.hold_starts(holds);
            }
        }
    }

    /// One or two nodes that have pods, which another run may be draining already.
    fn drain(&mut self) {
        let pods = self.stage.pods();
        let busy = Vec::from_iter(pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()));
        let picks = self.random.choice([1, 1, 1, 2]).unwrap();
        let nodes =
            BTreeSet::from_iter((0..picks).map(|_| self.random.choice(&busy).unwrap().to_string()));
        if self.out.union(&nodes).count() > MOST_NODES_OUT {
            return self.undo();
        }
        if self.webhook.is_some() && self.random.u8(..4) > 0 {
            for node in nodes
                .iter()
                .filter(|node| !self.kubectls.contains_key(*node))
                .cloned()
                .collect::<Vec<_>>()
            {
                self.note(format!("kubectl drain {node}"));
                self.kubectls.insert(node.clone(), self.stage.start_kubectl_drain(&node));
            }
        } else if self.webhook.is_none() && self.random.u8(..3) == 0 {
            let nodes = Vec::from_iter(nodes.clone()).join(" ");
            self.start(&format!(
                "roll {nodes} --max-unavailable=2 --balancer-delay=0s --unfinished=repeat"
            ));
        } else {
            self.start(&format!("drain {}", Vec::from_iter(nodes.clone()).join(" ")));
        }
        self.out.extend(nodes);
    }

    fn undo(&mut self) {
        if let Some(node) = self.random.choice(Vec::from_iter(self.out.clone())) {
            if self.webhook.is_some() {
                self.note(format!("kubectl uncordon {node}"));
                self.kubectls.remove(&node);
                self.stage.kubectl(&format!("uncordon {node}"));
            } else {
                self.start(&format!("drain --undo {node}"));
            }
            self.out.remove(&node);
        }
    }

    fn note(&mut self, what: String) {
        self.diary.push(format!("{} {what}", self.version()));
    }

    /// Of the whole cluster, so that it can be compared with a pod's.
    fn version(&self) -> u64 {
        let list = self
            .stage
            .plane
            .api
            .get(&format!("/api/v1/namespaces/{}/pods?limit=1", self.stage.name));
        list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    }

    fn patch(&mut self, path: &str, patch: Value) {
        self.note(format!("{path} {patch}"));
        self.stage.plane.api.call("PATCH", &path.replace('@', self.stage.name), &patch).unwrap();
    }

    fn start(&mut self, command: &str) {
        if self.running.len() < MOST_RUNS {
            self.note(command.to_owned());
            let accept = if command.contains("--undo") { "" } else { " --accept timeout" };
            let work = if command.starts_with("roll") { " -- echo {node}" } else { "" };
            let args = format!("{command} --yes -o json --ready-timeout=12s{accept}{work}");
            let version = self.version();
            self.running.push((self.stage.start(&args), version));
        }
    }

    fn signal(&mut self, name: &str) {
        self.collect_ended();
        if !self.running.is_empty() {
            let index = self.random.usize(..self.running.len());
            self.note(format!("{name} to the run that began at {}", self.running[index].1));
            self.running[index].0.0.signal(name);
        }
    }

    fn deployment(&mut self) -> &'a App {
        self.random
            .choice(Vec::from_iter(self.apps.iter().filter(|app| app.is_deployment)))
            .unwrap()
    }

    fn roll_out(&mut self) {
        let (name, annotations) =
            (self.deployment().name, json!({"restart": self.random.u32(..).to_string()}));
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        self.patch(&format!("/apis/apps/v1/namespaces/@/deployments/{name}"), patch);
    }

    fn scale(&mut self) {
        let App { name, floor, .. } = *self.deployment();
        let replicas = self.random.usize(floor..=3);
        self.sizes.insert(name, replicas);
        self.smallest.entry(name).and_modify(|smallest| *smallest = replicas.min(*smallest));
        let path = format!("/apis/apps/v1/namespaces/@/deployments/{name}");
        self.patch(&path, json!({"spec": {"replicas": replicas}}));
    }

    fn flap(&mut self) {
        let ready = Vec::from_iter(self.stage.pods().into_iter().filter(is_ready));
        if let Some(pod) = self.random.choice(ready) {
            self.note(format!("{} turns unready", pod["metadata"]["name"]));
            self.stage.set_ready(&pod, false);
            self.unready.push(pod);
        }
        if self.random.bool() {
            std::thread::sleep(Duration::from_millis(self.random.u64(..LONGEST_PAUSE_MILLIS)));
            self.heal();
        }
    }

    fn heal(&mut self) {
        self.unready.drain(..).for_each(|pod| self.stage.set_ready(&pod, true));
    }

    fn hold_starts(&mut self, holds: bool) {
        self.patch(
            "/api/v1/namespaces/@",
            json!({"metadata": {"annotations": {HOLD: holds.then_some("")}}}),
        );
    }

    fn collect_ended(&mut self) {
        for (mut run, began) in std::mem::take(&mut self.running) {
            match run.0.status() {
                None => self.running.push((run, began)),
                Some(status) => {
                    let (versions, smallest) = (began..=self.version(), self.smallest.clone());
                    self.ended.push(EndedRun { run, status, versions, smallest });
                }
            }
        }
    }

    /// Once all is calm, a run has to finish or undo whatever the others have left.
    pub fn finish(&mut self) -> Result<(), String> {
        self.heal();
        self.hold_starts(false);
        self.wait_for_runs();
        for (node, mut kubectl) in std::mem::take(&mut self.kubectls) {
            if kubectl.0.wait() != 0 {
                return Err(format!("kubectl could not drain {node}: {}", kubectl.0.log()));
            }
        }
        let all = (0..NODES).map(|index| format!("{}-{index}", self.stage.name));
        let in_service = Vec::from_iter(all.filter(|node| !self.out.contains(node))).join(" ");
        self.stage.kubectl(&format!("uncordon {in_service}"));
        let size: usize = self.sizes.values().sum();
        wait_until("the workloads to be available", || {
            let owned =
                Vec::from_iter(self.stage.pods().into_iter().filter(|pod| !is_released(pod)));
            let is_available = |pod| {
                self.apps.iter().any(|app| {
                    app.has(pod) && app.is_available(pod, SystemTime::now() - CLOCK_SLACK)
                })
            };
            owned.len() == size && owned.iter().all(is_available)
        });
        let out = Vec::from_iter(self.out.clone()).join(" ");
        if self.webhook.is_some() {
            // The webhook alone has to clear up.
            self.stage.kubectl(format!("uncordon {in_service} {out}").trim_end());
            self.stage.settles_at(size);
            return Ok(());
        }
        // A roll may have been stopped during its command, which has ended by now.
        let mut undoing = self.stage.start("roll -l pool=@ --undo --unfinished=trust -o json").0;
        if undoing.wait() != 0
            || self.stage.leftovers().iter().any(|it| it.contains("taint") || it.contains("label"))
        {
            return Err(format!("`roll --undo` failed in the calm: {}", undoing.log()));
        }
        let undo = if self.random.bool() { " --undo" } else { "" };
        let last_runs = [
            Some(format!("{in_service} --undo")),
            (!out.is_empty()).then(|| format!("{out}{undo}")),
        ];
        for args in last_runs.into_iter().flatten() {
            self.note(format!("in the calm, drain {args}"));
            let version = self.version();
            self.running.push((self.stage.start(&format!("drain {args} --yes -o json")), version));
            self.wait_for_runs();
            if self.ended.last().is_some_and(|last| last.status != 0) {
                return Err(format!("`drain {args}` failed in the calm"));
            }
        }
        if let Some(run) = self.ended.iter().find(|run| run.status > 1) {
            return Err(format!("a run ended with {}", run.status));
        }
        match self.stage.pods().into_iter().find(|pod| is_released(pod) && is_ready(pod)) {
            Some(pod) => Err(format!("{} is still released", pod["metadata"]["name"])),
            None => Ok(()),
        }
    }

    fn wait_for_runs(&mut self) {
        wait_until("the runs to end", || {
            self.collect_ended();
            self.running.is_empty()
        });
    }

    pub fn count_events(&self) -> BTreeMap<String, usize> {
        let kinds =
            ["evicted", "released", "given-back", "kept", "outdated", "drained", "done", "stopped"];
        let count = |kind| self.ended.iter().map(|ended| ended.run.events(kind).len()).sum();
        kinds
            .map(|kind| (kind.to_owned(), count(kind)))
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    pub fn diary(&self) -> String {
        let log = |ended: &EndedRun| {
            let lines =
                Vec::from_iter(ended.run.0.log().lines().map(|line| format!("  {line:.400}")));
            format!(
                "the run during {:?} ended with {}\n{}",
                ended.versions,
                ended.status,
                lines.join("\n")
            )
        };
        Vec::from_iter(self.diary.iter().cloned().chain(self.ended.iter().map(log))).join("\n")
    }
}
