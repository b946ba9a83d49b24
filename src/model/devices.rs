//! Dynamic resource allocation, as far as it comes down to counting a driver's devices.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Meta;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: ClassSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassSpec {
    selectors: Vec<DeviceSelector>,
    extended_resource_name: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct DeviceSelector {
    cel: Cel,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

impl DeviceClass {
    /// None unless the class is all devices of one driver.
    pub fn driver(&self) -> Option<&str> {
        let [DeviceSelector { cel }] = &self.spec.selectors[..] else { return None };
        let (left, right) = cel.expression.split_once("==")?;
        let name = right.trim().trim_matches(['"', '\'']);
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        (left.trim() == "device.driver" && is_name).then_some(name)
    }

    /// The names under which a container can request its devices without a claim.
    pub fn extended_resources(&self) -> impl Iterator<Item = String> {
        let implied = format!("deviceclass.resource.kubernetes.io/{}", self.meta.id.name);
        self.spec.extended_resource_name.iter().cloned().chain([implied])
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ResourceSlice {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: SliceSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    node_name: String,
    devices: Vec<Device>,
    shared_counters: Vec<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    taints: Vec<IgnoredAny>,
    consumes_counters: Vec<IgnoredAny>,
    allow_multiple_allocations: bool,
}

impl ResourceSlice {
    pub fn driver(&self) -> &str {
        &self.spec.driver
    }

    /// Its node and its number of devices. None if they are shared, split, tainted or on no one node.
    pub fn plain_devices(&self) -> Option<(&str, usize)> {
        let SliceSpec { node_name, devices, shared_counters, .. } = &self.spec;
        let is_plain = |device: &Device| {
            device.taints.is_empty()
                && device.consumes_counters.is_empty()
                && !device.allow_multiple_allocations
        };
        (!node_name.is_empty() && shared_counters.is_empty() && devices.iter().all(is_plain))
            .then_some((node_name, devices.len()))
    }
}

/// A ResourceClaim, or a ResourceClaimTemplate.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: ResourceClaimSpec,
    status: ClaimStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct ResourceClaimSpec {
    devices: Wanted,
    /// Where a template has its claim's.
    spec: Option<Box<ResourceClaimSpec>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Wanted {
    requests: Vec<DeviceRequest>,
    constraints: Vec<IgnoredAny>,
}

/// Up to `v1beta1` the fields of `exactly` stand beside it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceRequest {
    exactly: Option<Box<DeviceRequest>>,
    device_class_name: String,
    allocation_mode: String,
    count: Option<u32>,
    selectors: Vec<IgnoredAny>,
    admin_access: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Allocation,
    reserved_for: Vec<Consumer>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: AllocatedDevices,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<AllocatedDevice>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct AllocatedDevice {
    driver: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Consumer {
    name: String,
}

impl DeviceClaim {
    /// How many devices it wants of each class. None if it asks for more than that, or pods share it.
    pub fn plain_counts(&self) -> Option<Vec<(&str, u32)>> {
        let Wanted { requests, constraints } =
            &self.spec.spec.as_deref().unwrap_or(&self.spec).devices;
        let counts = requests.iter().map(|request| {
            let request = request.exactly.as_deref().unwrap_or(request);
            let is_plain = request.selectors.is_empty()
                && request.allocation_mode != "All"
                && !request.admin_access;
            is_plain.then_some((request.device_class_name.as_str(), request.count.unwrap_or(1)))
        });
        (constraints.is_empty() && self.status.reserved_for.len() < 2).then(|| counts.collect())?
    }

    /// The name of the first pod that it is reserved for, and the driver of each device that it has.
    pub fn allocation(&self) -> Option<(&str, impl Iterator<Item = &str>)> {
        let drivers = self.status.allocation.devices.results.iter().map(|it| it.driver.as_str());
        Some((&self.status.reserved_for.first()?.name, drivers))
    }
}
