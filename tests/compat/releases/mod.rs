//! The Rust items of each release. Nothing here runs: the check is that it compiles.

// The code repeats released signatures, whatever a later lint or deprecation says of them.
#![allow(dead_code, deprecated, unused_imports, clippy::all)]

#[path = "v0_1_0/items/mod.rs"]
mod v0_1_0;
