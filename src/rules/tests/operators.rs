//! Budgets that operators hold shut, in `check` and in the forecast.

use super::*;
use crate::forecast::{Code, Forecast, Mode, NodeCount, Question, Verdict, forecast};

/// A Pod on the node with this number.
fn on_node(node: u32, pod: String) -> String {
    pod.replace("spec: {}", &format!("spec: {{nodeName: n{node}}}"))
}

fn unready(pod: String) -> String {
    pod.replace("'True'", "'False'")
}

fn ask(documents: &[String], question: &Question) -> Forecast {
    let node = |n| {
        format!(
            "{}\nstatus: {{allocatable: {{pods: 99}}}}",
            object(
                "v1",
                "Node",
                &format!("name: n{n}, labels: {{kubernetes.io/hostname: n{n}}}"),
                ""
            )
        )
    };
    let all: Vec<String> = (0..3).map(node).chain(documents.iter().cloned()).collect();
    forecast(&inventory(&all.join("\n---\n")), &policy(""), question, &|_, _, _| {}).unwrap()
}

fn first_node(documents: &[String]) -> Forecast {
    ask(documents, &Question { names: vec!["n0".into()], ..Question::default() })
}

fn codes(forecast: &Forecast) -> Vec<Code> {
    forecast.nodes.iter().flat_map(|node| &node.reasons).map(|reason| reason.code).collect()
}

fn postgres(instances: u32) -> Vec<String> {
    let owner = owned_by("postgresql.cnpg.io/v1", "Cluster", "db");
    let labels = |role| format!("cnpg.io/cluster: db, cnpg.io/instanceRole: {role}");
    let pods = (0..instances).map(|n| {
        on_node(
            n,
            replica(
                &format!("db-{n}"),
                &labels(if n == 0 { "primary" } else { "replica" }),
                &owner,
            ),
        )
    });
    let budget = budget_for(
        &format!("primary, {owner}"),
        "minAvailable: 1",
        &format!("{{matchLabels: {{{}}}}}", labels("primary")),
    );
    let cluster =
        object("postgresql.cnpg.io/v1", "Cluster", "name: db", &format!("instances: {instances}"));
    [cluster, budget].into_iter().chain(pods).collect()
}

#[test]
fn cloud_native_pg_needs_a_replica_to_promote() {
    // With the Cluster among the objects, and without it.
    for skipped in [0, 1] {
        assert_eq!(loud(&postgres(2)[skipped..]), [""; 0]);
        let node = first_node(&postgres(2)[skipped..]).nodes.remove(0);
        assert_eq!((node.verdict(), node.notes[0].code), (Verdict::Clean, Code::OperatorBudget));

        assert_eq!(loud(&postgres(1)[skipped..]), ["pdb-too-tight PodDisruptionBudget primary"]);
        let forecast = first_node(&postgres(1)[skipped..]);
        assert_eq!(codes(&forecast), [Code::BudgetTooTight]);
        let patches = forecast.nodes[0].reasons[0]
            .fix
            .patches()
            .map(|patch| (patch.object.short(), json!(patch.operations)[0]["path"].take()));
        assert!(
            patches.eq(["/spec/instances", "/spec/enablePDB"]
                .map(|path| ("Cluster db".to_owned(), json!(path))))
        );
    }
    let mut broken = postgres(2);
    broken[3] = unready(broken[3].clone());
    assert_eq!(codes(&first_node(&broken)), [Code::BudgetNotMet]);
}

#[test]
fn a_single_instance_is_found_before_its_operator_has_made_the_budget() {
    let manifest = &postgres(1)[..1];
    assert_eq!(loud(manifest), ["pdb-too-tight Cluster db"]);
    let findings = judge(manifest);
    let fix = &findings.iter().find(|finding| finding.rule == PdbTooTight).unwrap().problem.fix;
    assert!(fix.patches().map(|patch| loud(&patched(manifest, &patch)).len()).eq([0, 0]));
    assert_cases(MissingPdb, [("the operator's counts", false, postgres(3)[..1].to_vec())]);
}

