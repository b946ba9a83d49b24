//! `drainable drain` and `drainable roll`, and what they share.

pub mod drain;
mod flags;
mod interrupt;
pub mod roll;
mod screen;
mod writer;
