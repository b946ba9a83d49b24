//! Divides files that define an object more than once, as `prod/` and `staging/` do.
//!
//! Two entries of a directory are rivals if they define the same workload, budget or autoscaler.
//! A selection starts from one file, and takes the rival that is nearest to it wherever there is a
//! choice. Entries without a rival are in every selection. Selections are made until each definition
//! is in one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::Manifests;
use crate::model::{Object, ObjectId};

/// Each is judged by itself, so this bounds the time.
pub const MOST_SELECTIONS: usize = 1000;

/// Definitions that are judged together. No object is in it twice.
pub type Selection = Vec<Definition>;

pub struct Definition {
    /// In `Manifests::objects`.
    pub index: usize,
    /// The innermost entry around it that has a rival.
    pub environment: Option<PathBuf>,
}

/// A directory, a file, or a part of a file. A new part starts where a file repeats an object.
#[derive(Default)]
struct FileEntry {
    is_directory: bool,
    children: BTreeMap<PathBuf, FileEntry>,
    /// Only a part has them.
    definitions: Vec<usize>,
}

/// The part that a selection starts from.
struct Anchor<'a> {
    file: &'a Path,
    part: &'a Path,
    /// Those of its path.
    words: Vec<&'a str>,
    /// Those in the paths of the other definitions of its file's objects.
    rivals_words: HashSet<&'a str>,
}

/// What a selection takes from one entry.
struct Share<'e> {
    path: &'e Path,
    is_directory: bool,
    has_rival: bool,
    members: Selection,
}

impl Manifests {
    /// Also returns how many definitions are in no selection, because of `MOST_SELECTIONS`.
    pub fn selections(&self) -> (Vec<Selection>, usize) {
        if self.repeats().next().is_none() {
            return (vec![members(0..self.objects.len())], 0);
        }
        let (root, parts) = self.entries();
        let mut is_selected = vec![false; self.objects.len()];
        let mut selections = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            if !is_selected[index] && selections.len() < MOST_SELECTIONS {
                let selection = self.select(&root, &self.anchor(index, part));
                selection.iter().for_each(|member| is_selected[member.index] = true);
                selections.push(selection);
            }
        }
        (selections, is_selected.iter().filter(|&&is_selected| !is_selected).count())
    }

    fn anchor<'a>(&'a self, index: usize, part: &'a Path) -> Anchor<'a> {
        let in_file = (0..self.objects.len())
            .filter(|&other| self.origins[other].source == self.origins[index].source);
        let ids: HashSet<&ObjectId> = in_file.map(|other| self.objects[other].id()).collect();
        let rivals =
            (0..self.objects.len()).filter(|&other| ids.contains(self.objects[other].id()));
        let words_of = |index: usize| words(&self.source(self.origins[index]).name);
        Anchor {
            file: self.file_of(index),
            part,
            words: words_of(index).collect(),
            rivals_words: rivals.flat_map(words_of).collect(),
        }
    }

    fn file_of(&self, index: usize) -> &Path {
        Path::new(&self.source(self.origins[index]).name)
    }

    /// The tree of entries, and the name of each definition's part.
    fn entries(&self) -> (FileEntry, Vec<PathBuf>) {
        let (mut root, mut parts) = (FileEntry::default(), Vec::new());
        let (mut in_part, mut number) = (HashSet::default(), 1);
        for (index, object) in self.objects.iter().enumerate() {
            let file = self.file_of(index);
            let is_new_file = index > 0 && file != self.file_of(index - 1);
            if is_new_file || in_part.contains(object.id()) {
                number = if is_new_file { 1 } else { number + 1 };
                in_part.clear();
            }
            in_part.insert(object.id());
            let part = if number == 1 {
                file.to_owned()
            } else {
                format!("{}#{number}", file.display()).into()
            };
            let mut entry = &mut root;
            for path in file.ancestors().collect::<Vec<_>>().into_iter().rev() {
                entry.is_directory = true;
                entry = entry.children.entry(path.to_owned()).or_default();
            }
            entry.children.entry(part.clone()).or_default().definitions.push(index);
            parts.push(part);
        }
        (root, parts)
    }

    fn select(&self, entry: &FileEntry, anchor: &Anchor) -> Selection {
        if entry.children.is_empty() {
            return members(entry.definitions.iter().copied());
        }
        let mut children: Vec<_> = entry.children.iter().collect();
        children.sort_by_cached_key(|(path, child)| Reverse(anchor.nearness(path, child)));
        let mut shares: Vec<Share> = Vec::new();
        let mut taken_by: HashMap<&ObjectId, usize> = HashMap::default();
        for (path, child) in children {
            let mut members = self.select(child, anchor);
            let rival = self.contestable(&members).find_map(|object| taken_by.get(object.id()));
            let taker = match rival.copied() {
                None => {
                    let is_directory = child.is_directory;
                    shares.push(Share {
                        path,
                        is_directory,
                        has_rival: false,
                        members: Vec::new(),
                    });
                    shares.len() - 1
                }
                Some(rival) => {
                    shares[rival].has_rival = true;
                    if !self.only_overrides(&shares[rival], child, &members) {
                        continue;
                    }
                    rival
                }
            };
            members.retain(|member| !taken_by.contains_key(self.objects[member.index].id()));
            taken_by.extend(members.iter().map(|member| (self.objects[member.index].id(), taker)));
            shares[taker].members.extend(members);
        }
        for share in shares.iter_mut().filter(|share| share.has_rival) {
            for member in &mut share.members {
                member.environment.get_or_insert_with(|| share.path.to_owned());
            }
        }
        shares.into_iter().flat_map(|share| share.members).collect()
    }

    /// Whether the share is a change to its rival, and so needs the rival's other objects. A
    /// directory with a workload is taken to be whole: `staging/` often has no budget on purpose.
    fn only_overrides(
        &self,
        share: &Share,
        rival: &FileEntry,
        rivals_members: &[Definition],
    ) -> bool {
        let has_workload =
            |members| self.contestable(members).any(|object| object.as_workload().is_some());
        let lacks_rivals_workload = !has_workload(&share.members) && has_workload(rivals_members);
        if (share.is_directory || rival.is_directory) && !lacks_rivals_workload {
            return false;
        }
        let in_rival: HashSet<_> = self.contestable(rivals_members).map(Object::id).collect();
        self.contestable(&share.members).all(|object| in_rival.contains(object.id()))
    }

    /// Two teams may both define their Namespace, and that makes them no rivals.
    fn contestable(&self, members: &[Definition]) -> impl Iterator<Item = &Object> {
        let objects = members.iter().map(|member| &self.objects[member.index]);
        objects.filter(|object| {
            matches!(object, Object::Workload(_) | Object::Budget(_) | Object::Autoscaler(_))
        })
    }
}

