//! Every operation on the stored records: those of [`Fleet`], [`Claim`] and [`Lead`].

mod arrival;
mod audit;
pub mod backup;
mod builds;
mod claim;
pub mod clusters;
mod damage;
pub mod durations;
mod fleet;
mod format;
pub mod instances;
mod journal;
mod lanes;
mod lead;
mod leader_lock;
mod live_logs;
mod lock;
mod needs;
mod outbox;
mod overview;
mod presence;
mod recent;
pub mod retention;
#[cfg(test)]
mod tests;
mod totals;
pub mod trends;
mod update;
pub mod usage;
mod verdict;
mod waits;

pub use arrival::Arrival;
pub use audit::Audit;
pub use builds::{Accepted, BuildPage, NewBuild, Running};
pub use claim::Claim;
pub use fleet::Fleet;
pub use lead::{Layout, Lead};
pub use live_logs::LogPiece;
pub use needs::Demands;
pub use outbox::{Notification, Subject};
pub use presence::{Presence, Renewal};
pub use totals::{LaneTotals, ScalingTotals};
pub use update::{ChangeFeed, Notices, StoreEvent, Update};
