//! The rules of trends, as functions of their arguments alone: no store, clock or API type.

pub(super) mod branches;
pub(super) mod chunks;
pub(super) mod convention;
pub(super) mod detect;
pub(super) mod examples;
pub(super) mod history;
pub(super) mod machines;
pub(super) mod mainline;
pub(super) mod points;
pub(super) mod recognise;
pub(super) mod revision;
pub(super) mod scope;
pub(super) mod search;
