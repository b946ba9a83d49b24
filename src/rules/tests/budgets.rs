use super::*;

#[test]
fn recorded_budgets_block_exactly_where_kubernetes_allowed_nothing() {
    for line in include_str!("../../../tests/recorded/budgets.jsonl").lines() {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        let replicas = row["replicas"].as_u64().unwrap() as u32;
        let spec = row["spec"].to_string();
        let limit = spec.trim_matches(['{', '}']);
        let warnings = |replicas, limit: &str| -> Vec<Finding> {
            let findings = judge(&[web(replicas), budget(limit)]).into_iter();
            findings.filter(|finding| finding.level >= Level::Warn).collect()
        };
        let found = warnings(replicas, limit);
        assert_eq!(found.len(), usize::from(row["disruptionsAllowed"] == 0), "{line}");

        // Each way out that the fix offers has to work.
        let Some(finding) = found.first() else { continue };
        let documents = [web(replicas), budget(limit)];
        for patch in finding.problem.fix.patches() {
            assert!(
                judge(&patched(&documents, &patch)).iter().all(|after| after.level < Level::Warn),
                "{line}"
            );
            if let Some(needed) = json!(patch.operations)[0]["value"]
                .as_u64()
                .filter(|_| patch.object.kind == Kind::DEPLOYMENT)
            {
                assert_eq!(warnings(needed as u32 - 1, limit).len(), 1, "{line}");
            }
        }
    }
}

#[test]
fn budgets_are_judged_at_the_summed_lowest_size() {
    let two = || budget("minAvailable: 2");
    let set = || workload("StatefulSet", "db", 3, "");
    let first_pod = "{matchLabels: {statefulset.kubernetes.io/pod-name: db-0}}";
    let replica_set = workload(
        "ReplicaSet",
        &format!("web-1, {}", owned_by("apps/v1", "Deployment", "web")),
        2,
        "",
    );
    let running = pod(&format!("name: a, {}", owned_by("apps/v1", "ReplicaSet", "web-1")), "");
    let beta = |text: String| text.replace("policy/v1", "policy/v1beta1");
    assert_cases(
        PdbTooTight,
        [
            (
                "stable and canary",
                false,
                vec![two(), web(2), workload("Deployment", "canary", 1, "")],
            ),
            ("scaled to 0", false, vec![two(), web(0)]),
            ("HPA minimum above", false, vec![two(), web(1), hpa("minReplicas: 3")]),
            ("HPA minimum defaults to 1", true, vec![two(), web(5), hpa("")]),
            ("HPA leaves 0 alone", false, vec![two(), web(0), hpa("")]),
            ("KEDA wakes it", true, vec![two(), web(0), keda("minReplicaCount: 0")]),
            ("KEDA beats its HPA", false, vec![two(), web(1), hpa(""), keda("minReplicaCount: 3")]),
            ("a dump counts once", true, vec![two(), web(2), replica_set, running]),
            ("CronJob between runs", true, vec![two(), web(2), cron_job()]),
            ("a Job ends", true, vec![two(), web(2), job()]),
            (
                "a test pod ends",
                true,
                vec![two(), web(2), pod("name: test", "restartPolicy: Never")],
            ),
            ("only a Job", true, vec![two(), job()]),
            (
                "ordinals from 5",
                false,
                vec![
                    budget_for("a", "minAvailable: 1", first_pod),
                    set().replace("replicas:", "ordinals: {start: 5}, replicas:"),
                ],
            ),
            ("uncounted DaemonSet", false, vec![two(), web(2), workload("DaemonSet", "a", 0, "")]),
            ("ownerless pod", true, vec![budget("minAvailable: 1"), pod("name: a", "")]),
            (
                "other namespace",
                false,
                vec![two(), workload("Deployment", "a, namespace: b", 2, "")],
            ),
            ("empty selector", true, vec![budget_for("a", "minAvailable: 2", "{}"), web(2)]),
            (
                "empty in v1beta1",
                false,
                vec![beta(budget_for("a", "minAvailable: 2", "{}")), web(2)],
            ),
            (
                "NotIn",
                true,
                vec![
                    budget_for("a", "minAvailable: 2", &expression("x", "NotIn, values: [z]")),
                    web(2),
                ],
            ),
            ("one ordinal", true, vec![budget_for("a", "minAvailable: 1", first_pod), set()]),
            (
                "unknown hash",
                false,
                vec![
                    budget_for("a", "minAvailable: 9", "{matchLabels: {pod-template-hash: a}}"),
                    web(2),
                ],
            ),
        ],
    );
}

#[test]
fn a_size_set_by_an_unknown_owner_gives_a_note() {
    let owned =
        workload("StatefulSet", &format!("a, {}", owned_by("example.com/v1", "Db", "a")), 1, "");
    let findings = judge(&[owned, budget("minAvailable: 1")]);
    let finding = findings.iter().find(|finding| finding.rule == PdbTooTight).unwrap();
    assert_eq!(finding.level, Level::Note);
}

