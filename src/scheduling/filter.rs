//! Whether a pod fits a node, and if not, the first reason in the scheduler's order.

use std::cmp::Reverse;

use super::plan::{Plan, Spread};
use super::spread::Eligibility;
use super::tally::{Counts, Tally};
use super::{NodeId, PodId, Scheduler};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    Lacks(usize),
    HostPort,
    Volume,
    Spread,
    Affinity,
    AntiAffinity,
    Selector,
    Taint,
    Cordoned,
}

/// How many nodes were rejected for each reason.
#[derive(Debug, Clone, Default)]
pub struct NoFit(Vec<(Rejection, usize)>);

impl NoFit {
    pub(super) fn count(&mut self, rejection: Rejection) {
        match self.0.iter_mut().find(|(own, _)| *own == rejection) {
            Some((_, nodes)) => *nodes += 1,
            None => self.0.push((rejection, 1)),
        }
    }

    /// The way out that needs the least change: the first names nodes that nearly fit.
    pub fn fix(&self) -> &'static str {
        let nearest = self.0.iter().map(|&(rejection, _)| rejection).min();
        match nearest {
            Some(Rejection::Lacks(_)) => "add a node first, or free room by lowering requests",
            Some(Rejection::HostPort) => "add a node first, or stop using a hostPort",
            Some(Rejection::Volume) => "add a node that can reach the volume, or move the data",
            Some(Rejection::Spread) => {
                "add a node to the same domain, or use whenUnsatisfiable: ScheduleAnyway"
            }
            Some(Rejection::Affinity) => {
                "make the pod affinity preferred, or move its partner first"
            }
            Some(Rejection::AntiAffinity) => {
                "add a node first, or make the anti-affinity preferred"
            }
            Some(Rejection::Selector | Rejection::Taint) => {
                "add a node that the pod selects and tolerates, or loosen its selector"
            }
            Some(Rejection::Cordoned) | None => "add a node first, or drain fewer at once",
        }
    }
}

/// What testing any node for one pod has in common.
pub(super) struct Filter<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    plan: &'s Plan<'a>,
    tolerates_cordon: bool,
    /// For each constraint: its pods by domain, and the most that a domain may already have.
    spreads: Vec<(&'s Spread, Counts, i64)>,
    /// Where other pods rule this one out, or it rules them out.
    barred: Vec<(&'s Tally, &'s Counts)>,
    /// The first of a group of pods with affinity to each other may go anywhere.
    starts_own_group: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn filter_for(&self, pod: PodId) -> Filter<'_, 'a> {
        let plan = &self.plans[pod];
        let is_member = |tally| plan.member_of.contains(&tally);
        let spreads = plan.required_spread.iter().map(|spread| {
            let eligibility = Eligibility::of(spread, &plan.required_spread, plan);
            let counts = self.pods_by_domain(spread, &eligibility);
            let domains = self.count_eligible_domains(&eligibility);
            let has_floor = counts.len() == domains && domains >= spread.min_domains;
            let fewest =
                counts.iter().map(|(_, pods)| pods).min().filter(|_| has_floor).unwrap_or(0);
            (
                spread,
                counts,
                fewest + spread.max_skew - i64::from(spread.tally.is_some_and(is_member)),
            )
        });
        let tally = |&tally: &usize| &self.tallies[tally];
        let avoided = plan.anti_affinity.iter().map(tally).map(|own| (own, &own.members));
        let repelling = plan.member_of.iter().map(tally).map(|own| (own, &own.repellers));
        Filter {
            scheduler: self,
            plan,
            tolerates_cordon: self.rules(plan.class).tolerates_cordon(),
            spreads: spreads.collect(),
            barred: avoided.chain(repelling).filter(|(_, counts)| !counts.is_empty()).collect(),
            starts_own_group: (plan.affinity.iter()).all(|term| {
                term.is_some_and(|own| is_member(own) && tally(&own).members.is_empty())
            }),
        }
    }

    /// "0 of 12 nodes: 8 lack cpu, 3 anti-affinity, 1 cordoned".
    pub fn describe(&self, no_fit: &NoFit) -> String {
        let mut counts = no_fit.0.clone();
        counts.sort_by_key(|&(rejection, nodes)| (Reverse(nodes), rejection));
        let reasons = counts.iter().map(|&(rejection, nodes)| {
            let reason = match rejection {
                Rejection::Lacks(resource) => {
                    let verb = if nodes == 1 { "lacks" } else { "lack" };
                    let name = self.resources[resource];
                    return format!(
                        "{nodes} {verb} {}",
                        if name == "pods" { "pod slots" } else { name }
                    );
                }
                Rejection::HostPort => "host port in use",
                Rejection::Volume => "volume out of reach",
                Rejection::Spread => "topology spread",
                Rejection::Affinity => "pod affinity",
                Rejection::AntiAffinity => "anti-affinity",
                Rejection::Selector => "node selector or affinity",
                Rejection::Taint => "tainted",
                Rejection::Cordoned => "cordoned",
            };
            format!("{nodes} {reason}")
        });
        let nodes =
            crate::text::count(counts.iter().map(|(_, nodes)| nodes).sum::<usize>(), "node");
        format!("0 of {nodes}: {}", reasons.collect::<Vec<_>>().join(", "))
    }
}

impl Filter<'_, '_> {
    pub fn test(&self, id: NodeId) -> Result<(), Rejection> {
        let Self { scheduler, plan, .. } = *self;
        let require = |holds: bool, rejection| if holds { Ok(()) } else { Err(rejection) };
        let (state, fit) = (&scheduler.nodes[id], scheduler.fit(plan.class, id));
        require(!state.is_cordoned || self.tolerates_cordon, Rejection::Cordoned)?;
        require(fit.is_tolerated, Rejection::Taint)?;
        require(fit.is_selected, Rejection::Selector)?;
        for port in &plan.pod.spec.host_ports {
            let mut taken =
                state.pods.iter().flat_map(|&pod| &scheduler.plans[pod].pod.spec.host_ports);
            require(!taken.any(|other| port.conflicts_with(other)), Rejection::HostPort)?;
        }
        for &(resource, amount) in &plan.requests {
            let room = state.room[resource];
            require(amount <= room.allocatable - room.used, Rejection::Lacks(resource))?;
        }
        let reaches_volumes = plan.volume_affinities.iter().all(|own| own.matches(&state.node));
        require(reaches_volumes, Rejection::Volume)?;
        for (spread, counts, most) in &self.spreads {
            let domain = scheduler.topologies[spread.topology].domain(id);
            require(domain.is_some() && counts.get(domain) <= *most, Rejection::Spread)?;
        }
        for term in &plan.affinity {
            let tally = &scheduler.tallies[term.ok_or(Rejection::Affinity)?];
            let domain = scheduler.domain(tally, id);
            let has_partner = self.starts_own_group || tally.members.get(domain) > 0;
            require(domain.is_some() && has_partner, Rejection::Affinity)?;
        }
        let is_barred =
            |(tally, counts): &(&Tally, &Counts)| counts.get(scheduler.domain(tally, id)) > 0;
        require(!self.barred.iter().any(is_barred), Rejection::AntiAffinity)
    }
}
