//! Workloads that are custom resources, and pods that tell more than their templates.

use super::*;
use crate::engine::unjudged;
use crate::manifest::Manifests;

const TIGHT: &str = "pdb-too-tight PodDisruptionBudget web";
const UNSCALABLE: &str = "pdb-unscalable-pods PodDisruptionBudget web";
const CORDON: &str = "tolerations: [{key: node.kubernetes.io/unschedulable}]";

fn rollout(spec: &str) -> String {
    object("argoproj.io/v1alpha1", "Rollout", "name: roll", spec)
}

fn borrowing(replicas: u32, scale_down: &str) -> String {
    rollout(&format!(
        "replicas: {replicas}, workloadRef: {{apiVersion: apps/v1, kind: Deployment, name: web, scaleDown: {scale_down}}}"
    ))
}

fn hpa_of_rollout(minimum: u32) -> String {
    hpa(&format!("minReplicas: {minimum}")).replace(
        "apps/v1, kind: Deployment, name: web",
        "argoproj.io/v1alpha1, kind: Rollout, name: roll",
    )
}

fn with_status(budget: String, status: &str) -> String {
    format!("{budget}\nstatus: {{{status}}}")
}

/// One row for each built-in kind: its spec at 2 pods, labels that select them, and where a
/// toleration goes.
#[test]
fn each_built_in_kind_has_a_size_labels_and_tolerations() {
    let templated = format!("replicas: 2, {}", template(CORDON));
    let flat = format!("replicas: 2, {CORDON}");
    let in_template = "spec.template.spec.tolerations[0]";
    let rows = [
        ("argoproj.io/v1alpha1", "Rollout", templated.clone(), "app: web", in_template),
        ("apps.kruise.io/v1alpha1", "CloneSet", templated.clone(), "app: web", in_template),
        ("apps.kruise.io/v1beta1", "StatefulSet", templated, "app: web", in_template),
        (
            "monitoring.coreos.com/v1",
            "Prometheus",
            format!("shards: 2, {CORDON}"),
            "prometheus: a",
            "spec.tolerations[0]",
        ),
        (
            "monitoring.coreos.com/v1",
            "Alertmanager",
            flat.clone(),
            "alertmanager: a",
            "spec.tolerations[0]",
        ),
        (
            "monitoring.coreos.com/v1alpha1",
            "PrometheusAgent",
            flat.clone(),
            "operator.prometheus.io/name: a",
            "spec.tolerations[0]",
        ),
        ("monitoring.coreos.com/v1", "ThanosRuler", flat, "thanos-ruler: a", "spec.tolerations[0]"),
        (
            "postgresql.cnpg.io/v1",
            "Cluster",
            format!("instances: 2, enablePDB: false, affinity: {{{CORDON}}}"),
            "cnpg.io/cluster: a",
            "spec.affinity.tolerations[0]",
        ),
    ];
    let with_replicas = crate::testing::kinds()
        .all()
        .filter(|kind| kind.declaration().is_some() && kind.has_replicas());
    assert_eq!(rows.len(), with_replicas.count(), "a kind has no row here");
    for (api_version, kind, spec, labels, path) in rows {
        let keeping = |pods: u32| {
            let budget = budget_for(
                "web",
                &format!("minAvailable: {pods}"),
                &format!("{{matchLabels: {{{labels}}}}}"),
            );
            [object(api_version, kind, "name: a", &spec), budget]
        };
        let findings = judge(&keeping(2));
        let loud_findings: Vec<_> =
            findings.iter().filter(|finding| finding.level >= Level::Warn).collect();
        let mut paths: Vec<_> =
            loud_findings.iter().map(|finding| finding.problem.path.as_str()).collect();
        paths.sort_unstable_by_key(|path| *path != "spec.minAvailable");
        assert_eq!(paths, ["spec.minAvailable", path], "{kind}");
        assert_eq!(loud(&keeping(1)).len(), 1, "{kind}");
        for patch in loud_findings.iter().flat_map(|finding| finding.problem.fix.patches()) {
            assert_eq!(
                loud(&patched(&keeping(2), &patch)).len(),
                1,
                "{kind}: {}",
                patch.operations
            );
        }
    }
}

