//! Readies a work directory from a worker to run again on this machine.

use std::fs;
use std::path::{Path, PathBuf};

use perflane_formats::Error as FileError;
use perflane_formats::yaml::Node;

use super::{BOOTSTRAP, RECORD};
use crate::config::library::Library;
use crate::config::{self, Config, ConfigError, OVERRIDES};

/// Switches `dir` to the local provider and moves what the earlier run produced into a new folder
/// there, whose path it returns. Nothing of the test or database configuration changes.
pub fn ready_for_local(dir: &Path) -> Result<PathBuf, ConfigError> {
    if !dir.join(BOOTSTRAP).is_file() {
        return Err(FileError::new(
            dir.display(),
            format!("this is no work directory: it has no {BOOTSTRAP}"),
        )
        .into());
    }
    let outputs = outputs(&Config::load(dir, &Library::empty(), None)?)?;
    let mut folders = (1..).map(|n| {
        dir.join(if n == 1 {
            "previous".to_owned()
        } else {
            format!("previous-{n}")
        })
    });
    let aside = folders.find(|folder| !folder.exists()).unwrap_or_default();
    fs::create_dir(&aside).map_err(|error| ConfigError::write(&aside, error))?;
    for name in outputs {
        fs::rename(dir.join(&name), aside.join(&name))
            .map_err(|error| ConfigError::write(&aside.join(&name), error))?;
    }
    let path = dir.join(OVERRIDES);
    let mut overrides = Node::empty_map();
    if path.exists() {
        overrides = super::read(&path)?;
        fs::copy(&path, aside.join(OVERRIDES))
            .map_err(|error| ConfigError::write(&aside, error))?;
    }
    overrides.set("infrastructure_provisioning.provider", "local");
    // The hook may tune its hosts, which would now be the user's own machine.
    overrides.set(
        "infrastructure_provisioning.post_provisioning",
        Node::null(),
    );
    config::write_file(&path, overrides.to_yaml().as_bytes())?;
    Ok(aside)
}

/// The names in the work directory that stages wrote.
fn outputs(config: &Config) -> Result<Vec<String>, ConfigError> {
    let mut files: Vec<_> = config::all_modules()
        .map(|module| format!("{module}.out.yml"))
        .filter(|name| name != RECORD)
        .collect();
    for key in ["test_control.perf_json.path", "analysis.results_json.path"] {
        files.extend(config.read_opt::<String>(key)?);
    }
    let reports: Option<String> = config.read_opt("test_control.reports_dir_basename")?;
    let is_reports = |name: &str| {
        reports
            .as_ref()
            .is_some_and(|base| name == base || name.starts_with(&format!("{base}-")))
    };
    let entries = fs::read_dir(config.dir())
        .map_err(|error| FileError::new(config.dir().display(), error))?;
    let names = entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names
        .filter(|name| files.contains(name) || is_reports(name))
        .collect())
}
