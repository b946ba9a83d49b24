//! What a pod's spec says about placing and stopping it.

use compact_str::CompactString;
use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::affinity::{Affinity, NodeAffinity, PodAffinity};
use super::container::{Container, Requirements};
use super::requests::{ContainerRequests, Requests};
use super::security::{SecurityContext, SecurityLevel};
use super::{HOSTNAME_LABEL, HostPort, Labels, Resources, SpreadConstraint, Toleration};

static NO_AFFINITY: Affinity = Affinity {
    node: NodeAffinity { required: None, preferred: Vec::new() },
    pod: PodAffinity { required: Vec::new(), preferred: Vec::new() },
    anti: PodAffinity { required: Vec::new(), preferred: Vec::new() },
};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "WirePodSpec")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub node_selector: Labels,
    pub(super) affinity: Option<Box<Affinity>>,
    pub spread: Vec<SpreadConstraint>,
    pub tolerations: Vec<Toleration>,
    pub requests: Requests,
    pub host_ports: Vec<HostPort>,
    /// Only those that tie the pod or its data to a node.
    pub volumes: Vec<PodVolume>,
    /// The names of its hostPath volumes, and of its emptyDirs that are not in memory.
    pub local_volumes: Box<[CompactString]>,
    /// Whether some volume can hold data that outlives the pod.
    pub has_lasting_storage: bool,
    pub priority: i32,
    pub may_preempt: bool,
    /// None for the default scheduler.
    pub scheduler: Option<String>,
    pub scheduling_gates: Box<[SchedulingGate]>,
    pub resource_claims: Box<[ResourceClaim]>,
    pub service_account: CompactString,
    pub priority_class: CompactString,
    pub security_level: SecurityLevel,
    /// Whether its first container has the image of a database or the like.
    pub is_data_store: bool,
    pub restarts_always: bool,
    pub grace_seconds: i64,
    pub longest_pre_stop_sleep: Option<PreStopSleep>,
    pub pre_stop: PreStop,
    /// Whether a container that serves traffic has a preStop hook which can take any time.
    pub delays_shutdown: bool,
    /// Whether a container declares a port or a readiness probe.
    pub serves_traffic: bool,
    pub delays_readiness: bool,
}

#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default)]
pub struct SchedulingGate {
    pub name: String,
}

/// It has one of the two names.
#[derive(Debug, Clone, PartialEq, Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    #[serde(rename = "resourceClaimName")]
    pub claim: Option<Box<str>>,
    #[serde(rename = "resourceClaimTemplateName")]
    pub template: Option<Box<str>>,
    /// Where the names stood up to Kubernetes 1.30.
    source: Option<Box<ResourceClaim>>,
}

