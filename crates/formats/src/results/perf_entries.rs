//! How findings become entries of `perf.json`, and how metrics are read back from those.

use indexmap::IndexMap;
use serde_json::Number;

use super::Findings;
use super::findings::{OPS_PER_SEC, Place, Values};
use crate::metric::direction;
use crate::perf::{Better, Entry, Metric, PerfJson};

/// The workloads whose entries are named for a test. Those of others are named for a metric.
const NAMED_FOR_TESTS: [&str; 3] = ["ycsb", "load", "tpcc"];
/// The workloads whose `ops_per_sec` is a rate, whatever the entry is called.
const ONLY_RATES: [&str; 4] = ["fio", "iperf", "linkbench", "genny"];

/// A metric that was read from `perf.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EntryMetric {
    /// None if its entry is named for the metric instead.
    pub test: Option<String>,
    pub metric: Metric,
}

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
            // Readers of perf.json take a higher `ops_per_sec` for better, so DSI negates latencies
            // there.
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

impl Entry {
    /// The mean of each metric at each thread count, with DSI's negation undone.
    pub fn metrics(&self) -> Vec<EntryMetric> {
        let (levels, mut found) = (self.results.iter(), Vec::new());
        let levels = levels.filter_map(|(n, level)| Some((n.parse().ok()?, level.as_object()?)));
        for (threads, level) in levels {
            for (key, value) in level.iter().filter_map(|(k, v)| Some((k, v.as_f64()?))) {
                let is_test = key != OPS_PER_SEC || NAMED_FOR_TESTS.contains(&&*self.workload);
                let name = if is_test { key } else { &self.name };
                // Under this key DSI negates whatever should be low.
                let (value, stated) = match key == OPS_PER_SEC {
                    true if value < 0.0 => (-value, Some(Better::Lower)),
                    true if ONLY_RATES.contains(&&*self.workload) => (value, Some(Better::Higher)),
                    _ => (value, None),
                };
                found.push(EntryMetric {
                    test: is_test.then(|| self.name.clone()),
                    metric: Metric {
                        name: name.clone(),
                        threads,
                        value,
                        better: direction(stated, name, None, value),
                    },
                });
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::findings::Label;

    #[test]
    fn what_is_added_to_perf_json_is_read_back() {
        let mut found = Findings::new("shell".parse().unwrap(), "t");
        let label = |name, better, place| Label::new(name).threads(8).better(better).place(place);
        found.add(label("wait", Better::Lower, Place::OwnEntry), 2.5);
        found.add(label("reads", Better::Higher, Place::OwnEntry), 40.0);
        found.add(label("latency_us", Better::Lower, Place::TestEntry), 7.0);
        let mut perf = PerfJson::default();
        found.add_to(&mut perf, &Entry::default());

        let read = perf.results.iter().flat_map(Entry::metrics);
        let read = read.map(|EntryMetric { test, metric: m }| {
            format!(
                "{test:?} {}@{} {} {:?}",
                m.name, m.threads, m.value, m.better
            )
        });
        assert_eq!(
            Vec::from_iter(read),
            [
                "None wait@8 2.5 Lower",
                "None reads@8 40 Higher",
                r#"Some("t") latency_us@8 7 Lower"#
            ]
        );
    }
}
