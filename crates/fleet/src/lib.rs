//! What perflane's dispatcher and workers share: the files that people write, the stored
//! records, and the rules for changing them.
//!
//! [`store`] and [`queue`] are small primitives with two adapters each. Every rule is written
//! once, above them: [`Fleet`] for anyone, [`Claim`] for a worker, [`Lead`] for the leader.

mod address;
pub mod artifacts;
pub mod backup;
pub mod build_file;
mod builds;
pub mod bundle;
mod change;
mod claim;
pub mod clusters;
mod error;
mod fleet;
pub mod history;
mod keys;
pub mod lanes;
mod lead;
mod lock;
pub mod machines;
pub mod notify;
mod outbox;
mod presence;
pub mod queue;
pub mod records;
pub mod retention;
mod retry;
pub mod store;
mod stored;
#[cfg(test)]
mod tests;
mod token;
mod totals;
pub mod trends;

pub use address::without_password;
pub use builds::{Accepted, BuildPage, NewBuild, Running};
pub use change::{Change, ChangeFeed, Notices, Update};
pub use claim::Claim;
pub use error::Error;
pub use fleet::{Fleet, now};
pub use lead::{Layout, Lead};
pub use outbox::{Notification, Subject};
pub use presence::{Presence, Renewal};
pub use retry::{Backoff, persist};
pub use stored::Seen;
pub use token::Token;
pub use totals::{LaneTotals, ScalingTotals};
