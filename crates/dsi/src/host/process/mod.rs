//! Processes on this machine: starting them, and ending all of them but nobody else's.
//!
//! A process group does not hold a daemon, and a daemon may overwrite its environment. So each
//! command is marked by a resource limit that Linux no longer enforces, the one on file locks.
//! Every descendant inherits the mark, and `/proc/<pid>/limits` shows it.

mod family;
mod run;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use self::family::{Family, FamilyId};
pub(crate) use self::run::run;
pub(crate) use self::tree::all_with_marks;
