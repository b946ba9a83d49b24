//! Pods that stop while a load balancer outside the cluster still sends them requests.

use foldhash::HashMap;

use super::outcome::Reason;
use crate::forecast::question::{Code, Verdict};
use crate::forecast::simulation::Simulation;
use crate::inventory::Inventory;
use crate::model::{Ingress, Kind, ObjectId, Service};
use crate::policy::{Level, RuleId};
use crate::scheduling::{NodeId, PodId};

const RULE: RuleId = RuleId::ShortShutdownDelay;

/// For each Service that has such a balancer, what shows that.
pub struct Balancers(HashMap<ObjectId, String>);

impl Balancers {
    pub fn of(inventory: &Inventory) -> Self {
        let of_services = inventory.all::<Service>(Kind::SERVICE).filter_map(|service| {
            let id = &service.meta.id;
            Some((id.clone(), format!("{} has {}", id.short(), service.outside_route()?)))
        });
        let of_ingresses = inventory.all::<Ingress>(Kind::INGRESS).flat_map(|ingress| {
            let id = &ingress.meta.id;
            let service = |name| ObjectId::new(Kind::SERVICE, &id.namespace, name);
            let route = move |name| (service(name), format!("{} has target-type: ip", id.short()));
            ingress.directly_served().map(route)
        });
        Self(of_services.chain(of_ingresses).collect())
    }

    pub fn dropped_requests(
        &self,
        simulation: &Simulation,
        node: NodeId,
    ) -> impl Iterator<Item = Reason> {
        let pods = (!self.0.is_empty()).then(|| simulation.scheduler.pods_on(node));
        pods.into_iter().flatten().filter_map(|pod| self.reason(simulation, pod))
    }

    fn reason(&self, simulation: &Simulation, pod: PodId) -> Option<Reason> {
        let (world, object) = (simulation.world, simulation.world.pods[pod].object);
        let stops_at_once = simulation.is_ready[pod]
            && !(object.spec.delays_shutdown && object.spec.grace_seconds > 0)
            && simulation.question.flags.selects(object);
        let view = Some(world.view_of(object)).filter(|_| stops_at_once)?;
        let services = view.services_selecting(object.pod_labels());
        let route = services.iter().find_map(|service| self.0.get(&service.meta.id))?;
        // Some apps go on serving after SIGTERM, which only their owners can tell.
        let mut owners = view.ancestors(&object.meta).chain([object]);
        let is_waived = owners
            .any(|it| it.meta.annotations.ignored_rules().any(|rule| rule == RULE.as_str()))
            || world.policy.ruling(RULE, &view.subject_of(&object.meta, object.pod_labels())).level
                == Level::Off;
        let message = format!(
            "no preStop hook delays its pods' shutdown, but {route}, and a load balancer takes 10 to 60 s to drop a pod"
        );
        let fix = format!(
            "sleep for 30 s in preStop, with terminationGracePeriodSeconds: 60. If the app goes on \
            serving after SIGTERM, annotate it drainable.io/ignore: {}",
            RULE.as_str()
        );
        (!is_waived).then(|| {
            simulation.reason((Verdict::Disruptive, Code::DroppedRequests), pod, message, fix)
        })
    }
}
