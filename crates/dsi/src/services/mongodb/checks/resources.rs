//! The `ftdc` check: streams every file of diagnostic data through the rules.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use perflane_formats::report::Check;

use super::rules::{self, Judge, Rule};
use crate::config::{Config, ConfigError};
use crate::reports::evidence::{Evidence, base_name, parent};
use crate::services::mongodb::ftdc::{FtdcError, Reader};

const NAME: &str = "resource_sanity_checks";

pub(crate) fn check(config: &Config, evidence: &Evidence) -> Result<Check, ConfigError> {
    let variant: String = config
        .read_opt("mongodb_setup.meta.mongodb_setup")?
        .unwrap_or_default();
    let rules = chosen_rules(config, &variant)?;
    let measured = evidence
        .perf
        .iter()
        .flat_map(|perf| &perf.results)
        .map(|entry| entry.max_threads() as f64)
        .reduce(|a, b| a + b);
    let threads = config
        .read_opt(&format!(
            "analysis.rules.constants.{variant}.max_thread_level"
        ))?
        .or(measured);

    let is_ftdc =
        |file: &&String| parent(file).ends_with("diagnostic.data") && !file.ends_with(".temp");
    let (mut seen, mut files, mut samples) = (HashSet::new(), 0, 0);
    let (mut faults, mut notes) = (Vec::new(), Vec::new());
    let mut latest = ("", i64::MIN);
    // By name, a folder's files are in time order and the interim one is last.
    for file in evidence.files.iter().filter(is_ftdc) {
        let path = evidence.reports.join(file);
        let is_interim = file.ends_with(".interim");
        // A server keeps its files across tests, so later tests bring copies of them.
        let copy = (
            base_name(parent(parent(file))),
            base_name(file),
            path.metadata().map(|file| file.len()).ok(),
        );
        if !is_interim && !seen.insert(copy) {
            continue;
        }
        let after = if is_interim && latest.0 == parent(file) {
            latest.1
        } else {
            i64::MIN
        };
        let mut judge = Judge::new(&rules, threads, &evidence.windows);
        match feed(&path, after, &mut judge) {
            Ok(()) => {}
            // mongod rewrites the interim file in place, so a copy of it can be inconsistent.
            Err(error) if is_interim || matches!(error, FtdcError::CutOff) => {
                notes.push(format!("{file}: {error}"))
            }
            Err(error) => faults.push(format!("{file}: {error}")),
        }
        faults.extend(
            judge
                .findings()
                .iter()
                .map(|finding| format!("{file}: {finding}")),
        );
        (files, samples, latest) = (
            files + 1,
            samples + judge.samples,
            (parent(file), judge.latest),
        );
    }
    if samples == 0 {
        faults.push("There are no samples, so no rule could be checked.".to_owned());
    }
    let passed = faults.is_empty();
    notes.push(format!("Read {samples} samples from {files} FTDC files."));
    let check = Check::new(NAME, passed, [faults, notes].concat().join("\n"));
    Ok(Check {
        end: Some(1.into()),
        ..check
    })
}

/// Gives `judge` the chunks of a file that begin later than `after`.
pub(crate) fn feed(path: &Path, after: i64, judge: &mut Judge<'_>) -> Result<(), FtdcError> {
    let mut reader = Reader::new(BufReader::new(File::open(path)?), rules::is_needed);
    while let Some(chunk) = reader.next_chunk()? {
        if let Some(times) = chunk
            .get("start")
            .filter(|times| times.first() > Some(&after))
        {
            judge.observe(&chunk, times);
        }
    }
    Ok(())
}

/// The rules under `common`, and those of the set-up or else `default` in each table.
fn chosen_rules(config: &Config, variant: &str) -> Result<BTreeSet<Rule>, ConfigError> {
    let mut rules: BTreeSet<Rule> = config
        .read_opt("analysis.rules.common")?
        .unwrap_or_default();
    for table in [
        "analysis.rules.resource_rules_ftdc_chunk",
        "analysis.rules.resource_rules_ftdc_file",
    ] {
        let keys = config.keys(table)?;
        // DSI's library says `replica-2-node` for the set-up `replica-2node`.
        let loosely = || {
            keys.iter()
                .find(|key| key.replace('-', "") == variant.replace('-', ""))
        };
        let key = keys
            .iter()
            .find(|key| *key == variant)
            .or_else(loosely)
            .map_or("default", String::as_str);
        rules.extend(
            config
                .read_opt::<Vec<Rule>>(&format!("{table}.{key}"))?
                .unwrap_or_default(),
        );
    }
    Ok(rules)
}
