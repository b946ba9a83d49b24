//! A CA and certificate under `certs/`, for trying the server with nothing prepared.

use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use time::OffsetDateTime;

use super::issue::{Pair, expiry, is_foreign};
use crate::server::reload::ReloadedFiles;

const DIRECTORY: &str = "certs";
pub const CA_FILE: &str = "certs/ca.crt";
const CERTIFICATE_FILE: &str = "certs/tls.crt";
const KEY_FILE: &str = "certs/tls.key";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Reuses the existing files if they are valid for `address` and for at least one more day.
pub(in crate::server) fn ensure(address: IpAddr) -> anyhow::Result<ReloadedFiles> {
    let mut names = Vec::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    if !address.is_unspecified() && !names.contains(&address.to_string()) {
        names.push(address.to_string());
    }
    let [ca, certificate, key] = [CA_FILE, CERTIFICATE_FILE, KEY_FILE]
        .map(|path| fs::read_to_string(path).unwrap_or_default());
    ensure!(
        !is_foreign(&certificate) && !is_foreign(&ca),
        "{DIRECTORY}/ holds a certificate that drainable did not make and will not replace; \
         to serve it, pass --tls-cert and --tls-key"
    );
    let now = OffsetDateTime::now_utc();
    let existing = Pair { certificate, key };
    if !existing.serves(&names, &ca) || expiry(&existing.certificate) < now + DAY {
        create(&names, now).with_context(|| {
            format!("cannot write a development certificate to {DIRECTORY}/; pass --tls-cert and --tls-key")
        })?;
    }
    Ok(ReloadedFiles::KeyPair { certificate: CERTIFICATE_FILE.into(), key: KEY_FILE.into() })
}

/// The CA's key is discarded. The CA can then never sign anything but this one certificate.
fn create(names: &[String], now: OffsetDateTime) -> anyhow::Result<()> {
    let ca = Pair::new_ca(now, 90 * DAY)?;
    let serving = ca.issue(names, now, 90 * DAY)?;
    if !Path::new(DIRECTORY).exists() {
        fs::create_dir_all(DIRECTORY)?;
        fs::write(Path::new(DIRECTORY).join(".gitignore"), "*\n")?;
    }
    for (path, pem, mode) in [
        (KEY_FILE, &serving.key, 0o600),
        (CERTIFICATE_FILE, &serving.certificate, 0o644),
        (CA_FILE, &ca.certificate, 0o644),
    ] {
        let mut file = tempfile::NamedTempFile::new_in(DIRECTORY)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.write_all(pem.as_bytes())?;
        file.persist(path)?;
    }
    Ok(())
}
