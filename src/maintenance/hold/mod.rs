//! Holds someone else's eviction until the pod's replacement is available.
//!
//! All that matters is on the pods, so any replica of the webhook can answer any retry.

mod mark;
mod shortcut;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
pub(super) use mark::HELD_SINCE;
use strum::{IntoStaticStr, VariantNames};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Cluster, StoredPod};
use super::event::{Event, EventKind, Update};
use super::mover::Mover;
use super::owners::Owners;
use super::session::{Session, Stop};
use crate::evacuation::{Consent, LeftAlone, hold_limit};
use crate::forecast::DrainFlags;
use crate::inventory::{Inventory, WorkloadId};
use crate::live::{Cache, SyncState, keep_current};
use crate::model::{Kind, Node, Object, ObjectId, ObjectType};
use crate::policy::Policy;
use crate::text::with_causes;

const WATCHED: [Kind; 4] = [Kind::NODE, Kind::NAMESPACE, Kind::DEPLOYMENT, Kind::BUDGET];
/// The chart has the API server wait 10 s.
const TIME_TO_ANSWER: Duration = Duration::from_secs(8);
/// The share of the limit for which reviews that run out of time keep a pod.
const SLOW_SHARE: u32 = 10;
const TOO_SLOW: &str = "the API server answers too slowly";
const WATCH_POLL: Duration = Duration::from_millis(50);
const WATCH_POLLS: u32 = 20;
/// A pod that a budget keeps is asked about again and again, and gets one Event in this time.
const TIME_BETWEEN_EVENTS: Duration = Duration::from_secs(600);

pub struct Eviction {
    pub pod: ObjectId,
    pub user: String,
    /// Its preconditions.
    pub uid: Option<String>,
    pub version: Option<String>,
}

/// Only `Held` refuses the eviction.
#[derive(Debug, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum HoldRuling {
    Allowed,
    Held {
        waited: Duration,
        cause: String,
    },
    /// Every drainer is known to repeat an eviction that a budget refuses.
    LeftToBudget,
    /// The pod needs a hand-over, and has to do without.
    LetGo {
        kind: EventKind,
        cause: String,
    },
    Failed(String),
}

impl HoldRuling {
    pub(super) fn let_go(kind: EventKind, cause: impl ToString) -> Self {
        Self::LetGo { kind, cause: cause.to_string() }
    }
}

pub struct EvictionHolder {
    cluster: Cluster,
    cache: Arc<Cache>,
    limit: Duration,
    flags: DrainFlags,
    observer: Box<dyn Fn(Update)>,
    /// The nodes that may have pods with a mark.
    marked_nodes: RefCell<BTreeSet<String>>,
    /// Each node that bars pods, with its cordon and its number of taints, as of the last look.
    barring_nodes: RefCell<BTreeSet<(String, bool, usize)>>,
    next_sweep: Cell<Instant>,
    /// By uid: when an Event said why the pod was let go.
    explained: RefCell<HashMap<String, Instant>>,
    /// By uid: since when every review of the pod has run out of time.
    slow_since: RefCell<HashMap<String, Instant>>,
}

/// A pod that has opted in, on a node that is leaving.
struct Concern {
    pod: StoredPod,
    node: String,
    workload: WorkloadId,
    limit: Duration,
}

impl EvictionHolder {
    /// Starts its watches on the current runtime. No eviction is held for longer than `limit`.
    pub fn start(cluster: Cluster, limit: Duration, observer: impl Fn(Update) + 'static) -> Self {
        let cache = Arc::new(Cache::cold(WATCHED));
        for kind in WATCHED {
            let object_type = ObjectType::new(cluster.kinds, kind);
            tokio::spawn(keep_current(cluster.client.clone(), cache.clone(), object_type));
        }
        Self {
            cluster,
            cache,
            limit,
            flags: DrainFlags::default(),
            observer: Box::new(observer),
            marked_nodes: RefCell::default(),
            barring_nodes: RefCell::default(),
            next_sweep: Cell::new(Instant::now()),
            explained: RefCell::default(),
            slow_since: RefCell::default(),
        }
    }

    pub fn is_watching(&self) -> bool {
        WATCHED.iter().all(|&kind| self.cache.sync(kind).state == SyncState::Current)
    }

    /// The nodes and one namespace. None unless the watches are current.
    fn known(&self, namespace: &str) -> Option<Inventory> {
        self.is_watching().then(|| self.cache.snapshot(namespace).inventory)
    }

    pub async fn review(&self, eviction: &Eviction, policy: &Policy) -> HoldRuling {
        let deadline = Instant::now() + TIME_TO_ANSWER;
        let failed = |stop: Stop| HoldRuling::Failed(with_causes(&stop.into()));
        let concern = match timeout_at(deadline, self.concern(eviction, policy)).await {
            Ok(Ok(Some(concern))) => concern,
            Ok(Ok(None)) => return HoldRuling::Allowed,
            Ok(Err(stop)) => return failed(stop),
            Err(_) => return HoldRuling::Failed(TOO_SLOW.to_owned()),
        };
        let ruling = timeout_at(deadline, self.rule_on(&concern, eviction, policy)).await;
        self.marked_nodes.borrow_mut().insert(concern.node.clone());
        let Ok(ruling) = ruling else { return self.rule_on_slow(&concern) };
        self.slow_since.borrow_mut().remove(concern.pod.uid());
        ruling.unwrap_or_else(failed)
    }

