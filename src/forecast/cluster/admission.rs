//! What admission does to a new pod, as far as the cluster's objects tell without a rehearsal.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::quotas::wanted_and_unset;
use crate::inventory::Inventory;
use crate::model::{
    Kind, LimitRange, ObjectId, Quantity, Quota, Resources, VerticalAutoscaler, Workload,
};

pub struct Admission<'a> {
    inventory: &'a Inventory,
    knows_accounts: bool,
    knows_priorities: bool,
    /// By namespace.
    ranges: HashMap<&'a str, Vec<&'a LimitRange>>,
    /// By namespace. Only those that count all its pods.
    quotas: HashMap<&'a str, Vec<&'a Quota>>,
    /// By the workload that each resizes.
    autoscalers: HashMap<ObjectId, &'a VerticalAutoscaler>,
}

impl<'a> Admission<'a> {
    pub fn of(inventory: &'a Inventory) -> Self {
        let (mut ranges, mut quotas) =
            (HashMap::<_, Vec<_>>::default(), HashMap::<_, Vec<_>>::default());
        for range in inventory.all::<LimitRange>(Kind::LIMIT_RANGE) {
            ranges.entry(&*range.meta.id.namespace).or_default().push(range);
        }
        for quota in inventory.all::<Quota>(Kind::QUOTA).filter(|quota| !quota.is_scoped()) {
            quotas.entry(&*quota.meta.id.namespace).or_default().push(quota);
        }
        let autoscalers = inventory.all::<VerticalAutoscaler>(Kind::VPA);
        Self {
            inventory,
            knows_accounts: inventory.knows(Kind::SERVICE_ACCOUNT),
            knows_priorities: inventory.knows(Kind::PRIORITY_CLASS),
            ranges,
            quotas,
            autoscalers: autoscalers.filter_map(|it| Some((it.resized_workload()?, it))).collect(),
        }
    }

    /// The quotas that count every pod of the namespace.
    pub fn quotas_in(&self, namespace: &str) -> &[&'a Quota] {
        self.quotas.get(namespace).map_or(&[], Vec::as_slice)
    }

    fn ranges_for(&self, pod: &Workload) -> &[&'a LimitRange] {
        self.ranges.get(&*pod.meta.id.namespace).map_or(&[], Vec::as_slice)
    }

    /// Gives the pod the defaults of LimitRanges, and then the requests of a VerticalPodAutoscaler.
    /// Returns the autoscaler, if that changes them.
    pub fn resize(
        &self,
        pod: &mut Cow<Workload>,
        template: Option<&Workload>,
        workload: Option<&Workload>,
    ) -> Option<&'a ObjectId> {
        let autoscaler = workload.and_then(|workload| self.autoscalers.get(&workload.meta.id));
        if self.ranges_for(pod).is_empty() && autoscaler.is_none() {
            return None;
        }
        let mut requests = pod.spec.requests.clone();
        for range in self.ranges_for(pod) {
            for bounds in range.for_containers() {
                // The running pod has the defaults of its time, and only the template shows which those are.
                if let Some(template) =
                    template.filter(|_| range.meta.changed_at >= pod.meta.created_at)
                {
                    let mut anew = template.spec.requests.clone();
                    anew.fill_in(&bounds.default_request, &bounds.default_limit);
                    requests = requests.overlaid_with(&anew);
                }
                requests.fill_in(&bounds.default_request, &bounds.default_limit);
            }
        }
        let before = requests.clone();
        if let Some(autoscaler) = autoscaler {
            for (container, target) in autoscaler.targets() {
                requests.resize(container, target, autoscaler.scales_limits_of(container));
            }
        }
        let resizer = autoscaler.filter(|_| requests != before).map(|it| &it.meta.id);
        if requests != pod.spec.requests {
            pod.to_mut().spec.requests = requests;
        }
        resizer
    }

    /// Why the API server would refuse the pod, however little its quotas have in use. An autoscaler
    /// keeps a pod that it has resized within the LimitRanges.
    pub fn refusal(&self, pod: &Workload, is_resized: bool) -> Option<String> {
        let missing = |kind, is_known: bool, namespace, name: &str| {
            // Kubernetes makes the default account again.
            let is_named = !name.is_empty() && (kind, name) != (Kind::SERVICE_ACCOUNT, "default");
            (is_known
                && is_named
                && self.inventory.get(&ObjectId::new(kind, namespace, name)).is_none())
            .then(|| format!("its {kind} {name} does not exist"))
        };
        let (namespace, spec) = (&*pod.meta.id.namespace, &pod.spec);
        missing(Kind::SERVICE_ACCOUNT, self.knows_accounts, namespace, &spec.service_account)
            .or_else(|| {
                missing(Kind::PRIORITY_CLASS, self.knows_priorities, "", &spec.priority_class)
            })
            .or_else(|| {
                self.ranges_for(pod)
                    .iter()
                    .filter(|_| !is_resized)
                    .find_map(|range| out_of_range(pod, range))
            })
            .or_else(|| self.quotas_in(namespace).iter().find_map(|quota| unspecified(pod, quota)))
    }
}

fn out_of_range(pod: &Workload, range: &LimitRange) -> Option<String> {
    let total = |sums: BTreeMap<&str, i64>| -> Resources {
        sums.into_iter().map(|(name, sum)| (name, Quantity(sum))).collect()
    };
    let own = &pod.spec.requests;
    let whole = [total(own.total()), total(own.total_limits())];
    let of_containers =
        range.for_containers().flat_map(|it| own.of_containers().map(move |amounts| (it, amounts)));
    let mut cases = of_containers.chain(range.for_pods().map(|it| (it, whole.each_ref())));
    cases.find_map(|(bounds, [requests, limits])| {
        let too_low = bounds.min.iter().find(|&(name, min)| requests.get(name) < Some(min));
        let too_high =
            bounds.max.iter().find(|&(name, max)| limits.get(name).is_none_or(|it| it > max));
        let too_wide = bounds.max_limit_request_ratio.iter().find(|&(name, ratio)| {
            let [request, limit] = [requests, limits].map(|it| i128::from(it.thousandths(name)));
            limit == 0 || limit * 1000 > request * i128::from(ratio.0)
        });
        let above_default = bounds.default_limit.iter().find(|&(name, _)| {
            limits.get(name).is_some_and(|limit| requests.get(name) > Some(limit))
        });
        let (resource, _) = too_low.or(too_high).or(too_wide).or(above_default)?;
        Some(format!("its {resource} is outside the bounds of {}", range.meta.id.short()))
    })
}

fn unspecified(pod: &Workload, quota: &Quota) -> Option<String> {
    let name = wanted_and_unset(quota, pod)?;
    Some(format!("{} wants each container to set {name}", quota.meta.id.short()))
}