#[test]
fn drains_evict_the_pods_of_openkruises_daemon_set() {
    let daemons = || object("apps.kruise.io/v1alpha1", "DaemonSet", "name: a", &template(CORDON));
    assert_eq!(loud(&[daemons()]), [""; 0]);
    assert_eq!(loud(&[daemons(), budget("maxUnavailable: 1")]), [UNSCALABLE]);
}

#[test]
fn a_rollout_sets_the_size_of_the_template_that_it_borrows() {
    let keep = || budget("minAvailable: 2");
    assert_cases(
        PdbTooTight,
        [
            ("the Rollout is large", false, vec![keep(), web(1), borrowing(3, "onsuccess")]),
            ("the Rollout is small", true, vec![keep(), web(5), borrowing(2, "progressively")]),
            ("the Deployment is at 0", true, vec![keep(), web(0), borrowing(2, "never")]),
            ("both run", false, vec![keep(), web(1), borrowing(2, "never")]),
            (
                "autoscaled up",
                false,
                vec![keep(), web(0), borrowing(1, "never"), hpa_of_rollout(3)],
            ),
            (
                "autoscaled down",
                true,
                vec![keep(), web(0), borrowing(9, "never"), hpa_of_rollout(2)],
            ),
        ],
    );
    let tolerant = workload("Deployment", "web", 0, CORDON);
    assert_eq!(loud(&[tolerant, borrowing(3, "never")]), ["tolerates-cordon Deployment web"]);

    let missing = unjudged(&inventory(&borrowing(3, "never")), |_| true);
    assert_eq!(
        [&missing[0].subject(), &missing[0].reason],
        ["Rollout default/roll", "its template is in Deployment web, which was not read"]
    );
}

#[test]
fn canary_and_stable_pods_count_once() {
    let set = |name: &str, replicas| {
        workload(
            "ReplicaSet",
            &format!("{name}, {}", owned_by("argoproj.io/v1alpha1", "Rollout", "roll")),
            replicas,
            CORDON,
        )
    };
    let pod = |name, set| replica(name, "app: web", &owned_by("apps/v1", "ReplicaSet", set));
    let dump = |min_available: u32| {
        [
            rollout(&format!("replicas: 2, {}", template(CORDON))),
            set("roll-a", 1),
            set("roll-b", 1),
            pod("a", "roll-a"),
            pod("b", "roll-b"),
            budget(&format!("minAvailable: {min_available}")),
        ]
    };
    assert_eq!(loud(&dump(1)), ["tolerates-cordon Rollout roll"]);
    assert_eq!(loud(&dump(2)), [TIGHT, "tolerates-cordon Rollout roll"]);
}

#[test]
fn what_an_operator_adds_to_its_stateful_set_is_still_judged() {
    let prometheus = object(
        "monitoring.coreos.com/v1",
        "Prometheus",
        "name: a",
        &format!("replicas: 2, {CORDON}"),
    );
    let owner = owned_by("monitoring.coreos.com/v1", "Prometheus", "a");
    let set = workload(
        "StatefulSet",
        &format!("prometheus-a, {owner}"),
        2,
        &format!("terminationGracePeriodSeconds: 0, {CORDON}"),
    );
    assert_eq!(
        loud(&[prometheus, set]),
        ["tolerates-cordon Prometheus a", "abrupt-shutdown StatefulSet prometheus-a"]
    );
}

