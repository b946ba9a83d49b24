//! Chooses the candidates that no other set uses, and renders them.
//!
//! What a set uses is known only once it is rendered. So candidates take turns, and after each turn
//! those that have turned out to be used are dropped, with all that they deployed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::discovery::{Candidate, Discovery, What};
use super::family::{DEPLOYS, Families};
use super::gap::{Gap, Severity};
use super::helm;
use super::input::Input;
use super::recipe::Renderer;
use crate::manifest::real;

/// By the index of the candidate. Its own set comes first.
type Rendered = BTreeMap<usize, Vec<Input>>;

/// What some families use.
#[derive(Default)]
struct Uses<'a> {
    files: HashSet<&'a Path>,
    deployed_directories: HashSet<&'a Path>,
}

pub fn render(discovery: &Discovery, renderer: &Renderer) -> Vec<Input> {
    let (candidates, families) = (&discovery.candidates, Families::new(discovery, renderer));
    let mut rendered = Rendered::new();
    let kept = loop {
        let (kept, uses) = choose(candidates, &rendered, renderer);
        let is_due = |index: &usize| {
            !rendered.contains_key(index) && !uses.cover(&candidates[*index], renderer)
        };
        let mut due: Vec<usize> = (0..candidates.len()).filter(is_due).collect();
        let Some(turn) = due.iter().map(|&index| candidates[index].turn).min() else { break kept };
        due.retain(|&index| candidates[index].turn == turn);
        let family = |index: usize| (index, families.grow(&candidates[index]));
        rendered.par_extend(due.into_par_iter().with_max_len(1).map(family));
    };
    rendered.retain(|index, _| kept.contains(index));
    excuse_guesses(candidates, &mut rendered);
    rendered.into_values().flatten().collect()
}

/// Those that nothing uses go first. Of those that use each other, the first one stays.
fn choose<'a>(
    candidates: &[Candidate],
    rendered: &'a Rendered,
    renderer: &Renderer,
) -> (HashSet<usize>, Uses<'a>) {
    let mut users: HashMap<&PathBuf, HashSet<usize>> = HashMap::default();
    for (&index, family) in rendered {
        for file in family.iter().flat_map(|set| &set.record.reads) {
            users.entry(file).or_default().insert(index);
        }
    }
    let other_users = |index: usize| {
        users
            .get(&candidates[index].key)
            .map_or(0, |all| all.len() - usize::from(all.contains(&index)))
    };
    let mut in_order: Vec<usize> = rendered.keys().copied().collect();
    in_order.sort_by_key(|&index| other_users(index));
    let mut uses = Uses::default();
    in_order.retain(|index| {
        let is_kept = !uses.cover(&candidates[*index], renderer);
        if is_kept {
            uses.add(&rendered[index]);
        }
        is_kept
    });
    (in_order.into_iter().collect(), uses)
}

impl<'a> Uses<'a> {
    fn add(&mut self, family: &'a [Input]) {
        self.files.extend(family.iter().flat_map(|set| &set.record.reads).map(PathBuf::as_path));
        let deployed = family.iter().skip(1).flat_map(|set| &set.record.directories);
        self.deployed_directories.extend(deployed.map(PathBuf::as_path));
    }

    fn cover(&self, candidate: &Candidate, renderer: &Renderer) -> bool {
        match candidate.what {
            What::Chart if renderer.options.has_values() => false,
            _ if candidate.is_named => self.deployed_directories.contains(&*candidate.directory),
            _ => self.files.contains(&*candidate.key),
        }
    }
}

/// A chart need not render in a way in which nobody deploys it.
fn excuse_guesses(candidates: &[Candidate], rendered: &mut Rendered) {
    let is_broken = |gap: &Gap| gap.severity == Severity::Broken;
    let is_sound = |set: &Input| !set.record.gaps.iter().any(is_broken);
    let has_defaults = |index: usize| matches!(candidates[index].what, What::Chart);
    let is_variant = |index: usize| matches!(candidates[index].what, What::Variant);

    let variants =
        rendered.iter().filter(|&(&index, family)| is_variant(index) && is_sound(&family[0]));
    let with_sound_variant: HashSet<&Path> =
        variants.map(|(&index, _)| &*candidates[index].directory).collect();
    rendered.retain(|&index, family| {
        !has_defaults(index)
            || is_sound(&family[0])
            || !with_sound_variant.contains(&*candidates[index].directory)
    });

    let label = |set: &Input| set.name.rsplit(DEPLOYS).next().map(String::from);
    let with_real_values = rendered.iter().filter(|&(&index, _)| !has_defaults(index));
    let deployed = with_real_values.flat_map(|(_, family)| &family[1..]);
    let sound_deployers: HashSet<_> = deployed.filter(|set| is_sound(set)).map(label).collect();
    let used: HashSet<PathBuf> =
        rendered.values().flatten().flat_map(|set| &set.record.reads).cloned().collect();
    for (&index, family) in rendered.iter_mut() {
        let is_deployed =
            || used.contains(&real(&candidates[index].directory.join(helm::FILE_NAME)));
        for (place, set) in family.iter_mut().enumerate() {
            let excuse = match place {
                0 if is_variant(index) && is_deployed() => {
                    "nothing here deploys it, and it does not render by itself"
                }
                1.. if has_defaults(index) && sound_deployers.contains(&label(set)) => {
                    "it does not render from its parent chart's defaults, only from other values"
                }
                _ => continue,
            };
            for gap in set.record.gaps.iter_mut().filter(|gap| is_broken(gap)) {
                (gap.reason, gap.severity) = (excuse.to_owned(), Severity::Set);
            }
        }
    }
}
