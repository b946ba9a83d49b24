use serde::Deserialize;
use serde_json::json;

use super::*;

fn read(text: &str) -> Result<Tree<'_>, Error> {
    let mut reader = Reader::new(text, Offsets::default(), MOST_COPIED_VALUES);
    Ok(reader.next_document(&mut Some)?.unwrap())
}

#[test]
fn reads_as_kubectl_does() {
    for (text, expected) in [
        ("---\n# nothing\n---\na: 1\na: 2", json!({"a": 2})),
        ("a: &x {b: 1}\nc: {<<: *x, b: 2}", json!({"a": {"b": 1}, "c": {"b": 2}})),
        ("{b: 2, <<: {b: 1}}", json!({"b": 1})),
        ("{<<: [{b: 1}, {b: 2, c: 3}]}", json!({"b": 1, "c": 3})),
        ("{on: 'on', 010: !!str 5, a: !!int '5'}", json!({"true": "on", "8": "5", "a": 5})),
    ] {
        let value = serde_json::Value::deserialize(&read(text).unwrap()).unwrap();
        assert_eq!(value, expected, "{text}");
    }
}

#[test]
fn locates_values_and_absent_fields() {
    let text = "kind: Pod\nspec:\n  a.b: é\n  list:\n  - k: 1\n    l: 2\n  # note\n  none:\n";
    let document = read(text).unwrap();
    for (path, shown) in [
        ("spec[\"a.b\"]", "é"),
        ("spec.list[0]", "k: 1\n    l: 2"),
        ("spec.list[0].l", "2"),
        ("spec.list[7]", "list"),
        ("spec.none", "none"),
        ("metadata.name", "kind"),
    ] {
        assert_eq!(&text[document.locate(path)], shown);
    }
}

#[test]
fn refuses_what_would_exhaust_memory_or_stack() {
    let levels = |line: fn(usize) -> String, n| {
        format!("a0: &a0 [x]\n{}", (1..n).map(line).collect::<String>())
    };
    let bomb = levels(|i| format!("a{i}: &a{i} [*a{0}, *a{0}, *a{0}]\n", i - 1), 40);
    let chain = levels(|i| format!("a{i}: &a{i} [*a{}]\n", i - 1), 200);
    for (text, cause) in [
        (bomb.as_str(), "aliases expand"),
        (chain.as_str(), "levels deep"),
        (&format!("{}{}", "[".repeat(200), "]".repeat(200)), "levels deep"),
        ("&a [*a]", "alias to itself"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn kubectls_own_spellings_keep_their_meaning_and_later_positions() {
    for (text, expected) in [
        ("a: \"b\"#c", json!("b")),
        ("a: {b: c}#d", json!({"b": "c"})),
        ("a: |#c\n  b", json!("b\n")),
        ("a: [-, b, -]", json!(["-", "b", "-"])),
        (r#"a: "\'é\\\'""#, json!("'é\\'")),
        ("b: &n c\na: {*n: d}", json!({"c": "d"})),
        ("b: &n c\na:\n  *n: d", json!({"c": "d"})),
        ("a: {\n\t\tb: c\n}", json!({"b": "c"})),
        ("a: !!binary MCU=", json!("0%")),
    ] {
        let text = format!("first: 1\n---#c\nitems: [{{own: 1}}]\n{text}\nz: last\n");
        let mut seen = Vec::new();
        for_each_document(
            &text,
            &CopyAllowance::default(),
            |item| item.get("own").is_some(),
            &mut |tree| {
                let tree = tree.unwrap();
                seen.push((serde_json::Value::deserialize(tree).unwrap(), tree.locate("z")));
            },
        );
        let [_, _, (document, span)] = &seen[..] else { panic!("{seen:?} from {text}") };
        assert_eq!((&document["a"], &text[span.clone()]), (&expected, "last"), "{text}");
    }
}

#[test]
fn a_syntax_error_costs_only_its_own_document() {
    let text = "%YAML 1.1\n---\na: 1\n---\nb: \"[\n--- # next\nc: 1\n--- {d: 1}\n---\n\te: 1";
    let mut seen = Vec::new();
    for_each_document(text, &CopyAllowance::default(), |_| false, &mut |tree| {
        seen.push(tree.map(|tree| &text[tree.span.clone()]).ok());
    });
    assert_eq!(seen[..4], [Some("a: 1"), None, Some("c: 1"), Some("{d: 1}")]);
}