#[test]
fn a_policy_declares_further_kinds() {
    let policy = policy(
        "workloads: [{group: example.com, kind: Db, size: spec.nodes.count, labels: spec.tags, template: spec.nodes.pod, scale: false}]",
    );
    let database = object(
        "example.com/v3",
        "Db",
        "name: a",
        "tags: {app: web}, nodes: {count: 3, pod: {spec: {nodeName: a}}}",
    );
    for (limit, expected) in [
        ("minAvailable: 2", vec![PinnedToNode]),
        ("minAvailable: 3", vec![PinnedToNode, PdbTooTight]),
        ("maxUnavailable: 1", vec![PinnedToNode, PdbUnscalablePods]),
    ] {
        let mut manifests = Manifests::new(policy.kinds, "default");
        manifests.add_bytes("test", format!("{database}\n---\n{}", budget(limit)).into());
        let findings = Engine { policy: &policy, floor: Level::Warn }
            .judge_set(&manifests.objects.into_iter().collect());
        assert_eq!(findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), expected);
        assert_eq!(findings[0].problem.path, "spec.nodes.pod.spec.nodeName");
    }
}

#[test]
fn keda_can_hold_a_workload_at_a_size() {
    let paused = |annotation: &str| {
        keda("minReplicaCount: 3").replace(
            "{name: web}\n",
            &format!("{{name: web, annotations: {{autoscaling.keda.sh/{annotation}}}}}\n"),
        )
    };
    let held = |annotation| vec![budget("minAvailable: 1"), web(1), paused(annotation)];
    assert_cases(
        PdbTooTight,
        [
            ("at 1", true, held("paused-replicas: '1'")),
            ("at 0", false, held("paused-replicas: '0'")),
            ("where it is", true, held("paused: 'true'")),
            ("not paused", false, held("paused: 'false'")),
        ],
    );
    let documents = held("paused-replicas: '1'");
    for finding in judge(&documents).iter().filter(|finding| finding.rule == PdbTooTight) {
        assert!(
            finding
                .problem
                .fix
                .patches()
                .map(|patch| loud(&patched(&documents, &patch)).len())
                .eq([0, 0])
        );
    }
}

#[test]
fn running_pods_tell_the_labels_that_a_template_lacks() {
    let owner = owned_by("apps/v1", "StatefulSet", "db");
    let with_budgets = |budgets: &[String]| {
        let pods = ["role: primary", "role: replica", "role: replica"].into_iter().enumerate();
        let pods = pods.map(|(index, role)| {
            replica(&format!("db-{index}"), &format!("app: web, {role}"), &owner)
        });
        pods.chain([workload("StatefulSet", "db", 3, "")])
            .chain(budgets.iter().cloned())
            .collect::<Vec<_>>()
    };
    let of_role = |limit, role: &str| budget_for("web", limit, &expression("role", role));
    assert_cases(
        PdbTooTight,
        [
            (
                "the primary",
                true,
                with_budgets(&[of_role("minAvailable: 1", "In, values: [primary]")]),
            ),
            (
                "the replicas",
                false,
                with_budgets(&[of_role("minAvailable: 1", "In, values: [replica]")]),
            ),
            (
                "all but one",
                true,
                with_budgets(&[of_role("minAvailable: 2", "NotIn, values: [primary]")]),
            ),
            (
                "part of the scale",
                true,
                with_budgets(&[of_role("maxUnavailable: 1", "In, values: [replica]")]),
            ),
            ("all of them", false, with_budgets(&[of_role("maxUnavailable: 1", "Exists")])),
        ],
    );
    let by_role = of_role("minAvailable: 1", "In, values: [replica]");
    assert_cases(MissingPdb, [("by role", false, with_budgets(std::slice::from_ref(&by_role)))]);
    let overlapping = with_budgets(&[by_role, budget_for("all", "maxUnavailable: 1", "{}")]);
    assert_eq!(
        loud(&overlapping),
        ["pdb-overlap PodDisruptionBudget all", "pdb-overlap PodDisruptionBudget web"]
    );
}

