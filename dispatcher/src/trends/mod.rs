//! The history of metrics, its change points, and comparisons of builds.

mod announce;
mod baseline;
mod bisecting;
mod compare;
mod comparison;
mod exclude;
mod history;
mod import;
mod measured;
mod missing;
mod paired;
mod record;
mod rules;
mod sample;
mod settle;
#[cfg(test)]
mod tests;
mod triage;
mod views;

pub(crate) use bisecting::Regression;
pub use comparison::{Against, Comparison, ComparisonRow, MissingMetric, PairedSamples, Verdict};
pub use exclude::Exclusion;
pub use import::{Import, Imported, ImportedMetric, ImportedRun};
pub(crate) use measured::BuildMetrics;
pub(crate) use record::keep_recording;
pub use record::record_due;
pub use triage::TriageRequest;
pub use views::{
    Baseline, ChangeList, ChangeView, Point, ProjectList, Selection, SeriesList, SeriesView,
};

/// How many series are read at a time, and written in one write.
const SERIES_AT_ONCE: usize = 32;

/// Does arithmetic where it holds up no other task.
async fn calculate<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(answer) => answer,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The process is ending.
        Err(_) => std::future::pending().await,
    }
}
