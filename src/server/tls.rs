//! The TLS configuration, which can be replaced while the server runs.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use time::OffsetDateTime;
use tokio_rustls::TlsAcceptor;

/// A certificate chain and its key, checked to belong together.
#[derive(Clone)]
pub struct Identity {
    key: Arc<CertifiedKey>,
    starts: OffsetDateTime,
    pub expires: OffsetDateTime,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let chain = certificates(chain)?;
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0])
            .context("the certificate is not valid X.509")?;
        let starts = leaf.validity().not_before.to_datetime();
        let expires = leaf.validity().not_after.to_datetime();
        ensure!(
            expires > OffsetDateTime::now_utc(),
            "the certificate expired on {}",
            expires.date()
        );
        // The parser's own error could quote a line of the key.
        let Ok(key) = PrivateKeyDer::from_pem_slice(key) else {
            bail!("the key file holds no unencrypted PKCS#8, PKCS#1 or SEC1 private key");
        };
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(key) => Ok(Self { key: Arc::new(key), starts, expires }),
            Err(rustls::Error::InconsistentKeys(_)) => {
                bail!("the key does not match the certificate")
            }
            Err(other) => Err(other.into()),
        }
    }

    fn has_started(&self) -> bool {
        self.starts <= OffsetDateTime::now_utc()
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// At least one.
fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    found.ok().filter(|found| !found.is_empty()).context("the file holds no valid PEM certificate")
}

#[derive(Default)]
pub struct Tls(Mutex<TlsParts>);

#[derive(Default)]
struct TlsParts {
    identity: Option<Identity>,
    client_verifier: Option<Arc<dyn ClientCertVerifier>>,
    acceptor: Option<TlsAcceptor>,
}

impl Tls {
    /// None until there is a certificate.
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        self.0.lock().acceptor.clone()
    }

    pub fn has_started_certificate(&self) -> bool {
        self.0.lock().identity.as_ref().is_some_and(Identity::has_started)
    }

    /// A certificate that is not valid yet is taken only if there is no better one.
    pub fn set_identity(&self, identity: Identity) -> anyhow::Result<()> {
        let mut parts = self.0.lock();
        ensure!(
            identity.has_started() || !parts.identity.as_ref().is_some_and(Identity::has_started),
            "the certificate is not valid until {}",
            humantime::format_rfc3339_seconds(identity.starts.into())
        );
        parts.identity = Some(identity);
        parts.rebuild()
    }

    /// Demands a client certificate from one of these CAs.
    pub fn set_client_ca(&self, pem: &[u8]) -> anyhow::Result<()> {
        let mut roots = RootCertStore::empty();
        certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?;
        let mut parts = self.0.lock();
        parts.client_verifier = Some(verifier);
        parts.rebuild()
    }
}

impl TlsParts {
    fn rebuild(&mut self) -> anyhow::Result<()> {
        let Some(identity) = &self.identity else { return Ok(()) };
        let verifier =
            self.client_verifier.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone())));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        self.acceptor = Some(Arc::new(config).into());
        Ok(())
    }
}