    async fn concern(&self, eviction: &Eviction, policy: &Policy) -> Result<Option<Concern>, Stop> {
        if self.is_plainly_safe(&eviction.pod, policy).await? {
            return Ok(None);
        }
        let pod = self.cluster.workload(&eviction.pod).await?.filter(|pod| may_hold(eviction, pod));
        let Some((name, pod)) = pod.and_then(|pod| Some((pod.node_name()?.to_owned(), pod))) else {
            return Ok(None);
        };
        let node = self.cluster.node(&name).await?.filter(|node| pod.is_barred_from(&node.model));
        let Some(node) = node else { return Ok(None) };
        let mut owners = Owners::default();
        owners.read_above(&self.cluster, &[&pod]).await?;
        let consent = owners.consent(&self.session(&self.cluster, policy, &name), &pod).await?;
        let limit = hold_limit(self.limit, &eviction.user, &node.model.taints);
        let workload = owners.workload_of(&pod);
        Ok(is_of_concern(&consent).then_some(Concern { pod, node: name, workload, limit }))
    }

    async fn rule_on(
        &self,
        Concern { pod, node, workload, limit }: &Concern,
        eviction: &Eviction,
        policy: &Policy,
    ) -> Result<HoldRuling, Stop> {
        let cluster = self.cluster.for_eviction_of(pod);
        let (session, nodes) =
            (self.session(&cluster, policy, node), self.nodes_since_leaving(pod).await);
        let ruling = Mover::for_review(workload.clone(), pod, *limit, nodes)
            .review(&session, eviction)
            .await;
        if let Ok(HoldRuling::LetGo { kind, cause }) = &ruling
            && self.is_unexplained(pod)
        {
            session.tell(Event::of_workload(*kind, workload, cause).about(pod));
        }
        session.record_events_later();
        ruling
    }

    /// API servers are often slow during an upgrade, and the drainer's next try goes on from the
    /// marks that this one has left. So slowness counts as an error only once it lasts.
    fn rule_on_slow(&self, Concern { pod, limit, .. }: &Concern) -> HoldRuling {
        let mut slow_since = self.slow_since.borrow_mut();
        slow_since.retain(|_, time| time.elapsed() < self.limit.max(TIME_BETWEEN_EVENTS));
        let waited = slow_since.entry(pod.uid().to_owned()).or_insert_with(Instant::now).elapsed();
        if waited > *limit / SLOW_SHARE {
            return HoldRuling::Failed(TOO_SLOW.to_owned());
        }
        HoldRuling::Held { waited, cause: TOO_SLOW.to_owned() }
    }

    /// The nodes, once the watch shows that the pod's own is leaving. Without that, none is counted on.
    async fn nodes_since_leaving(&self, pod: &StoredPod) -> Inventory {
        for _ in 0..WATCH_POLLS {
            let Some(known) = self.known("") else { break };
            if node_of(&known, pod).is_some_and(|node| pod.is_barred_from(node)) {
                return known;
            }
            sleep(WATCH_POLL).await;
        }
        Inventory::default()
    }

    fn is_unexplained(&self, pod: &StoredPod) -> bool {
        let mut explained = self.explained.borrow_mut();
        explained.retain(|_, time| time.elapsed() < TIME_BETWEEN_EVENTS);
        let is_new = !explained.contains_key(pod.uid());
        explained.entry(pod.uid().to_owned()).or_insert_with(Instant::now);
        is_new
    }

    fn session<'a>(
        &'a self,
        cluster: &'a Cluster,
        policy: &'a Policy,
        node: &'a str,
    ) -> Session<'a> {
        Session::new(cluster, policy, node, &self.flags, &self.observer)
    }
}

/// A mistyped annotation opts out, and whoever drains is told so.
fn is_of_concern(consent: &Result<Consent, LeftAlone>) -> bool {
    match consent {
        Ok(consent) => *consent == Consent::OptedIn,
        Err(reason) => matches!(reason, LeftAlone::OptedOut(_, value) if value != "false"),
    }
}

/// `drainable drain` names the version of the pod that it has claimed, and has decided for itself.
fn may_hold(eviction: &Eviction, pod: &StoredPod) -> bool {
    let is_by_drain =
        pod.is_claimed_by_drain() && eviction.version == pod.metadata.resource_version;
    let is_meant = eviction.uid.as_ref().is_none_or(|uid| uid == pod.uid());
    is_meant && pod.model.is_active_pod() && pod.model.is_ready && !is_by_drain
}

pub(super) fn node_of<'a>(nodes: &'a Inventory, pod: &StoredPod) -> Option<&'a Node> {
    match nodes.get(&ObjectId::new(Kind::NODE, "", pod.node_name()?))? {
        Object::Node(node) => Some(node),
        _ => None,
    }
}
