//! What a rule returns.

use crate::fix::Fix;
use crate::inventory::Size;
use crate::model::Object;

/// One object can repeat a mistake a hundred thousand times, and the first few tell it all.
const MOST_PROBLEMS: usize = 10;

#[derive(Debug, Clone)]
pub struct Problem {
    /// The field to change, such as `spec.minAvailable`.
    pub path: String,
    /// What will happen.
    pub message: String,
    pub fix: Fix,
    /// The other objects that take part.
    pub related: Vec<Object>,
    /// Whether it follows from the number of replicas.
    pub rests_on_size: bool,
    /// Whether an owner that is not known here sets that number.
    pub size_is_foreign: bool,
    /// The minimum with which an autoscaler that does not exist yet would clear it.
    pub cleared_by_autoscaler: Option<u64>,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: String, fix: impl Into<Fix>) -> Self {
        Self {
            path: path.into(),
            message,
            fix: fix.into(),
            related: Vec::new(),
            rests_on_size: false,
            size_is_foreign: false,
            cleared_by_autoscaler: None,
        }
    }

    pub fn related_to(mut self, objects: impl IntoIterator<Item = Object>) -> Self {
        self.related.extend(objects);
        self
    }

    pub fn resting_on(mut self, size: &Size) -> Self {
        self.rests_on_size = true;
        self.size_is_foreign |= size.is_foreign();
        self.related_to(size.sources())
    }
}

/// What one rule finds on one object. Collecting stops at the cap, and the last problem says so.
pub struct Problems(Vec<Problem>);

impl Problems {
    pub const NONE: Self = Self(Vec::new());

    pub fn one(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        let mut problems = problems.into_iter().fuse();
        let mut kept: Vec<Problem> = problems.by_ref().take(MOST_PROBLEMS).collect();
        if let (Some(last), Some(_)) = (kept.last_mut(), problems.next()) {
            last.message += "; more like this are not listed";
        }
        Self(kept)
    }
}

impl IntoIterator for Problems {
    type Item = Problem;
    type IntoIter = std::vec::IntoIter<Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
