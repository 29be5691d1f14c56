//! The history of metrics, its change points, and comparisons of builds.

mod announce;
mod baseline;
mod bisecting;
mod compare;
mod comparison;
mod damage;
mod exclude;
mod excluded;
mod history;
mod import;
mod measured;
mod migrate;
mod missing;
mod paired;
mod priority;
mod record;
mod retention;
mod revise;
mod rules;
mod sample;
mod settle;
#[cfg(test)]
mod tests;
mod triage;
mod turns;
mod update;
mod views;

use perflane_fleet::trends::calculate;

pub(crate) use bisecting::Regression;
pub use comparison::{Against, Comparison, ComparisonRow, MissingMetric, PairedSamples, Verdict};
pub use damage::{find_damage, repair_damage};
pub use exclude::Exclusion;
pub use excluded::ExcludedBuild;
pub use import::{Import, Imported, ImportedMetric, ImportedRun};
pub(crate) use measured::BuildMetrics;
pub use migrate::migrate;
pub(crate) use retention::trim;
pub use triage::TriageRequest;
pub(crate) use turns::keep_recording;
pub use turns::record_due;
pub use views::{
    Baseline, ChangeList, ChangeView, Point, ProjectList, Selection, SeriesList, SeriesView,
};

/// How many series are read at a time, and written in one write.
const SERIES_AT_ONCE: usize = 32;
