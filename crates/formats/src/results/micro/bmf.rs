//! The Bencher Metric Format, versions 0 and 1.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::rows::{Row, Rows, with_parameters};
use crate::results::json_blocks::JsonBlocks;
use crate::results::{Findings, Parser};

/// Version 1 need not have a `value`, which is how the documents of version 0 are found.
const VERSION_1: &str = "\"measures\"";
/// The names under which a measure may have its central value, in order of preference.
const CENTRAL: [&str; 4] = ["value", "typical", "mean", "median"];

/// By measure, its named numbers.
type Measures = IndexMap<String, IndexMap<String, Value>>;

#[derive(Deserialize)]
struct Variant {
    #[serde(default)]
    parameters: IndexMap<String, Value>,
    measures: Measures,
}

pub(super) struct Bmf {
    blocks: JsonBlocks,
    version_1: Version1,
}

#[derive(Default)]
struct Version1 {
    rows: Rows,
}

impl Default for Bmf {
    fn default() -> Self {
        Self {
            blocks: JsonBlocks::new(VERSION_1),
            version_1: Version1::default(),
        }
    }
}

impl Parser for Bmf {
    fn line(&mut self, line: &str, found: &mut Findings) {
        self.blocks.line(line, &mut self.version_1, found);
    }

    fn json(&mut self, text: &str, found: &mut Findings) {
        let rows = &mut self.version_1.rows;
        if text.contains(VERSION_1) {
            return;
        }
        // A line of a JSON log may have a `value` too.
        if !regex!(r#"^\s*\{\s*"(?:[^"\\]|\\.)*"\s*:\s*\{"#).is_match(text) {
            return rows.unread_form(
                "expected `{\"benchmark\": {\"measure\": {\"value\": 1}}}`; \
                 for a list of name, unit and value use `format: json`",
            );
        }
        for (name, measures) in found
            .decode::<IndexMap<String, Measures>>(text)
            .unwrap_or_default()
        {
            add(&name, &measures, rows, found);
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.blocks.finish(&mut self.version_1, found);
        self.version_1.rows.finish(found);
    }
}

impl Parser for Version1 {
    fn json(&mut self, text: &str, found: &mut Findings) {
        let benchmarks = found.decode::<IndexMap<String, Vec<Variant>>>(text);
        for (name, variants) in benchmarks.unwrap_or_default() {
            for Variant {
                parameters,
                measures,
            } in variants
            {
                let parameters = parameters.iter().map(|(key, value)| {
                    (
                        key,
                        value
                            .as_str()
                            .map_or_else(|| value.to_string(), str::to_owned),
                    )
                });
                add(
                    &with_parameters(&name, parameters),
                    &measures,
                    &mut self.rows,
                    found,
                );
            }
        }
    }
}

fn add(name: &str, measures: &Measures, rows: &mut Rows, found: &mut Findings) {
    for (measure, numbers) in measures {
        let central = CENTRAL.iter().find_map(|key| numbers.get(*key));
        let Some(value) = central.and_then(Value::as_f64) else {
            found.unreadable(
                "a measure with a number as its `value`",
                &format!("{name} {measure}"),
            );
            continue;
        };
        // The format has no units, but Bencher defines them for its own measures.
        let row = match &*measure.to_lowercase().replace(' ', "-") {
            "latency" => Row::time(name, value, "ns"),
            "throughput" => Row::secondary(name, "throughput", value, "ops/s"),
            "build-time" => Row::secondary(name, "build-time", value, "s"),
            "file-size" => Row::secondary(name, "file-size", value, "B"),
            _ => Row::secondary(name, measure, value, ""),
        };
        rows.reported(row, found);
    }
}
