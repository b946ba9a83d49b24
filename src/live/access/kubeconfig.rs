//! Which kubeconfig, and which of its clusters.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use hyper::Uri;
use kube::Config;
use kube::config::{Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::proxy;
use crate::text::listing;

/// A pod's own cluster is used only if no file names any cluster. With a broken one, a drain meant
/// for another cluster could otherwise hit this one.
pub fn find(explicit: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let candidates = explicit.map_or_else(default_paths, |path| vec![path.to_owned()]);
    let is_there = |path: &&PathBuf| explicit.is_some() || !matches!(path.try_exists(), Ok(false));
    let files: Vec<_> = candidates.iter().filter(is_there).collect();
    let mut merged = Kubeconfig::default();
    for path in &files {
        let unusable = || format!("cannot use the kubeconfig {}", path.display());
        let mut file =
            Kubeconfig::read_from(path).map_err(without_excerpt).with_context(unusable)?;
        file.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(file).with_context(unusable)?;
    }
    let is_empty = merged.clusters.is_empty()
        && merged.contexts.is_empty()
        && merged.current_context.is_none();
    if is_empty && explicit.is_none() {
        let tried = listing(candidates.iter().map(|path| path.display()));
        ensure!(
            context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            "found no cluster in {tried}; pass --kubeconfig or set KUBECONFIG"
        );
        return Config::incluster().context("cannot use the pod's service account");
    }
    select(merged, context).with_context(|| {
        format!("cannot use the kubeconfig {}", listing(files.iter().map(|path| path.display())))
    })
}

/// The parser quotes the lines around a mistake, and those can hold a token or a key.
fn without_excerpt(error: KubeconfigError) -> anyhow::Error {
    anyhow!(error.to_string().lines().next().unwrap_or_default().replace("error: ", ""))
}

fn default_paths() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => {
            std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
        }
        None => vec![std::env::home_dir().unwrap_or_default().join(".kube/config")],
    }
}

fn select(file: Kubeconfig, context: Option<&str>) -> anyhow::Result<Config> {
    let name = context
        .or(file.current_context.as_deref())
        .context("it has no current-context; pass --context")?;
    let context =
        file.contexts.into_iter().find(|named| named.name == name).and_then(|named| named.context);
    let context = context.with_context(|| format!("it has no context `{name}`"))?;
    let cluster = file
        .clusters
        .into_iter()
        .find(|named| named.name == context.cluster)
        .and_then(|named| named.cluster);
    let mut cluster =
        cluster.with_context(|| format!("it has no cluster `{}`", context.cluster))?;
    drop_empty_path(&mut cluster.certificate_authority);
    cluster.certificate_authority_data.take_if(|data| data.is_empty());

    let mut config = Config::new(server_url(&cluster)?);
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, |name| {
        std::env::var(name).ok()
    })?;
    config.disable_compression = cluster.disable_compression == Some(true);
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    let user = file.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());
    let missing_user = context.user.filter(|name| user.is_none() && !name.is_empty());
    let mut user = user.and_then(|named| named.auth_info).unwrap_or_default();
    [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]
        .into_iter()
        .for_each(drop_empty_path);
    // kubectl sends no credentials without TLS.
    if config.cluster_url.scheme_str() == Some("http") {
        config.root_cert = Some(Vec::new());
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) =
            (user.impersonate, user.impersonate_groups);
        return Ok(config);
    }
    if let Some(name) = missing_user {
        bail!("it has no user `{name}`");
    }
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    config.root_cert =
        loaded.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}

/// To kubectl an empty path is none. kube has joined it to the kubeconfig's directory.
fn drop_empty_path(path: &mut Option<String>) {
    path.take_if(|path| path.is_empty() || path.ends_with('/'));
}

/// To kubectl, a server without a scheme is plain HTTP, even beside a certificate authority.
fn server_url(cluster: &Cluster) -> anyhow::Result<Uri> {
    let server = cluster
        .server
        .as_deref()
        .filter(|server| !server.is_empty())
        .context("its cluster has no server")?;
    let has_scheme = server.contains("://");
    let expects_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);
    ensure!(
        has_scheme || !expects_tls,
        "the server `{server}` has no scheme, which means plain HTTP; write https://{server}"
    );
    let url = if has_scheme { server.parse::<Uri>() } else { format!("http://{server}").parse() };
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some());
    url.with_context(|| format!("the server `{server}` is no http or https URL"))
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec())).collect();
    found
        .ok()
        .filter(|all| !all.is_empty())
        .context("its certificate authority is no PEM certificate")
}
