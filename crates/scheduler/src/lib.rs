//! The pure scheduler of perflane, and its simulator.
//!
//! A driver tells a [`Scheduler`] what is stored, as [`Event`]s, and asks it for [`Action`]s. There
//! is no I/O, clock or randomness inside, so the dispatcher and the simulator run the same code.
//! `docs/scheduling.md` describes the rules.

mod batch;
mod build;
mod cut;
mod decide;
mod event;
mod explain;
mod history;
mod ids;
mod labels;
mod lane;
mod observe;
mod overview;
mod pool;
mod scheduler;
mod settings;
mod share;
pub mod sim;
mod sizer;
mod split;
mod timeline;
mod turns;

pub use batch::batch;
pub use event::{Action, Cluster, Event, JobState, Note, Position, WorkerState};
pub use history::Durations;
pub use ids::{BuildId, ClusterKey, JobId, LaneName, Timestamp, WorkerId};
pub use labels::{BadLabel, Labels};
pub use overview::{BuildOverview, LaneOverview, Overview, PoolOverview, Wait};
pub use scheduler::Scheduler;
pub use settings::{Admission, BadSetting, Lane, Preference, Sizing};
pub use sizer::Sizer;
pub use split::{Group, Plan};
