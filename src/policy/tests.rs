use super::*;
use crate::inventory::Inventory;
use crate::testing::{self, POLICY_HEADER, object};

const POD: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: web-7d-x
  namespace: prod-eu
  labels: {app: web, pod-template-hash: 7d}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d, controller: true}]";

#[test]
fn profiles_differ_as_documented() {
    let denied = |profile| {
        let policy = Policy::profile(profile).unwrap();
        assert_eq!(policy.levels.len(), RuleId::iter().count());
        RuleId::iter().filter(|&rule| policy.base_level(rule) == Level::Deny).count()
    };
    assert_eq!([Profile::Audit, Profile::Default, Profile::Strict].map(denied), [0, 1, 6]);
}

#[test]
fn matches_decide_the_level_of_a_controllers_pod() {
    let (pod, inventory) = (object(POD), Inventory::default());
    let subject = inventory.view("prod-eu").subject(&pod);
    for (conditions, expected) in [
        ("{}", Level::Off),
        ("{namespaces: ['prod-*']}", Level::Off),
        ("{namespaces: []}", Level::Deny),
        ("{namespaces: ['prod-*'], exceptNamespaces: ['*-eu']}", Level::Deny),
        ("{kinds: [Deployment], names: [web]}", Level::Off),
        ("{kinds: [Pod]}", Level::Deny),
        ("{names: ['web-*']}", Level::Deny),
        ("{selector: {matchLabels: {app: web}}}", Level::Off),
        ("{owners: [apps/ReplicaSet]}", Level::Off),
        ("{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: dev}}}", Level::Deny),
        // These cannot be decided without the Namespace and the Deployment.
        ("{namespaceSelector: {matchLabels: {team: a}}}", Level::Warn),
        ("{annotationKeys: ['example.com/*']}", Level::Warn),
        ("{annotationKeys: ['example.com/*'], names: [db]}", Level::Deny),
    ] {
        let policy = testing::policy(&format!(
            "extends: strict\noverrides: [{{match: {conditions}, rules: {{tolerates-cordon: off}}}}]"
        ));
        assert_eq!(
            policy.ruling(RuleId::ToleratesCordon, &subject).level,
            expected,
            "{conditions}"
        );
    }
}

#[test]
fn an_emptied_match_matches_nothing_and_names_its_line() {
    let (pod, inventory) = (object(POD), Inventory::default());
    let subject = inventory.view("prod-eu").subject(&pod);
    for conditions in [
        "",
        "{namespaces: }",
        "{namespaces: ['prod-*'], names: }",
        "{kinds: }",
        "{annotationKeys: }",
        "{owners: }",
        "{selector: }",
        "{selector: {matchLabels: }}",
        "{selector: {matchLabels: {}, matchExpressions: }}",
        "{namespaceSelector: }",
        "{namespaceSelector: {matchLabels: }}",
    ] {
        let policy = testing::policy(&format!(
            "extends: strict
clusterOperators:
  - {conditions}
overrides:
  - rules: {{tolerates-cordon: off}}
    match: {conditions}"
        ));
        assert_eq!(
            policy.ruling(RuleId::ToleratesCordon, &subject).level,
            Level::Deny,
            "{conditions}"
        );
        assert_eq!(policy.is_cluster_operator(&subject), Matches::No, "{conditions}");
        let lines: Vec<_> = policy.warnings.iter().map(|warning| warning.line).collect();
        assert_eq!(lines, [5, 8], "{conditions}");
    }
    for (conditions, warnings) in [
        ("{selector: {}}", 0),
        ("{selector: {matchLabels: {app: web}, matchExpressions: }}", 0),
        ("{exceptNamespaces: }", 1),
    ] {
        let policy = testing::policy(&format!("clusterOperators: [{conditions}]"));
        assert_eq!(
            (policy.is_cluster_operator(&subject), policy.warnings.len()),
            (Matches::Yes, warnings)
        );
    }
}

#[test]
fn a_file_is_laid_over_its_profile() {
    let policy = testing::policy(
        "rules: {sticky-sessions: off}
clusterOperators: [{names: [web]}]
tolerations: {notReadySeconds: 10}
overrides:
  - {match: {}, tolerations: {unreachableSeconds: 20}, rules: {bare-pod: deny}}
  - {match: {namespaces: ['prod-*']}, tolerations: {unreachableSeconds: 30}}",
    );
    let (pod, inventory) = (object(POD), Inventory::default());
    let subject = inventory.view("prod-eu").subject(&pod);
    assert_eq!(policy.base_level(RuleId::StickySessions), Level::Off);
    assert_eq!(policy.base_level(RuleId::PdbOverlap), Level::Warn);
    assert_eq!(policy.ruling(RuleId::BarePod, &subject).level, Level::Deny);
    assert_eq!(policy.cluster_operators.len(), 1);
    assert_eq!(policy.is_cluster_operator(&subject), Matches::Yes);
    assert_eq!(
        policy.tolerations(&subject),
        Tolerations { not_ready_seconds: 10, unreachable_seconds: 30, templates: false }
    );
}

#[test]
fn errors_name_the_line_and_the_nearest_valid_name() {
    for (body, place, cause) in [
        ("rule: {}", "3:1", "unknown key `rule`; did you mean `rules`?"),
        ("rules:\n  pdb-overlaps: warn", "4:3", "did you mean `pdb-overlap`?"),
        ("rules:\n  pdb-overlap: warning", "4:16", "did you mean `warn`?"),
        ("rules:\n  pdb-overlap: on", "4:16", "expected one of off, note, warn, deny"),
        ("extends: strct", "3:10", "did you mean `strict`?"),
        ("rules: {}\nrules: {}", "4:1", "`rules` is given twice"),
        ("overrides:\n- match: {namespace: [a]}", "4:11", "did you mean `namespaces`?"),
        ("overrides:\n- match: {kinds: [Deploymnt]}", "4:19", "did you mean `Deployment`?"),
        ("overrides:\n- match: {owners: [Cluster]}", "4:20", "not group/Kind"),
        ("overrides:\n- match: {selector: {app: a}}", "4:22", "unknown key `app`"),
        ("overrides:\n- rules: {}", "4:3", "missing field `match`"),
        ("tolerations: {notReadySeconds: -1}", "3:32", "expected a whole number, 0 or more"),
        ("workloads:\n- {group: a.b, kind: C, size: 'spec[0]'}", "4:31", "not a path of keys"),
        ("workloads:\n- {group: a.b, kind: C, size: a}", "4:3", "no budget could select"),
        (
            "workloads:\n- {group: a.b/v1, kind: C, size: a, template: b}",
            "4:3",
            "without a version",
        ),
        ("workloads:\n- {group: a.b, kind: C, size: a.b, template: a}", "4:3", "a.b lies within a"),
        ("workloads:\n- {group: apps, kind: Deployment, size: a}", "4:3", "is built in"),
        ("---\nrules: {}", "4:1", "only one document"),
    ] {
        let text = format!("{POLICY_HEADER}{body}");
        let error = Policy::parse("p.yaml", text.into()).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("p.yaml:{place}: ")) && error.contains(cause),
            "{error}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(testing::seeded(1000))]

    #[test]
    fn a_mangled_policy_loads_or_says_where_it_is_wrong(
        bytes in testing::mangled([Profile::Default.text(), Profile::Strict.text()])
    ) {
        let lines = bytes.split(|byte| b"\r\n".contains(byte)).count();
        if let Err(error) = Policy::parse("p.yaml", bytes) {
            proptest::prop_assert!(error.line <= lines && !error.cause.is_empty(), "{error}");
        }
    }
}
