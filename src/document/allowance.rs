//! How far a small input may expand, through aliases, variables and templates.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub const MOST_COPIED_VALUES: usize = 1_000_000;
/// Text counts as one value for each so many bytes.
pub const BYTES_PER_VALUE: usize = 64;

/// The values that may still be copied. Its clones draw on the same number, so that many small
/// files cannot do what one may not.
#[derive(Clone)]
pub struct CopyAllowance(Arc<AtomicUsize>);

impl Default for CopyAllowance {
    fn default() -> Self {
        Self(Arc::new(MOST_COPIED_VALUES.into()))
    }
}

impl CopyAllowance {
    pub(super) fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// False if there were not as many, and then none is left.
    pub(super) fn take(&self, values: usize) -> bool {
        self.0.update(Relaxed, Relaxed, |left| left.saturating_sub(values)) >= values
    }

    pub fn take_text(&self, bytes: usize) -> bool {
        self.take(bytes / BYTES_PER_VALUE)
    }
}
