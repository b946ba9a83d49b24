//! Judges one set, or the plain files.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::baseline::Makeup;
use super::strays::OtherSets;
use super::unknown_fields::UnknownFields;
use super::{Checker, LocatedFinding, Omission, Outcome};
use crate::engine::{Finding, unjudged};
use crate::inventory::{Inventory, apply};
use crate::manifest::{
    Definition, Field, InputError, MOST_SELECTIONS, Manifests, Origin, Selection,
};
use crate::model::{Kind, Object, ObjectId};
use crate::policy::{Level, RuleId};
use crate::repository::{Input, Lineage, Severity, name_from_working_directory};
use crate::rules::{Needs, unknown_rule};
use crate::text::count;

/// How many related objects of a finding are shown with their source.
const LOCATED_RELATED: usize = 3;

/// What one selection gave, with the definitions to point at. A live object has none.
#[derive(Default)]
struct Judged {
    /// Each with the origins of its object and its first related ones.
    findings: Vec<(LocatedFinding, Vec<Option<Origin>>)>,
    omissions: Vec<(Omission, Option<Origin>)>,
}

impl Checker<'_> {
    pub(super) fn input(self, input: &Input, others: &OtherSets) -> Outcome {
        let manifests = &input.manifests;
        let (selections, left_out) = manifests.selections();
        let mut judged = Judged::default();
        let per_selection: Vec<Judged> = selections
            .par_iter()
            .map(|selection| self.selection(input, selection, others))
            .collect();
        for Judged { findings, omissions } in per_selection {
            judged.findings.extend(findings);
            judged.omissions.extend(omissions);
        }
        judged.omissions.extend(unread_objects(input));
        let unknown = UnknownFields::of(manifests);
        judged.findings.retain(|(found, origins)| !unknown.put_in_doubt(&found.finding, origins));
        judged.omissions.extend(unknown.omissions(&input.name));
        if let Some(patches) = input.unapplied_patches() {
            judged
                .findings
                .iter_mut()
                .for_each(|(found, _)| lower_if_patched(&mut found.finding, patches));
        }
        let may_repeat_findings = !others.is_empty() || selections.len() > 1;
        // Locating parses the files again. A hidden finding needs that only to be counted once.
        let (mut findings, mut omissions) =
            judged.locate(input, if may_repeat_findings { Level::Note } else { self.lowest_shown });
        findings.extend(self.shut_budgets(input));
        let makeup = (!input.is_plain).then(|| Arc::new(Makeup::of(&input.record)));
        findings.iter_mut().for_each(|found| found.makeup = makeup.clone());
        omissions.extend(input.record.gaps.iter().map(|gap| Omission::of_gap(gap, &input.name)));
        omissions.extend(too_many_definitions(input, left_out));

        // Plain files that only say what to deploy are no set beside those that they deploy.
        let is_set = manifests.objects_read > 0
            && !(input.is_plain && manifests.objects.is_empty() && !others.is_empty());
        let is_whole = is_set && input.is_rendered() && left_out == 0;
        let sets = selections.iter().flatten().map(|member| member.environment.as_deref());
        let sets: HashSet<Option<&Path>> =
            sets.chain(manifests.objects.is_empty().then_some(None)).collect();
        let in_repository = |error| input.in_repository(error);
        Outcome {
            objects: manifests.objects_read,
            sets: sets
                .into_iter()
                .filter(|_| is_whole)
                .map(|environment| set_name(input, environment))
                .collect(),
            findings,
            may_repeat_findings,
            omissions,
            errors: manifests.errors.iter().cloned().map(in_repository).collect(),
            warnings: slips(manifests).map(in_repository).collect(),
            ..Outcome::counting(|| manifests.objects.iter())
        }
    }

    fn selection(self, input: &Input, selection: &Selection, others: &OtherSets) -> Judged {
        let Manifests { objects, origins, .. } = &input.manifests;
        let members: HashMap<&ObjectId, &Definition> =
            selection.iter().map(|member| (objects[member.index].id(), member)).collect();
        let selected = selection.iter().map(|member| objects[member.index].clone());
        let mut inventory: Inventory;
        let findings = match self.live {
            _ if selection.is_empty() => return Judged::default(),
            Some((live, stored)) => {
                inventory = live.clone();
                let is_stored =
                    |member: &&Definition| stored.contains_key(objects[member.index].id());
                let mut merged =
                    input.manifests.json_at(selection.iter().filter(is_stored).map(|it| it.index));
                apply::lay_over(&mut merged, stored);
                // One with a variable that has no value is taken as it is.
                let applied = selected.map(|own| {
                    let decode =
                        |json| apply::decode(own.id(), json, self.engine.policy.kinds).ok();
                    merged.get(own.id()).and_then(decode).unwrap_or(own)
                });
                self.engine.judge_overlay(&mut inventory, &Vec::from_iter(applied))
            }
            None => {
                inventory = selected.collect();
                let mut findings = self.engine.judge_set(&inventory);
                others.judge_strays(self.engine, (input, &inventory), &mut findings);
                findings
            }
        };
        let origin = |id: &ObjectId| members.get(id).map(|member| origins[member.index]);
        let environment = |id: &ObjectId| members.get(id)?.environment.as_deref();
        let findings = findings.into_iter().map(|finding| {
            let set = set_name(input, finding.objects().map(Object::id).find_map(environment));
            let origins =
                finding.objects().take(1 + LOCATED_RELATED).map(Object::id).map(origin).collect();
            let source = origin(finding.object.id()).map(|origin| input.manifests.source(origin));
            let plain_file = source
                .filter(|source| input.is_plain && !source.is_stdin)
                .map(|source| name_from_working_directory(&source.name));
            (LocatedFinding { plain_file, ..LocatedFinding::new(finding, &set) }, origins)
        });
        let omissions =
            unjudged(&inventory, |id| members.contains_key(id)).into_iter().map(|unjudged| {
                let set = set_name(input, unjudged.object.as_ref().and_then(environment));
                let origin = unjudged.object.as_ref().and_then(origin);
                (Omission::new(unjudged, &set), origin)
            });
        Judged { findings: findings.collect(), omissions: omissions.collect() }
    }
}

