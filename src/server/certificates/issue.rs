//! Makes and inspects CAs and serving certificates.

use std::net::IpAddr;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

/// Certificates are backdated by this much, for API servers whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const CA_NAME: &str = "drainable CA";

/// A certificate and its key, as PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Pair {
    pub fn new_ca(now: OffsetDateTime, validity: Duration) -> Result<Self, rcgen::Error> {
        // Each CA gets a different name. The old and the new CA share a bundle, and some clients
        // look up an issuer by name alone.
        let name = format!("{CA_NAME} {}", now.unix_timestamp());
        let mut params = params(&name, Vec::new(), now, now + validity)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Issues a serving certificate from this CA. It expires no later than the CA.
    pub fn issue(
        &self,
        names: &[String],
        now: OffsetDateTime,
        validity: Duration,
    ) -> Result<Self, rcgen::Error> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let expires = (now + validity).min(expiry(&self.certificate));
        let mut params = params("drainable", names.to_vec(), now, expires)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    /// Whether the certificate and the key can be parsed and belong together.
    pub fn is_whole(&self) -> bool {
        let Ok(key) = KeyPair::from_pem(&self.key) else { return false };
        inspect(&self.certificate, |parsed| {
            parsed.public_key().raw == key.subject_public_key_info()
        }) == Some(true)
    }

    pub fn is_ca(&self) -> bool {
        self.is_whole() && inspect(&self.certificate, |parsed| parsed.is_ca()) == Some(true)
    }

    /// Whether a client that trusts `ca` would accept the certificate for all of `names`. Expiry is
    /// not checked.
    pub fn serves(&self, names: &[String], ca: &str) -> bool {
        let is_valid = |parsed: &X509Certificate| {
            let listed = parsed.subject_alternative_name().ok().flatten();
            let listed =
                listed.map(|extension| &extension.value.general_names[..]).unwrap_or_default();
            names.iter().all(|name| listed.iter().any(|entry| is_name(entry, name)))
                && inspect(ca, |ca| parsed.verify_signature(Some(ca.public_key())).is_ok())
                    == Some(true)
        };
        self.is_whole() && inspect(&self.certificate, is_valid) == Some(true)
    }
}

/// When the certificate expires. Text that is not a certificate counts as expired long ago.
pub fn expiry(certificate: &str) -> OffsetDateTime {
    inspect(certificate, |parsed| parsed.validity().not_after.to_datetime())
        .unwrap_or(OffsetDateTime::UNIX_EPOCH)
}

/// Whether it is a certificate that someone else issued.
pub fn is_foreign(certificate: &str) -> bool {
    inspect(certificate, |parsed| !parsed.issuer().to_string().contains(CA_NAME)) == Some(true)
}

fn params(
    common_name: &str,
    names: Vec<String>,
    now: OffsetDateTime,
    expires: OffsetDateTime,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = now - CLOCK_SKEW;
    params.not_after = expires;
    Ok(params)
}

fn inspect<T>(certificate: &str, read: impl FnOnce(&X509Certificate) -> T) -> Option<T> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).ok()?;
    Some(read(&pem.parse_x509().ok()?))
}

fn is_name(entry: &GeneralName, name: &str) -> bool {
    match (entry, name.parse()) {
        (GeneralName::IPAddress(listed), Ok(IpAddr::V4(address))) => *listed == address.octets(),
        (GeneralName::IPAddress(listed), Ok(IpAddr::V6(address))) => *listed == address.octets(),
        (GeneralName::DNSName(listed), _) => *listed == name,
        _ => false,
    }
}
