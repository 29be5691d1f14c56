//! The perflane worker: takes jobs, runs them and reports.
