use proptest::prelude::*;

use super::*;
use crate::model::{Amount, Limit};

const SPEC: &str = "spec: {minAvailable: 3, selector: {matchLabels: {app: web}}}";
const JSON_BODY: &str = r#""metadata": {"name": "web"}, "spec": {"minAvailable": 3}"#;
const JSON_TYPE: &str = r#""apiVersion": "policy/v1", "kind": "PodDisruptionBudget""#;
const HEAD: &str = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\n";

fn read(bytes: impl Into<Vec<u8>>) -> Manifests {
    let mut manifests = Manifests::new(crate::testing::kinds(), "shop");
    manifests.add_bytes("in", bytes.into());
    manifests
}

#[test]
fn every_form_that_kubectl_accepts_gives_the_same_budget() {
    let clean = format!("{HEAD}{SPEC}\n");
    let flow = format!("{{{}}}", clean.trim().replace('\n', ", "));
    let json = format!("{{{JSON_TYPE}, {JSON_BODY}}}");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("---\n# only a comment\n---\n{clean}---\nnull\n---\n{{}}\n...\n"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        flow.clone(),
        format!("apiVersion: v1\nitems:\n- null\n- {flow}\nkind: List\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {{kind: List, items: [{flow}]}}\n"),
        format!(
            "apiVersion: policy/v1\nitems: [{{metadata: {{name: web}}, {SPEC}}}]\n\
             kind: PodDisruptionBudgetList"
        ),
        format!("{HEAD}status:\nspec: {{minAvailable: 3, maxUnavailable: ~, selector: }}"),
        format!("{HEAD}spec: {{minAvailable: 1}}\nspec: {{minAvailable: 9, minAvailable: 03}}"),
        format!("{HEAD}x: &base {{minAvailable: 3.0}}\nspec: {{<<: *base}}"),
        clean.replace("policy/v1", "policy/v1beta1"),
        json.clone(),
        format!("{json}\n---\n"),
        format!(r#"{{"apiVersion":"v1","kind":"Secret"}}{json}"#),
        format!(r#"{{"apiVersion":"v1","items":[null,{json}],"kind":"List"}}"#),
        format!(
            r#"{{"kind":"PodDisruptionBudgetList","apiVersion":"policy/v1","items":[{{{JSON_BODY}}}]}}"#
        ),
        format!(
            "{{\t{JSON_TYPE}, \"spec\": 1, \"status\": null, {JSON_BODY}, \"\\ud83d\\ude00\": 1}}"
        ),
    ];
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        let shown = String::from_utf8_lossy(&bytes).into_owned();
        let manifests = read(bytes);
        assert!(manifests.errors.is_empty(), "{:?} in {shown}", manifests.errors);
        let [Object::Budget(budget)] = &manifests.objects[..] else { panic!("{shown}") };
        assert_eq!(budget.meta.id.to_string(), "PodDisruptionBudget shop/web");
        assert_eq!(budget.limit, Limit::MinAvailable(Amount::Pods(3)), "{shown}");
        let location = manifests
            .locate(&[Field { origin: manifests.origins[0], path: "spec.minAvailable" }])
            .remove(0);
        assert!(location.unwrap().excerpt.unwrap().marked.contains('3'), "{shown}");
    }
}

#[test]
fn faults_name_their_line_and_cause() {
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nspec:\n";
    for (text, place, cause) in [
        (format!("{HEAD}spec: [\n"), "4:", "invalid YAML"),
        (format!("{HEAD}spec:\n  minAvailable: '1'"), "5:17", "an unquoted number of pods"),
        (format!("{HEAD}spec:\n  minAvailable: 101%"), "5:17", "from 0% to 100%"),
        (format!("{HEAD}spec:\n  maxUnavailable: -1"), "5:19", "0 or more"),
        (format!("{HEAD}spec: {{minAvailable: 1, maxUnavailable: 1}}"), "4:7", "both be set"),
        (format!("{HEAD}spec:\n  selector: {{app: web}}"), "5:13", "go under matchLabels"),
        (format!("{HEAD}spec:\n  selector: {{matchLabels: {{a: no}}}}"), "5:31", "in quotes"),
        (format!("{deployment}  replicas: two"), "4:13", "spec.replicas: expected a whole number"),
        (format!("{deployment}  template: []"), "4:13", "expected a map, found a list"),
        (format!("{deployment}  replicas: {{{{ .Values.n }}}}"), "4:13", "unrendered template"),
        (format!("{{{{- if .Values.on }}}}\n{HEAD}{{{{- end }}}}"), "1:1", "unrendered template"),
        (HEAD.replace("{name: web}", "\n  name: a-{{ .X }}"), "4:9", "unrendered template"),
        ("kind: Pod\nmetadata: {}".into(), "1:1", "lacks `apiVersion`"),
        ("just text".into(), "1:1", "not a Kubernetes object"),
        (
            format!("{{{JSON_TYPE},\n\"spec\": {{\"minAvailable\": true}}}}"),
            "2:26",
            "found boolean",
        ),
        (format!("{{{JSON_TYPE},\n\"spec\": {{"), "2:", "invalid JSON"),
    ] {
        let errors = read(text.clone()).errors;
        let error = errors.first().unwrap_or_else(|| panic!("accepted: {text}")).to_string();
        assert!(error.starts_with(&format!("in:{place}")) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_faulty_object_does_not_hide_the_others() {
    let manifests = read(format!("{HEAD}spec: 5\n---\n{HEAD}{SPEC}"));
    assert_eq!((manifests.errors.len(), manifests.objects.len()), (1, 1));
}

#[test]
fn a_repeated_object_is_said_and_a_nameless_one_never_repeats() {
    let nameless = "apiVersion: v1\nkind: Pod\n---\n";
    let manifests = read(format!("{nameless}{nameless}{HEAD}---\n{HEAD}{SPEC}"));
    let repeats =
        manifests.repeats().map(|repeat| manifests.describe_repeat(repeat, "so").to_string());
    assert_eq!(
        repeats.collect::<Vec<_>>(),
        ["in:11:1: PodDisruptionBudget shop/web is defined twice, here and at in:7; so"]
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded(2000))]

    #[test]
    fn mangled_manifests_never_panic(bytes in crate::testing::mangled(
        crate::rules::RULES.iter().map(|rule| rule.bad)
            .chain([include_str!("../../tests/recorded/drains/one-of-one.json")])
    )) {
        let manifests = read(bytes);
        let policy = crate::testing::policy("");
        let engine = crate::engine::Engine { policy: &policy, floor: crate::policy::Level::Note };
        let findings = engine.judge_set(&manifests.objects.iter().cloned().collect());
                let origin = |id| manifests.origins[manifests.objects.iter().rposition(|object| object.id() == id).unwrap()];
        let fields: Vec<_> = findings.iter().map(|finding| Field { origin: origin(finding.object.id()), path: &finding.problem.path }).collect();
        for location in manifests.locate(&fields) {
            prop_assert!(location.is_some_and(|location| location.excerpt.unwrap().marked.len() <= 400));
        }
    }
}
