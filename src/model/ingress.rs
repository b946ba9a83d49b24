//! Ingresses, as far as they send traffic straight to pods.

use serde::Deserialize;

use super::{Annotations, Meta};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Ingress {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: IngressSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IngressSpec {
    default_backend: Backend,
    rules: Vec<HostRule>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct HostRule {
    http: Routes,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Routes {
    paths: Vec<IngressPath>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct IngressPath {
    backend: Backend,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Backend {
    service: BackendService,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct BackendService {
    name: String,
}

impl Ingress {
    /// The names of the Services whose pods are the targets of an AWS load balancer.
    pub fn directly_served(&self) -> impl Iterator<Item = &str> {
        let routes = self.spec.rules.iter().flat_map(|rule| &rule.http.paths);
        let backends = routes.map(|route| &route.backend).chain([&self.spec.default_backend]);
        let is_direct = self.meta.annotations.get(Annotations::ALB_TARGET_TYPE) == Some("ip");
        backends.map(|backend| backend.service.name.as_str()).filter(move |_| is_direct)
    }
}
