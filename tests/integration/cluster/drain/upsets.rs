//! What can happen while a pod is released and its replacement is starting.

use serde_json::{Value, json};

use super::run::{Run, kept, on_stage, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::AT_ONCE;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::stage::Stage;
use crate::support::{in_parallel, wait_until};

struct Upset {
    name: &'static str,
    flags: &'static str,
    happen: fn(&Stage, Run),
    /// How many pods there are in the end, and whether the first pod is one of them.
    leaves: (usize, bool),
}

const fn upset(name: &'static str, leaves: (usize, bool), happen: fn(&Stage, Run)) -> Upset {
    Upset { name, flags: "", happen, leaves }
}

fn goes_on(stage: &Stage, run: Run) {
    stage.hold_starts(false);
    run.ends_with(0);
}

const UPSETS: [Upset; 10] = [
    upset("second-run", (1, false), |stage, run| {
        let second = stage.start_drain("").awaiting_replacement();
        goes_on(stage, run);
        second.ends_with(0);
    }),
    upset("rollout", (1, false), |stage, run| {
        stage.kubectl("set image deployment/web app=app:2");
        wait_until("the new revision's pod", || stage.pods().len() == 3);
        goes_on(stage, run);
    }),
    upset("scale-up", (3, false), |stage, run| {
        stage.kubectl("scale deployment/web --replicas=3");
        goes_on(stage, run);
    }),
    upset("scale-to-zero", (0, false), |stage, run| {
        stage.kubectl("scale deployment/web --replicas=0");
        run.ends_with(0);
    }),
    upset("deleted", (0, false), |stage, run| {
        stage.kubectl("delete deployment/web");
        run.ends_with(0);
    }),
    upset("deleted-after-kill", (0, false), |stage, run| {
        drop(run);
        stage.kubectl("delete deployment/web");
    }),
    upset("ctrl-c", (1, true), |_, run| {
        run.0.signal("INT");
        run.stops("interrupted");
    }),
    upset("uncordoned", (1, true), |stage, run| {
        stage.kubectl("uncordon @-0");
        run.stops("someone has uncordoned");
    }),
    Upset {
        flags: " --ready-timeout=4s --accept timeout",
        ..upset("never-ready", (1, true), |_, run| {
            run.stops("gave up on Deployment")
                .stops("annotate the Deployment drainable.io/hand-over");
        })
    },
    Upset {
        flags: " --timeout=20s",
        ..upset("timeout", (1, true), |_, run| drop(run.stops("did not finish within 20s")))
    },
];

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn every_upset_ends_with_the_right_pods_and_no_stray_one() {
    in_parallel(&UPSETS, AT_ONCE, |&Upset { name, flags, happen, leaves: (pods, first_stays) }| {
        on_stage(name, kept(sole_replica(json!({}))), |stage| {
            let (first, witness) = (stage.pods().remove(0), Witness::start(&stage.plane.api, name));
            stage.hold_starts(true);
            happen(stage, stage.start_drain(flags).awaiting_replacement());
            let lasting = |pod: &Value| {
                ["uid", "labels", "ownerReferences"].map(|field| pod["metadata"][field].clone())
            };
            let on_node = Vec::from_iter(stage.settles_at(pods).iter().map(lasting));
            assert_eq!(on_node, Vec::from_iter(first_stays.then(|| lasting(&first))), "{name}");
            assert_eq!(witness.fewest_ready()[WEB], pods.min(1), "{name}");
        });
    });
}
