//! Finds the cluster and signs in to it, again whenever the credentials have run out.

mod kubeconfig;
mod plugin;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, ensure};
use hyper::{Request, Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tower::BoxError;

use crate::text::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Access {
    kubeconfig: Option<PathBuf>,
    /// All clones share it, so that a plugin runs once.
    latest: Arc<Mutex<Arc<SignIn>>>,
    impersonated: Option<String>,
}

struct SignIn {
    config: Config,
    /// The current context may be changed during a run, which has to stay with its cluster.
    context: Option<String>,
    expires: Option<SystemTime>,
}

/// A client, and the credentials that it has.
type Link = (Client, Arc<SignIn>);

impl SignIn {
    fn new(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let (mut config, context) = kubeconfig::find(kubeconfig, context)?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube would retry a refused eviction, and a broken API for a minute.
        config.default_retry = false;
        Ok(Self { expires: plugin::sign_in(&mut config.auth_info)?, config, context })
    }
}

impl Access {
    /// It may run an exec plugin, and wait for a person to sign in.
    pub fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let latest = Arc::new(Mutex::new(Arc::new(SignIn::new(kubeconfig, context)?)));
        Ok(Self { kubeconfig: kubeconfig.map(Into::into), latest, impersonated: None })
    }

    /// The one that `kubectl apply` would give to an object that names none.
    pub fn default_namespace(&self) -> String {
        self.latest.lock().config.default_namespace.clone()
    }

    /// "https://host:6443 through the proxy at host, as bob". A proxy's password is left out.
    pub fn describe(&self) -> String {
        let Config { cluster_url, proxy_url, auth_info, .. } = &self.latest.lock().config;
        let proxy = proxy_url.as_ref().and_then(|url| url.host());
        let proxy = proxy.map(|host| format!(" through the proxy at {host}")).unwrap_or_default();
        let user =
            auth_info.impersonate.as_ref().map(|name| format!(", as {name}")).unwrap_or_default();
        format!("{}{proxy}{user}", cluster_url.to_string().trim_end_matches('/'))
    }

    pub fn impersonating(&self, user: &str) -> Self {
        Self { impersonated: Some(user.to_owned()), ..self.clone() }
    }

    /// The client belongs to the current runtime.
    pub fn client(&self) -> anyhow::Result<Client> {
        let latest = self.latest.lock().clone();
        let (access, link) = (self.clone(), Arc::new(Mutex::new(self.link(latest)?)));
        let service = tower::service_fn(move |request| access.clone().send(link.clone(), request));
        Ok(Client::new(service, self.default_namespace()))
    }

    fn link(&self, sign_in: Arc<SignIn>) -> anyhow::Result<Link> {
        let mut config = sign_in.config.clone();
        if self.impersonated.is_some() {
            let user = &mut config.auth_info;
            user.impersonate.clone_from(&self.impersonated);
            (user.impersonate_groups, user.impersonate_uid, user.impersonate_user_extra) =
                Default::default();
        }
        let client = Client::try_from(config)
            .map_err(|error| anyhow!("cannot set up the cluster's client: {error}"))?;
        Ok((client, sign_in))
    }

    /// A request that gets 401 has had no effect, and so can be sent again.
    async fn send(
        self,
        link: Arc<Mutex<Link>>,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let (parts, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let request = || Request::from_parts(parts.clone(), body.clone().into());
        let (client, used) = link.lock().clone();
        if used.expires.is_none_or(|time| time > SystemTime::now()) {
            let response = client.send(request()).await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
        }
        let renewal = tokio::task::spawn_blocking(move || self.link(self.sign_in_after(&used)?));
        // Only the innermost cause of a call's error is shown.
        let renewed = renewal.await?.map_err(|error| with_causes(&error))?;
        *link.lock() = renewed.clone();
        Ok(renewed.0.send(request()).await?)
    }

    /// Other callers wait while a plugin runs.
    fn sign_in_after(&self, used: &Arc<SignIn>) -> anyhow::Result<Arc<SignIn>> {
        let mut latest = self.latest.lock();
        if Arc::ptr_eq(&latest, used) {
            let new = SignIn::new(self.kubeconfig.as_deref(), used.context.as_deref())?;
            ensure!(
                new.config.cluster_url == used.config.cluster_url,
                "the kubeconfig now names another server"
            );
            *latest = Arc::new(new);
        }
        Ok(latest.clone())
    }
}
