//! The formats of DSI's workloads, whose names and values in `perf.json` match DSI's.

use super::Format;

pub(super) const FORMATS: &[Format] = &[];
