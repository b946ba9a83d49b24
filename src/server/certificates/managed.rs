//! Keeps one CA and certificate for all replicas in a Secret, and `caBundle` in step with it.
//!
//! There is no leader. Every write carries the `resourceVersion` that was read. One replica
//! therefore wins, and the others adopt what it wrote.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use time::OffsetDateTime;
use tokio::time::Instant;

use super::rotation::Material;
pub use super::rotation::Terms;
use crate::live::{ApiError, Call, FIELD_MANAGER};
use crate::server::App;
use crate::server::metrics::CERTIFICATE;
use crate::server::tls::Identity;
use crate::text::{plain, with_causes};

const SHORTEST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(3);
/// After a bundle has been in place for this many polls, every API server is assumed to have loaded
/// it.
const SETTLING_POLLS: u32 = 10;

#[derive(Clone)]
pub struct ManagedSettings {
    pub client: Client,
    pub namespace: String,
    pub secret: String,
    /// The name of both webhook configurations.
    pub configuration: String,
    pub terms: Terms,
}

struct Keeper {
    app: Arc<App>,
    settings: ManagedSettings,
    poll: Duration,
    /// What the Secret last held.
    material: Option<Material>,
    /// Since when every webhook configuration has had the current bundle.
    published_since: Option<Instant>,
}

struct Configuration {
    api: Api<DynamicObject>,
    resource: String,
    object: DynamicObject,
}

pub(in crate::server) async fn keep_valid(app: Arc<App>, settings: ManagedSettings) {
    let shortest = settings.terms.certificate_validity.min(settings.terms.ca_validity);
    let poll = (shortest / 100).clamp(SHORTEST_POLL, LONGEST_POLL);
    let mut keeper = Keeper { app, settings, poll, material: None, published_since: None };
    let mut last_cause = None;
    loop {
        let cause = match keeper.reconcile().await {
            // Another replica wrote first.
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {
                tokio::time::sleep(SHORTEST_POLL).await;
                continue;
            }
            result => result.err().map(|error| plain(&with_causes(&error))),
        };
        if let Some(cause) = cause.as_ref().filter(|_| cause != last_cause) {
            tracing::error!(cause, "cannot maintain the certificate; the last good one stays");
            keeper.app.metrics.count_reload(CERTIFICATE, false);
        }
        keeper.app.metrics.set_failing(CERTIFICATE, cause.is_some());
        last_cause = cause;
        tokio::time::sleep(poll).await;
    }
}

impl Keeper {
    async fn reconcile(&mut self) -> anyhow::Result<()> {
        // Read the configurations before the Secret. Publishing a bundle from an outdated Secret
        // then fails with a conflict, so it cannot replace a newer bundle.
        let configurations = self.configurations().await;
        let published_since = self.published_since.take();
        let known_bundle = self.material.as_ref().map(Material::bundle);
        let has_stood =
            published_since.is_some_and(|at| at.elapsed() >= self.poll * SETTLING_POLLS);
        let trusted_bundle = known_bundle.clone().filter(|bundle| {
            has_stood
                && configurations
                    .as_ref()
                    .is_ok_and(|all| all.iter().all(|config| config.has(bundle)))
        });
        let material = self.update_secret(trusted_bundle).await?;

        let bundle = material.bundle();
        let published = async {
            let mut was_in_place = true;
            for configuration in configurations?.iter().filter(|config| !config.has(&bundle)) {
                configuration.publish(&self.settings.configuration, &bundle).await?;
                was_in_place = false;
            }
            Ok::<_, ApiError>(was_in_place)
        };
        let published = published.await;
        if matches!(published, Ok(true)) {
            let unchanged_since =
                published_since.filter(|_| known_bundle.as_ref() == Some(&bundle));
            self.published_since = unchanged_since.or_else(|| Some(Instant::now()));
        }
        // Adopt the certificate even if publishing failed, because someone else may set the bundle.
        self.adopt(material)?;
        Ok(published.map(drop)?)
    }

    /// A configuration that is switched off, or not installed yet, needs no bundle.
    async fn configurations(&self) -> Result<Vec<Configuration>, ApiError> {
        let mut found = Vec::new();
        for kind in [
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ] {
            let api = Api::all_with(self.settings.client.clone(), &kind);
            let name = &self.settings.configuration;
            let resource = format!("{}.{}/{name}", kind.plural, kind.group);
            if let Some(object) = Call::new("get", &resource).make(api.get_opt(name)).await? {
                found.push(Configuration { api, resource, object });
            }
        }
        Ok(found)
    }

    async fn update_secret(&self, trusted_bundle: Option<String>) -> anyhow::Result<Material> {
        let ManagedSettings { client, namespace, secret: name, terms, .. } = &self.settings;
        let api: Api<Secret> = Api::namespaced(client.clone(), namespace);
        let resource = format!("secrets/{name} in namespace {namespace}");
        let mut secret = Call::new("get", &resource).make(api.get(name)).await?;
        let data = secret.data.get_or_insert_default();
        let stored = Material::read(data);

        let now = OffsetDateTime::now_utc();
        // A wiped Secret is restored from memory, so that the CA stays the same.
        let material = match stored.clone().or_else(|| self.material.clone()) {
            Some(material) => {
                let is_trusted = trusted_bundle == Some(material.bundle());
                material.advanced(terms, now, is_trusted)?
            }
            None => Material::new(terms, now)?,
        };
        if stored.as_ref() != Some(&material) {
            material.write(data);
            let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
            Call::new("update", &resource).make(api.replace(name, &params, &secret)).await?;
            tracing::info!(secret = name, "wrote the certificates");
        }
        Ok(material)
    }

    fn adopt(&mut self, material: Material) -> anyhow::Result<()> {
        if self.material.as_ref().is_none_or(|known| known.serving != material.serving) {
            let serving = &material.serving;
            let identity =
                Identity::from_pem(serving.certificate.as_bytes(), serving.key.as_bytes())?;
            tracing::info!(expires = %humantime::format_rfc3339_seconds(identity.expires.into()), "serving a new certificate");
            self.app.serve_identity(identity)?;
            self.app.metrics.count_reload(CERTIFICATE, true);
        }
        self.material = Some(material);
        Ok(())
    }
}

impl Configuration {
    fn webhooks(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.object.data["webhooks"].as_array().into_iter().flatten()
    }

    fn has(&self, bundle: &str) -> bool {
        let encoded = BASE64_STANDARD.encode(bundle);
        self.webhooks().all(|webhook| webhook["clientConfig"]["caBundle"] == encoded)
    }

    /// Sets only `caBundle`, so that Helm and GitOps tools keep owning the other fields.
    async fn publish(&self, name: &str, bundle: &str) -> Result<(), ApiError> {
        let config = json!({"caBundle": BASE64_STANDARD.encode(bundle)});
        let webhooks =
            self.webhooks().map(|webhook| json!({"name": webhook["name"], "clientConfig": config}));
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": self.object.metadata.resource_version},
            "webhooks": webhooks.collect::<Vec<_>>(),
        }));
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        Call::new("patch", &self.resource).make(self.api.patch(name, &params, &patch)).await?;
        tracing::info!(resource = self.resource, "set caBundle");
        Ok(())
    }
}
