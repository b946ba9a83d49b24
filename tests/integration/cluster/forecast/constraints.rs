//! For each constraint, one scenario that meets it and one that does not. No outcome depends on
//! chance.

use serde_json::{Value, json};

use super::changes::Change::{DeletePodWithFinalizer, PatchWorkload};
use super::scenario::*;
use crate::support::NEVER_READY;
use crate::support::objects::{merged, tolerating_cordon};

/// A name, the scenario, and what the real drain does.
type Case = (String, Scenario, String);

pub fn all() -> Vec<Case> {
    [rolls(), evictions(), placements(), rankings()].concat()
}

fn case(name: &str, scenario: Scenario, expected: &str) -> Case {
    (name.to_owned(), scenario, expected.to_owned())
}

fn rolls() -> Vec<Case> {
    let with = |rolls, surges, scenario: Scenario| Scenario {
        rolls,
        surges,
        ..scenario.budget("web", json!({"minAvailable": 2}))
    };
    let apart = |on: &[usize]| {
        Scenario::of(3).deployment("web", on, required("podAntiAffinity", pod_term("web", HOST)))
    };
    let crowded = |cores| {
        Scenario::of(3).deployment("web", &[0, 1, 1], cpu(2)).deployment(
            "filler",
            &[2],
            merged(cpu(cores), json!({"nodeSelector": {"index": "2"}})),
        )
    };
    let beside_daemon = required("podAffinity", pod_term("agent", HOST));
    let alone = Scenario::of(1)
        .workload("DaemonSet", "agent", "agent", &[0], json!({}))
        .deployment("web", &[0, 0, 0], beside_daemon);
    vec![
        case("roll", with(true, false, crowded(2)), "finishes"),
        case("roll-no-room", with(true, false, crowded(4).room(0, json!({"cpu": "2"}))), "hangs"),
        case("roll-surge", with(true, true, apart(&[0, 0, 1])), "finishes"),
        case(
            "roll-surge-short",
            with(
                true,
                true,
                Scenario::of(3).deployment("web", &[0, 0, 0], cpu(3)).deployment(
                    "filler",
                    &[1, 2],
                    cpu(3),
                ),
            ),
            "hangs",
        ),
        case("surge", with(false, true, apart(&[0, 1, 2])), "finishes"),
        case("no-surge", with(false, false, apart(&[0, 1, 2])), "finishes pending"),
        case("surge-daemon", with(false, true, alone), "finishes"),
    ]
}

