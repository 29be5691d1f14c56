//! DSI's `report.json`: the verdict of each check of the analysis stage.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::{json, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The failed checks that are not quarantined.
    pub failures: usize,
    pub results: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The name of the check.
    pub test_file: String,
    pub status: Status,
    #[serde(default)]
    pub start: serde_json::Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<serde_json::Value>,
    /// The evidence.
    #[serde(default)]
    pub log_raw: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
}

/// The statuses that Evergreen knows. The analysis stage gives only `Pass` and `Fail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    SilentFail,
    Skip,
}

impl Check {
    pub fn new(name: impl Into<String>, passed: bool, evidence: impl Into<String>) -> Self {
        Self {
            test_file: name.into(),
            status: if passed { Status::Pass } else { Status::Fail },
            start: 0.into(),
            end: None,
            log_raw: evidence.into(),
            exit_code: Some((!passed).into()),
        }
    }
}

impl Report {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        json::parse(&text::read(&path)?, &path.as_ref().display().to_string())
    }

    /// The file's text, exactly as DSI lays it out.
    pub fn to_json(&self) -> String {
        json::write(self, ": ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_that_of_dsi() {
        assert_eq!(
            Report::default().to_json(),
            "{\n    \"failures\": 0,\n    \"results\": []\n}"
        );
        let report = Report {
            failures: 1,
            results: vec![Check::new("a", false, "x\n")],
        };
        let lines: Vec<_> = report
            .to_json()
            .lines()
            .map(|line| line.trim().to_owned())
            .collect();
        let expected = r#"{"failures": 1,"results": [{"test_file": "a","status": "fail","start": 0,"log_raw": "x\n","exit_code": 1}]}"#;
        assert_eq!(lines.concat(), expected);
    }
}
