//! Bisections as they are asked for, stored and shown. The module `bisector` carries them out.

mod damage;
mod record;
mod request;
mod revisions;
mod store;
mod view;

pub(crate) use self::damage::{find_damage, repair_damage};
pub(crate) use record::{Bisection, Outcome, Plan, Reading, Run, Trend, Wanted};
pub use request::{BisectChange, BisectRequest, Limits};
pub use revisions::{LOG_FORMAT, Revision, revisions_in_log};
pub(crate) use store::{Spent, Stored, listeners_key};
pub use view::{
    BisectionList, BisectionStatus, BisectionSummary, BisectionVerdict, BisectionView, Culprit,
    StepView, Suspects,
};
pub(crate) use view::{Candidate, CandidateList, Conclusion};
