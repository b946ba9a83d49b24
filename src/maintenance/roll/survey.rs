//! What earlier runs have left on the nodes, and whether one of them is still alive.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, UNIX_EPOCH};

use kube::api::ListParams;
use tokio::time::Instant;

use super::mark::{Holder, RollMark, RollStep};
use super::tenure::NodeRecord;
use super::{Roll, Until};
use crate::forecast;
use crate::inventory::Inventory;
use crate::maintenance::api::StoredNode;
use crate::maintenance::event::{EventKind, Wait, WaitReason};
use crate::maintenance::session::{Look, Stop};
use crate::model::{MARK_VERSION, Object};
use crate::text::{count, listing};

/// A run whose marks do not change for this long is dead. No two clocks have to agree on that.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Survey {
    /// The nodes that the user has chosen, in the order of their turns.
    pub chosen: Vec<StoredNode>,
    /// Those, and the replacements that the same roll has marked.
    pub records: BTreeMap<String, NodeRecord>,
    /// The other nodes of the same roll, which an earlier run chose.
    pub unchosen: BTreeMap<String, NodeRecord>,
    /// The chosen nodes that are left out, since they are newer than the roll.
    pub joined: Vec<String>,
    /// The mark for a node that has none yet.
    pub blank: RollMark,
    /// How many of the roll's nodes have been deleted, and their marks with them.
    pub lost: usize,
}

