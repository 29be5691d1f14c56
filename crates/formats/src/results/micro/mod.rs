//! The formats of microbenchmark harnesses, and the JSON that other trackers take.

use super::Format;

pub(super) const FORMATS: &[Format] = &[];
