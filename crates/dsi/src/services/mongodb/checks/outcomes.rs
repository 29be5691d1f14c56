//! The checks that read what was collected after each test: core files and validation logs.

use std::collections::BTreeMap;

use perflane_formats::report::Check;

use crate::config::{Config, ConfigError};
use crate::reports::evidence::{Evidence, base_name, parent, tail};

/// Core files. Every server of a test gets an entry; any other folder gets one only if it has a
/// core.
pub(super) fn core(config: &Config, evidence: &Evidence) -> Result<Vec<Check>, ConfigError> {
    let ids = config.run_ids()?;
    let is_server = |name: &str| {
        name.split_once('.').is_some_and(|(group, index)| {
            matches!(group, "mongod" | "mongos" | "configsvr") && index.parse::<u32>().is_ok()
        })
    };
    let servers = evidence
        .folders
        .iter()
        .filter(|folder| is_server(base_name(folder)));
    let mut cores: BTreeMap<_, Vec<_>> = servers
        .filter(|folder| ids.iter().any(|id| id == parent(folder)))
        .map(|folder| (&**folder, Vec::new()))
        .collect();
    for file in evidence
        .files
        .iter()
        .filter(|file| base_name(file) == "core" || base_name(file).starts_with("core."))
    {
        if is_server(base_name(parent(file))) {
            cores.entry(parent(file)).or_default().push(&**file);
        }
    }
    let check = |(folder, found): (&str, Vec<&str>)| {
        let text = if found.is_empty() {
            "No core files.".to_owned()
        } else {
            format!("A server crashed and left {}", found.join(", "))
        };
        Check::new(
            format!("core.{}", folder.replace('/', ".")),
            found.is_empty(),
            text,
        )
    };
    Ok(cores.into_iter().map(check).collect())
}

/// The logs in `<id>/db-correctness/<check>/`, whose last line is 0 if all was well.
pub(super) fn db_correctness(evidence: &Evidence) -> Vec<Check> {
    let mut faults: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in &evidence.files {
        let [id, "db-correctness", check, host] = file.split('/').collect::<Vec<_>>()[..] else {
            continue;
        };
        faults
            .entry((id, check))
            .or_default()
            .extend(match tail(&evidence.reports.join(file)) {
                Ok(lines) if lines.last().is_some_and(|line| line.trim() == "0") => None,
                Ok(lines) => Some(format!(
                    "{host} failed. Its log ends:\n{}",
                    lines.join("\n")
                )),
                Err(error) => Some(format!("cannot read {file}: {error}")),
            });
    }
    let check = |((id, check), faults): (_, Vec<String>)| {
        let text = if faults.is_empty() {
            "Passed on every host.".to_owned()
        } else {
            faults.join("\n")
        };
        Check::new(format!("{check}.{id}"), faults.is_empty(), text)
    };
    faults.into_iter().map(check).collect()
}
