//! Holds the reader to the real kubectl, on seeded variations of YAML's syntax.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::Value;

const SAMPLES: [&str; 12] = [
    "  a: b\n  c: \"d e\"\n  f: 'g'\n",
    "  a: [b, \"c\", {d: e}]\n  f: g\n",
    "  a: {b: c, 'd': [1, 2]}\n",
    "  a: |\n    b\n    c\n  d: e\n",
    "  a: >-\n    b\n\n    c\n",
    "  a: &n b\n  c: *n\n  d: {*n : e}\n",
    "  a: &m {b: 1}\n  c:\n    <<: *m\n    d: 2\n",
    "  a:\n  - b\n  - c: d\n    e: f\n  - - g\n",
    "  a: \"b\\n\\x41\\\n    c\"\n  d: e\n    f\n",
    "  a: !!str 1\n  b: !!binary MCU=\n  c: !!int \"2\"\n",
    "  a: 010\n  b: 1.5e3\n  c: yes\n  d: ~\n  e: 0x1F\n  f: 2001-01-01\n",
    "  a: [\n    b,\n    c\n  ]\n  d: {\n    e: f,\n  }\n",
];

const SPLICES: [&str; 30] = [
    "", " ", "\t", "\n", "\r\n", "#c", " #c", "-", "- ", ":", ": ", ",", "?", "'", "\"", "\\'",
    "\\", "[", "]", "{", "}", "*n", "&n ", "|", ">", "!", "_", "0", ".", "\u{e9}",
];

fn variation(rng: &mut Rng) -> String {
    let mut text = (*rng.choice(&SAMPLES).unwrap()).to_owned();
    for _ in 0..rng.usize(1..=2) {
        let at = text.floor_char_boundary(rng.usize(2..=text.len()));
        let end = text.floor_char_boundary(at + rng.usize(0..=1));
        text.replace_range(at..end, rng.choice(SPLICES).unwrap());
    }
    text
}

/// The spellings that `docs/check.md` lists as read by the YAML specification.
fn is_known_to_differ(text: &str) -> bool {
    let is_odd_tag = |word: &str| {
        word.split_once('!').is_some_and(|(_, tag)| {
            !tag.strip_prefix('!').unwrap_or(tag).chars().all(char::is_alphanumeric)
        })
    };
    let has_brackets = text.contains(['[', '{']);
    text.split_whitespace().any(is_odd_tag)
        || [":,", ":]", ":}", "&n:", "&m:"].iter().any(|spelling| text.contains(spelling))
        || (has_brackets && text.contains('?'))
}

fn ours(text: &str) -> Result<Value, String> {
    let mut documents = Vec::new();
    super::for_each_document(text, &Default::default(), |_| false, &mut |document| {
        let value = document.and_then(Value::deserialize);
        documents.push(value.map_err(|error| error.to_string()));
    });
    Ok(documents.remove(0)?["data"].take())
}

/// The `data` of each file that kubectl can read, by the file's number.
fn kubectls(files: &[String]) -> BTreeMap<usize, Value> {
    let directory = tempfile::tempdir().unwrap();
    for (number, text) in files.iter().enumerate() {
        std::fs::write(directory.path().join(format!("{number}.yaml")), text).unwrap();
    }
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["label", "--local", "--output=json", "read=yes", "--filename"]);
    let output = kubectl.arg(directory.path()).env("KUBECONFIG", "/nonexistent").output().unwrap();
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let numbered = |mut object: Value| {
        Some((object["metadata"]["name"].as_str()?.parse().ok()?, object["data"].take()))
    };
    objects.filter_map(|object| numbered(object.unwrap())).collect()
}

#[test]
#[ignore = "needs kubectl: use tests/run"]
fn whatever_kubectl_reads_is_read_alike() {
    let mut rng =
        Rng::with_seed(std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap()));
    let variations = std::iter::repeat_with(|| variation(&mut rng));
    let variations: Vec<String> =
        variations.filter(|text| !is_known_to_differ(text)).take(10_000).collect();
    let file = |(number, data)| {
        format!(
            "apiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: '{number}'}}\ndata:\n{data}"
        )
    };
    let files: Vec<String> = variations.iter().enumerate().map(file).collect();
    let read = kubectls(&files);
    assert!(read.len() > files.len() / 4, "kubectl read only {}", read.len());
    let differences = read.iter().filter_map(|(&number, expected)| {
        let found = ours(&files[number]);
        (found.as_ref() != Ok(expected)).then(|| {
            format!(
                "{:?}: {expected} is read as {}",
                variations[number],
                found.map_or_else(|error| error, |value| value.to_string())
            )
        })
    });
    let differences: Vec<String> = differences.collect();
    assert!(
        differences.is_empty(),
        "{} of {}:\n{}",
        differences.len(),
        read.len(),
        differences.join("\n")
    );
}
