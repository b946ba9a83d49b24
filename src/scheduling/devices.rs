//! DynamicResources, where it comes down to counting: each driver's devices become one more resource.

use foldhash::{HashMap, HashSet};

use crate::inventory::Inventory;
use crate::model::{DeviceClaim, DeviceClass, Kind, Node, ResourceSlice, Workload};

/// Amounts are in thousandths.
const ONE: i64 = 1000;

pub struct Devices<'a> {
    inventory: &'a Inventory,
    /// By node and driver.
    on_nodes: HashMap<(&'a str, &'a str), i64>,
    /// The drivers that have devices, all of them plain.
    countable: HashSet<&'a str>,
    /// The class behind each extended resource.
    extended: HashMap<String, &'a DeviceClass>,
    /// By a pod's namespace and name: the driver of each device that it has.
    allocated: HashMap<(&'a str, &'a str), Vec<&'a str>>,
}

impl<'a> Devices<'a> {
    pub fn of(inventory: &'a Inventory) -> Self {
        let (mut on_nodes, mut uncountable) = (HashMap::default(), HashSet::default());
        for slice in inventory.all::<ResourceSlice>(Kind::RESOURCE_SLICE) {
            match slice.plain_devices() {
                Some((node, count)) => {
                    *on_nodes.entry((node, slice.driver())).or_default() += ONE * count as i64;
                }
                None => drop(uncountable.insert(slice.driver())),
            }
        }
        let drivers = on_nodes.keys().map(|&(_, driver)| driver);
        let countable = drivers.filter(|driver| !uncountable.contains(driver)).collect();
        let classes = inventory.all::<DeviceClass>(Kind::DEVICE_CLASS);
        let extended =
            classes.flat_map(|class| class.extended_resources().map(move |name| (name, class)));
        let mut allocated: HashMap<_, Vec<_>> = HashMap::default();
        for claim in inventory.all::<DeviceClaim>(Kind::RESOURCE_CLAIM) {
            if let Some((pod, drivers)) = claim.allocation() {
                allocated.entry((&*claim.meta.id.namespace, pod)).or_default().extend(drivers);
            }
        }
        Self { inventory, on_nodes, countable, extended: extended.collect(), allocated }
    }

    /// A node that has an extended resource from a device plugin serves it without a claim.
    pub fn capacity(&self, node: &Node, resource: &str) -> i64 {
        let backed = self.extended.iter().filter(|(_, class)| class.driver() == Some(resource));
        let from_plugins: i64 = backed.map(|(name, _)| node.allocatable.thousandths(name)).sum();
        from_plugins + self.on_nodes.get(&(node.name(), resource)).unwrap_or(&0)
    }

    /// All of the pod's requests, with its devices under their drivers' names. Of a pod whose wishes
    /// cannot be counted, the devices that it has now count.
    pub fn requests(&self, pod: &'a Workload) -> impl Iterator<Item = (&'a str, i64)> + use<'a> {
        let mut total = pod.spec.requests.total();
        let has_now = || {
            let drivers = self.allocated.get(&(&*pod.meta.id.namespace, &*pod.meta.id.name));
            let countable = drivers.into_iter().flatten().filter(|it| self.countable.contains(*it));
            countable.map(|&driver| (driver, ONE)).collect()
        };
        let devices = self.wanted(pod).unwrap_or_else(|_| has_now());
        total.retain(|name, _| !self.extended.contains_key(*name));
        devices
            .into_iter()
            .for_each(|(driver, amount)| *total.entry(driver).or_default() += amount);
        total.into_iter()
    }

    /// By driver. The error names what cannot be counted.
    pub fn wanted(&self, pod: &Workload) -> Result<Vec<(&'a str, i64)>, String> {
        let (inventory, mut wanted) = (self.inventory, Vec::new());
        let driver_of = |name: &str| {
            let class = inventory.find::<DeviceClass>(Kind::DEVICE_CLASS, "", name);
            let driver =
                class.and_then(DeviceClass::driver).filter(|it| self.countable.contains(it));
            driver.ok_or_else(|| format!("DeviceClass {name}"))
        };
        for entry in &pod.spec.resource_claims {
            let (kind, name) = match (&entry.claim, &entry.template) {
                (Some(name), _) => (Kind::RESOURCE_CLAIM, &**name),
                (None, name) => {
                    (Kind::RESOURCE_CLAIM_TEMPLATE, name.as_deref().unwrap_or_default())
                }
            };
            let claim = inventory.find::<DeviceClaim>(kind, &pod.meta.id.namespace, name);
            let counts = claim.and_then(DeviceClaim::plain_counts);
            for (class, count) in counts.ok_or_else(|| format!("{kind} {name}"))? {
                wanted.push((driver_of(class)?, ONE * i64::from(count)));
            }
        }
        if !self.extended.is_empty() {
            for (name, amount) in pod.spec.requests.total() {
                if let Some(class) = self.extended.get(name) {
                    wanted.push((driver_of(&class.meta.id.name)?, amount));
                }
            }
        }
        Ok(wanted)
    }
}
