//! Measurements: typed metrics, and DSI's `perf.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::error::Error;
use crate::{json, text};

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

/// One measurement of a test. Unlike in `perf.json`, no value is negated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub threads: u32,
    pub value: f64,
    pub better: Better,
}

/// The contents of `perf.json`.
// Fields here and in `Entry` are in alphabetical order, which is the file's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerfJson {
    pub results: Vec<Entry>,
    #[serde(rename = "storageEngine", default)]
    pub storage_engine: Option<String>,
}

/// All that was measured under one name. Times are in seconds since the epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub end: f64,
    pub name: String,
    /// By thread count: each `<metric>` with its mean, and `<metric>_values`.
    pub results: BTreeMap<String, Value>,
    pub start: f64,
    pub workload: String,
}

impl PerfJson {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        json::parse(&text::read(&path)?, &path.as_ref().display().to_string())
    }

    /// The file's text, exactly as DSI lays it out.
    pub fn to_json(&self) -> String {
        let mut sorted = self.clone();
        let levels = sorted
            .results
            .iter_mut()
            .flat_map(|entry| entry.results.values_mut());
        levels.for_each(Value::sort_all_objects);
        json::write(&sorted, ":")
    }
}

impl Entry {
    /// Appends values of a metric and works out its mean again.
    pub fn add(&mut self, threads: u32, metric: &str, values: &[Number]) {
        let level = self.results.entry(threads.to_string()).or_default();
        if !level.is_object() {
            *level = Value::Object(serde_json::Map::new());
        }
        let key = format!("{metric}_values");
        let mut all = level[&key].as_array().cloned().unwrap_or_default();
        all.extend(values.iter().cloned().map(Value::Number));
        level[metric] = match all.as_slice() {
            [only] => only.clone(),
            many => (many.iter().filter_map(Value::as_f64).sum::<f64>() / many.len() as f64).into(),
        };
        level[key] = all.into();
    }

    /// The highest thread count that was measured.
    pub fn max_threads(&self) -> u64 {
        self.results
            .keys()
            .filter_map(|threads| threads.parse().ok())
            .max()
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_averaged_and_keys_sort_as_text() {
        let mut entry = Entry {
            name: "é".into(),
            start: 1.0,
            end: 2e16,
            ..Entry::default()
        };
        entry.add(4, "ops", &[1.into()]);
        entry.add(16, "ops", &[7.into()]);
        entry.add(4, "ops", &[3.into()]);
        let text = PerfJson {
            results: vec![entry],
            storage_engine: None,
        }
        .to_json();
        assert_eq!(
            text.split_whitespace().collect::<String>(),
            r#"{"results":[{"end":2e+16,"name":"\u00e9","results":{"16":{"ops":7,"ops_values":[7]},"4":{"ops":2.0,"ops_values":[1,3]}},"start":1.0,"workload":""}],"storageEngine":null}"#
        );
    }
}
