use super::no_shutdown_delay::{PRE_STOP, delay_seconds};
use super::{Check, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::Object;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::ShortShutdownDelay,
    summary: "A pod behind a cloud load balancer, or `externalTrafficPolicy: Local`, delays its \
        shutdown by less than 15 s.",
    why: "A cloud load balancer takes 10 to 60 s to drop a target. With `externalTrafficPolicy: \
        Local`, a node's last pod has to outlive the balancer's health checks. The sleep has to \
        cover your balancer's time.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app:1
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80}]
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app:1
          lifecycle: {preStop: {sleep: {seconds: 30}}}
      terminationGracePeriodSeconds: 60
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80}]
",
    checks: &[Check::WorkloadInWholeSet(check)],
};

const SHORTEST_SECONDS: i64 = 15;

fn check(case: &WorkloadCase, surroundings: &Surroundings) -> Problems {
    let services = surroundings.view.services_selecting(case.workload.pod_labels());
    let mut routes = services.into_iter().filter_map(|it| Some((it, it.outside_route()?)));
    let Some((service, route)) = routes.next() else { return Problems::NONE };
    let Some(seconds @ ..SHORTEST_SECONDS) = delay_seconds(case, surroundings) else {
        return Problems::NONE;
    };
    let message = format!(
        "an evicted pod gets SIGTERM after {seconds} s, but {} has {route}, and a load balancer \
        takes 10 to 60 s to stop sending it traffic",
        service.meta.id.short()
    );
    let fix = "sleep for 30 s in preStop, with terminationGracePeriodSeconds: 60, or set \
        shutdownDelaySeconds: 30 for it in the policy";
    let problem = case.problem(PRE_STOP, message, fix);
    Problems::one(problem.related_to([Object::Service(service.clone())]))
}
