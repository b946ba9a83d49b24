//! Finds the cluster and signs in to it, as kubectl does.
//!
//! kube reads the kubeconfig's format. Its choice of files, proxy and credentials differs from
//! kubectl's, so that is made here.

mod credentials;
mod kubeconfig;
mod plugin;
mod proxy;
mod tls;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use credentials::Token;
use hyper::header::AUTHORIZATION;
use hyper::{Request, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
pub use plugin::PluginCache;
pub use tls::with_advice;
use tower::BoxError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Access {
    /// Without its token.
    config: Config,
    token: Option<Arc<Token>>,
}

impl Access {
    /// It may run an exec plugin, and wait for a person to sign in.
    pub fn find(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        plugins: &Arc<PluginCache>,
    ) -> anyhow::Result<Self> {
        let mut config = kubeconfig::find(kubeconfig, context)?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube would retry a refused eviction, and a broken API for a minute.
        config.default_retry = false;
        let token = credentials::take_token(&mut config.auth_info, plugins)?;
        Ok(Self { config, token: token.map(Arc::new) })
    }

    /// The one that `kubectl apply` would give to an object that names none.
    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// "https://host:6443 through the proxy at host, as bob". A proxy's password is left out.
    pub fn describe(&self) -> String {
        let Config { cluster_url, proxy_url, auth_info, .. } = &self.config;
        let proxy = proxy_url
            .as_ref()
            .and_then(|url| url.host())
            .map(|host| format!(" through the proxy at {host}"));
        let user = auth_info.impersonate.as_ref().map(|name| format!(", as {name}"));
        let server = cluster_url.to_string();
        format!(
            "{}{}{}",
            server.trim_end_matches('/'),
            proxy.unwrap_or_default(),
            user.unwrap_or_default()
        )
    }

    pub fn impersonating(&self, user: &str) -> Self {
        let mut access = self.clone();
        let info = &mut access.config.auth_info;
        info.impersonate = Some(user.to_owned());
        (info.impersonate_groups, info.impersonate_uid, info.impersonate_user_extra) =
            (None, None, None);
        access
    }

    /// The client belongs to the current runtime.
    pub fn client(&self) -> anyhow::Result<Client> {
        let client = Client::try_from(self.config.clone())
            .map_err(|error| anyhow::anyhow!(with_advice(&error.to_string())))
            .context("cannot set up the cluster's client")?;
        let Some(token) = self.token.clone() else { return Ok(client) };
        let signed =
            tower::service_fn(move |request| send_signed(client.clone(), token.clone(), request));
        Ok(Client::new(signed, self.default_namespace()))
    }
}

async fn send_signed(
    client: Client,
    token: Arc<Token>,
    mut request: Request<Body>,
) -> Result<hyper::Response<Body>, BoxError> {
    let source = token.clone();
    let header = tokio::task::spawn_blocking(move || source.header()).await?;
    // Only the innermost cause of a call's error is shown.
    let header = header.map_err(|error| crate::text::with_causes(&error))?;
    request.headers_mut().insert(AUTHORIZATION, header);
    let response = client.send(request).await?;
    if response.status() == StatusCode::UNAUTHORIZED {
        token.forget();
    }
    Ok(response)
}
