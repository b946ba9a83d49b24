//! Which kubeconfig to use. kube reads it, and the rest of this file is where kube differs from kubectl.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{AuthInfo, Kubeconfig};
use secrecy::ExposeSecret;

use crate::text::listing;

/// Also returns the context's name. A pod's own cluster is used only if no file names any cluster.
/// With a broken one, a drain meant for another cluster could otherwise hit this one.
pub fn find(
    explicit: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<(Config, Option<String>)> {
    let paths = explicit.map_or_else(default_paths, |path| vec![path.to_owned()]);
    let mut merged = Kubeconfig::default();
    for path in
        paths.iter().filter(|path| explicit.is_some() || !matches!(path.try_exists(), Ok(false)))
    {
        let read = Kubeconfig::read_from(path).and_then(|file| merged.merge(without_blanks(file)));
        // The parser quotes the lines around a mistake, and those can hold a token or a key.
        merged = read.map_err(|error| {
            let cause = error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
            anyhow!("cannot use the kubeconfig {}: {cause}", path.display())
        })?;
    }
    let tried = listing(paths.iter().map(|path| path.display()));
    let context = context.map(String::from).or(merged.current_context.clone());
    if explicit.is_none()
        && context.is_none()
        && merged.clusters.is_empty()
        && merged.contexts.is_empty()
    {
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        ensure!(is_in_pod, "found no cluster in {tried}; pass --kubeconfig or set KUBECONFIG");
        return Ok((Config::incluster().context("cannot use the pod's service account")?, None));
    }
    let config = select(Kubeconfig { current_context: context.clone(), ..merged });
    Ok((config.with_context(|| format!("cannot use the kubeconfig {tried}"))?, context))
}

fn default_paths() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => {
            std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
        }
        None => vec![std::env::home_dir().unwrap_or_default().join(".kube/config")],
    }
}

/// To kubectl an empty field is none. kube has joined an empty path to the file's directory.
fn without_blanks(mut file: Kubeconfig) -> Kubeconfig {
    let clear = |field: &mut Option<String>| drop(field.take_if(|it| it.is_empty()));
    let clear_path =
        |field: &mut Option<String>| drop(field.take_if(|it| it.is_empty() || it.ends_with('/')));
    clear(&mut file.current_context);
    file.contexts.iter_mut().flat_map(|it| &mut it.context).for_each(|it| clear(&mut it.namespace));
    for cluster in file.clusters.iter_mut().flat_map(|named| &mut named.cluster) {
        clear_path(&mut cluster.certificate_authority);
        [
            &mut cluster.certificate_authority_data,
            &mut cluster.tls_server_name,
            &mut cluster.proxy_url,
        ]
        .into_iter()
        .for_each(clear);
    }
    for user in file.auth_infos.iter_mut().flat_map(|named| &mut named.auth_info) {
        [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]
            .into_iter()
            .for_each(clear_path);
        user.token.take_if(|token| token.expose_secret().is_empty());
    }
    file
}

fn select(file: Kubeconfig) -> anyhow::Result<Config> {
    let context = file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref());
    let name = context.and_then(|it| it.context.as_ref()).map(|it| &it.cluster);
    let cluster = file.clusters.iter().find(|it| Some(&it.name) == name);
    let own_proxy = cluster.and_then(|it| it.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok());
    let mut config = Config::try_from(file).map_err(|error| anyhow!("{error}"))?;
    config.cluster_url = with_scheme(config.cluster_url).context("its server is no URL")?;

    // Only the environment's proxy has exceptions: loopback, and NO_PROXY's domains with all below them.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let is_exempt = is_loopback || Matcher::from_env().intercept(&config.cluster_url).is_none();
    let proxy = own_proxy.or(config.proxy_url.filter(|_| !is_exempt));
    config.proxy_url = proxy.map(with_scheme).transpose().context("the proxy is no URL")?;

    let user = &mut config.auth_info;
    // kube takes a final newline for part of the token.
    if let Some(path) = &user.token_file {
        match std::fs::read_to_string(path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(error) => {
                ensure!(user.token.is_some(), "cannot read the token file {path}: {error}")
            }
        }
    }
    // No credentials are sent without TLS.
    if config.cluster_url.scheme_str() == Some("http") {
        let (impersonate, impersonate_groups) =
            (user.impersonate.take(), user.impersonate_groups.take());
        *user = AuthInfo { impersonate, impersonate_groups, ..AuthInfo::default() };
        config.root_cert = Some(Vec::new());
    }
    Ok(config)
}

/// The error leaves out the URL, which can hold a password.
fn with_scheme(url: Uri) -> anyhow::Result<Uri> {
    let url = if url.scheme().is_some() { url } else { format!("http://{url}").parse()? };
    let is_known = matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    ensure!(is_known, "its scheme is unknown");
    Ok(url)
}