impl Anchor<'_> {
    /// First the entry that holds the anchor. Then those whose names have its words and not its
    /// rivals', so that `apps/production` goes with `budgets/prod`. Then the shorter names, so that
    /// `web.yaml` goes with `budget.yaml`, and not with `budget-dev.yaml`.
    fn nearness(&self, path: &Path, entry: &FileEntry) -> (bool, isize, Reverse<usize>) {
        let holds_it =
            if entry.children.is_empty() { path == self.part } else { self.file.starts_with(path) };
        let name = if entry.is_directory { path.file_name() } else { path.file_stem() };
        let name = name.unwrap_or_default().to_string_lossy();
        let weight = |word: &str| {
            let is_own = self.words.iter().any(|own| are_alike(own, word));
            let is_rivals = || {
                self.rivals_words.contains(word)
                    || self.rivals_words.iter().any(|theirs| are_alike(theirs, word))
            };
            if is_own { 1 } else { -isize::from(is_rivals()) }
        };
        (holds_it, words(&name).map(weight).sum(), Reverse(words(&name).count()))
    }
}

/// `prod` and `production`, but not `env1` and `env10`.
fn are_alike(one: &str, other: &str) -> bool {
    let abbreviates = |short: &str, long: &str| {
        short.len() >= 3
            && long.strip_prefix(short).is_some_and(|rest| rest.chars().all(char::is_alphabetic))
    };
    one == other || abbreviates(one, other) || abbreviates(other, one)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn members(indexes: impl Iterator<Item = usize>) -> Selection {
    indexes.map(|index| Definition { index, environment: None }).collect()
}
