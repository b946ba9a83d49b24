use strum::IntoEnumIterator;

use super::RULES;
use crate::engine::{Engine, Finding};
use crate::policy::Level;
use crate::policy::RuleId::{self, *};
use crate::testing::{cluster, policy};

fn judge(documents: &[String]) -> Vec<Finding> {
    let engine = Engine { policy: &policy(""), floor: Level::Note };
    engine.judge_set(&cluster(&documents.join("\n---\n")))
}

/// Each case is a name, whether the rule fires, and the set that it is given.
#[track_caller]
fn assert_cases<const N: usize>(rule: RuleId, cases: [(&str, bool, Vec<String>); N]) {
    for (name, fires, documents) in cases {
        let findings = judge(&documents);
        let fired = findings.iter().any(|finding| finding.rule == rule);
        assert_eq!(fired, fires, "{rule}: {name}");
    }
}

fn object(api_version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}")
}

fn template(spec: &str) -> String {
    format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{{spec}}}}}")
}

fn workload(kind: &str, name: &str, replicas: u32, spec: &str) -> String {
    let spec = format!("replicas: {replicas}, {}", template(spec));
    object("apps/v1", kind, &format!("name: {name}"), &spec)
}

fn web(replicas: u32) -> String {
    workload("Deployment", "web", replicas, "")
}

fn with_pods(spec: &str) -> Vec<String> {
    vec![workload("Deployment", "web", 2, spec)]
}

fn pod(metadata: &str, spec: &str) -> String {
    object("v1", "Pod", &format!("labels: {{app: web}}, {metadata}"), spec)
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> String {
    format!(
        "ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, controller: true}}]"
    )
}

fn job() -> String {
    object("batch/v1", "Job", "name: job", &template("restartPolicy: Never"))
}

fn cron_job() -> String {
    let spec = format!("jobTemplate: {{spec: {{{}}}}}", template("restartPolicy: Never"));
    object("batch/v1", "CronJob", "name: cron", &spec)
}

fn budget_for(name: &str, limit: &str, selector: &str) -> String {
    let spec = format!("selector: {selector}, {limit}");
    object("policy/v1", "PodDisruptionBudget", &format!("name: {name}"), &spec)
}

fn budget(limit: &str) -> String {
    budget_for("web", limit, "{matchLabels: {app: web}}")
}

fn expression(key: &str, rest: &str) -> String {
    format!("{{matchExpressions: [{{key: {key}, operator: {rest}}}]}}")
}

fn hpa(spec: &str) -> String {
    let spec =
        format!("scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, {spec}");
    object("autoscaling/v2", "HorizontalPodAutoscaler", "name: web", &spec)
}

fn keda(spec: &str) -> String {
    let spec = format!("scaleTargetRef: {{name: web}}, {spec}");
    object("keda.sh/v1alpha1", "ScaledObject", "name: web", &spec)
}

#[test]
fn documented_examples_hold() {
    assert!(RULES.iter().map(|rule| rule.id).eq(RuleId::iter()));
    for rule in RULES {
        let fires = |finding: &Finding| finding.rule == rule.id;
        assert!(judge(&[rule.bad.into()]).iter().any(fires), "{} misses its bad example", rule.id);
        for finding in judge(&[rule.good.into()]) {
            assert!(!fires(&finding) && finding.level == Level::Note, "{}: {finding:?}", rule.id);
        }
    }
}

#[test]
fn recorded_budgets_block_exactly_where_kubernetes_allowed_nothing() {
    for line in include_str!("../../tests/recorded/budgets.jsonl").lines() {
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
        let words: Vec<&str> = finding.problem.fix.split(' ').collect();
        assert!(warnings(replicas, &words[1..3].join(" ")).is_empty(), "{line}");
        if let [.., "least", needed, "replicas"] = words[..] {
            let needed: u32 = needed.parse().unwrap();
            assert!(warnings(needed, limit).is_empty(), "{line}");
            assert_eq!(warnings(needed - 1, limit).len(), 1, "{line}");
        }
    }
}

#[test]
fn cordon_is_found_in_every_spelling_on_movable_pods_only() {
    let tolerating = |entry: &str| with_pods(&format!("tolerations: [{{{entry}}}]"));
    let key = "key: node.kubernetes.io/unschedulable";
    let all = "tolerations: [{operator: Exists}]";
    let bound = format!("nodeName: a, {all}");
    let managed = |fields| format!("uid: u, managedFields: [{{fieldsV1: {{'f:spec': {fields}}}}}]");
    assert_cases(
        ToleratesCordon,
        [
            ("blanket", true, with_pods(all)),
            ("key, Exists", true, tolerating(&format!("{key}, operator: Exists"))),
            ("key alone", true, tolerating(key)),
            (
                "key, empty value",
                true,
                tolerating(&format!("{key}, value: '', effect: NoSchedule")),
            ),
            ("key with a value", false, tolerating(&format!("{key}, value: 'true'"))),
            ("other effect", false, tolerating("operator: Exists, effect: PreferNoSchedule")),
            ("DaemonSet", false, vec![workload("DaemonSet", "a", 1, all)]),
            ("DaemonSet's pod", false, vec![pod(&owned_by("apps/v1", "DaemonSet", "a"), all)]),
            ("mirror pod", false, vec![pod("annotations: {kubernetes.io/config.mirror: a}", all)]),
            ("runs once", false, vec![pod("", &format!("restartPolicy: Never, {all}"))]),
            ("preset node", false, vec![pod("", &bound)]),
            ("scheduled", true, vec![pod(&managed("{}"), &bound)]),
            ("stored, preset", false, vec![pod(&managed("{'f:nodeName': {}}"), &bound)]),
            ("stored, cannot tell", false, vec![pod("uid: u", &bound)]),
        ],
    );
    assert_cases(
        OperatorToleratesCordon,
        [
            ("namespace", true, vec![pod("namespace: openshift-dns", all)]),
            ("installed operators", false, vec![pod("namespace: openshift-operators", all)]),
            (
                "annotation",
                true,
                vec![pod("annotations: {include.release.openshift.io/a: b}", all)],
            ),
        ],
    );
}

#[test]
fn the_first_matching_toleration_decides() {
    let entries = |list: &str| with_pods(&format!("tolerations: [{list}]"));
    let bounded = "{operator: Exists, effect: NoExecute, tolerationSeconds: 60}";
    let unbounded = "{key: node.kubernetes.io/not-ready, operator: Exists}";
    let valued = "{key: node.kubernetes.io/not-ready, value: x}";
    assert_cases(
        UnboundedToleration,
        [
            ("unbounded first", true, entries(&format!("{unbounded}, {bounded}"))),
            ("bounded first", false, entries(&format!("{bounded}, {unbounded}"))),
            ("matches nothing", false, entries(valued)),
        ],
    );
    assert_cases(
        IneffectiveToleration,
        [
            ("suppresses the default", true, entries(valued)),
            ("another entry covers it", false, entries(&format!("{valued}, {bounded}"))),
            ("retired", true, entries("{key: node.kubernetes.io/diskPressure}")),
            ("current", false, entries("{key: node.kubernetes.io/disk-pressure}")),
        ],
    );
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
        let fix = &warnings(limit)[0].problem.fix;
        assert!(fix.contains(&format!("set {expected} instead")), "{limit}: {fix}");
        assert!(warnings(expected).is_empty(), "{limit}");
    }
}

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
fn the_ignore_annotation_silences_all_but_denials() {
    let ignoring = |namespace: &str| {
        let ignore = "drainable.io/ignore: 'tolerates-cordon, operator-tolerates-cordon'";
        let metadata = format!("namespace: {namespace}, annotations: {{{ignore}}}");
        vec![pod(&metadata, "tolerations: [{operator: Exists}]")]
    };
    assert_cases(ToleratesCordon, [("a warning", false, ignoring("shop"))]);
    assert_cases(UnboundedToleration, [("not listed", true, ignoring("shop"))]);
    assert_cases(OperatorToleratesCordon, [("a denial", true, ignoring("openshift-dns"))]);
}

