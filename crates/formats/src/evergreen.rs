//! The file that Evergreen's `attach.results` command takes.

use serde::Serialize;

pub use crate::report::Status;

/// One row of results. Times are in seconds since the epoch.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestResult {
    #[serde(rename = "test_file")]
    pub name: String,
    pub status: Status,
    pub start: f64,
    pub end: f64,
    #[serde(rename = "log_raw", skip_serializing_if = "String::is_empty")]
    pub log: String,
}

pub fn write(results: &[TestResult]) -> String {
    let failures = results
        .iter()
        .filter(|result| result.status == Status::Fail)
        .count();
    format!(
        "{:#}\n",
        serde_json::json!({"failures": failures, "results": results})
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_have_the_names_that_evergreen_reads() {
        let row = TestResult {
            name: "a".into(),
            status: Status::Fail,
            start: 1.5,
            end: 2.5,
            log: "why".into(),
        };
        let written: serde_json::Value = serde_json::from_str(&write(&[row])).unwrap();
        let row = serde_json::json!({"test_file": "a", "status": "fail", "start": 1.5, "end": 2.5, "log_raw": "why"});
        assert_eq!(
            written,
            serde_json::json!({"failures": 1, "results": [row]})
        );
    }
}
