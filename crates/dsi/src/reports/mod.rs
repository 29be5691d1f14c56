//! Reads the results of a `run` entry with the table of formats, and keeps `perf.json`.

pub(crate) mod evidence;

use std::path::{Path, PathBuf};

use perflane_formats::did_you_mean;
use perflane_formats::metric::{MetricDetail, MetricRules, Share};
use perflane_formats::perf::{Entry, Metric, PerfJson};
use perflane_formats::results::{Expectations, Findings, Format, Results, formats};
use serde::{Deserialize, Serialize};

use crate::base::released::TYPES;
use crate::config::redact::Redactor;
use crate::config::{Config, ConfigError, write_file};

/// Kept in each test's report directory, since perf.json has times only for tests with results.
pub(crate) const WINDOW_FILE: &str = "test_window.json";

pub(crate) const TELEMETRY_FILE: &str = "telemetry.json";

/// What a test's command printed, in its report directory.
pub(crate) const OUTPUT_LOG: &str = "test_output.log";

/// When a test ran, in seconds since the epoch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) start: f64,
    pub(crate) end: f64,
}

/// What the results of a test depend on, as its services describe it.
#[derive(Default)]
pub(crate) struct Deployment {
    /// For `perf.json`.
    pub(crate) storage_engine: Option<String>,
    /// The servers run on hosts that tests cannot reach.
    pub(crate) is_managed: bool,
}

/// What one test measured.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Parsed {
    /// Each name and thread count once; repeats are averaged.
    pub metrics: Vec<Metric>,
    /// The unit and samples of each metric.
    pub details: Vec<MetricDetail>,
    /// What could not be read, and what the tool says went wrong. The metrics around it still
    /// count.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl From<Results> for Parsed {
    fn from(results: Results) -> Self {
        let (metrics, details) = results.split();
        Self {
            metrics,
            details,
            warnings: results.all_warnings(),
            problems: [results.problems, results.failures].concat(),
        }
    }
}

/// The `type` of the `run` entry at `entry`, such as `test_control.run.0`, if it has a parser.
pub fn check_type(config: &Config, entry: &str) -> Result<String, ConfigError> {
    Ok(format_of(config, entry)?.name().to_owned())
}

pub(crate) fn format_of(config: &Config, entry: &str) -> Result<Format, ConfigError> {
    let path = format!("{entry}.type");
    let names = || formats().map(Format::name);
    let cause = match config.read_opt::<String>(&path)? {
        Some(kind) => match kind.parse() {
            Ok(format) => return Ok(format),
            Err(_) => format!("unknown type `{kind}`{}", did_you_mean(&kind, names())),
        },
        None => "a `run` entry needs a type".to_owned(),
    };
    let names = names().collect::<Vec<_>>().join(", ");
    Err(config.error(&path, format!("{cause} (the types are {names})")))
}

pub(crate) fn max_failed(config: &Config, entry: &str) -> Result<Option<Share>, ConfigError> {
    config.read_opt(&format!("{entry}.max_failed"))
}

/// `printed` is what was read of the command's output as it ran. It stands in for the log, which
/// has its secrets masked and its middle cut.
pub(crate) fn record_test(
    config: &Config,
    entry: &str,
    window: Window,
    printed: Option<Findings>,
    rules: &[MetricRules],
    redactor: &Redactor,
    deployment: &Deployment,
) -> Result<Results, ConfigError> {
    let format = format_of(config, entry)?;
    let id: String = config.read(&format!("{entry}.id"))?;
    let dir = reports_dir(config)?.join(&id);
    write_file(
        &dir.join(WINDOW_FILE),
        serde_json::json!(window).to_string().as_bytes(),
    )?;

    // These tools measure hosts, which says nothing about servers that run elsewhere.
    let is_irrelevant = matches!(format.name(), "fio" | "iperf") && deployment.is_managed;
    let mut found = match is_irrelevant {
        true => Findings::new(format, &id),
        false => find(config, entry, format, &id, printed)?,
    };
    found.mask(|text| redactor.text(text));

    let path = perf_json_path(config)?;
    let mut perf = if path.exists() {
        PerfJson::read(&path)?
    } else {
        PerfJson::default()
    };
    perf.storage_engine.clone_from(&deployment.storage_engine);
    let blank = Entry {
        workload: format.name().to_owned(),
        start: window.start,
        end: window.end,
        ..Entry::default()
    };
    found.add_to(&mut perf, &blank);
    write_file(&path, perf.to_json().as_bytes())?;

    let mut expected = Expectations::default();
    (expected.rules, expected.optional) = (rules, is_irrelevant);
    expected.max_failed = max_failed(config, entry)?;
    Ok(judge(found, format, expected))
}

/// The metrics in the file at `path`, which the test `id` of type `kind` wrote.
pub fn parse_output(kind: &str, id: &str, path: &Path) -> Parsed {
    let source = path.display().to_string();
    match kind.parse() {
        Ok(format) => {
            let found = Findings::new(format, id).with_file(path, &source);
            judge(found, format, Expectations::default()).into()
        }
        Err(_) => Parsed {
            problems: vec![format!(
                "{source}: there is no parser for the type `{kind}`"
            )],
            ..Parsed::default()
        },
    }
}

fn judge(found: Findings, format: Format, mut expected: Expectations) -> Results {
    // A script for either shell may only prepare data, and measure nothing.
    expected.optional |= format.name().ends_with("shell");
    let mut results = found.judge(expected);
    // DSI's workloads print fixed forms, so a line that does not fit means that a result is lost.
    if TYPES.contains(&format.name()) {
        results.problems.splice(..0, results.unreadable.clone());
    }
    results
}

/// Reads the file that `test_control.output_file` names for the type. A type that has none reads
/// the entry's `output_files`, or its output if they hold no results.
fn find(
    config: &Config,
    entry: &str,
    format: Format,
    id: &str,
    printed: Option<Findings>,
) -> Result<Findings, ConfigError> {
    let dir = reports_dir(config)?.join(id);
    let add = |found: Findings, name: &Path| {
        let path = dir.join(name);
        found.with_file(&path, &path.display().to_string())
    };
    let read = |name: &Path| match printed {
        Some(printed) if name == Path::new(OUTPUT_LOG) => printed,
        _ => add(Findings::new(format, id), name),
    };
    let outputs: Option<Vec<PathBuf>> = config.read_opt(&format!("{entry}.output_files"))?;
    let outputs = outputs.iter().flatten();
    let mut outputs = outputs.filter_map(|path| path.file_name()).map(Path::new);
    let kind = if format.name() == "load" {
        "ycsb"
    } else {
        format.name()
    };
    if matches!(kind, "linkbench" | "genny")
        && let Some(first) = outputs.next()
    {
        return Ok(read(first));
    }
    if let Some(name) = config.read_opt::<PathBuf>(&format!("test_control.output_file.{kind}"))? {
        return Ok(read(&name));
    }
    let mut found = Findings::new(format, id);
    if TYPES.contains(&kind) {
        found.problem(config.error(entry, format!("a {kind} test needs `output_files`")));
        return Ok(found);
    }
    let found = outputs
        .filter(|name| dir.join(name).is_file())
        .fold(found, add);
    Ok(if found.is_empty() {
        read(Path::new(OUTPUT_LOG))
    } else {
        found
    })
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