fn evictions() -> Vec<Case> {
    let one = || json!({"maxUnavailable": 1});
    let keep = |pods: usize| json!({"minAvailable": pods});
    let any = || json!({});
    let web = |on: &[usize]| Scenario::of(2).deployment("web", on, any());
    let with = |kind, on: &[usize]| web(&[0, 1]).workload(kind, "other", "web", on, any());
    let careful = |scenario| Scenario { is_careful: true, ..scenario };
    let together = |scenario| Scenario { together: true, ..scenario };
    let always = merged(one(), json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"}));
    let scratch = json!({"volumes": [{"name": "a", "emptyDir": {}}]});
    let classes =
        |policy| Scenario::of(2).priority("high", 100, policy).priority("low", 1, "Never");
    let in_class = |class: &str| merged(cpu(3), json!({"priorityClassName": format!("@-{class}")}));
    let preempting = |policy, victim| {
        classes(policy)
            .deployment("web", &[0], in_class("high"))
            .deployment("filler", &[1], in_class(victim))
            .budget("filler", keep(1))
    };
    let returning = Scenario::of(2).deployment("web", &[0], merged(cpu(1), tolerating_cordon()));
    let in_order = |cores: &str| {
        let set = Scenario::of(2).workload("StatefulSet", "db", "db", &[0, 0], cpu(2));
        set.patched(json!({"spec": {"podManagementPolicy": "OrderedReady"}}))
            .room(1, json!({"cpu": cores}))
    };
    let with_stuck_pod = |pod| {
        let set = Scenario::of(2).workload("StatefulSet", "db", "db", &[1, 0, 0, 1, 1], json!({}));
        set.patched(json!({"spec": {"podManagementPolicy": "OrderedReady"}}))
            .then(DeletePodWithFinalizer(pod))
            .budget("db", keep(3))
    };
    let with_newer_template = |annotations| {
        let template = json!({"metadata": {"annotations": annotations}});
        Scenario::of(2)
            .workload("StatefulSet", "web", "web", &[0, 0], any())
            .patched(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))
            .then(PatchWorkload(json!({"spec": {"template": template}})))
            .budget("web", one())
    };
    let restart = json!({"kubectl.kubernetes.io/restartedAt": "2027-01-10T02:00:00Z"});
    vec![
        case("revision-broken", with_newer_template(json!({NEVER_READY: "true"})), "hangs"),
        case("revision-restarted", with_newer_template(restart), "finishes"),
        case("stuck-predecessor", with_stuck_pod("db-0"), "hangs pending"),
        case("stuck-successor", with_stuck_pod("db-4"), "finishes"),
        case("refills", web(&[0, 0]).budget("web", one()), "finishes"),
        case("too-tight", web(&[0, 1]).budget("web", json!({"minAvailable": "51%"})), "hangs"),
        case("shared", with("StatefulSet", &[0]).budget("web", keep(2)), "finishes"),
        case("no-refill", Scenario::of(2).deployment("web", &[0, 0], cpu(2)).room(1, json!({"cpu": "1"})).budget("web", one()), "hangs pending"),
        case("overlap", web(&[0, 1]).budget("web", one()).budget("web", keep(0)), "hangs"),
        case("unready-sole", web(&[0]).never_ready().budget("web", one()), "hangs"),
        case("unready-allowed", web(&[0]).never_ready().budget("web", always), "finishes"),
        case("unready-goes-free", web(&[1, 1]).workload("Deployment", "sick", "web", &[0], any()).never_ready().budget("web", one()), "finishes"),
        case("unready-sibling", with("Deployment", &[1]).never_ready().budget("web", one()), "hangs"),
        case("job", with("Job", &[0]).budget("web", keep(1)), "finishes"),
        case("job-in-budget", with("Job", &[1]).budget("web", one()), "hangs"),
        case("daemon", with("DaemonSet", &[0, 1]).budget("web", keep(3)), "finishes"),
        case("daemon-in-budget", with("DaemonSet", &[0, 1]).budget("web", one()), "hangs"),
        case("ownerless", with("Pod", &[0]), "finishes"),
        case("ownerless-in-budget", Scenario::of(2).workload("Pod", "web", "web", &[0], any()).budget("web", one()), "hangs"),
        case("ownerless-careful", careful(with("Pod", &[0])), "hangs"),
        case("mirror-careful", careful(with("Pod", &[0]).patched(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "a"}}, "spec": {"nodeName": "@-0"}}))), "finishes"),
        case("scratch", Scenario::of(2).deployment("web", &[0], scratch.clone()), "finishes"),
        case("scratch-careful", careful(Scenario::of(2).deployment("web", &[0], scratch)), "hangs"),
        case("returns", returning.clone().deployment("filler", &[1], cpu(3)), "finishes returned"),
        case("job-returns", Scenario::of(2).workload("Job", "job", "job", &[0], merged(cpu(2), tolerating_cordon())).deployment("filler", &[1], cpu(1)), "finishes returned"),
        case("node-name", Scenario::of(2).deployment("web", &[0], json!({"nodeName": "@-0"})), "finishes returned"),
        case("in-order", in_order("4"), "finishes"),
        case("in-order-stuck", in_order("1"), "finishes pending"),
        case("together", together(Scenario::of(3).deployment("web", &[0, 1], cpu(2)).budget("web", one())), "finishes"),
        case("together-no-room", together(Scenario::of(3).deployment("web", &[0, 1], cpu(3))), "finishes pending"),
        case("preempts", preempting("PreemptLowerPriority", "low"), "finishes pending preempted"),
        case("preempts-no-equal", preempting("PreemptLowerPriority", "high"), "finishes pending"),
        case("preempts-never", preempting("Never", "low"), "finishes pending"),
    ]
}

