//! What pods take of their namespace's quotas.
//!
//! An evicted pod frees its share. A dry run and a `ReplicaFailure` condition cannot show that, so the
//! simulation keeps count.

use foldhash::HashMap;

use super::admission::Admission;
use crate::model::{Quantity, Quota, Resources, Workload};

/// One resource of one quota. Amounts are in thousandths.
pub struct QuotaLine<'a> {
    pub quota: &'a Quota,
    pub resource: &'a str,
    pub limit: i64,
}

/// What a running pod and its replacement take of one line.
pub struct QuotaShare {
    pub line: usize,
    pub old: i64,
    pub new: i64,
}

#[derive(Default)]
pub struct Quotas<'a> {
    pub lines: Vec<QuotaLine<'a>>,
    by_name: HashMap<(&'a str, &'a str, &'a str), usize>,
}

impl<'a> Quotas<'a> {
    pub fn shares(
        &mut self,
        admission: &Admission<'a>,
        old: &Workload,
        new: &Workload,
    ) -> Box<[QuotaShare]> {
        let quotas = admission.quotas_in(&old.meta.id.namespace).iter();
        let limits = quotas.flat_map(|&quota| quota.limits().map(move |limit| (quota, limit)));
        let share = |(quota, (resource, limit)): (&'a Quota, (&'a str, i64))| {
            let (old, new) = (usage(resource, old), usage(resource, new));
            (old + new > 0).then(|| {
                let key = (&*quota.meta.id.namespace, &*quota.meta.id.name, resource);
                let line = *self.by_name.entry(key).or_insert_with(|| {
                    self.lines.push(QuotaLine { quota, resource, limit });
                    self.lines.len() - 1
                });
                QuotaShare { line, old, new }
            })
        };
        limits.filter_map(share).collect()
    }
}

/// `resource` is a key of a quota's `hard`.
pub fn usage(resource: &str, pod: &Workload) -> i64 {
    let (amounts, name) = match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => return 1000,
        Some(("limits", name)) => (pod.spec.requests.total_limits(), name),
        Some(("requests", name)) => (pod.spec.requests.total(), name),
        _ => (pod.spec.requests.total(), resource),
    };
    amounts.get(name).copied().unwrap_or(0)
}

/// A quota on cpu or memory wants it of every container. Returns the key of one that the pod lacks.
pub fn wanted_and_unset<'q>(quota: &'q Quota, pod: &Workload) -> Option<&'q str> {
    let is_lacking = |&name: &&str| {
        let (sort, resource) = name.split_once('.').unwrap_or(("requests", name));
        let lacks_it = |[requests, limits]: [&Resources; 2]| {
            if sort == "limits" { limits } else { requests }.get(resource).is_none()
        };
        ["cpu", "memory"].contains(&resource) && pod.spec.requests.of_containers().any(lacks_it)
    };
    let lacking = quota.limits().map(|(name, _)| name).find(is_lacking);
    lacking.filter(|_| !pod.spec.requests.has_pod_level())
}

/// Whether `message` is a quota's refusal of `new` that need not last. Either `old` frees enough, or
/// the simulation counts that quota, and all that the message says was requested.
pub fn may_get_room(message: &str, [old, new]: [&Workload; 2], counted: &[&Quota]) -> bool {
    let Some((name, [requested, used, limited])) = parse(message) else { return false };
    let is_counted = counted.iter().any(|quota| quota.meta.id.name == name);
    let fits = |&(resource, wanted): &(&str, i64)| {
        let amount_in =
            |list: &[(&str, i64)]| list.iter().find(|item| item.0 == resource).map(|item| item.1);
        let is_freed = amount_in(&used)? - usage(resource, old) + wanted <= amount_in(&limited)?;
        Some(is_freed || (is_counted && wanted <= usage(resource, new)))
    };
    requested.iter().all(|request| fits(request) == Some(true))
}

type Amounts<'m> = Vec<(&'m str, i64)>;

/// "exceeded quota: NAME, requested: cpu=1,pods=1, used: cpu=4,pods=4, limited: cpu=4,pods=4"
fn parse(message: &str) -> Option<(&str, [Amounts<'_>; 3])> {
    fn amounts(list: &str) -> Option<Amounts<'_>> {
        let amount = |item| {
            let (resource, quantity) = str::split_once(item, '=')?;
            Some((resource, Quantity::parse(quantity)?.0))
        };
        list.split(',').map(amount).collect()
    }
    let (_, rest) = message.split_once("is forbidden: exceeded quota: ")?;
    let (name, rest) = rest.split_once(", requested: ")?;
    let (requested, rest) = rest.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    Some((name, [amounts(requested)?, amounts(used)?, amounts(limited)?]))
}
