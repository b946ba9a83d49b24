use super::*;

#[test]
fn pins_and_local_data() {
    let terms = |terms: &str| {
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        with_pods(&format!(
            "affinity: {{nodeAffinity: {{{required}: {{nodeSelectorTerms: [{terms}]}}}}}}"
        ))
    };
    let host = |names| expression("kubernetes.io/hostname", &format!("In, values: [{names}]"));
    assert_cases(
        PinnedToNode,
        [
            ("nodeName", true, with_pods("nodeName: a")),
            ("one host", true, terms(&host("a"))),
            (
                "field",
                true,
                terms("{matchFields: [{key: metadata.name, operator: In, values: [a]}]}"),
            ),
            ("two hosts", false, terms(&host("a, b"))),
            ("two terms", false, terms(&format!("{}, {}", host("a"), host("b")))),
            ("a Pod", false, vec![pod("", "nodeName: a")]),
        ],
    );
    let mounted = |source: &str, mount: &str| {
        with_pods(&format!(
            "containers: [{{volumeMounts: [{{name: v, {mount}}}]}}], volumes: [{{name: v, hostPath: {{{source}}}}}]"
        ))
    };
    let claimed = |claim: &str, volume: &str| {
        vec![
            object(
                "apps/v1",
                "StatefulSet",
                "name: db",
                "volumeClaimTemplates: [{metadata: {name: data}}]",
            ),
            object("v1", "PersistentVolumeClaim", &format!("name: {claim}"), "volumeName: v"),
            object("v1", "PersistentVolume", "name: v", volume),
        ]
    };
    assert_cases(
        LocalStorage,
        [
            ("/devices is no device", true, mounted("path: /devices", "")),
            ("read-only", false, mounted("path: /srv", "readOnly: true")),
            ("socket", false, mounted("path: /srv/a, type: Socket", "")),
            ("device", false, mounted("path: /dev/fuse", "")),
            ("local volume", true, claimed("data-db-0", "local: {path: /a}")),
            ("network volume", false, claimed("data-db-0", "nfs: {}")),
            ("another set's claim", false, claimed("data-db-old-0", "local: {path: /a}")),
        ],
    );
}

#[test]
fn spreads_claims_and_scratch_space() {
    let spread =
        |fields: &str| format!("topologySpreadConstraints: [{{topologyKey: zone, {fields}}}]");
    assert_cases(
        SpreadCountsCordoned,
        [
            ("said outright", true, with_pods(&spread("nodeTaintsPolicy: Ignore"))),
            ("soft", false, with_pods(&spread("whenUnsatisfiable: ScheduleAnyway"))),
            ("one replica", false, vec![workload("Deployment", "web", 1, &spread(""))]),
        ],
    );
    let mounting = |replicas, modes: &str| {
        vec![
            workload(
                "Deployment",
                "web",
                replicas,
                "volumes: [{persistentVolumeClaim: {claimName: data}}]",
            ),
            object("v1", "PersistentVolumeClaim", "name: data", &format!("accessModes: [{modes}]")),
        ]
    };
    assert_cases(
        SharedRwoClaim,
        [
            ("one pod at a time", true, mounting(2, "ReadWriteOncePod")),
            (
                "autoscaled",
                true,
                [mounting(1, "ReadWriteOnce"), vec![hpa("maxReplicas: 3")]].concat(),
            ),
            ("one replica", false, mounting(1, "ReadWriteOnce")),
            ("also for many", false, mounting(2, "ReadWriteOnce, ReadOnlyMany")),
        ],
    );
    let set =
        |volumes: &str| vec![workload("StatefulSet", "db", 2, &format!("volumes: [{volumes}]"))];
    assert_cases(
        StatefulEmptyDir,
        [
            ("beside configuration", true, set("{emptyDir: {}}, {configMap: {name: a}}")),
            ("beside NFS", false, set("{emptyDir: {}}, {nfs: {path: /a}}")),
            ("in memory", false, set("{emptyDir: {medium: Memory}}")),
            ("a Deployment", false, with_pods("volumes: [{emptyDir: {}}]")),
        ],
    );
}