impl Judged {
    fn locate(mut self, input: &Input, lowest: Level) -> (Vec<LocatedFinding>, Vec<Omission>) {
        let hidden = self.findings.iter_mut().filter(|(found, _)| found.finding.level < lowest);
        hidden.for_each(|(_, origins)| origins.clear());
        let of_findings = self
            .findings
            .iter()
            .flat_map(|(found, origins)| origins.iter().zip(paths_to_show(&found.finding)));
        let of_omissions = self.omissions.iter().map(|(_, origin)| (origin, "kind"));
        let fields = of_findings
            .chain(of_omissions)
            .filter_map(|(&origin, path)| Some(Field { origin: origin?, path }));
        let mut locations = input.locate(&fields.collect::<Vec<_>>()).into_iter();
        let mut next_location = |origin: Option<Origin>| origin.and_then(|_| locations.next()?);

        let findings = self.findings.into_iter().map(|(found, origins)| {
            let mut locations = origins.into_iter().map(&mut next_location);
            LocatedFinding {
                location: locations.next().flatten(),
                related_locations: locations.collect(),
                ..found
            }
        });
        let findings = findings.collect();
        let omissions = self
            .omissions
            .into_iter()
            .map(|(omission, origin)| Omission { location: next_location(origin), ..omission });
        (findings, omissions.collect())
    }
}

/// One for each of the finding's objects. An overlay often changes the size and not the budget.
fn paths_to_show(finding: &Finding) -> impl Iterator<Item = &str> {
    let related = finding.problem.related.iter().map(|object| {
        let is_sized = object
            .as_workload()
            .is_some_and(|workload| workload.kind().has_replicas() && !workload.omits_replicas);
        let shape =
            object.id().kind.shape().filter(|_| is_sized && finding.rule == RuleId::PdbTooTight);
        match object.id().kind {
            kind if kind == Kind::HPA => "spec.minReplicas",
            kind if kind == Kind::SCALED_OBJECT => "spec.minReplicaCount",
            _ => shape.map_or("metadata.name", |shape| shape.size_path),
        }
    });
    std::iter::once(&*finding.problem.path).chain(related)
}

fn set_name(input: &Input, environment: Option<&Path>) -> String {
    match environment {
        Some(path) if input.is_plain => name_from_working_directory(path),
        _ => input.name.clone(),
    }
}

/// A base is often wrong on purpose, for its overlays to complete.
fn lower_if_patched(finding: &mut Finding, patches: &Lineage) {
    let reads_others = finding.needs > Needs::Object;
    let is_in_doubt = patches.may_change(finding.object.id(), &finding.problem.path)
        || (reads_others && finding.objects().any(|object| patches.may_change(object.id(), "")));
    if is_in_doubt && finding.level > Level::Note {
        finding.level = Level::Note;
        finding.reason = Some("a patch that was not applied may change this".to_owned());
    }
}

fn unread_objects(input: &Input) -> impl Iterator<Item = (Omission, Option<Origin>)> {
    input.unread().map(|unread| {
        (Omission::of_object(unread.name.clone(), &unread.reason, &input.name), Some(unread.origin))
    })
}

fn too_many_definitions(input: &Input, left_out: usize) -> Option<Omission> {
    let rest = count(left_out, "definition");
    (left_out > 0).then(|| Omission {
        kind: "Set".to_owned(),
        object: None,
        subject: format!("set {}", input.name),
        severity: Severity::Set,
        reason: format!(
            "{rest} would need more than {MOST_SELECTIONS} sets; check fewer files at once"
        ),
        sets: vec![input.name.clone()],
        location: None,
    })
}

fn slips(manifests: &Manifests) -> impl Iterator<Item = InputError> {
    let repeats = manifests.repeats().filter(|repeat| repeat.is_in_one_file);
    let unknown_rules = manifests.objects.iter().enumerate().flat_map(move |(index, object)| {
        let unknown = object
            .meta()
            .annotations
            .ignored_rules()
            .filter(|name| name.parse::<RuleId>().is_err());
        unknown.map(move |name| {
            manifests.remark(index, format!("{} ignores an {}", object.id(), unknown_rule(name)))
        })
    });
    repeats.map(|repeat| manifests.describe_repeat(repeat, "each is judged")).chain(unknown_rules)
}
