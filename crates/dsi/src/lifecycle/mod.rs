//! The order of the stages, and the ways to run them.

pub(crate) mod archive;
pub mod by_hand;
pub(crate) mod cluster;
mod hosts_record;
mod plain_test;
pub(crate) mod released;
pub(crate) mod shell;
mod steps;
mod task;
