//! Turns what a benchmark printed into metrics and `perf.json`.

mod documents;
mod findings;
mod printed;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use perflane_formats::did_you_mean;
use perflane_formats::perf::{Entry, Metric, PerfJson};
use serde::{Deserialize, Serialize};

use self::findings::Findings;
use crate::config::{Config, ConfigError, write_file};

/// The values of a `run` entry's `type`.
pub const TYPES: [&str; 10] = [
    "load",
    "ycsb",
    "shell",
    "mongoshell",
    "fio",
    "iperf",
    "tpcc",
    "linkbench",
    "sysbench",
    "genny",
];

/// Kept in each test's report directory, since perf.json has times only for tests with results.
pub(crate) const WINDOW_FILE: &str = "test_window.json";

/// When a test ran, in seconds since the epoch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) start: f64,
    pub(crate) end: f64,
}

/// What one test measured.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Parsed {
    /// Each name and thread count once; repeats are averaged.
    pub metrics: Vec<Metric>,
    /// What could not be read, each with its file. The metrics around it still count.
    pub problems: Vec<String>,
}

/// The `type` of the `run` entry at `entry`, such as `test_control.run.0`, if it has a parser.
pub fn check_type(config: &Config, entry: &str) -> Result<String, ConfigError> {
    let path = format!("{entry}.type");
    let cause = match config.read_opt::<String>(&path)? {
        Some(kind) if TYPES.contains(&kind.as_str()) => return Ok(kind),
        Some(kind) => format!("unknown type `{kind}`{}", did_you_mean(&kind, TYPES)),
        None => "a `run` entry needs a type".to_owned(),
    };
    Err(config.error(
        &path,
        format!("{cause} (the types are {})", TYPES.join(", ")),
    ))
}

/// Parses the output of the `run` entry at `entry` and adds it to perf.json.
///
/// `start` and `end` are in seconds since the epoch.
pub fn record(config: &Config, entry: &str, start: f64, end: f64) -> Result<Parsed, ConfigError> {
    let kind = check_type(config, entry)?;
    let id: String = config.read(&format!("{entry}.id"))?;
    let dir = reports_dir(config)?.join(&id);
    write_file(
        &dir.join(WINDOW_FILE),
        serde_json::json!(Window { start, end })
            .to_string()
            .as_bytes(),
    )?;

    // Atlas's hosts are out of reach, so these tools have measured nothing of the cluster.
    let moot = matches!(&*kind, "fio" | "iperf")
        && config.read_opt("mongodb_setup.meta.is_atlas")? == Some(true);
    let found = match output_file(config, entry, &kind, &dir)? {
        _ if moot => Findings::default(),
        Some(path) => parse(&kind, &id, &path),
        None => {
            let problem = config.error(entry, format!("a {kind} test needs `output_files`"));
            Findings {
                problems: vec![problem.to_string()],
                ..Findings::default()
            }
        }
    };
    let path = perf_json_path(config)?;
    let mut perf = if path.exists() {
        PerfJson::read(&path)?
    } else {
        PerfJson::default()
    };
    perf.storage_engine = config.read_opt("mongodb_setup.mongod_config_file.storage.engine")?;
    found.add_to(
        &mut perf,
        &Entry {
            workload: kind,
            start,
            end,
            ..Entry::default()
        },
    );
    write_file(&path, perf.to_json().as_bytes())?;
    Ok(found.into_parsed())
}

/// The metrics in the file at `path`, which the test `id` of type `kind` wrote.
pub fn parse_output(kind: &str, id: &str, path: &Path) -> Parsed {
    parse(kind, id, path).into_parsed()
}

pub(crate) fn reports_dir(config: &Config) -> Result<PathBuf, ConfigError> {
    Ok(config
        .dir()
        .join(config.read::<String>("test_control.reports_dir_basename")?))
}

pub(crate) fn perf_json_path(config: &Config) -> Result<PathBuf, ConfigError> {
    Ok(config
        .dir()
        .join(config.read::<String>("test_control.perf_json.path")?))
}

fn output_file(
    config: &Config,
    entry: &str,
    kind: &str,
    dir: &Path,
) -> Result<Option<PathBuf>, ConfigError> {
    if matches!(kind, "linkbench" | "genny")
        && let Some(first) = config.read_opt::<PathBuf>(&format!("{entry}.output_files.0"))?
    {
        return Ok(first.file_name().map(|name| dir.join(name)));
    }
    let kind = if kind == "load" { "ycsb" } else { kind };
    Ok(config
        .read_opt::<String>(&format!("test_control.output_file.{kind}"))?
        .map(|name| dir.join(name)))
}

fn parse(kind: &str, id: &str, path: &Path) -> Findings {
    let mut found = Findings {
        path: path.to_owned(),
        ..Findings::default()
    };
    let outcome = match kind {
        "shell" | "mongoshell" => printed::shell(&mut found),
        "ycsb" | "load" => printed::ycsb(&mut found, id),
        "tpcc" => printed::tpcc(&mut found, id),
        "sysbench" => printed::sysbench(&mut found, id),
        "fio" => documents::fio(&mut found),
        "iperf" => documents::iperf(&mut found),
        "linkbench" => documents::linkbench(&mut found),
        "genny" => documents::genny(&mut found),
        _ => Err(found.error(format!("there is no parser for the type `{kind}`"))),
    };
    match outcome {
        Err(error) => found.problems.push(error.to_string()),
        // A script for either shell may only prepare data, and measure nothing.
        Ok(())
            if found.series.is_empty() && found.problems.is_empty() && !kind.ends_with("shell") =>
        {
            found.problems.push(
                found
                    .error(format!("no {kind} results were found"))
                    .to_string(),
            );
        }
        Ok(()) => {}
    }
    found
}
