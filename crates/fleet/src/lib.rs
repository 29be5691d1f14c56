//! What perflane's dispatcher and workers share: the files that people write, the stored
//! records, and the rules for changing them.
//!
//! [`store`] and [`queue`] are small primitives with two adapters each. Every rule is written
//! once, above them: [`Fleet`] for anyone, [`Claim`] for a worker, [`Lead`] for the leader.
//!
//! A folder imports only those before it: `base`, `ports`, `records`, `files`, `ops`.

mod base;
mod files;
mod ops;
mod ports;
pub mod records;
#[cfg(test)]
#[path = "../../../tests/e2e/skip.rs"]
mod skip;

pub use base::{Backoff, Error, Seen, Token, now, retry_store, without_password};
pub use files::{build_file, bundle, lanes, notify, scenario};
pub use ops::{
    Accepted, Arrival, Audit, BuildPage, ChangeFeed, Claim, Demands, Fleet, LaneTotals, Layout,
    Lead, LogPiece, NewBuild, Notices, Notification, Presence, Renewal, Running, ScalingTotals,
    StoreEvent, Subject, Update, backup, clusters, durations, instances, retention, trends, usage,
};
pub use ports::{artifacts, queue, store};

// Released names.
#[doc(hidden)]
pub use base::retry_store as persist;
#[doc(hidden)]
pub use ops::{StoreEvent as Change, durations as history, instances as machines};
