//! Exec credential plugins. One can take seconds or open a browser, so it runs as seldom as it can.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

/// The last answer, and the plugin and cluster that it is for.
#[derive(Default)]
pub struct PluginCache {
    last: Mutex<Option<(Value, Credential)>>,
    was_refused: AtomicBool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

impl PluginCache {
    /// Other callers wait while the plugin runs.
    pub fn credential(&self, plugin: &ExecConfig) -> anyhow::Result<Credential> {
        let (key, mut last) = (json!([plugin, plugin.cluster]), self.last.lock());
        let was_refused = self.was_refused.swap(false, Ordering::Relaxed);
        last.take_if(|(asked, credential)| {
            was_refused || *asked != key || credential.has_expired()
        });
        if let Some((_, credential)) = &*last {
            return Ok(credential.clone());
        }
        Ok(last.insert((key, run(plugin)?)).1.clone())
    }

    pub fn forget(&self) {
        self.was_refused.store(true, Ordering::Relaxed);
    }
}

impl Credential {
    fn has_expired(&self) -> bool {
        self.expiration_timestamp
            .as_ref()
            .is_some_and(|time| SystemTime::from(time.0) <= SystemTime::now())
    }
}

fn run(plugin: &ExecConfig) -> anyhow::Result<Credential> {
    let program = plugin.command.as_deref().context("the exec plugin has no command")?;
    // Otherwise the plugin could eat the manifests that are piped in.
    let is_interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    ensure!(
        is_interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the exec plugin {program} needs a terminal"
    );
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables =
        plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output();
    let output = match output {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let hint = plugin.install_hint.iter().flat_map(|hint| hint.split_whitespace());
            let sentence = format!("the exec plugin {program} is not installed.");
            bail!(hint.fold(sentence, |sentence, word| sentence + " " + word));
        }
        other => other.with_context(|| format!("cannot run the exec plugin {program}"))?,
    };
    ensure!(output.status.success(), "the exec plugin {program} failed with {}", output.status);
    // The parser's error could quote a secret.
    let answer = serde_json::from_slice::<Answer>(&output.stdout).ok().map(|answer| answer.status);
    let is_usable = |credential: &Credential| {
        credential.token.is_some()
            || (credential.client_certificate_data.is_some()
                && credential.client_key_data.is_some())
    };
    answer
        .filter(is_usable)
        .with_context(|| format!("the exec plugin {program} gave no ExecCredential in JSON"))
}
