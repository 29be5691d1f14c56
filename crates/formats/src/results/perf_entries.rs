//! How findings become entries of `perf.json`.

use indexmap::IndexMap;
use serde_json::Number;

use super::Findings;
use super::findings::{OPS_PER_SEC, Place, Values};
use crate::perf::{Better, Entry, PerfJson};

impl Findings {
    /// Adds the values to `perf`. An entry that it lacks starts as a copy of `blank`.
    pub fn add_to(&self, perf: &mut PerfJson, blank: &Entry) {
        let mut entries: IndexMap<_, _> = perf
            .results
            .drain(..)
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        for Values { label, kept, .. } in self.metrics.values() {
            let (name, key) = match label.place {
                Place::OwnEntry => (label.metric.clone(), OPS_PER_SEC),
                Place::PrefixedEntry => (format!("{}_{}", self.test, label.metric), OPS_PER_SEC),
                Place::TestEntry => (self.test.clone(), &*label.metric),
                Place::Nowhere => continue,
            };
            // Readers of perf.json take a higher `ops_per_sec` for better, so DSI negates latencies there.
            let values: Vec<_> = if label.better == Some(Better::Lower) && key == OPS_PER_SEC {
                kept.iter().filter_map(negated).collect()
            } else {
                kept.clone()
            };
            let entry = entries.entry(name.clone()).or_insert_with(|| Entry {
                name,
                ..blank.clone()
            });
            entry.add(label.threads, key, &values);
        }
        perf.results = entries.into_values().collect();
    }
}

fn negated(value: &Number) -> Option<Number> {
    value
        .as_i64()
        .and_then(i64::checked_neg)
        .map(Number::from)
        .or_else(|| Number::from_f64(-value.as_f64()?))
}
