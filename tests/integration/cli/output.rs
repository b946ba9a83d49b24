//! What a reader of a forecast's text is told.

use serde_json::{Value, json};

use super::clusters::{
    HOSTILE, cluster, crowded_cluster, forecast, hostile_cluster, nodes, realistic_cluster,
    requesting, running,
};
use super::without_time;
use crate::support::objects::namespace;

#[test]
fn a_realistic_cluster_fits_on_a_screen() {
    let shown = |flags| without_time(&forecast(&realistic_cluster(), flags).stdout);
    assert!(shown("-o text").lines().count() <= 60);
    insta::assert_snapshot!("each_alone", shown("-o text"));
    insta::assert_snapshot!("our_roll", shown("--roll 3 --drainer drainable"));
    insta::assert_snapshot!("as_markdown", shown("--roll 1 -o markdown"));
}

#[test]
fn one_shortage_of_room_is_one_cause() {
    let shown = forecast(&crowded_cluster(), "-o text").stdout;
    assert_eq!(shown.matches("[unschedulable]").count(), 1, "{shown}");
    assert!(
        shown.contains("3.9 cpu for pool data; 3.9 cpu for pool web")
            && shown.lines().count() <= 60,
        "{shown}"
    );
}

#[test]
fn a_blocker_that_differs_by_node_is_told_for_each() {
    let slow = |seconds| json!({"containers": [{"name": "app", "lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}}], "terminationGracePeriodSeconds": seconds});
    let mut objects = running("shop", "web", &[0, 1], 1, slow(400));
    json_patch::merge(&mut objects[1]["spec"], &slow(2400));
    let shown =
        forecast(&[nodes(3), vec![namespace("shop")], objects].concat(), "--timeout 5m").stdout;
    assert!(shown.contains("can take 6m") && shown.contains("can take 40m"), "{shown}");
}

#[test]
fn a_platforms_pauses_count() {
    let total = |flags| {
        forecast(&cluster(), &format!("node-1 node-2 -o json --drainer gke{flags}")).json()["time"]
            ["expectedSeconds"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(total(""), total(" --work-time 0s") + 2 * 120);
}

#[test]
fn every_format_says_what_was_asked() {
    let flags = "node-0 node-1 --roll 2 --drainer gke";
    for format in ["text", "markdown", "html"] {
        let shown = forecast(&cluster(), &format!("{flags} -o {format}")).stdout;
        for part in [
            "for 2 of the cluster",
            "For 2 of 6 nodes, 2 at a time",
            "drained by GKE. From standard input, as of 2",
        ] {
            assert!(shown.contains(part), "{part} in {shown}");
        }
    }
    let report = forecast(&cluster(), &format!("{flags} -o json")).json();
    let asked = ["cluster", "clusterNodes", "mode", "drainer"].map(|field| report[field].clone());
    assert_eq!(Value::from_iter(asked), json!(["standard input", 6, "roll", "gke"]));
}

#[test]
fn the_slowest_workload_is_the_one_that_is_replaced_last() {
    let slow_to_stop = json!({"containers": [{"name": "app", "lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}]});
    let objects = [
        nodes(3),
        vec![namespace("shop")],
        running("shop", "model", &[0, 1], 600, json!({})),
        running("shop", "nginx", &[0, 1], 1, slow_to_stop),
    ];
    let report = forecast(&objects.concat(), "node-0 --roll 1 --drainer kubectl -o json").json();
    assert_eq!(
        (&report["time"]["slowest"], &report["time"]),
        (&json!("StatefulSet shop/model"), &report["nodes"][0]["time"])
    );
}

#[test]
fn no_roll_is_said_to_hang_where_one_node_at_a_time_finishes() {
    let full =
        [nodes(2), vec![namespace("shop")], running("shop", "web", &[0, 1], 1, requesting("3"))]
            .concat();
    for size in [1, 2] {
        let shown = forecast(&full, &format!("--roll {size} --drainer kubectl")).stdout;
        assert!(shown.contains("One node at a time finishes"), "{shown}");
    }
    assert!(
        forecast(&cluster(), "--roll 2 --drainer kubectl").stdout.contains("No batch size works")
    );
}

#[test]
fn names_stay_text_in_markdown() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    let shown = forecast(&hostile_cluster(), "-o markdown").stdout;
    let mut spans = 0;
    for event in Parser::new_ext(&shown, Options::ENABLE_TABLES) {
        match event {
            Event::Code(code) => spans += usize::from(code.contains(&HOSTILE.replace('\n', "\\n"))),
            Event::Text(text) => assert!(!text.contains(['@', '<']), "{text}"),
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }) => {
                panic!("{shown}")
            }
            _ => {}
        }
    }
    assert_eq!(spans, 4, "{shown}");
}