impl Roll<'_> {
    /// Changes nothing. Fails if another run holds one of the nodes.
    pub(super) async fn survey(&self) -> Result<Survey, Stop> {
        let (started, mut first_seen) = (Instant::now(), None);
        let look = async || {
            let survey = self.read_survey(self.cluster.nodes(ListParams::default()).await?).await?;
            let (Survey { records, .. }, holders) = &survey;
            let first = first_seen.get_or_insert_with(|| holders.clone());
            let living = holders.iter().find(|&(node, holder)| first.get(node) != Some(holder));
            if let Some((_, Holder { name, run, .. })) = living {
                let is_held =
                    |record: &NodeRecord| record.mark.as_ref().is_some_and(|it| it.is_held_by(run));
                let nodes =
                    listing(records.iter().filter(|(_, it)| is_held(it)).map(|(name, _)| name));
                return Err(Stop::Halted(format!(
                    "{name} is rolling {nodes}, so nothing was changed"
                )));
            }
            match holders.values().next().filter(|_| started.elapsed() < SILENCE) {
                Some(Holder { name, .. }) => {
                    let message = format!("to see whether the roll of {name} is still running");
                    Ok(Look::Again(vec![Wait::new(WaitReason::OtherRoll, message)]))
                }
                None => Ok(Look::Done(survey.0)),
            }
        };
        self.winding("").repeat(look).await
    }

    /// Also returns, for every node of the runs that hold a chosen one, its holder.
    async fn read_survey(
        &self,
        all: Vec<StoredNode>,
    ) -> Result<(Survey, BTreeMap<String, Holder>), Stop> {
        let mut by_name: BTreeMap<_, _> =
            all.into_iter().map(|node| (node.model.name().to_owned(), node)).collect();
        let names = self.choose_among(&by_name)?;
        let mut records = BTreeMap::new();
        for name in &names {
            records.insert(name.clone(), NodeRecord::of(&by_name[name])?);
        }
        let marks = Vec::from_iter(records.values().filter_map(|record| record.mark.clone()));
        let elsewhere =
            by_name.iter().filter_map(|(name, node)| Some((name, NodeRecord::of(node).ok()?)));
        let (mut holders, mut unchosen) = (BTreeMap::new(), BTreeMap::new());
        for (name, record) in elsewhere {
            let Some(mark) = &record.mark else { continue };
            let is_of_held = |holder: &&Holder| marks.iter().any(|it| it.is_held_by(&holder.run));
            holders
                .extend(mark.holder.iter().filter(is_of_held).map(|it| (name.clone(), it.clone())));
            if records.contains_key(name) || marks.iter().all(|it| it.id != mark.id) {
                continue;
            } else if record.is_replacement() {
                records.insert(name.clone(), record);
            } else {
                unchosen.insert(name.clone(), record);
            }
        }
        let now =
            self.cluster.now().await?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let earlier = marks.iter().min_by_key(|it| it.began);
        let blank = RollMark {
            version: MARK_VERSION,
            id: earlier.map_or(&self.holder.run, |mark| &mark.id).clone(),
            began: earlier.map_or(now, |mark| mark.began),
            size: earlier.map_or(names.len(), |mark| mark.size),
            work: self.work.fingerprint(),
            ..RollMark::default()
        };
        // A node that has joined since the roll began is no part of it, unless it is named. Even then it
        // may be one of the roll's own that has registered anew, or a replacement.
        let marked =
            records.values().filter(|record| record.mark.is_some()).count() + unchosen.len();
        let takes_named = self.work.until != Until::Replaced && marked >= blank.size;
        let is_named = |name: &str| {
            self.request.question.names.iter().any(|it| it.trim_start_matches("node/") == name)
        };
        let is_left_out = |name: &String, record: &mut NodeRecord| {
            let is_new = || u64::from(by_name[name].model.meta.created_at) > blank.began;
            earlier.is_some()
                && record.mark.is_none()
                && is_new()
                && !(takes_named && is_named(name))
        };
        let joined = records.extract_if(.., is_left_out).map(|(name, _)| name).collect();
        let chosen = names.iter().filter(|name| records.contains_key(*name));
        let chosen = chosen.filter_map(|name| by_name.remove(name)).collect();
        let present =
            records.values().filter(|record| !record.is_retired()).count() + unchosen.len();
        let lost =
            if self.work.until == Until::Replaced { blank.size.saturating_sub(present) } else { 0 };
        Ok((Survey { chosen, records, unchosen, joined, blank, lost }, holders))
    }

    /// A named node may be missing if it has been replaced, which the others' marks show.
    fn choose_among(&self, nodes: &BTreeMap<String, StoredNode>) -> Result<Vec<String>, Stop> {
        let inventory: Inventory =
            nodes.values().map(|it| Object::Node(it.model.clone())).collect();
        let mut question = self.request.question.clone();
        let is_marked = |node: &StoredNode| RollMark::on(node).is_ok_and(|mark| mark.is_some());
        let find = |name: &String| nodes.get(name.trim_start_matches("node/"));
        if question.names.iter().filter_map(find).any(is_marked) {
            question.names.retain(|name| find(name).is_some());
        }
        forecast::chosen_names(&inventory, &question)
            .map_err(|error| Stop::CannotPlan(error.into()))
    }

    /// Says what an earlier run has done, and refuses to count another command's work as this one's.
    pub(super) fn check_earlier_work(&self, survey: &Survey) -> Result<(), Stop> {
        let marks =
            || survey.records.iter().filter_map(|(name, it)| Some((name, it.mark.as_ref()?)));
        let worked = marks()
            .filter(|(_, mark)| mark.step >= RollStep::Working && mark.step != RollStep::Failed);
        let foreign =
            listing(worked.filter(|(_, it)| it.work != survey.blank.work).map(|(name, _)| name));
        if !foreign.is_empty() && !self.work.resumes_any {
            return Err(Stop::Halted(format!(
                "an unfinished roll with another command or --until has worked on {foreign}. Add --resume to go \
                on from there, or start afresh after `{}`",
                self.request.undo_command
            )));
        }
        if survey.has_begun() {
            let began = humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_secs(survey.blank.began),
            );
            let done =
                count(marks().filter(|(_, mark)| mark.step >= RollStep::Done).count(), "node");
            let begun = marks().filter(|(_, mark)| mark.step.is_under_way()).map(|(name, _)| name);
            let begun = Some(listing(begun)).filter(|names| !names.is_empty());
            let begun = begun.map(|names| format!(", and begun {names}")).unwrap_or_default();
            self.tell(
                "",
                EventKind::Resumed,
                format!("the roll of {began} has done {done}{begun}"),
            );
        }
        Ok(())
    }
}

impl Survey {
    /// Whether an earlier run has given any node its turn.
    pub fn has_begun(&self) -> bool {
        self.lost > 0 || self.records.values().any(|record| record.step() > RollStep::Waiting)
    }

    pub fn step_of(&self, node: &str) -> RollStep {
        self.records
            .get(node)
            .and_then(|it| it.mark.as_ref())
            .map_or(RollStep::Waiting, |mark| mark.step)
    }

    pub fn unchosen_at(&self, is_it: fn(RollStep) -> bool) -> impl Iterator<Item = String> {
        self.unchosen.iter().filter(move |(_, it)| is_it(it.step())).map(|(name, _)| name.clone())
    }

    /// The nodes whose turn has not come, and that need one.
    pub fn waiting(&self, until: &Until) -> Vec<String> {
        let needs_turn = |node: &&StoredNode| {
            self.step_of(node.model.name()) == RollStep::Waiting
                && !until.is_met_by_kubelet(node.kubelet_version())
        };
        self.chosen.iter().filter(needs_turn).map(|node| node.model.name().to_owned()).collect()
    }

    pub fn pools(&self, label: Option<&str>) -> BTreeSet<Option<String>> {
        self.chosen.iter().map(|node| node.model.pool(label).map(String::from)).collect()
    }
}
