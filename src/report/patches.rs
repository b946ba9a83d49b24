//! Patches, as JSON and as commands to paste.

use serde::Serialize;

use crate::fix::{Fix, Patch};
use crate::model::ObjectName;
use crate::text::{plain, shell_word};

#[derive(Serialize)]
pub struct PatchJson<'a> {
    object: ObjectName,
    patch: json_patch::Patch,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<&'a str>,
}

pub fn as_json(fix: &Fix) -> Vec<PatchJson<'_>> {
    fix.patches()
        .map(|patch| PatchJson {
            object: patch.object.into(),
            patch: patch.operations,
            cost: patch.cost,
        })
        .collect()
}

/// How to run kubectl against the cluster that was read, and not the user's default one.
#[derive(Default)]
pub struct Kubectl {
    pub flags: Vec<String>,
}

impl Kubectl {
    /// With a label for each, such as "patch (restarts the pods)".
    pub fn patch_lines<'p>(
        &self,
        patches: impl Iterator<Item = Patch<'p>>,
    ) -> Vec<(String, String)> {
        let label =
            |patch: &Patch| patch.cost.map_or("patch".to_owned(), |cost| format!("patch ({cost})"));
        patches.map(|patch| (label(&patch), self.patch_line(&patch))).collect()
    }

    fn patch_line(&self, Patch { object, operations, .. }: &Patch) -> String {
        // The name follows the resource in one word, so that it can never be taken for a flag.
        let target = format!("{}/{}", object.kind.qualified_resource(), object.name);
        let namespace = format!("--namespace={}", object.namespace);
        let patch = operations.to_string();
        let words = ["patch", &target, &namespace, "--type=json", "-p", &patch];
        let words: Vec<String> =
            self.flags.iter().map(String::as_str).chain(words).map(shell_word).collect();
        plain(&format!("kubectl {}", words.join(" ")))
    }
}
