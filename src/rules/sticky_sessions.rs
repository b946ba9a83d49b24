use super::{Check, Problem, Problems, Rule};
use crate::fix::{Edit, Remedy};
use crate::model::Service;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::StickySessions,
    summary: "A Service sets `sessionAffinity: ClientIP`.",
    why: "Session affinity usually means that a pod holds its clients' state. Every drain moves \
        pods, and those clients lose it.",
    bad: "
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
  sessionAffinity: ClientIP
",
    good: "
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
  sessionAffinity: None
",
    checks: &[Check::Service(check)],
};

fn check(service: &Service) -> Problems {
    if !service.is_sticky() {
        return Problems::NONE;
    }
    Problems::one(Problem::new(
        "spec.sessionAffinity",
        "clients that are tied to a pod lose their session when it is evicted".to_owned(),
        Remedy::edit(&service.meta, Edit::set("spec.sessionAffinity", "None"))
            .costing("needs sessions to be kept outside the pod"),
    ))
}