#[test]
fn a_pod_is_reported_only_for_a_denial_that_its_workload_lacks() {
    let cordon = "tolerations: [{key: node.kubernetes.io/unschedulable}]";
    let reported = |template_spec| -> Vec<String> {
        let owner = owned_by("apps/v1", "StatefulSet", "db");
        let replica = |n| pod(&format!("name: db-{n}, namespace: openshift-db, {owner}"), cordon);
        let set = workload("StatefulSet", "db, namespace: openshift-db", 2, template_spec);
        let denials = judge(&[set, replica(0), replica(1)])
            .into_iter()
            .filter(|own| own.level == Level::Deny);
        denials.map(|finding| finding.object.id().short()).collect()
    };
    assert_eq!(reported(cordon), ["StatefulSet db"]);
    assert_eq!(reported(""), ["Pod db-0"]);
}

#[test]
fn fixes_are_valid_changes() {
    let valued =
        "tolerations: [{key: node.alpha.kubernetes.io/notReady, value: x, tolerationSeconds: 1}]";
    let endless = "containers: [{lifecycle: {preStop: {exec: {command: [sleep, infinity]}}}}]";
    for (rule, documents, fix) in [
        (
            SingleReplica,
            vec![web(1), hpa("maxReplicas: 1")],
            "raise minReplicas and maxReplicas to 2",
        ),
        (IneffectiveToleration, with_pods(valued), "with operator: Exists and no value"),
        (AbruptShutdown, with_pods(endless), "terminationGracePeriodSeconds: 40"),
    ] {
        let found = judge(&documents).into_iter().find(|finding| finding.rule == rule).unwrap();
        assert!(found.problem.fix.ends_with(fix), "{}", found.problem.fix);
    }
}
