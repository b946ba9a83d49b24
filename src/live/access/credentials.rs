//! The bearer tokens that can change while a command runs.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use kube::config::{AuthInfo, ExecConfig};
use secrecy::{ExposeSecret, SecretString};

use super::plugin::PluginCache;

pub enum Token {
    /// It is read for each call, since the kubelet rotates it.
    File(PathBuf),
    Plugin(Box<ExecConfig>, Arc<PluginCache>),
}

/// Takes the token file or the plugin out of `user`. A plugin's client certificate is put in.
pub fn take_token(
    user: &mut AuthInfo,
    plugins: &Arc<PluginCache>,
) -> anyhow::Result<Option<Token>> {
    user.token.take_if(|token| token.expose_secret().is_empty());
    let (file, plugin) = (user.token_file.take(), user.exec.take());
    if let Some(path) = file {
        let token = Token::File(path.into());
        // The file beats a token beside it, if it can be read.
        return match token.header() {
            Ok(_) => {
                user.token = None;
                Ok(Some(token))
            }
            Err(_) if user.token.is_some() => Ok(None),
            Err(error) => Err(error),
        };
    }
    let has_certificate =
        user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let is_signed_in = has_certificate || user.token.is_some() || user.password.is_some();
    let Some(plugin) = plugin.filter(|_| !is_signed_in) else { return Ok(None) };
    let credential = plugins.credential(&plugin)?;
    if let Some((certificate, key)) =
        credential.client_certificate_data.zip(credential.client_key_data)
    {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(SecretString::from(BASE64_STANDARD.encode(key)));
    }
    Ok(credential.token.map(|_| Token::Plugin(Box::new(plugin), plugins.clone())))
}

impl Token {
    /// It blocks.
    pub fn header(&self) -> anyhow::Result<HeaderValue> {
        let token = match self {
            Self::File(path) => std::fs::read_to_string(path)
                .with_context(|| format!("cannot read the token file {}", path.display()))?,
            Self::Plugin(plugin, cache) => {
                cache.credential(plugin)?.token.context("the exec plugin gave no token")?
            }
        };
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .context("the token has a control character")?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// For a token that the API server has refused.
    pub fn forget(&self) {
        if let Self::Plugin(_, cache) = self {
            cache.forget();
        }
    }
}
