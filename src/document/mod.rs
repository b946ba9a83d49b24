//! YAML and JSON read as kubectl reads them, into a tree that remembers where each value stood.

mod allowance;
mod de;
mod encoding;
pub mod json;
mod position;
mod scalar;
mod tree;
pub mod wire;
pub mod yaml;

use std::ops::Range;

pub use allowance::CopyAllowance;
pub use encoding::decode_text;
pub use position::{Cursor, Position};
pub use tree::{Entry, Tree, Value, steps};

/// How deep collections may nest. Custom resource definitions, the deepest in use, reach about 40.
const MAX_DEPTH: usize = 120;

/// A range of bytes in the source text.
pub type Span = Range<usize>;

/// Why a document could not be read, and where.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}{}{message}", path, if path.is_empty() { "" } else { ": " })]
pub struct Error {
    message: String,
    path: String,
    offset: Option<usize>,
}

impl Error {
    pub fn at(offset: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), path: String::new(), offset: Some(offset) }
    }

    pub fn offset(&self) -> usize {
        self.offset.unwrap_or(0)
    }

    /// The field that has the fault, such as `spec.replicas`. Empty for a fault of syntax.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_over_allowance(&self) -> bool {
        self.message == Self::over_allowance(0).message
    }

    fn over_allowance(offset: usize) -> Self {
        let limit = allowance::MOST_COPIED_VALUES;
        Self::at(offset, format!("aliases expand to more than {limit} values in all"))
    }

    fn too_deep(offset: usize) -> Self {
        Self::at(offset, format!("nested more than {MAX_DEPTH} levels deep"))
    }
}
