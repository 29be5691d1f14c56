//! The `exit` check.

use perflane_formats::report::Check;
use serde::Deserialize;

use crate::config::{Config, ConfigError};
use crate::reports::evidence::{Evidence, tail};

/// Each test's exit status.
pub(super) fn check(config: &Config, evidence: &Evidence) -> Result<Vec<Check>, ConfigError> {
    #[derive(Deserialize)]
    struct Exit {
        status: i64,
        #[serde(default)]
        message: String,
    }
    let check = |id: String| {
        let saved = config.read_opt(&format!("test_control.out.exit_codes.{id}"))?;
        let Exit {
            status,
            mut message,
        } = saved.unwrap_or_else(|| Exit {
            status: 1,
            message: "the test has no exit status: it did not run to its end".to_owned(),
        });
        if status != 0
            && let Ok(lines) = tail(&evidence.reports.join(&id).join("test_output.log"))
        {
            message += &format!("\nIts output ends:\n{}", lines.join("\n"));
        }
        Ok(Check {
            end: Some(0.into()),
            exit_code: Some(status),
            ..Check::new(id, status == 0, message)
        })
    };
    config.run_ids()?.into_iter().map(check).collect()
}
