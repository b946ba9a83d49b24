//! Exec credential plugins. kube would run one three times for each client, and fails on one that
//! prints an empty certificate beside its token.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};

/// Replaces the user's plugin with what it prints, and returns when that expires.
pub fn sign_in(user: &mut AuthInfo) -> anyhow::Result<Option<SystemTime>> {
    let has_certificate =
        user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let is_signed_in = has_certificate || user.token.is_some() || user.password.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !is_signed_in) else { return Ok(None) };
    let program = plugin.command.as_deref().context("the exec plugin has no command")?;
    let answer = run(program, &plugin)?;
    let field = |name| answer["status"][name].as_str().filter(|text| !text.is_empty());
    let encoded = |name| field(name).map(|pem| BASE64_STANDARD.encode(pem));
    user.token = field("token").map(Into::into);
    user.client_certificate_data = encoded("clientCertificateData");
    user.client_key_data = encoded("clientKeyData").map(Into::into);
    ensure!(
        user.token.is_some() || user.client_key_data.is_some(),
        "the exec plugin {program} gave no ExecCredential in JSON"
    );
    Ok(field("expirationTimestamp").and_then(|time| time.parse::<Timestamp>().ok()).map(Into::into))
}

/// Null if it prints no JSON, since the parser's error could quote a secret.
fn run(program: &str, plugin: &ExecConfig) -> anyhow::Result<Value> {
    // Otherwise the plugin could eat the manifests that are piped in.
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let spec = json!({"interactive": interactive, "cluster": plugin.cluster});
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output();
    let hint = plugin.install_hint.iter().flat_map(|hint| hint.split_whitespace());
    let hint = String::from_iter(hint.map(|word| format!(" {word}")));
    let output = output
        .map_err(|error| anyhow::anyhow!("cannot run the exec plugin {program}: {error}.{hint}"))?;
    ensure!(output.status.success(), "the exec plugin {program} failed with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_default())
}
