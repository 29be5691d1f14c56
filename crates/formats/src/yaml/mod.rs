//! YAML 1.1 as PyYAML reads it, as a tree whose nodes know their file and line.
//!
//! [`parse`] or [`read`] gives a [`Node`]; [`Node::to`] turns it into a typed value, and
//! [`Node::to_yaml`] writes it out. A typed struct may keep parts as `Node` fields, lines included.

mod de;
mod emit;
mod node;
mod parse;
mod scalar;
mod ser;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use crate::error::Error;
use crate::text;
pub use node::{Map, Node, Value};
pub use parse::parse;
pub use scalar::python_float;

/// The largest file.
pub const MAX_BYTES: usize = 32 << 20;
/// The deepest nesting of lists and maps, aliases expanded.
pub const MAX_DEPTH: usize = 64;
/// The most keys and values in a file, aliases expanded.
pub const MAX_NODES: usize = 1_000_000;

/// What a key that appears twice in one map means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepeatedKeys {
    /// An error: for lanes and build files.
    Refuse,
    /// The later value counts: for DSI's files.
    LastWins,
}

/// Reads a file, however it was saved. An empty file is null.
pub fn read(path: impl AsRef<Path>, repeated: RepeatedKeys) -> Result<Node, Error> {
    let path = path.as_ref();
    let bytes = text::read_bytes(path, MAX_BYTES as u64)?;
    parse_bytes(&bytes, &path.display().to_string(), repeated)
}

/// Parses the bytes of `file`, however it was saved.
pub fn parse_bytes(bytes: &[u8], file: &str, repeated: RepeatedKeys) -> Result<Node, Error> {
    parse(&text::decode(bytes, file)?, file, repeated)
}
