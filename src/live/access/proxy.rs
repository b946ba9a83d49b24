//! Which proxy to use, by the rules of Go's HTTP client. They are not curl's.

use std::net::IpAddr;

use anyhow::Context;
use hyper::Uri;
use hyper::http::uri::Authority;
use ipnet::IpNet;

/// `configured` is the kubeconfig's `proxy-url`, which no variable overrides.
pub fn choose(
    configured: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse(url, "proxy-url").map(Some);
    }
    let read = |name: &str| {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase()))
    };
    let (name, default_port) = if server.scheme_str() == Some("https") {
        ("HTTPS_PROXY", 443)
    } else {
        ("HTTP_PROXY", 80)
    };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_loopback =
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exceptions = read("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exceptions.split(',').any(|entry| covers(entry.trim(), &host, port)) {
        return Ok(None);
    }
    read(name).map(|url| parse(&url, name)).transpose()
}

/// The error leaves out the URL, which can hold a password.
fn parse(url: &str, source: &str) -> anyhow::Result<Uri> {
    let url =
        if url.contains("://") { url.parse::<Uri>() } else { format!("http://{url}").parse() };
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    url.with_context(|| format!("{source} is no http, https or socks5 URL"))
}

/// Whether one entry of NO_PROXY covers the server. One that cannot be read covers nothing.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*"
        || entry
            .parse()
            .ok()
            .zip(address)
            .is_some_and(|(listed, address): (IpAddr, _)| listed == address)
    {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| range.contains(&address));
    }
    let Ok(authority) = entry.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_named = match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(parent)) => host.ends_with(&format!(".{parent}")),
        (None, None) => host == name || host.ends_with(&format!(".{name}")),
    };
    is_named && authority.port_u16().is_none_or(|listed| listed == port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, server, is_direct) in [
            ("", "127.8.0.1:6443", true),
            ("", "[::1]", true),
            ("<local>, ,Example.com", "api.example.com", true),
            ("<local>", "api", false),
            ("example.com", "notexample.com", false),
            (".example.com", "example.com", false),
            ("*.example.com", "api.example.com", true),
            ("example.com:443", "example.com", true),
            ("example.com:443", "example.com:6443", false),
            ("192.0.2.0/24", "192.0.2.7:6443", true),
            ("192.0.2.0/24", "198.51.100.7", false),
            ("2.7", "192.0.2.7", false),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("2001:db8::1", "[2001:db8:0::1]", true),
            ("a,*", "example.com", true),
        ] {
            let variable = |name: &str| match name {
                "https_proxy" => Some("proxy.invalid:3128".to_owned()),
                _ => (name == "NO_PROXY").then(|| no_proxy.to_owned()),
            };
            let chosen =
                choose(None, &format!("https://{server}").parse().unwrap(), variable).unwrap();
            assert_eq!(chosen.is_none(), is_direct, "{no_proxy} and {server}");
        }
    }
}
