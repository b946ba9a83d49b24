//! `drainable serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

use super::{Status, policy_source, terminal};
use crate::live::Access;
use crate::server::certificates::{development, managed};
use crate::server::{
    CertificateSource, Exit, HandOverSettings, LogFormat, Logging, Server, Settings,
};
use crate::text::shell_word;

/// One core answers more than an API server asks.
const MOST_WORKERS: usize = 2;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Where to answer reviews, over TLS
    #[arg(
        long,
        env = "DRAINABLE_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8443"
    )]
    listen: SocketAddr,
    /// Where to answer /healthz, /readyz and /metrics, in plain HTTP
    #[arg(
        long,
        env = "DRAINABLE_ADMIN_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    admin_listen: SocketAddr,
    /// A policy file, reloaded when it changes, or default, audit or strict [default: default]
    #[arg(long, env = "DRAINABLE_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Watch the cluster, for the rules that need a second object
    #[arg(long, env = "DRAINABLE_CLUSTER", value_parser = BoolishValueParser::new())]
    cluster: bool,
    /// Also answer /evict: hold an eviction until the pod's replacement is available
    #[arg(long, env = "DRAINABLE_HAND_OVER", value_parser = BoolishValueParser::new())]
    hand_over: bool,
    /// With --hand-over: allow a held eviction after this long
    #[arg(long, env = "DRAINABLE_HAND_OVER_TIMEOUT", value_name = "DURATION", default_value = "10m", value_parser = super::positive_duration)]
    hand_over_timeout: Duration,
    /// The kubeconfig to use [default: as kubectl, else the pod's service account]
    #[arg(long, env = "DRAINABLE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, env = "DRAINABLE_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// How long to go on answering after SIGTERM
    #[arg(long, env = "DRAINABLE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    /// How to write the log [default: text on a terminal, else json]
    #[arg(long, env = "DRAINABLE_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// off, error, warn, info or debug
    #[arg(long, env = "DRAINABLE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(
        flatten,
        next_help_heading = "Certificates (by default a development one, under certs/)"
    )]
    tls: TlsArgs,
}

#[derive(clap::Args)]
struct TlsArgs {
    /// A PEM certificate chain, reloaded when it changes
    #[arg(long, env = "DRAINABLE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "DRAINABLE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand a client certificate from one of these PEM CAs
    #[arg(long, env = "DRAINABLE_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Issue and renew certificates in this existing Secret
    #[arg(long, env = "DRAINABLE_TLS_SECRET", value_name = "NAMESPACE/NAME", value_parser = namespaced_name)]
    #[arg(conflicts_with = "tls_cert", requires_all = ["service", "webhook_configuration"])]
    tls_secret: Option<(String, String)>,
    /// The Service, in the Secret's namespace, that the certificate is for
    #[arg(long, env = "DRAINABLE_SERVICE", value_name = "NAME", requires = "tls_secret")]
    service: Option<String>,
    /// The name of the mutating and validating configurations whose caBundle to set
    #[arg(
        long,
        env = "DRAINABLE_WEBHOOK_CONFIGURATION",
        value_name = "NAME",
        requires = "tls_secret"
    )]
    webhook_configuration: Option<String>,
    /// With --tls-secret: the lifetime of a certificate, renewed after two thirds
    #[arg(long, env = "DRAINABLE_CERTIFICATE_VALIDITY", value_name = "DURATION", default_value = "90d", value_parser = validity)]
    certificate_validity: Duration,
    /// With --tls-secret: the lifetime of a CA, replaced after two thirds
    #[arg(long, env = "DRAINABLE_CA_VALIDITY", value_name = "DURATION", default_value = "1095d", value_parser = validity)]
    ca_validity: Duration,
}

pub fn run(args: ServeArgs) -> anyhow::Result<Status> {
    let logging = Logging::start(args.log_level, args.log_format);
    let workers =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS));
    let mut builder =
        if workers == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(workers).enable_all().build()?;
    let exit = runtime.block_on(async {
        let settings = settings(args)?;
        let can_try = matches!(settings.certificate, CertificateSource::Development)
            && settings.client_ca.is_none();
        let server = Server::bind(settings, &logging).await?;
        if can_try {
            print_example(server.address())?;
        }
        anyhow::Ok(server.serve().await)
    });
    runtime.shutdown_background();
    logging.flush();
    Ok(Status::failed_if(matches!(exit?, Exit::Forced)))
}

fn settings(args: ServeArgs) -> anyhow::Result<Settings> {
    let tls = args.tls;
    let find_access = || Access::find(args.kubeconfig.as_deref(), args.context.as_deref());
    let needs_access = args.cluster || args.hand_over || tls.tls_secret.is_some();
    let access = needs_access.then(find_access).transpose()?;
    let client = access.as_ref().map(Access::client).transpose()?;
    let certificate = match (
        tls.tls_cert.zip(tls.tls_key),
        tls.tls_secret.zip(client.clone()),
        tls.service.zip(tls.webhook_configuration),
    ) {
        (Some((certificate, key)), ..) => CertificateSource::Files { certificate, key },
        (None, Some(((namespace, secret), client)), Some((service, configuration))) => {
            let terms = managed::Terms {
                names: vec![format!("{service}.{namespace}.svc")],
                ca_validity: tls.ca_validity,
                certificate_validity: tls.certificate_validity,
            };
            CertificateSource::Managed(managed::ManagedSettings {
                client,
                namespace,
                secret,
                configuration,
                terms,
            })
        }
        _ => CertificateSource::Development,
    };
    Ok(Settings {
        cluster: client.filter(|_| args.cluster),
        hand_overs: (access.filter(|_| args.hand_over))
            .map(|access| HandOverSettings { access, limit: args.hand_over_timeout }),
        listen: args.listen,
        admin_listen: args.admin_listen,
        policy: policy_source(args.policy.as_deref()),
        certificate,
        client_ca: tls.client_ca,
        shutdown_delay: args.shutdown_delay,
    })
}

fn print_example(mut address: SocketAddr) -> anyhow::Result<()> {
    const REVIEW: &str = concat!(
        r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","#,
        r#""operation":"CREATE","kind":{"version":"v1","kind":"Pod"},"namespace":"openshift-dns","#,
        r#""object":{"metadata":{"name":"dns-operator"},"#,
        r#""spec":{"tolerations":[{"operator":"Exists","effect":"NoSchedule"}]}}}}"#,
    );
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let ca =
        std::path::absolute(development::CA_FILE).context("cannot find the working directory")?;
    let ca = shell_word(&ca.display().to_string());
    terminal::print(|out| {
        writeln!(out, "Serving with a development certificate. To see a denial:\n")?;
        writeln!(
            out,
            "curl -s --cacert {ca} https://{address}/validate -w '\\n' -H 'Content-Type: application/json' -d '{REVIEW}'\n"
        )
    })
}

fn namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))
        .ok_or("expected NAMESPACE/NAME")
}

fn validity(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sane = (Duration::from_secs(15)..=CENTURY).contains(&duration);
    is_sane.then_some(duration).ok_or_else(|| "expected between 15 s and 100 years".to_owned())
}