/// A name, and a function that makes a scenario. Its argument says whether the pod on node 0 fits
/// on another node.
type Placement = (&'static str, fn(bool) -> Scenario);

fn web(spec: Value) -> Scenario {
    Scenario::of(2).deployment("web", &[0], spec)
}

fn pick<T>(fits: bool, fitting: T, other: T) -> T {
    if fits { fitting } else { other }
}

fn by_index(operator: &str, values: &[&str]) -> Scenario {
    web(required("nodeAffinity", node_term("index", operator, values)))
}

/// `web`, and on node 1 a `db` in the scenario's second namespace.
fn beside_foreign_db(term: Value) -> Scenario {
    let term = merged(pod_term("db", HOST), term);
    web(required("podAntiAffinity", term))
        .deployment("db", &[1], json!({}))
        .patched(json!({"metadata": {"namespace": "@-other"}}))
}

fn spread_over(scenario: Scenario, on: &[usize], extra: Value) -> Scenario {
    scenario.deployment("web", on, spread("web", ZONE, extra))
}

fn with_init(containers: Value, fits: bool) -> Scenario {
    web(merged(cpu(1), json!({"initContainers": containers})))
        .room(1, json!({"cpu": pick(fits, "3", "2900m")}))
}

fn init(name: &str, cores: usize, restart_policy: Option<&str>) -> Value {
    json!({"name": name, "image": "app:1", "restartPolicy": restart_policy, "resources": {"requests": {"cpu": cores}}})
}

fn host_port(protocol: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 53, "hostPort": 53, "protocol": protocol}]}]})
}

fn placements() -> Vec<Case> {
    let placements: [Placement; 29] = [
        ("selector", |fits| web(json!({"nodeSelector": {"index": pick(fits, "1", "0")}}))),
        ("in", |fits| by_index("In", &["0", pick(fits, "1", "2")])),
        ("not-in", |fits| by_index("NotIn", &[pick(fits, "2", "1")])),
        ("gt", |fits| by_index("Gt", &[pick(fits, "0", "1")])),
        ("lt", |fits| by_index("Lt", &[pick(fits, "2", "1")])),
        ("exists", |fits| {
            web(required("nodeAffinity", node_term(pick(fits, "index", "gpu"), "Exists", &[])))
        }),
        ("absent", |fits| {
            web(required(
                "nodeAffinity",
                node_term(pick(fits, "gpu", "index"), "DoesNotExist", &[]),
            ))
        }),
        ("field", |fits| {
            let field = json!({"key": "metadata.name", "operator": pick(fits, "NotIn", "In"), "values": ["@-0"]});
            web(required("nodeAffinity", json!({"matchFields": [field]})))
        }),
        ("taint", |fits| {
            web(json!({"tolerations": [{"key": "dedicated", "value": pick(fits, "db", "web")}]}))
                .taint(1, "NoSchedule")
        }),
        ("taint-effect", |fits| {
            web(json!({})).taint(1, pick(fits, "PreferNoSchedule", "NoExecute"))
        }),
        ("cordon", |fits| web(json!({})).node(1, json!({"spec": {"unschedulable": !fits}}))),
        ("affinity", |fits| {
            web(required("podAffinity", pod_term("db", HOST)))
                .deployment("db", &[1], json!({}))
                .node(1, json!({"metadata": {"labels": {HOST: pick(fits, Some("1"), None)}}}))
        }),
        ("affinity-first", |fits| {
            web(required("podAffinity", pod_term(pick(fits, "web", "db"), HOST)))
        }),
        ("anti", |fits| {
            Scenario::in_zones(&[0, pick(fits, 0, 1), 1]).deployment(
                "web",
                &[0, 2],
                required("podAntiAffinity", pod_term("web", ZONE)),
            )
        }),
        ("anti-of-others", |fits| {
            web(json!({})).deployment(
                "db",
                &[1],
                required("podAntiAffinity", pod_term(pick(fits, "db", "web"), HOST)),
            )
        }),
        ("anti-namespaces", |fits| {
            beside_foreign_db(pick(fits, json!({}), json!({"namespaces": ["@-other"]})))
        }),
        ("anti-namespace-selector", |fits| {
            beside_foreign_db(
                json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": pick(fits, "@", "@-other")}}}),
            )
        }),
        ("spread-skew", |fits| {
            spread_over(Scenario::of(2), &[0, 1], json!({"maxSkew": pick(fits, 2, 1)}))
        }),
        ("spread-taints", |fits| {
            spread_over(
                Scenario::of(2),
                &[0, 1],
                json!({"nodeTaintsPolicy": pick(fits, "Honor", "Ignore")}),
            )
        }),
        ("spread-affinity", |fits| {
            let outside = Scenario::in_zones(&[0, 0, 1])
                .node(2, json!({"metadata": {"labels": {"pool": "none"}}}));
            spread_over(
                outside,
                &[0, 1],
                json!({"nodeAffinityPolicy": pick(fits, "Honor", "Ignore")}),
            )
        }),
        ("spread-domains", |fits| {
            spread_over(
                Scenario::in_zones(&[0, 0]),
                &[0, 1],
                json!({"minDomains": pick(fits, 1, 2)}),
            )
        }),
        ("port", |fits| {
            web(host_port("UDP")).deployment("dns", &[1], host_port(pick(fits, "TCP", "UDP")))
        }),
        ("volume", |fits| {
            Scenario::in_zones(&[0, pick(fits, 0, 1)]).claim("data", 0).deployment(
                "web",
                &[0],
                mounting("data"),
            )
        }),
        ("pod-count", |fits| {
            web(json!({}))
                .deployment("filler", &[1], json!({}))
                .room(1, json!({"pods": pick(fits, "2", "1")}))
        }),
        ("memory", |fits| {
            web(requests(json!({"memory": "1Gi"})))
                .room(1, json!({"memory": pick(fits, "1024Mi", "1G")}))
        }),
        ("extended", |fits| {
            web(requests(json!({"example.com/gpu": 2})))
                .room(1, json!({"example.com/gpu": pick(fits, "2", "1")}))
        }),
        ("init", |fits| with_init(json!([init("a", 3, None), init("b", 2, None)]), fits)),
        ("sidecar", |fits| {
            with_init(json!([init("a", 1, Some("Always")), init("b", 2, None)]), fits)
        }),
        ("overhead", |fits| {
            let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "@"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}});
            web(merged(cpu(pick(fits, 3, 4)), json!({"runtimeClassName": "@"}))).needs(class)
        }),
    ];
    let both_sides = |(name, build): Placement| {
        [
            case(&format!("{name}-fits"), build(true), "finishes"),
            case(&format!("{name}-no-fit"), build(false), "finishes pending"),
        ]
    };
    placements.into_iter().flat_map(both_sides).collect()
}

