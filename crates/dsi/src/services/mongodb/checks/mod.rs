//! MongoDB's part of the analysis stage.

mod lag;
mod logs;
mod outcomes;
pub(crate) mod resources;
pub(crate) mod rules;

use perflane_formats::report::Check;

use crate::config::{Config, ConfigError};
use crate::reports::evidence::{CheckKind, Evidence, nothing_to_check};

pub(in crate::services) fn run(
    kind: CheckKind,
    config: &Config,
    evidence: &Evidence,
) -> Result<Vec<Check>, ConfigError> {
    let checks = match kind {
        CheckKind::Core => outcomes::core(config, evidence)?,
        CheckKind::DbCorrectness => outcomes::db_correctness(evidence),
        CheckKind::Log => logs::check(config, evidence)?,
        CheckKind::Ftdc => vec![resources::check(config, evidence)?],
        CheckKind::Exit | CheckKind::YcsbThroughput => Vec::new(),
    };
    if !checks.is_empty() {
        return Ok(checks);
    }
    // Finding nothing is a failure, unless the run is known to have had nothing to find.
    let has_servers = config.len("mongodb_setup.out.servers")? > 0;
    let tests_ran = config.find("test_control.out.exit_codes")?.is_some();
    Ok(match kind {
        CheckKind::Log => {
            let applies = has_servers || !tests_ran;
            nothing_to_check("log", "no mongod.log or mongos.log", applies)
        }
        CheckKind::DbCorrectness => {
            let applies = !tests_ran || (has_servers && validates(config)?);
            nothing_to_check("db_correctness", "no validation log", applies)
        }
        _ => Vec::new(),
    })
}

/// Whether a test that passed should have been followed by validation.
fn validates(config: &Config) -> Result<bool, ConfigError> {
    let listed = |kind| config.len(&format!("mongodb_setup.validate.{kind}"));
    let directory: Option<String> = config.read_opt("test_control.jstests_dir")?;
    if listed("standalone")? + listed("primaries")? == 0 || directory.unwrap_or_default().is_empty()
    {
        return Ok(false);
    }
    for (index, id) in config.run_ids()?.iter().enumerate() {
        let flag = |name| {
            let set = config.read_opt(&format!("test_control.run.{index}.{name}"));
            set.map(|set| set == Some(true))
        };
        let status = config.read_opt(&format!("test_control.out.exit_codes.{id}.status"))?;
        if status == Some(0_i64) && !flag("skip_validate")? && !flag("allow_stopped_servers")? {
            return Ok(true);
        }
    }
    Ok(false)
}
