//! A forecast's reasons, with those that say the same told once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{Report, shortage};
use crate::forecast::{Code, NodeForecast, Reason, Verdict};
use crate::inventory::WorkloadId;
use crate::text::{count, natural_key};

pub struct Team<'a> {
    /// None where causes are not grouped.
    pub heading: Option<String>,
    /// The gravest first.
    pub causes: Vec<Cause<'a>>,
}

pub struct Cause<'a> {
    pub verdict: Verdict,
    pub code: Code,
    pub message: String,
    pub fix: String,
    /// A label and a command for each. Any one of them is enough.
    pub patches: Vec<(String, String)>,
    /// One reason for each of its workloads. Those that block come first.
    pub reasons: Vec<&'a Reason>,
    /// Those on which it is gravest come first.
    pub nodes: Vec<&'a NodeForecast>,
}

/// What reasons share if they are one cause. In a shortage of room, verdicts and messages may differ.
type Sameness<'a> = (Code, Option<(Verdict, &'a str)>, String, Vec<(String, String)>);

impl Cause<'_> {
    /// Its workload, or how many it has.
    pub fn subject(&self) -> String {
        match self.reasons[..] {
            [only] => only.workload.to_string(),
            _ if self.is_of_nodes() => count(self.nodes.len(), "node"),
            _ => count(self.reasons.len(), "workload"),
        }
    }

    /// Empty where the subject or the nodes say it all.
    pub fn workloads(&self) -> Vec<&WorkloadId> {
        let is_listed = self.reasons.len() > 1 && !self.is_of_nodes();
        self.reasons.iter().filter(|_| is_listed).map(|reason| &reason.workload).collect()
    }

    /// The operator's resource above its only workload.
    pub fn owner(&self) -> Option<&str> {
        self.reasons[0].owner.above_workload.as_deref().filter(|_| self.reasons.len() == 1)
    }

    fn is_of_nodes(&self) -> bool {
        self.reasons[0].pod.is_empty()
    }
}

impl<'a> Report<'a> {
    /// The teams with the gravest causes come first.
    pub(super) fn teams(&self) -> Vec<Team<'a>> {
        // A workload's cause can be worded differently for each node. Where it blocks nothing, the first
        // wording stands for all.
        let mut by_workload: HashMap<_, (&Reason, Vec<_>)> = HashMap::default();
        for node in &self.forecast.nodes {
            for reason in self.reasons_of(node) {
                let is_told_in_full =
                    reason.verdict > Verdict::Disruptive && reason.lacks.is_none();
                let wording = is_told_in_full.then_some(&reason.message);
                let key = (&reason.workload, reason.code, reason.verdict, &reason.lacks, wording);
                by_workload.entry(key).or_insert((reason, Vec::new())).1.push(node);
            }
        }
        let mut teams: BTreeMap<_, BTreeMap<Sameness, Vec<_>>> = BTreeMap::new();
        for (reason, nodes) in by_workload.into_values() {
            let team = teams.entry((reason.team.is_none(), &reason.team)).or_default();
            team.entry(self.sameness(reason)).or_default().push((reason, nodes));
        }
        let team = |((_, name), alike): ((_, &Option<String>), BTreeMap<_, _>)| {
            let mut causes =
                Vec::from_iter(alike.into_iter().map(|(key, members)| self.cause(key, members)));
            causes.sort_by_cached_key(|it| {
                let first = &it.reasons[0].workload;
                (Reverse(it.verdict), it.code, Reverse(it.reasons.len()), order_of(first))
            });
            let heading = self.team_label.map(|label| match name {
                Some(name) => format!("{label}: {name}"),
                None => format!("No {label} label"),
            });
            Team { heading, causes }
        };
        let mut teams = Vec::from_iter(teams.into_iter().map(team));
        teams.sort_by_key(|team| Reverse(team.causes[0].verdict));
        teams
    }

    fn sameness(&self, reason: &'a Reason) -> Sameness<'a> {
        let (fix, mut patches) =
            (reason.fix.to_string(), self.origin.kubectl.patch_lines(reason.fix.patches()));
        patches.iter_mut().skip(1).for_each(|(label, _)| label.insert_str(0, "or "));
        (
            reason.code,
            reason.lacks.is_none().then_some((reason.verdict, &*reason.message)),
            fix,
            patches,
        )
    }

    fn cause(
        &self,
        key: Sameness,
        mut members: Vec<(&'a Reason, Vec<&'a NodeForecast>)>,
    ) -> Cause<'a> {
        let (code, text, fix, patches) = key;
        members.sort_by_cached_key(|&(it, _)| {
            (Reverse(it.verdict), order_of(&it.workload), &it.lacks)
        });
        let nodes = members
            .iter()
            .flat_map(|(it, nodes)| nodes.iter().map(|&node| (Reverse(it.verdict), node)));
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_cached_key(|&(verdict, node)| (verdict, natural_key(&node.name)));
        let (mut seen_nodes, mut seen_workloads) = (BTreeSet::new(), BTreeSet::new());
        let nodes = Vec::from_iter(
            nodes.into_iter().map(|(_, it)| it).filter(|it| seen_nodes.insert(&it.name)),
        );
        let reasons = members
            .iter()
            .map(|&(reason, _)| reason)
            .filter(|it| seen_workloads.insert(&it.workload));
        let reasons = Vec::from_iter(reasons);
        let message = text
            .map_or_else(|| shortage::describe(self.forecast, &members), |(_, it)| it.to_owned());
        Cause { verdict: reasons[0].verdict, code, message, fix, patches, reasons, nodes }
    }
}

/// By namespace and name, as people would sort them.
pub fn order_of(id: &WorkloadId) -> impl Ord + use<'_> {
    (natural_key(&id.namespace), natural_key(&id.name), id)
}
