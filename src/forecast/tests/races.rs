//! Drains that finish in some orders, and hang in others.

use super::*;
use Code::*;
use Verdict::{Blocked, Unknown};

#[test]
fn a_drain_that_hangs_in_some_order_is_unknown() {
    let mut guard = budget("web", 1);
    guard[0]["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
    let rival = |cores| workload("StatefulSet", "xylo", &[0, 1], cores, json!({}));
    // The other node has room for two more cores.
    for (priority, cores, is_race) in [(0, 1, false), (0, 2, true), (9, 2, false)] {
        let own = workload("StatefulSet", "web", &[0, 0], 1, json!({"priority": priority}));
        let mut rival = rival(cores);
        rival[2]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 2.into();
        let forecast = ask(&[nodes(2), own, rival, guard.clone()], &first_node());
        assert_eq!(verdicts(&forecast).contains(&(Race, Unknown)), is_race, "{priority} {cores}");
        assert_ne!(forecast.nodes[0].verdict(), Blocked);
    }
}

#[test]
fn it_may_matter_which_of_two_rivals_gets_the_room() {
    let own = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}});
    for (large, is_race) in [(4, true), (3, false)] {
        let mut objects = nodes(2);
        objects[1]["status"]["allocatable"]["cpu"] = 5.into();
        for (name, on, cores) in [("a", &[0][..], 3), ("b", &[0], large), ("web", &[0, 0, 0], 1)] {
            objects.extend(workload("StatefulSet", name, on, cores, json!({})));
        }
        objects.push(merged(budget("web", 1).remove(0), own.clone()));
        assert_eq!(codes(&ask(&[objects], &first_node())).contains(&Race), is_race);
    }
}

#[test]
fn each_budget_may_come_last_however_many_pods_move() {
    // Each workload needs one replacement, and the others may have made both of theirs by then.
    for (room, losers) in [(8, 5), (9, 0)] {
        let mut objects = nodes(2);
        objects[1]["status"]["allocatable"] = json!({"cpu": room, "pods": 1000});
        objects.extend(workload("ReplicaSet", "crowd", &[0; 300], 0, json!({})));
        for name in ["a", "b", "c", "d", "e"] {
            let own = json!({"spec": {"selector": {"matchLabels": {"app": name}}}});
            objects.extend(workload("ReplicaSet", name, &[0, 0], 1, json!({})));
            objects.push(merged(budget(name, 1).remove(0), own));
        }
        let mut found = codes(&ask(&[objects], &first_node()));
        found.retain(|&code| code == Race);
        assert_eq!(found.len(), losers);
    }
}

#[test]
fn a_stranded_pod_may_use_up_a_budget_that_it_shares() {
    // The other node has room for one of `xylo`'s pods, and the forecast evicts those last.
    for (others, allowed, is_race) in [(&[0][..], 1, true), (&[0], 2, false), (&[], 1, false)] {
        let objects = [
            nodes(2),
            workload("ReplicaSet", "web", &[others, &[1]].concat(), 0, json!({})),
            workload("ReplicaSet", "xylo", &[0, 0, 1], 2, json!({})),
            budget("all", allowed),
        ];
        let forecast = ask(&objects, &first_node());
        assert!(
            verdicts(&forecast).contains(&(Unschedulable, Verdict::Disruptive)),
            "{others:?} {allowed}"
        );
        assert_eq!(verdicts(&forecast).contains(&(Race, Unknown)), is_race, "{others:?} {allowed}");
    }
}

#[test]
fn an_eviction_races_that_of_a_webhooks_last_pod_unless_its_budget_holds_it_back() {
    let service = named("v1", "Service", "hook", json!({"spec": {"selector": {"app": "hook"}}}));
    let client = json!({"clientConfig": {"service": {"namespace": "default", "name": "hook"}}});
    let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": "n0"}});
    let of_web = json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}});
    let free = json!({});
    for (hook_on, hook_spec, allowed, drainer, expected) in [
        (&[0][..], &pinned, 2, Drainer::Force, Some(Unknown)),
        (&[0], &pinned, 1, Drainer::Force, Some(Blocked)),
        (&[], &pinned, 2, Drainer::Force, Some(Blocked)),
        // The webhook comes back, which helps only a drainer that asks again.
        (&[0], &free, 1, Drainer::Force, Some(Unknown)),
        (&[0], &free, 1, Drainer::Relist, None),
        (&[0, 1], &free, 1, Drainer::Force, None),
    ] {
        let objects = [
            nodes(2),
            web(&[0, 0, 1], 1),
            vec![merged(budget("web", allowed).remove(0), of_web.clone())],
            workload("ReplicaSet", "hook", hook_on, 0, hook_spec.clone()),
            service.clone(),
            webhook("a", "pods/eviction", client.clone()),
        ];
        let found = verdicts(&ask(&objects, &Question { drainer, ..first_node() }));
        let of_webhook = found.iter().find(|it| it.0 == WebhookDown).map(|it| it.1);
        assert_eq!(of_webhook, expected, "{hook_on:?} {hook_spec} {allowed}");
    }
}