#[test]
fn shutdown_and_advice() {
    let hook = |command: &str| {
        with_pods(&format!(
            "containers: [{{lifecycle: {{preStop: {{exec: {{command: [{command}]}}}}}}}}]"
        ))
    };
    assert_cases(
        AbruptShutdown,
        [
            ("no grace", true, with_pods("terminationGracePeriodSeconds: 0")),
            ("sleep", true, hook("/bin/sleep, '30'")),
            ("shell sleep", true, hook("sh, -c, sleep 1m")),
            (
                "sidecar",
                true,
                with_pods(
                    "initContainers: [{restartPolicy: Always, lifecycle: {preStop: {sleep: {seconds: 30}}}}]",
                ),
            ),
            ("time to spare", false, hook("sleep, '29'")),
            ("the hook shuts down", false, hook("sh, -c, nginx -s quit; sleep 30")),
        ],
    );
    assert_cases(
        SingleReplica,
        [
            ("autoscaled down", true, vec![web(3), hpa("")]),
            ("autoscaled up", false, vec![web(1), hpa("minReplicas: 2")]),
            ("Job", false, vec![job()]),
        ],
    );
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}";
    let on_zones = |zones: &[u32]| {
        let nodes = zones.iter().enumerate().map(|(name, zone)| {
            object("v1", "Node", &format!("name: n{name}, labels: {{zone: z{zone}}}"), "")
        });
        nodes.chain(with_pods(apart)).collect()
    };
    assert_cases(
        NoSpareNode,
        [
            ("every zone taken", true, on_zones(&[1, 2])),
            ("a spare zone", false, on_zones(&[1, 2, 3])),
            ("a spare node in each", false, on_zones(&[1, 1, 2, 2])),
            ("no Nodes known", false, on_zones(&[])),
        ],
    );
    assert_cases(
        UnspreadReplicas,
        [
            ("apart", false, with_pods(apart)),
            ("apart from others only", true, with_pods(&apart.replace("web", "db"))),
        ],
    );
}

#[test]
fn a_shutdown_delay_has_to_cover_the_route_to_the_pod() {
    let service = |spec: &str| {
        object("v1", "Service", "name: web", &format!("selector: {{app: web}}, {spec}"))
    };
    let hooked = |hook: &str| {
        let container =
            format!("containers: [{{ports: [{{containerPort: 80}}], lifecycle: {{{hook}}}}}]");
        workload("Deployment", "web", 2, &container)
    };
    let sleeping = |seconds: u32| hooked(&format!("preStop: {{sleep: {{seconds: {seconds}}}}}"));
    let (balanced, local) = ("type: LoadBalancer", "type: NodePort, externalTrafficPolicy: Local");
    for (documents, policy_body, expected) in [
        (vec![hooked(""), service("")], "", Some(NoShutdownDelay)),
        (vec![hooked(""), service("")], "shutdownDelaySeconds: 5", None),
        (vec![web(2), service("")], "shutdownDelaySeconds: 5", Some(NoShutdownDelay)),
        (vec![hooked("")], "", None),
        (vec![sleeping(5), service("")], "", None),
        (vec![sleeping(5), service(local)], "", Some(ShortShutdownDelay)),
        (vec![hooked(""), service(balanced)], "shutdownDelaySeconds: 5", Some(ShortShutdownDelay)),
        (vec![hooked(""), service(balanced)], "shutdownDelaySeconds: 30", None),
        (vec![sleeping(20), service(balanced)], "", None),
        (vec![hooked("preStop: {httpGet: {path: /drain}}"), service(balanced)], "", None),
    ] {
        let engine = Engine { policy: &policy(policy_body), floor: Level::Note };
        let findings = engine.judge_set(&inventory(&documents.join("\n---\n")));
        let mut rules = Vec::from_iter(findings.iter().map(|finding| finding.rule));
        rules.retain(|rule| [NoShutdownDelay, ShortShutdownDelay].contains(rule));
        assert_eq!(rules, Vec::from_iter(expected), "{documents:?} {policy_body}");
    }
}

#[test]
fn a_sole_replica_that_a_service_selects_by_its_hash_gets_no_hand_over() {
    let owner = |kind, name| {
        format!(
            "ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]"
        )
    };
    let set = object(
        "apps/v1",
        "ReplicaSet",
        &format!("name: web-a, {}", owner("Deployment", "web")),
        "",
    );
    let pod = replica("web-a-1", "app: web, pod-template-hash: a", &owner("ReplicaSet", "web-a"));
    for (selector, fires) in [("app: web", false), ("pod-template-hash: a", true)] {
        let service = object("v1", "Service", "name: web", &format!("selector: {{{selector}}}"));
        let objects = inventory(&[web(1), set.clone(), pod.clone(), service].join("\n---\n"));
        let findings =
            Engine { policy: &policy("handOver: true"), floor: Level::Note }.judge_set(&objects);
        assert_eq!(
            findings.iter().any(|finding| finding.rule == SingleReplica),
            fires,
            "{selector}"
        );
    }
}
