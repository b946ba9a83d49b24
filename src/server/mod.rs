//! The webhook server. One operational concern per file.

mod admin;
mod body;
pub mod certificates;
mod connections;
mod hand_overs;
mod lanes;
mod limits;
mod listener;
mod logging;
mod metrics;
mod reload;
pub mod reply;
mod shutdown;
mod standing;
mod tasks;
mod tls;
mod watches;
mod webhook;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admin::AdminSite;
use anyhow::Context;
use certificates::{development, managed};
pub use hand_overs::HandOverSettings;
pub use listener::{Listener, Site};
pub use logging::{LogFormat, Logging};
use parking_lot::RwLock;
use reload::ReloadedFiles;
pub use shutdown::{Exit, Shutdown, Signals};
use webhook::WebhookSite;

use crate::live::Cache;
use crate::policy::{Policy, PolicySource, Profile};

pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub policy: PolicySource,
    pub certificate: CertificateSource,
    pub client_ca: Option<PathBuf>,
    /// The cluster to watch.
    pub cluster: Option<kube::Client>,
    pub hand_overs: Option<HandOverSettings>,
    pub shutdown_delay: Duration,
}

pub enum CertificateSource {
    Development,
    Files { certificate: PathBuf, key: PathBuf },
    Managed(managed::ManagedSettings),
}

/// What requests and background tasks share.
struct App {
    policy: RwLock<Arc<Policy>>,
    cache: Option<Arc<Cache>>,
    /// Set with `--hand-over`.
    hand_overs: OnceLock<hand_overs::HandOvers>,
    tls: tls::Tls,
    metrics: metrics::Metrics,
    body_room: body::BodyRoom,
    lanes: lanes::Lanes,
    shutdown: Shutdown,
}

impl App {
    fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    fn set_policy(&self, mut policy: Policy) {
        if self.hand_overs.get().is_some() {
            policy.hand_over_installed.get_or_insert(true);
        }
        *self.policy.write() = Arc::new(policy);
    }

    fn serve_identity(&self, identity: tls::Identity) -> anyhow::Result<()> {
        let expires = identity.expires;
        self.tls.set_identity(identity)?;
        self.metrics.set_certificate_expiry(expires.unix_timestamp());
        Ok(())
    }
}

/// Bound and configured, but not answering yet.
pub struct Server {
    app: Arc<App>,
    webhook: Arc<Listener<WebhookSite>>,
    admin: Arc<Listener<AdminSite>>,
    signals: Signals,
    settings: Settings,
}

impl Server {
    /// Everything that can stop start-up happens here.
    pub async fn bind(mut settings: Settings, logging: &Logging) -> anyhow::Result<Self> {
        let signals = Signals::listen().context("cannot listen for signals")?;
        let (profile, policy_file) = match &settings.policy {
            PolicySource::Profile(profile) => (*profile, None),
            PolicySource::File(path) => {
                (Profile::Default, Some(ReloadedFiles::Policy(path.clone())))
            }
        };
        let app = Arc::new(App {
            policy: RwLock::new(Arc::new(Policy::profile(profile)?)),
            cache: settings.cluster.as_ref().map(|_| Arc::default()),
            hand_overs: OnceLock::new(),
            tls: tls::Tls::default(),
            metrics: metrics::Metrics::new(logging.dropped_lines.clone()),
            body_room: body::BodyRoom::default(),
            lanes: lanes::Lanes::default(),
            shutdown: Shutdown::default(),
        });
        if let Some(settings) = settings.hand_overs.take() {
            let started = hand_overs::HandOvers::start(&app, settings)?;
            app.hand_overs.get_or_init(|| started);
        }
        app.set_policy(Policy::profile(profile)?);
        let client_ca = settings.client_ca.clone().map(ReloadedFiles::ClientCa);
        policy_file
            .into_iter()
            .chain(client_ca)
            .try_for_each(|files| files.load_and_follow(&app))?;
        if let CertificateSource::Files { certificate, key } = &settings.certificate {
            let (certificate, key) = (certificate.clone(), key.clone());
            ReloadedFiles::KeyPair { certificate, key }.load_and_follow(&app)?;
        }
        let webhook =
            Listener::bind(settings.listen, "--listen", WebhookSite(app.clone()), &app.shutdown)
                .await?;
        let admin = Listener::bind(
            settings.admin_listen,
            "--admin-listen",
            AdminSite(app.clone()),
            &app.shutdown,
        )
        .await?;
        if matches!(settings.certificate, CertificateSource::Development) {
            development::ensure(webhook.address.ip())?.load_and_follow(&app)?;
        }
        Ok(Self { app, webhook, admin, signals, settings })
    }

    pub fn address(&self) -> SocketAddr {
        self.webhook.address
    }

    /// Answers until a signal ends it.
    pub async fn serve(self) -> Exit {
        let Self { app, webhook, admin, signals, settings } = self;
        let version = env!("CARGO_PKG_VERSION");
        let hand_overs = app.hand_overs.get().is_some();
        tracing::info!(webhook = %webhook.address, admin = %admin.address, version, hand_overs, "listening");
        let (of_webhook, of_admin) = (webhook.open.clone(), admin.open.clone());
        app.supervise("listener", move || webhook.clone().serve(of_admin.clone()));
        app.supervise("listener", move || admin.clone().serve(of_webhook.clone()));
        if let Some((client, cache)) = settings.cluster.zip(app.cache.clone()) {
            let (shared, watched) = (app.clone(), cache.clone());
            app.supervise("watch", move || {
                watches::keep_watching(shared.clone(), watched.clone(), client.clone())
            });
            let shared = app.clone();
            app.supervise("standing_findings", move || {
                standing::keep_counting(shared.clone(), cache.clone())
            });
        }
        if let CertificateSource::Managed(managed) = settings.certificate {
            let shared = app.clone();
            app.supervise("certificate", move || {
                managed::keep_valid(shared.clone(), managed.clone())
            });
        }
        app.shutdown.on(signals, settings.shutdown_delay).await
    }
}
