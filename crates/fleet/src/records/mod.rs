//! What the store holds. A field added here needs a default, as older records must still open.

mod abilities;
mod bisection;
mod build;
mod census;
mod damage;
mod detail;
mod features;
mod job;
mod journal;
pub(crate) mod keys;
mod logs;
mod machine;
mod observation;
mod pairing;
mod pairs;
pub(crate) mod trends;
mod worker;

pub use abilities::Abilities;
pub use bisection::{BisectPolicy, BisectionId, BisectionStep};
pub use build::{
    Build, BuildStatus, Ending, Inputs, Kind, Origin, PlannedUnit, Script, Tally, Task, Unit, Work,
};
pub(crate) use census::Census;
pub use damage::{Damage, SetAside};
pub(crate) use detail::all_needs;
pub use detail::{
    Base, BuildDetail, Detailed, DetailedEntry, FailedTry, ResultsSpec, TaskDetail, TestDetail,
};
pub use features::{Feature, Features, JobQueue};
pub use job::{Holder, Job, JobState, Progress};
pub use journal::{
    Archive, Counts, FailedCheck, JournalEntry, Log, Setback, TestResult, TestStatus, UnitResult,
};
pub use logs::{LiveLog, OtherRun, RunNumber};
pub use machine::Machine;
pub use observation::Observation;
pub use pairing::{Pairing, Side};
pub(crate) use pairs::SavedPairs;
pub use pairs::{PairedMetric, PairedTest};
pub use worker::{Activity, TakenOut, Worker};
