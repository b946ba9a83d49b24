//! What a pod requests and is limited to, container by container.

use std::collections::BTreeMap;

use compact_str::CompactString;

use super::Resources;
use super::quantity::Quantity;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Requests {
    /// In the order in which they start.
    pub(super) containers: Box<[ContainerRequests]>,
    pub(super) pod_level: Resources,
    pub(super) overhead: Resources,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct ContainerRequests {
    pub name: CompactString,
    /// False for an init container that is no sidecar.
    pub keeps_running: bool,
    pub amounts: Resources,
    pub limits: Resources,
}

impl Requests {
    /// What the scheduler reserves: the larger of the running containers' sum and the start-up
    /// peak, where each init container runs beside the sidecars before it.
    pub fn total(&self) -> BTreeMap<&str, i64> {
        self.sum(|container| &container.amounts)
    }

    /// The same for its limits, as a quota counts them.
    pub fn total_limits(&self) -> BTreeMap<&str, i64> {
        self.sum(|container| &container.limits)
    }

    pub fn has_pod_level(&self) -> bool {
        !self.pod_level.is_empty()
    }

    /// The requests and the limits of each container.
    pub fn of_containers(&self) -> impl Iterator<Item = [&Resources; 2]> {
        self.containers.iter().map(|container| [&container.amounts, &container.limits])
    }

    /// As a LimitRange fills in what the containers leave out.
    pub fn fill_in(&mut self, requests: &Resources, limits: &Resources) {
        for container in &mut self.containers {
            container.amounts = requests.overlaid_with(&container.amounts);
            container.limits = limits.overlaid_with(&container.limits);
        }
    }

    /// Changes the requests of the container with this name.
    pub fn change(&mut self, name: &str, change: impl FnOnce(&Resources) -> Resources) {
        if let Some(container) = self.containers.iter_mut().find(|it| it.name == name) {
            container.amounts = change(&container.amounts);
        }
    }

    /// As a VerticalPodAutoscaler does it. A limit keeps its ratio to the request, or else caps that.
    pub fn resize(&mut self, name: &str, target: &Resources, scales_limits: bool) {
        let Some(container) = self.containers.iter_mut().find(|it| it.name == name) else { return };
        let ContainerRequests { amounts, limits, .. } = container;
        let limited =
            || target.iter().filter_map(|(key, new)| Some((key, new.0, limits.get(key)?.0)));
        let scaled = limited().filter(|_| scales_limits).filter_map(|(key, new, limit)| {
            let scaled = (i128::from(limit) * i128::from(new))
                .checked_div(amounts.thousandths(key).into())?;
            Some((key, Quantity(scaled.try_into().ok()?)))
        });
        let capped = limited()
            .filter(|_| !scales_limits)
            .map(|(key, new, limit)| (key, Quantity(new.min(limit))));
        let (scaled, capped) = (scaled.collect(), capped.collect());
        (*amounts, *limits) =
            (amounts.overlaid_with(target).overlaid_with(&capped), limits.overlaid_with(&scaled));
    }

    fn sum(&self, of: fn(&ContainerRequests) -> &Resources) -> BTreeMap<&str, i64> {
        let mut running: BTreeMap<&str, i64> = BTreeMap::new();
        let mut total: BTreeMap<&str, i64> = BTreeMap::new();
        for container in &self.containers {
            for (resource, &Quantity(amount)) in of(container).iter() {
                let before = running.entry(resource).or_default();
                let with_this = before.saturating_add(amount);
                if container.keeps_running {
                    *before = with_this;
                }
                let peak = total.entry(resource).or_default();
                *peak = with_this.max(*peak);
            }
        }
        total.extend(self.pod_level.iter().map(|(resource, amount)| (resource, amount.0)));
        for (resource, amount) in self.overhead.iter() {
            let sum = total.entry(resource).or_default();
            *sum = sum.saturating_add(amount.0);
        }
        total
    }

    /// These requests of a running pod, with the template's laid over them. What the template
    /// does not mention may have come from admission, so it stays: a sidecar, a default request.
    pub fn overlaid_with(&self, template: &Self) -> Self {
        let mut containers = self.containers.to_vec();
        for new in &template.containers {
            match containers.iter_mut().find(|old| old.name == new.name) {
                Some(old) => {
                    old.amounts = old.amounts.overlaid_with(&new.amounts);
                    old.limits = old.limits.overlaid_with(&new.limits);
                }
                None if new.keeps_running => containers.push(new.clone()),
                None => containers.insert(0, new.clone()),
            }
        }
        Self {
            containers: containers.into(),
            pod_level: self.pod_level.overlaid_with(&template.pod_level),
            overhead: self.overhead.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use crate::model::PodSpec;

    fn requests(spec: Value) -> super::Requests {
        PodSpec::deserialize(&spec).unwrap().requests
    }

    #[test]
    fn requests_add_up_as_the_scheduler_adds_them() {
        let cpu = |cores: u32| json!({"resources": {"requests": {"cpu": cores}}});
        let sidecar = |cores: u32| -> Value {
            json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": cores}}})
        };
        for (spec, cores) in [
            (json!({"containers": [cpu(1), cpu(2)]}), 3),
            (json!({"containers": [{"resources": {"limits": {"cpu": 2}}}]}), 2),
            (json!({"containers": [cpu(1)], "initContainers": [cpu(4), cpu(2)]}), 4),
            (json!({"containers": [cpu(1)], "initContainers": [sidecar(2), cpu(4)]}), 6),
            (json!({"containers": [cpu(3)], "initContainers": [cpu(4), sidecar(2)]}), 5),
            (json!({"containers": [cpu(1)], "overhead": {"cpu": 1}}), 2),
            (json!({"containers": [cpu(1)], "resources": {"requests": {"cpu": 7}}}), 7),
        ] {
            assert_eq!(requests(spec.clone()).total()["cpu"], cores * 1000, "{spec}");
        }
    }

    #[test]
    fn a_template_keeps_the_sidecars_and_defaults_that_admission_added() {
        let container = |name, amounts| json!({"name": name, "resources": {"requests": amounts}});
        let running = [
            container("app", json!({"cpu": 3, "memory": 5})),
            container("proxy", json!({"cpu": 1})),
        ];
        let template = [container("app", json!({"cpu": 2})), container("new", json!({"cpu": 4}))];
        let replacement = requests(json!({"containers": running}))
            .overlaid_with(&requests(json!({"containers": template})));
        assert_eq!(replacement.total(), [("cpu", 7000), ("memory", 5000)].into());
    }
}