#[test]
fn overlap_needs_a_pod_that_a_drain_evicts() {
    let both = |workload| {
        vec![budget("maxUnavailable: 1"), budget_for("all", "minAvailable: 0", "{}"), workload]
    };
    let ordinal = |n: u32| {
        let selector = format!("{{matchLabels: {{apps.kubernetes.io/pod-index: '{n}'}}}}");
        budget_for(&format!("db-{n}"), "minAvailable: 0", &selector)
    };
    assert_cases(
        PdbOverlap,
        [
            ("CronJob", true, both(cron_job())),
            ("scaled to 0", false, both(web(0))),
            ("DaemonSet", false, both(workload("DaemonSet", "a", 1, ""))),
            (
                "one for each ordinal",
                false,
                vec![ordinal(0), ordinal(1), workload("StatefulSet", "db", 2, "")],
            ),
        ],
    );
}

#[test]
fn unscalable_pods_fail_only_budgets_that_need_a_scale() {
    let one = || budget("maxUnavailable: 1");
    let daemons = || workload("DaemonSet", "a", 1, "");
    let no_jobs = expression("batch.kubernetes.io/job-name", "DoesNotExist");
    assert_cases(
        PdbUnscalablePods,
        [
            ("CronJob", true, vec![budget("minAvailable: 50%"), web(4), cron_job()]),
            ("integer", false, vec![budget("minAvailable: 1"), web(4), job()]),
            ("DaemonSet beside others", true, vec![one(), web(2), daemons()]),
            ("DaemonSet alone", false, vec![one(), daemons()]),
            ("only ownerless", true, vec![one(), pod("name: a", "")]),
            ("some ownerless", false, vec![one(), web(2), pod("name: a", "")]),
            (
                "Jobs left out",
                false,
                vec![budget_for("a", "maxUnavailable: 1", &no_jobs), web(2), job()],
            ),
        ],
    );
}

#[test]
fn fixes_never_advise_max_unavailable_for_pods_without_a_scale() {
    for (limit, others, expected) in [
        ("maxUnavailable: 0", vec![web(3), cron_job()], "minAvailable: 2"),
        ("minAvailable: 3", vec![web(3), cron_job()], "minAvailable: 2"),
        ("minAvailable: 50%", vec![web(3), job()], "minAvailable: 2"),
        (
            "maxUnavailable: 0",
            vec![web(3), pod("name: test", "restartPolicy: Never")],
            "maxUnavailable: 1",
        ),
        ("minAvailable: 2", vec![pod("name: a", ""), pod("name: b", "")], "minAvailable: 1"),
    ] {
        let warnings = |limit| -> Vec<Finding> {
            let findings = judge(&[others.clone(), vec![budget(limit)]].concat()).into_iter();
            findings.filter(|finding| finding.level >= Level::Warn).collect()
        };
        let found = warnings(limit);
        let patch = found[0].problem.fix.patches().next().unwrap();
        let mended = crate::testing::object(&patched(&[budget(limit)], &patch)[0]);
        assert_eq!(mended.as_budget().unwrap().limit.to_string(), expected, "{limit}");
        assert!(warnings(expected).is_empty(), "{limit}");
    }
}

#[test]
fn a_single_replicas_fix_says_what_it_costs() {
    for (replicas, cost) in [(1, Some("trades the hang for a short outage")), (2, None)] {
        let findings = judge(&[web(replicas), budget(&format!("minAvailable: {replicas}"))]);
        let fix = &findings.iter().find(|finding| finding.rule == PdbTooTight).unwrap().problem.fix;
        assert_eq!(fix.patches().map(|patch| patch.cost).collect::<Vec<_>>(), [None, cost]);
        assert_eq!(fix.to_string().contains("short outage"), cost.is_some());
    }
}

#[test]
fn a_budget_protects_nothing_if_all_of_several_replicas_may_go() {
    assert_cases(
        PdbProtectsNothing,
        [
            ("0", true, vec![web(3), budget("minAvailable: 0")]),
            ("0%", true, vec![web(3), budget("minAvailable: 0%")]),
            ("100%", true, vec![web(3), budget("maxUnavailable: 100%")]),
            ("rounds up to all", true, vec![web(2), budget("maxUnavailable: 60%")]),
            (
                "at the minimum",
                true,
                vec![web(9), hpa("minReplicas: 2"), budget("maxUnavailable: 2")],
            ),
            ("one stays", false, vec![web(3), budget("maxUnavailable: 2")]),
            ("a single replica", false, vec![web(1), budget("maxUnavailable: 1")]),
        ],
    );
}

#[test]
fn findings_on_many_overlapping_budgets_hold_a_bounded_number_of_objects() {
    let pair = |index| {
        [
            workload("Deployment", &format!("w{index}"), 2, ""),
            budget_for(&format!("b{index}"), "maxUnavailable: 1", "{}"),
        ]
    };
    let most_related = |count: usize| {
        let findings = judge(&(0..count).flat_map(pair).collect::<Vec<_>>());
        assert_eq!(
            findings.iter().filter(|finding| finding.rule == RuleId::PdbOverlap).count(),
            count
        );
        findings.iter().map(|finding| finding.problem.related.capacity()).max()
    };
    assert_eq!(most_related(30), most_related(120));
}
