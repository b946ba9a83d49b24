//! Builds a scenario, forecasts it, and has it really drained.

use serde_json::Value;

use super::judge::Ending;
use super::scenario::Scenario;
use super::stage::{Stage, places};
use crate::support::control_plane::ControlPlane;

#[derive(Debug)]
pub struct Prediction {
    /// An unknown drain does not count as finishing.
    pub ending: Ending,
    pub is_unknown: bool,
    pub codes: Vec<String>,
}

impl Prediction {
    /// A verdict of unknown claims nothing, and so is never wrong.
    pub fn allows(&self, real: &Ending) -> bool {
        self.is_unknown || self.ending == *real
    }
}

#[derive(Debug)]
pub struct Trial {
    /// As from a snapshot.
    pub plain: Prediction,
    pub rehearsed: Prediction,
    pub real: Ending,
    pub dry_run_finishes: Option<bool>,
    /// What was forecast and what was seen, pod by pod. Read only in the report of a miss.
    _details: String,
}

impl Trial {
    pub fn run(plane: &ControlPlane, name: &str, scenario: &Scenario, with_dry_run: bool) -> Self {
        let stage = Stage::build(plane, name, scenario);
        let before = stage.pods();
        let [(plain, _), (rehearsed, nodes)] =
            [" --no-rehearse", ""].map(|flag| forecast(&stage, flag));
        let dry_run_finishes = with_dry_run.then(|| stage.dry_run_finishes());
        let real = stage.really_drain();
        let _details =
            format!("{nodes} before {} after {}", places(&before), places(&stage.pods()))
                .replace('"', "'");
        stage.clear();
        Self { plain, rehearsed, real, dry_run_finishes, _details }
    }
}

fn forecast(stage: &Stage, flag: &str) -> (Prediction, Value) {
    let Scenario { is_careful, rolls, surges, .. } = *stage.scenario;
    let args = format!(
        "forecast {} {} --surge {} --drainer {} -o json{flag}",
        stage.drained.join(" "),
        if rolls { "--roll 1" } else { "--together" },
        u8::from(surges),
        if is_careful { "kubectl" } else { "force" },
    );
    let nodes = stage.plane.run("drainable", &args, "").json()["nodes"].take();
    let all = |field: &'static str| {
        nodes.as_array().unwrap().iter().flat_map(move |node| node[field].as_array().unwrap())
    };
    let codes: Vec<_> =
        all("reasons").map(|reason| reason["code"].as_str().unwrap().to_owned()).collect();
    let has = |code: &str| codes.iter().any(|found| found == code);
    let is_unknown = nodes[0]["verdict"] == "unknown";
    let finishes = !is_unknown && nodes[0]["verdict"] != "blocked";
    let ending = Ending {
        finishes,
        leaves_pending: all("moves").any(|pod_move| pod_move["to"].is_null())
            || has("volume-in-use")
            || all("reasons").any(|reason| {
                reason["code"] == "node-unreachable" && reason["verdict"] == "disruptive"
            }),
        returns_pod: has("returns-to-node"),
        preempts: has("preempted"),
        fails_job: all("reasons")
            .any(|reason| reason["code"] == "pod-lost" && reason["owner"]["kind"] == "Job"),
        destinations: stage.destinations(all("moves").map(|pod_move| &pod_move["to"])),
    };
    let ending = if rolls { Ending { finishes, ..Ending::default() } } else { ending };
    (Prediction { ending, is_unknown, codes }, nodes)
}
