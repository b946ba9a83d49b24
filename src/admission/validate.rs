//! `/validate`: which findings a write takes part in, and which of them refuse it.

use std::sync::Arc;

use serde::de::{DeserializeSeed, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::request::{Operation, Type};
use super::{Knowledge, Payload, Request, Verdict};
use crate::cluster::{Member, View};
use crate::engine::{Engine, Finding, is_one_object};
use crate::model::{Kind, Object, ObjectId, Workload};
use crate::policy::{Level, Policy, RuleId};
use crate::rules::{self, Needs, Rule};

pub enum Reviewed {
    Object(Object),
    Scale { replicas: u32 },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scale {
    spec: ScaleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleSpec {
    /// Left out when it is 0.
    replicas: u32,
}

impl Payload for Reviewed {
    fn decode<'de, D: Deserializer<'de>>(of: Type, from: D) -> Result<Option<Self>, D::Error> {
        Ok(match of {
            Type::Known(known) => Some(Self::Object(known.deserialize(from)?)),
            Type::Scale => Some(Self::Scale { replicas: Scale::deserialize(from)?.spec.replicas }),
            Type::Unknown => IgnoredAny::deserialize(from).map(|_| None)?,
        })
    }
}

pub fn validate(request: &mut Request<Reviewed>, policy: &Policy, knowledge: Knowledge) -> Verdict {
    let (new, old) = (request.object.take(), request.old_object.take());
    let Some(object) = new.and_then(|new| as_object(new, request, knowledge)) else {
        return Verdict::default();
    };
    // Its own controller was judged. Pods are the exception: they are what runs.
    if object.meta().creator_kind().is_some() && object.id().kind != Kind::Pod {
        return Verdict::default();
    }
    let old = old.and_then(|old| as_object(old, request, knowledge));
    let write = Write {
        object: &object,
        old: old.as_ref(),
        only_resizes: matches!(request.r#type, Type::Scale)
            || matches!(object, Object::Autoscaler(_)),
        stored: knowledge.view(&object.id().namespace),
        knowledge,
        engine: Engine { policy, floor: Level::Warn },
    };
    write.verdict()
}

/// A Scale becomes its cached workload at the new size.
fn as_object(of: Reviewed, request: &Request<Reviewed>, knowledge: Knowledge) -> Option<Object> {
    match of {
        Reviewed::Object(_) if !request.subresource.is_empty() => None,
        Reviewed::Object(mut object) => {
            object.default_namespace(&request.namespace);
            object.meta_mut().is_stored = request.operation != Operation::Create;
            Some(object)
        }
        Reviewed::Scale { replicas } => {
            let id = ObjectId::new(request.resource?, &request.namespace, &request.name);
            let mut workload = Workload::clone(knowledge.view(&id.namespace).workload(&id)?);
            workload.replicas = replicas;
            Some(Object::Workload(Arc::new(workload)))
        }
    }
}

struct Write<'a> {
    object: &'a Object,
    old: Option<&'a Object>,
    only_resizes: bool,
    stored: View<'a>,
    knowledge: Knowledge<'a>,
    engine: Engine<'a>,
}

impl<'a> Write<'a> {
    fn verdict(&self) -> Verdict {
        let mut verdict = Verdict { object: Some(self.object.id().clone()), ..Verdict::default() };
        for mut finding in self.findings() {
            if finding.level == Level::Deny && !self.can_deny(&finding) {
                finding.level = Level::Warn;
            } else if finding.level == Level::Deny && self.is_replacement_pod(finding.rule) {
                verdict.exempted.push(finding.rule);
                finding.level = Level::Warn;
            }
            verdict.findings.extend(Some(finding).filter(|own| !own.is_silenced()));
        }
        verdict
    }

    fn after(&self) -> View<'a> {
        self.stored.with(self.object)
    }

    fn findings(&self) -> Vec<Finding> {
        let (engine, view) = (self.engine, self.after());
        // Warnings on a controller's pods would reach the controller, not a person.
        if self.object.meta().creator_kind().is_some() {
            return Engine { floor: Level::Deny, ..engine }.judge(view, self.object, is_one_object);
        }
        if !matches!(self.knowledge, Knowledge::Current(_)) {
            return engine.judge(view, self.object, is_one_object);
        }
        let can_run = |rule: &Rule| rule.needs != Needs::WholeSet;
        let mut findings = engine.judge(view, self.object, can_run);
        // No Pods are cached, so a budget's count of them would be wrong.
        let is_pod = self.object.id().kind == Kind::Pod;
        let can_count = |rule: &Rule| can_run(rule) && (!is_pod || rule.id == RuleId::PdbOverlap);
        for neighbour in self.neighbours() {
            for finding in engine.judge(view, &neighbour, can_count) {
                // Each of two overlapping budgets reports the other.
                let is_mirrored = finding.rule == RuleId::PdbOverlap
                    && (findings.iter())
                        .any(|own| own.rule == finding.rule && own.involves(neighbour.id()));
                if !is_mirrored {
                    findings.push(finding);
                }
            }
        }
        findings.retain(|finding| self.takes_part_in(finding));
        findings
    }

    /// The objects whose findings the write can change, by joining them or by leaving them.
    fn neighbours(&self) -> Vec<Object> {
        let view = self.after();
        let budgets =
            |workload| view.budgets_matching(workload).into_iter().cloned().map(Object::Budget);
        let mut neighbours = Vec::new();
        for version in self.old.into_iter().chain([self.object]) {
            match version {
                Object::Workload(workload) => neighbours.extend(budgets(workload)),
                Object::Budget(budget) => {
                    neighbours.extend(view.population(budget).members.iter().map(Member::object));
                }
                Object::Autoscaler(autoscaler) => {
                    if let Some(target) = autoscaler.target().and_then(|id| view.workload(&id)) {
                        neighbours
                            .extend(budgets(target).chain([Object::Workload(target.clone())]));
                    }
                }
                _ => {}
            }
        }
        neighbours.sort_by(|a, b| a.id().cmp(b.id()));
        neighbours.dedup_by(|a, b| a.id() == b.id());
        neighbours
    }

    fn takes_part_in(&self, finding: &Finding) -> bool {
        let is_affected = !self.only_resizes || finding.problem.rests_on_size;
        (is_affected && finding.involves(self.object.id())) || !self.stood_before(finding)
    }

    fn stood_before(&self, finding: &Finding) -> bool {
        let before = self.old.map_or(self.stored, |old| self.stored.with(old));
        let is_own = finding.object.id() == self.object.id();
        let judged = if is_own { self.old } else { Some(&finding.object) };
        judged.is_some_and(|object| self.engine.fires(before, object, finding.rule))
    }

    fn can_deny(&self, finding: &Finding) -> bool {
        let selects_other_pods = matches!(
            (self.object, self.old),
            (Object::Budget(new), Some(Object::Budget(old))) if new.selector != old.selector
        );
        is_one_object(rules::rule(finding.rule))
            && finding.object.id() == self.object.id()
            && !self.only_resizes
            && !self.object.meta().is_terminating
            && (selects_other_pods || !self.stood_before(finding))
    }

    /// Whether this is a Pod whose refusal could take down a workload that is already stored.
    fn is_replacement_pod(&self, rule: RuleId) -> bool {
        let meta = self.object.meta();
        if matches!(self.knowledge, Knowledge::NotWatching)
            || self.engine.policy.refuse_existing_workloads
            || meta.id.kind != Kind::Pod
            || meta.is_stored
            || meta.controller().is_none()
        {
            return false;
        }
        // The cache is unavailable or behind, or the controller is of a kind that it does not hold.
        // Nor does it hold the old template, from which a repaired StatefulSet may still make pods.
        let cannot_say = self.stored.template_holder(meta).is_none();
        cannot_say
            || (self.stored.ancestors(meta))
                .any(|owner| self.engine.fires(self.stored, &Object::Workload(owner.clone()), rule))
    }
}