/// In each case node 2 scores highest, although node 1 comes first.
fn rankings() -> Vec<Case> {
    let web = |spec| Scenario::of(3).deployment("web", &[0], spec);
    let index = |value| node_term("index", "In", &[value]);
    let soft = json!({"whenUnsatisfiable": "ScheduleAnyway"});
    let scenarios = [
        ("rank-weights", web(preferred("nodeAffinity", &[(10, index("1")), (90, index("2"))]))),
        ("rank-taint", web(json!({})).taint(1, "PreferNoSchedule")),
        ("rank-room", web(cpu(1)).deployment("filler", &[1], cpu(2))),
        (
            "rank-affinity",
            web(preferred("podAffinity", &[(1, pod_term("db", HOST))])).deployment(
                "db",
                &[2],
                cpu(1),
            ),
        ),
        (
            "rank-anti-of-others",
            web(json!({})).deployment("filler", &[2], cpu(1)).deployment(
                "db",
                &[1],
                preferred("podAntiAffinity", &[(1, pod_term("web", HOST))]),
            ),
        ),
        (
            "rank-spread",
            Scenario::of(3).deployment("web", &[0, 1], spread("web", ZONE, soft)).deployment(
                "filler",
                &[2],
                cpu(1),
            ),
        ),
        (
            "rank-default-spread",
            Scenario::of(3).deployment("web", &[0, 1], json!({})).deployment(
                "filler",
                &[2, 2],
                json!({}),
            ),
        ),
    ];
    let ranked = |(name, scenario)| {
        case(name, Scenario { compares_destinations: true, ..scenario }, "finishes on 2")
    };
    scenarios.map(ranked).into()
}
