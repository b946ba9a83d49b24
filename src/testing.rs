//! Helpers for unit tests.

use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::fix::Patch;
use crate::inventory::Inventory;
use crate::manifest::Manifests;
use crate::model::{Kinds, Object};
use crate::policy::Policy;

pub const POLICY_HEADER: &str = "apiVersion: drainable.io/v1\nkind: Policy\n";

pub fn policy(body: &str) -> Policy {
    Policy::parse("test", format!("{POLICY_HEADER}{body}").into()).unwrap()
}

/// Those of the default policy.
pub fn kinds() -> Kinds {
    static KINDS: LazyLock<Kinds> = LazyLock::new(|| policy("").kinds);
    *KINDS
}

pub fn objects(text: &str) -> Vec<Object> {
    let mut manifests = Manifests::new(kinds().for_forecast(), "default");
    manifests.add_bytes("test", text.into());
    assert!(manifests.errors.is_empty(), "{:?} in {text}", manifests.errors);
    manifests.objects
}

pub fn object(text: &str) -> Object {
    objects(text).remove(0)
}

pub fn inventory(text: &str) -> Inventory {
    objects(text).into_iter().collect()
}

pub fn merged(mut base: Value, extra: Value) -> Value {
    json_patch::merge(&mut base, &extra);
    base
}

/// Applies the patch to the one object that it names.
pub fn apply(patch: &Patch, manifests: &mut [Value]) {
    let is_named = |manifest: &&mut Value| object(&manifest.to_string()).id() == patch.object;
    let manifest = manifests.iter_mut().find(is_named).unwrap();
    json_patch::patch(manifest, &patch.operations).unwrap();
}

/// Fails if the checked-in file differs from `expected`. With `UPDATE=1`, writes it instead.
pub fn assert_generated(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    let is_current = std::fs::read_to_string(file).is_ok_and(|text| text == expected);
    assert!(is_current, "{path} is stale: run `UPDATE=1 tests/run`");
}

/// The same cases on every run, so that a failure is never a matter of luck.
pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(300);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// One of `samples`, truncated, cut into, or with syntax and extreme values spliced in.
pub fn mangled(samples: impl IntoIterator<Item = &'static str>) -> impl Strategy<Value = Vec<u8>> {
    const SPLICES: [&str; 20] = [
        "",
        "\"",
        "{",
        "}",
        "[",
        "]",
        ":",
        ",",
        "\n",
        "\r",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "null",
        "é",
        "-",
        "4294967295",
        "99999999999999999999",
        "\u{1b}",
    ];
    let edit = (any::<Index>(), 0..12usize, select(&SPLICES[..]));
    let truncation = proptest::option::weighted(0.2, any::<Index>());
    (
        select(samples.into_iter().collect::<Vec<_>>()),
        proptest::collection::vec(edit, 0..4),
        truncation,
    )
        .prop_map(|(sample, edits, truncation)| {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, removed, splice) in edits {
                let at = at.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + removed), splice.bytes());
            }
            bytes.truncate(truncation.map_or(usize::MAX, |at| at.index(bytes.len() + 1)));
            bytes
        })
}