/// What its containers have for preStop hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreStop {
    None,
    Sleeps,
    /// A hook that may take any time.
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PreStopSleep {
    /// `containers` or `initContainers`.
    pub list: &'static str,
    pub index: usize,
    pub seconds: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PodVolume {
    pub index: usize,
    pub source: VolumeSource,
}

#[derive(Debug, Clone, PartialEq)]
pub enum VolumeSource {
    EmptyDir {
        name: CompactString,
        is_memory: bool,
    },
    /// A hostPath that is mounted writable and is no socket or device.
    HostData(String),
    Claim(String),
    /// A generic ephemeral volume, by its name in the pod. Each pod gets a new claim for it.
    Ephemeral(String),
    /// Storage without a claim that is not made to be shared, such as an iSCSI disk. By its name in
    /// the pod.
    InlineDisk(String),
}

impl PodSpec {
    pub fn affinity(&self) -> &Affinity {
        self.affinity.as_deref().unwrap_or(&NO_AFFINITY)
    }

    /// The node to which `nodeSelector` or required node affinity ties the pod.
    pub fn only_node(&self) -> Option<&str> {
        let by_affinity = || self.affinity().node.required.as_ref()?.only_node();
        self.node_selector.value(HOSTNAME_LABEL).or_else(by_affinity)
    }

    pub fn has_empty_dir(&self) -> bool {
        self.empty_dirs().next().is_some()
    }

    /// Their names.
    pub fn empty_dirs(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| match &volume.source {
            VolumeSource::EmptyDir { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The name of the first.
    pub fn inline_disk(&self) -> Option<&str> {
        self.volumes.iter().find_map(|volume| match &volume.source {
            VolumeSource::InlineDisk(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The first ResourceClaim that is not made anew for each pod.
    pub fn named_resource_claim(&self) -> Option<&str> {
        self.resource_claims.iter().find_map(|entry| entry.claim.as_deref())
    }

    /// Whether it has `system-cluster-critical` or `system-node-critical`.
    pub fn is_critical(&self) -> bool {
        self.priority >= 2_000_000_000
    }

    /// What this spec of a running pod becomes when its template changes from `old` to `new`. What it
    /// has beyond `old` came from admission or its controller, and stays.
    pub fn after_change(&self, old: &Self, new: &Self) -> Self {
        let added_tolerations =
            self.tolerations.iter().filter(|toleration| !old.tolerations.contains(toleration));
        let added_volumes = self
            .volumes
            .iter()
            .filter(|volume| old.volumes.iter().all(|had| had.source != volume.source));
        Self {
            tolerations: added_tolerations.chain(&new.tolerations).cloned().collect(),
            volumes: added_volumes.chain(&new.volumes).cloned().collect(),
            requests: if self.requests == old.requests {
                new.requests.clone()
            } else {
                self.requests.overlaid_with(&new.requests)
            },
            priority: self.priority,
            may_preempt: self.may_preempt,
            ..new.clone()
        }
    }

    /// Whether this spec of a running pod lacks a rule of placement that the template has. Admission
    /// adds such rules and seldom removes them, so the template is newer than the pod.
    pub fn lacks_placement_of(&self, template: &Self) -> bool {
        template.node_selector.iter().any(|(key, value)| self.node_selector.get(key) != Some(value))
            || (self.affinity.is_none() && template.affinity.is_some())
            || (self.spread.is_empty() && !template.spread.is_empty())
            || !template.scheduling_gates.is_empty()
    }

    /// This spec of a running pod, with a newer template's placement laid over it. Where the
    /// template is silent, the pod's value may have come from admission, so it stays.
    pub fn overlaid_with(&self, template: &Self) -> Self {
        fn newer<T: Clone>(old: &[T], new: &[T]) -> Vec<T> {
            if new.is_empty() { old } else { new }.to_vec()
        }
        let requests = self.requests.overlaid_with(&template.requests);
        let resources = requests.total();
        let is_from_admission = |toleration: &&Toleration| {
            template.tolerations.is_empty() || resources.contains_key(toleration.key.as_str())
        };
        let tolerations = self.tolerations.iter().filter(is_from_admission);
        let is_new =
            |volume: &&PodVolume| self.volumes.iter().all(|old| old.source != volume.source);
        let selector = if template.node_selector.is_empty() { self } else { template };
        Self {
            node_selector: selector.node_selector.clone(),
            affinity: template.affinity.clone().or_else(|| self.affinity.clone()),
            spread: newer(&self.spread, &template.spread),
            tolerations: tolerations.chain(&template.tolerations).cloned().collect(),
            host_ports: newer(&self.host_ports, &template.host_ports),
            volumes: self
                .volumes
                .iter()
                .chain(template.volumes.iter().filter(is_new))
                .cloned()
                .collect(),
            scheduling_gates: template.scheduling_gates.clone(),
            scheduler: template.scheduler.clone().or_else(|| self.scheduler.clone()),
            resource_claims: newer(&self.resource_claims, &template.resource_claims).into(),
            requests,
            ..self.clone()
        }
    }
}

impl Default for PodSpec {
    fn default() -> Self {
        WirePodSpec::default().into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePodSpec {
    node_name: String,
    node_selector: Labels,
    affinity: Option<Box<Affinity>>,
    topology_spread_constraints: Vec<SpreadConstraint>,
    tolerations: Vec<Toleration>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    volumes: Vec<WireVolume>,
    priority: i32,
    preemption_policy: CompactString,
    scheduler_name: CompactString,
    scheduling_gates: Vec<SchedulingGate>,
    resource_claims: Vec<ResourceClaim>,
    service_account_name: CompactString,
    priority_class_name: CompactString,
    security_context: SecurityContext,
    host_network: bool,
    #[serde(rename = "hostPID")]
    host_pid: bool,
    #[serde(rename = "hostIPC")]
    host_ipc: bool,
    readiness_gates: Vec<IgnoredAny>,
    restart_policy: CompactString,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVolume {
    name: CompactString,
    empty_dir: Option<EmptyDir>,
    config_map: Option<IgnoredAny>,
    secret: Option<IgnoredAny>,
    projected: Option<IgnoredAny>,
    #[serde(rename = "downwardAPI")]
    downward_api: Option<IgnoredAny>,
    image: Option<IgnoredAny>,
    host_path: Option<HostPath>,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    csi: Option<InlineCsi>,
    // These are made to be shared, or are copied for each pod.
    nfs: Option<IgnoredAny>,
    cephfs: Option<IgnoredAny>,
    glusterfs: Option<IgnoredAny>,
    azure_file: Option<IgnoredAny>,
    git_repo: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InlineCsi {
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostPath {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EmptyDir {
    medium: CompactString,
}

impl WireVolume {
    fn is_local(&self) -> bool {
        self.host_path.is_some()
            || self.empty_dir.as_ref().is_some_and(|volume| volume.medium != "Memory")
    }

    /// There are dozens of sources of lasting storage, so this lists the others.
    fn is_lasting(&self) -> bool {
        let configuration =
            [self.config_map, self.secret, self.projected, self.downward_api, self.image];
        self.empty_dir.is_none()
            && configuration.iter().all(Option::is_none)
            && self.host_path.as_ref().is_none_or(HostPath::can_hold_data)
    }

    fn is_shareable(&self) -> bool {
        let shared = [self.nfs, self.cephfs, self.glusterfs, self.azure_file, self.git_repo];
        !self.is_lasting()
            || shared.iter().any(Option::is_some)
            || self.csi.as_ref().is_some_and(|csi| csi.read_only)
    }
}

impl HostPath {
    fn can_hold_data(&self) -> bool {
        // Kernel interfaces, runtime sockets and the node's own clock settings.
        const NOT_DATA: [&str; 7] =
            ["/dev", "/proc", "/sys", "/run", "/var/run", "/etc/localtime", "/etc/timezone"];
        let is_under = |root: &&str| std::path::Path::new(&self.path).starts_with(root);
        !matches!(self.r#type.as_str(), "Socket" | "CharDevice" | "BlockDevice")
            && !self.path.ends_with(".sock")
            && !NOT_DATA.iter().any(is_under)
    }
}

impl WirePodSpec {
    fn running_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|init| init.is_sidecar()))
    }

    fn security_level(&self) -> SecurityLevel {
        let containers = || self.containers.iter().chain(&self.init_containers);
        let uses_host = [self.host_network, self.host_pid, self.host_ipc].contains(&true)
            || self.volumes.iter().any(|volume| volume.host_path.is_some())
            || containers().flat_map(|container| &container.ports).any(|port| port.port > 0);
        let levels =
            containers().map(|it| it.security_context.level_within(&self.security_context));
        levels.min().filter(|_| !uses_host).unwrap_or(SecurityLevel::Privileged)
    }

    fn node_volumes(&self) -> Vec<PodVolume> {
        let mut written = HashSet::default();
        if self.volumes.iter().any(|volume| volume.host_path.is_some()) {
            let containers = self.containers.iter().chain(&self.init_containers);
            let mounts = containers.flat_map(|container| &container.volume_mounts);
            written.extend(mounts.filter(|mount| !mount.read_only).map(|mount| &mount.name));
        }
        let source = |volume: &WireVolume| match volume {
            WireVolume { empty_dir: Some(EmptyDir { medium }), name, .. } => {
                Some(VolumeSource::EmptyDir { name: name.clone(), is_memory: medium == "Memory" })
            }
            WireVolume { host_path: Some(host), name, .. } => {
                let keeps_data = host.can_hold_data() && written.contains(name);
                keeps_data.then(|| VolumeSource::HostData(host.path.clone()))
            }
            WireVolume { ephemeral: Some(_), name, .. } => {
                Some(VolumeSource::Ephemeral(name.to_string()))
            }
            WireVolume { persistent_volume_claim: Some(claim), .. } => {
                Some(VolumeSource::Claim(claim.claim_name.clone()))
            }
            WireVolume { name, .. } => {
                (!volume.is_shareable()).then(|| VolumeSource::InlineDisk(name.to_string()))
            }
        };
        let volumes = self.volumes.iter().enumerate();
        volumes
            .filter_map(|(index, volume)| Some(PodVolume { index, source: source(volume)? }))
            .collect()
    }
}

impl From<WirePodSpec> for PodSpec {
    fn from(mut wire: WirePodSpec) -> Self {
        let ports = wire.running_containers().flat_map(|container| &container.ports);
        let host_ports = ports.filter(|port| port.port > 0).cloned().collect();
        let delays_readiness = !wire.readiness_gates.is_empty()
            || wire.running_containers().any(Container::delays_readiness);
        let main = wire.containers.iter().enumerate().map(|indexed| ("containers", indexed));
        let sidecars =
            wire.init_containers.iter().enumerate().map(|indexed| ("initContainers", indexed));
        let sleeps = main.chain(sidecars).filter_map(|(list, (index, container))| {
            container.pre_stop_sleep().map(|seconds| PreStopSleep { list, index, seconds })
        });
        let longest_pre_stop_sleep = sleeps.max_by_key(|sleep| sleep.seconds);
        let hooks = wire.running_containers().filter(|container| container.has_pre_stop_hook());
        let kinds = hooks.map(|it| it.pre_stop_sleep().map_or(PreStop::Other, |_| PreStop::Sleeps));
        let pre_stop = kinds.max().unwrap_or(PreStop::None);
        let serves_traffic = wire.running_containers().any(Container::serves_traffic);
        let delays_shutdown = wire.running_containers().any(|it| {
            it.has_pre_stop_hook()
                && it.pre_stop_sleep() != Some(0)
                && it.serves_traffic() == serves_traffic
        });
        let (volumes, security_level) = (wire.node_volumes(), wire.security_level());
        let is_data_store = wire.containers.first().is_some_and(Container::is_data_store);

        let init = wire.init_containers.into_iter().map(|init| (init.is_sidecar(), init));
        let main = wire.containers.into_iter().map(|container| (true, container));
        let containers = init.chain(main).map(|(keeps_running, container)| ContainerRequests {
            name: container.name,
            keeps_running,
            amounts: container.resources.effective_requests(),
            limits: container.resources.limits,
        });
        let requests = Requests {
            containers: containers.collect(),
            pod_level: wire.resources.requests,
            overhead: wire.overhead,
        };
        wire.tolerations.shrink_to_fit();
        Self {
            node_name: Some(wire.node_name).filter(|name| !name.is_empty()),
            node_selector: wire.node_selector,
            affinity: wire.affinity,
            spread: wire.topology_spread_constraints,
            tolerations: wire.tolerations,
            requests,
            host_ports,
            volumes,
            local_volumes: wire
                .volumes
                .iter()
                .filter(|volume| volume.is_local())
                .map(|volume| volume.name.clone())
                .collect(),
            has_lasting_storage: wire.volumes.iter().any(WireVolume::is_lasting),
            priority: wire.priority,
            may_preempt: wire.preemption_policy != "Never",
            scheduler: Some(wire.scheduler_name)
                .filter(|name| !matches!(name.as_str(), "" | "default-scheduler"))
                .map(String::from),
            scheduling_gates: wire.scheduling_gates.into(),
            resource_claims: (wire.resource_claims.into_iter())
                .map(|entry| entry.source.clone().map_or(entry, |source| *source))
                .collect(),
            service_account: wire.service_account_name,
            priority_class: wire.priority_class_name,
            security_level,
            is_data_store,
            restarts_always: matches!(wire.restart_policy.as_str(), "" | "Always"),
            grace_seconds: wire.termination_grace_period_seconds.unwrap_or(30),
            longest_pre_stop_sleep,
            pre_stop,
            delays_shutdown,
            serves_traffic,
            delays_readiness,
        }
    }
}