#[test]
fn pods_of_an_unknown_kind_are_counted_and_the_status_is_believed() {
    let pod = |name| replica(name, "app: web", &owned_by("example.com/v1", "PodSet", "a"));
    let failed = "conditions: [{reason: SyncFailed}]";
    let one = || budget("maxUnavailable: 1");
    for (case, documents, expected) in [
        ("room", vec![pod("a"), pod("b"), budget("minAvailable: 1")], None),
        ("no room", vec![pod("a"), pod("b"), budget("minAvailable: 2")], Some(TIGHT)),
        ("a scale", vec![pod("a"), pod("b"), with_status(one(), "expectedPods: 2")], None),
        ("no scale", vec![pod("a"), pod("b"), with_status(one(), failed)], Some(UNSCALABLE)),
        ("no culprit in sight", vec![web(2), with_status(one(), failed)], Some(UNSCALABLE)),
        (
            "only the status",
            vec![with_status(budget("minAvailable: 2"), "expectedPods: 2, currentHealthy: 2")],
            Some(TIGHT),
        ),
        (
            "pods that were not read",
            vec![
                web(2),
                with_status(
                    budget("minAvailable: 2"),
                    "expectedPods: 3, currentHealthy: 3, disruptionsAllowed: 1",
                ),
            ],
            None,
        ),
    ] {
        assert_eq!(loud(&documents), Vec::from_iter(expected), "{case}");
    }
}

#[test]
fn a_budget_whose_pods_cannot_be_counted_is_said_to_be_unjudged() {
    let by_hash = budget_for("a", "minAvailable: 9", "{matchLabels: {pod-template-hash: a}}");
    let subjects = |budget: String| -> Vec<String> {
        unjudged(&inventory(&format!("{}\n---\n{budget}", web(2))), |_| true)
            .iter()
            .map(|item| item.subject())
            .collect()
    };
    assert_eq!(subjects(by_hash), ["PodDisruptionBudget default/a"]);
    assert_eq!(subjects(budget("minAvailable: 1")), [""; 0]);
}

#[test]
fn owners_that_form_a_cycle_end() {
    let owning = |name: &str, other| {
        object(
            "argoproj.io/v1alpha1",
            "Rollout",
            &format!("name: {name}, {}", owned_by("argoproj.io/v1alpha1", "Rollout", other)),
            &template(""),
        )
    };
    let pod = replica("p", "app: web, role: a", &owned_by("argoproj.io/v1alpha1", "Rollout", "a"));
    let by_role = budget_for("web", "minAvailable: 1", "{matchLabels: {role: a}}");
    assert_eq!(loud(&[owning("a", "b"), owning("b", "a"), pod, by_role]), [TIGHT]);
}

#[test]
fn a_users_budget_overlaps_the_one_that_an_operator_makes() {
    let findings = |switch| {
        let cluster = object(
            "postgresql.cnpg.io/v1",
            "Cluster",
            "name: a",
            &format!("instances: 3, enablePDB: {switch}"),
        );
        loud(&[
            cluster,
            budget_for("web", "maxUnavailable: 1", "{matchLabels: {cnpg.io/cluster: a}}"),
        ])
    };
    assert_eq!(findings(true), ["pdb-overlap PodDisruptionBudget web"]);
    assert_eq!(findings(false), [""; 0]);
}

#[test]
fn labels_that_are_not_where_they_were_expected_are_said_to_be_unjudged() {
    let subjects = |objects: &[String]| -> Vec<String> {
        unjudged(&inventory(&objects.join("\n---\n")), |_| true)
            .iter()
            .map(|item| item.subject())
            .collect()
    };
    assert_eq!(subjects(&[rollout("podTemplate: {}")]), ["Rollout default/roll"]);
    let selecting = |labels| {
        [
            rollout(&template("")),
            budget_for("a", "minAvailable: 1", &format!("{{matchLabels: {labels}}}")),
        ]
    };
    assert_eq!(subjects(&selecting("{app: web, role: stable}")), ["PodDisruptionBudget default/a"]);
    assert_eq!(subjects(&selecting("{app: db, role: stable}")), [""; 0]);
}
