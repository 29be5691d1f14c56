//! What the API and the commands report. These shapes are public: fields are only ever added.

mod build;
mod damaged;
mod fleet;
mod inputs;
mod logs;
mod result;
mod rows;
mod scenario;
mod search;
mod test_logs;
mod timeline;
mod usage;

use std::time::{Duration, UNIX_EPOCH};

use perflane_scheduler::Timestamp;

pub use build::{BuildList, BuildProgress, BuildSummary, BuildView, RunningUnit};
pub use fleet::{FleetView, LanesView, TakenOutView, WorkerView};
pub use inputs::TaskInputs;
pub use logs::{LogPage, LogView};
pub(crate) use result::BuildResult;
pub(crate) use rows::Rows;
pub use rows::{ArchiveView, CheckView, SetbackView, TaskName, TestRow};
pub(crate) use search::BuildFilter;
pub(crate) use test_logs::TestLogs;
pub(crate) use timeline::Timeline;
pub use usage::{Days, FlakyTest, FlakyView, UsageKey, UsageRow, UsageView};

/// RFC 3339, in UTC.
pub(crate) fn time(at: Timestamp) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_micros(at.0)).to_string()
}

/// Abbreviates a commit's hash.
pub fn short_revision(revision: &str) -> &str {
    let is_hash = revision.len() >= 20 && revision.bytes().all(|b| b.is_ascii_hexdigit());
    if is_hash { &revision[..10] } else { revision }
}
