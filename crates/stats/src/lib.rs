//! Tells changes in benchmark results from their noise. Pure and deterministic.

pub mod bisect;
mod changes;
mod compare;
mod paired;
mod robust;
mod student;

#[doc(hidden)]
pub use changes::DetectedChange as Change;
pub use changes::{DetectedChange, changes, changes_of_at_least};
pub use compare::{Doubt, Judgement, Sample, Shift, compare, compare_with_thresholds};
pub use paired::{PairedDecision, PairedDesign, PairedJudgement, Pairs, compare_paired};
pub use robust::{median, relative};
