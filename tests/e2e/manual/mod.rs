//! The manual is true: its links resolve, its samples are read as it says, and its guides work.

mod formats;
mod guides;
mod links;
pub(crate) mod page;
pub(crate) mod terminal;
