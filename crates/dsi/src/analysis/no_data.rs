//! What a check says when it found nothing to look at.

use perflane_formats::report::Check;

use super::Kind;
use crate::config::{Config, ConfigError};

/// A failure, unless the run is known to have had nothing that `kind` is about.
pub(super) fn check(kind: Kind, config: &Config) -> Result<Option<Check>, ConfigError> {
    let has_servers = config.len("mongodb_setup.out.servers")? > 0;
    let tests_ran = config.find("test_control.out.exit_codes")?.is_some();
    let (name, missing, applies) = match kind {
        Kind::Log => (
            "log",
            "no mongod.log or mongos.log",
            has_servers || !tests_ran,
        ),
        Kind::DbCorrectness => (
            "db_correctness",
            "no validation log",
            !tests_ran || (has_servers && validates(config)?),
        ),
        Kind::YcsbThroughput => (
            "ycsb-throughput-analysis.0",
            "no output of YCSB",
            may_run_ycsb(config)?,
        ),
        // No core file is the good outcome, and the other two always give an entry.
        Kind::Core | Kind::Exit | Kind::Ftdc => return Ok(None),
    };
    if !applies {
        tracing::info!("the check `{name}` does not apply to this run, which has {missing}");
    }
    let evidence = format!("The reports hold {missing}, so nothing could be checked.");
    Ok(applies.then(|| Check::new(name, false, evidence)))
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

fn may_run_ycsb(config: &Config) -> Result<bool, ConfigError> {
    for index in 0..config.len("test_control.run")? {
        let kind: Option<String> = config.read_opt(&format!("test_control.run.{index}.type"))?;
        if kind.is_none_or(|kind| kind == "ycsb" || kind == "load") {
            return Ok(true);
        }
    }
    Ok(false)
}
