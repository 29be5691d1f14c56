//! A JSON list of `name`, `unit` and `value`, as github-action-benchmark takes it.

use serde::Deserialize;
use serde_json::Value;

use super::rows::{Row, Rows};
use crate::metric::number;
use crate::perf::Better;
use crate::results::{Findings, Parser};

#[derive(Default)]
pub(super) struct Json {
    rows: Rows,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    unit: Option<String>,
    value: Value,
    better: Option<Better>,
    bigger_is_better: Option<bool>,
}

impl Parser for Json {
    fn json(&mut self, text: &str, found: &mut Findings) {
        // A line of a JSON log may have a `value` too.
        if !text.trim_start().starts_with('[') {
            return self.rows.unread_form(
                "expected a list such as `[{\"name\": \"a\", \"unit\": \"ms\", \"value\": 1}]`; \
                 for Bencher's JSON use `format: bmf`",
            );
        }
        for entry in found.decode::<Vec<Value>>(text).unwrap_or_default() {
            match row(&entry) {
                Some(row) => self.rows.reported(row, found),
                None => found.unreadable(
                    "a `name`, a number as `value`, and `lower` or `higher` if there is a `better`",
                    &entry.to_string(),
                ),
            }
        }
    }

    fn finish(&mut self, found: &mut Findings) {
        self.rows.finish(found);
    }
}

fn row(entry: &Value) -> Option<Row> {
    let entry = Entry::deserialize(entry).ok()?;
    let name = Some(entry.name.trim()).filter(|name| !name.is_empty())?;
    let value = entry
        .value
        .as_f64()
        .or_else(|| number::parse(entry.value.as_str()?))?;
    let bigger = |bigger| {
        if bigger {
            Better::Higher
        } else {
            Better::Lower
        }
    };
    Some(Row {
        better: entry.better.or(entry.bigger_is_better.map(bigger)),
        ..Row::time(name, value, entry.unit.unwrap_or_default().trim())
    })
}
