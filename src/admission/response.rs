//! The answer to a review. kube's own type writes the patch as an array of numbers, and sets no
//! code on a denial.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use json_patch::Patch;
use serde::Serialize;

use super::{Request, lines};
use crate::engine::Finding;
use crate::model::ObjectId;
use crate::policy::{Level, RuleId};

pub(super) const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Default)]
pub struct Decision {
    pub object: Option<ObjectId>,
    /// At the level at which each takes effect on this write.
    pub findings: Vec<Finding>,
    /// Rules that would have refused this Pod, had its workload not been stored already.
    pub exempted: Vec<RuleId>,
    /// Whether the policy is only being tried, so that denials are sent as warnings.
    pub is_trial: bool,
    pub unjudged: Option<Unreviewed>,
    /// The policy's, for a denial.
    pub contact: Option<String>,
    pub patch: Patch,
}

/// What a review left out, of which its author is warned.
#[derive(Clone, Copy)]
pub enum Unreviewed {
    /// This many of the write's budgets were too many.
    Budgets(usize),
    UnreadableObject,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReviewJson<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: ResponseJson<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResponseJson<'a> {
    pub uid: &'a str,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<StatusJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
pub(super) struct StatusJson {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
}

impl ResponseJson<'_> {
    pub(super) fn into_review(self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&ReviewJson {
            api_version: API_VERSION,
            kind: "AdmissionReview",
            response: self,
        })
    }
}

impl Decision {
    fn at(&self, level: Level) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.level == level)
    }

    pub fn has_denials(&self) -> bool {
        self.at(Level::Deny).next().is_some()
    }

    fn is_denial(&self) -> bool {
        self.has_denials() && !self.is_trial
    }

    fn warnings(&self) -> Vec<String> {
        let tried = self.at(Level::Deny).filter(|_| self.is_trial);
        lines::warnings(tried.chain(self.at(Level::Warn)), self.object.as_ref(), self.unjudged)
    }

    /// From a fixed set, so that it can label a metric.
    pub fn outcome(&self) -> &'static str {
        match self {
            _ if self.is_denial() => "denied",
            _ if self.has_denials() => "would_deny",
            Self { exempted, .. } if !exempted.is_empty() => "exempted",
            _ if !self.findings.is_empty() || self.unjudged.is_some() => "warned",
            Self { patch, .. } if !patch.is_empty() => "patched",
            _ => "allowed",
        }
    }

    pub fn denied_rules(&self) -> String {
        rule_list(self.at(Level::Deny).map(|finding| finding.rule))
    }

    pub fn exempted_rules(&self) -> String {
        rule_list(self.exempted.iter().copied())
    }

    pub fn to_json<T>(&self, request: &Request<T>) -> serde_json::Result<Vec<u8>> {
        let patch =
            (!self.patch.is_empty()).then(|| serde_json::to_vec(&self.patch)).transpose()?;
        let annotations = [
            (if self.is_trial { "would-deny-rules" } else { "denied-rules" }, self.denied_rules()),
            ("warned-rules", rule_list(self.at(Level::Warn).map(|finding| finding.rule))),
            ("exempted-rules", self.exempted_rules()),
        ];
        let response = ResponseJson {
            uid: &request.uid,
            allowed: !self.is_denial(),
            status: self.is_denial().then(|| StatusJson {
                code: 403,
                reason: "Forbidden",
                message: lines::denial(self.at(Level::Deny), self.contact.as_deref()),
            }),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|json| BASE64_STANDARD.encode(json)),
            warnings: self.warnings(),
            audit_annotations: annotations.into_iter().filter(|(_, ids)| !ids.is_empty()).collect(),
        };
        response.into_review()
    }
}

fn rule_list(rules: impl Iterator<Item = RuleId>) -> String {
    let distinct: BTreeSet<RuleId> = rules.collect();
    distinct.into_iter().map(RuleId::as_str).collect::<Vec<_>>().join(",")
}
