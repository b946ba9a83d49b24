//! What Argo CD adds to a source's settings before it renders it.

use std::path::Path;

use crate::repository::files::Files;
use crate::repository::gap::Failure;
use crate::repository::setting::Setting;

/// The `helm` or `kustomize` settings of a source, under those of the `.argocd-source` files in its
/// directory. Later ones win.
pub struct ToolSettings(pub Vec<Setting>);

impl ToolSettings {
    pub fn of(
        tool: &str,
        source: &Setting,
        application: &Setting,
        directory: Option<&Path>,
        files: &Files,
    ) -> Result<Self, Failure> {
        let name = application.text("metadata.name").unwrap_or_default();
        let names = [".argocd-source.yaml".to_owned(), format!(".argocd-source-{name}.yaml")];
        let candidates = names.iter().filter_map(|name| Some(directory?.join(name)));
        let mut layers = vec![source.clone()];
        for file in candidates.filter(|file| file.exists()) {
            layers.extend(files.documents(&file)?);
        }
        Ok(Self(layers.iter().filter_map(|layer| layer.get(tool)).collect()))
    }

    pub fn get(&self, key: &str) -> Option<Setting> {
        self.0.iter().rev().find_map(|layer| layer.get(key))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.text("")
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.is_true(""))
    }

    pub fn list(&self, key: &str) -> Vec<Setting> {
        self.get(key).map(|list| list.list("")).unwrap_or_default()
    }
}

/// Fills in the variables of the build environment. Any other becomes a variable without a value.
pub fn expand(value: &Setting, source: &Setting, application: &Setting) -> Setting {
    const PREFIX: &str = "$ARGOCD_";
    let Some(mut text) = value.text("").filter(|text| text.contains("ARGOCD_")) else {
        return value.clone();
    };
    // A longer name comes before one that it starts with.
    for (name, known) in [
        ("APP_NAMESPACE", application.text("spec.destination.namespace")),
        ("APP_NAME", application.text("metadata.name")),
        ("APP_PROJECT_NAME", application.text("spec.project")),
        ("APP_SOURCE_PATH", source.text("path")),
        ("APP_SOURCE_REPO_URL", source.text("repoURL")),
        ("APP_SOURCE_TARGET_REVISION", source.text("targetRevision")),
    ] {
        let known = known.unwrap_or_default();
        text = text.replace(&format!("${{ARGOCD_{name}}}"), &known);
        text = text.replace(&format!("{PREFIX}{name}"), &known);
    }
    while let Some((before, rest)) = text.split_once(PREFIX) {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        text = format!("{before}${{ARGOCD_{}}}{after}", &rest[..rest.len() - after.len()]);
    }
    value.derive(&text.into())
}