#[test]
fn only_a_strimzi_budget_that_allows_nothing_is_the_drain_cleaners() {
    let kafka = |limit, last_is_ready: bool| {
        let broker = |n| {
            on_node(
                n,
                replica(
                    &format!("b{n}"),
                    "app: web",
                    &owned_by("core.strimzi.io/v1", "StrimziPodSet", "k"),
                ),
            )
        };
        let budget = budget_for("web, labels: {strimzi.io/cluster: k}", limit, "{}");
        vec![
            budget,
            broker(0),
            broker(1),
            if last_is_ready { broker(2) } else { unready(broker(2)) },
        ]
    };
    for (limit, is_healthy, expected) in [
        ("minAvailable: 2", true, None),
        ("minAvailable: 2", false, Some(Code::BudgetNotMet)),
        ("minAvailable: 3", true, Some(Code::OperatorBudget)),
        ("minAvailable: 3", false, Some(Code::BudgetNotMet)),
    ] {
        assert_eq!(
            codes(&first_node(&kafka(limit, is_healthy))),
            Vec::from_iter(expected),
            "{limit}"
        );
        assert_eq!(loud(&kafka(limit, is_healthy)), [""; 0]);
    }
    let overlapping =
        [kafka("minAvailable: 2", true), vec![budget_for("other", "minAvailable: 0", "{}")]]
            .concat();
    assert_eq!(loud(&overlapping).len(), 2);
}

#[test]
fn rook_lets_one_nodes_osds_go_together() {
    let owner = owned_by("ceph.rook.io/v1", "CephCluster", "ceph");
    let osd = |index: u32| {
        let (name, pin) = (
            format!("osd-{index}"),
            format!("nodeSelector: {{kubernetes.io/hostname: n{}}}", index / 2),
        );
        let set = workload("ReplicaSet", &format!("{name}, {owner}"), 1, &pin)
            .replace("app: web", "app: rook-ceph-osd");
        let pod = on_node(
            index / 2,
            replica(&name, "app: rook-ceph-osd", &owned_by("apps/v1", "ReplicaSet", &name)),
        );
        [set, pod.replace("nodeName:", &format!("{pin}, nodeName:"))]
    };
    let mut ceph: Vec<String> = (0..6)
        .flat_map(osd)
        .chain([budget_for(&format!("osd, {owner}"), "maxUnavailable: 1", "{}")])
        .collect();
    assert_eq!(loud(&ceph), [""; 0]);
    let forecast = first_node(&ceph);
    assert_eq!(codes(&forecast), [Code::OperatorBudget]);
    assert_eq!(forecast.nodes[0].reasons[0].owner.kind, "CephCluster");

    let two_nodes = Question {
        names: vec!["n0".into(), "n1".into()],
        mode: Mode::Together,
        ..Question::default()
    };
    assert_eq!(
        codes(&ask(&ceph, &two_nodes)),
        [Code::BudgetNotMet, Code::BudgetNotMet, Code::OperatorBudget]
    );
    ceph[11] = unready(ceph[11].clone());
    assert_eq!(codes(&first_node(&ceph)), [Code::BudgetNotMet; 2]);
}

#[test]
fn openshifts_guards_come_back_with_their_nodes() {
    let metadata =
        "namespace: openshift-etcd, annotations: {target.workload.openshift.io/management: a}";
    let guards = (0..3).map(|n| on_node(n, replica(&format!("guard-{n}"), "app: guard", metadata)));
    let control_plane: Vec<String> = guards
        .chain([budget_for("etcd-guard-pdb, namespace: openshift-etcd", "minAvailable: 2", "{}")])
        .collect();
    let mode = Mode::Roll(NodeCount::Nodes(1));
    let rolled =
        ask(&control_plane, &Question { mode, finds_largest_batch: true, ..Question::default() });
    assert!(rolled.nodes.iter().map(|node| node.verdict()).eq([Verdict::Clean; 3]));
    assert_eq!(rolled.roll.unwrap().largest_batch.unwrap(), 1);
}

#[test]
fn eck_never_lets_its_only_master_go() {
    let elasticsearch = |masters: u32| {
        let owner = owned_by("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "es");
        let node = |n: u32| {
            let (name, labels) = (
                format!("es-{n}"),
                format!("elasticsearch.k8s.elastic.co/node-master: '{}'", n < masters),
            );
            let set = workload("StatefulSet", &format!("{name}, {owner}"), 1, "")
                .replace("app: web", &labels);
            [
                set,
                on_node(
                    n,
                    replica(
                        &format!("{name}-0"),
                        &labels,
                        &owned_by("apps/v1", "StatefulSet", &name),
                    ),
                ),
            ]
        };
        (0..3)
            .flat_map(node)
            .chain([budget_for(&format!("es, {owner}"), "minAvailable: 3", "{}")])
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (loud(&elasticsearch(3)).len(), codes(&first_node(&elasticsearch(3)))),
        (0, vec![Code::OperatorBudget, Code::Outage])
    );
    assert_eq!(loud(&elasticsearch(1)), ["pdb-too-tight PodDisruptionBudget es"]);
    let forecast = first_node(&elasticsearch(1));
    assert_eq!(
        forecast.nodes[0].reasons[0].fix.to_string(),
        "add a second master node to Elasticsearch es"
    );
}
