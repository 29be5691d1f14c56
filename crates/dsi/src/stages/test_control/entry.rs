//! One entry of `test_control.run`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use perflane_formats::did_you_mean;
use perflane_formats::results::Format;

use super::around::Levels;
use super::background;
use crate::base::error::Result;
use crate::host::{Command, Host};
use crate::reports;
use crate::runtime::hooks;
use crate::runtime::task_run::TaskRun;

/// Where genny writes its results, whatever `output_files` says.
const GENNY_RESULTS: &str = "data/genny/genny-perf.json";

const KEYS: [&str; 15] = [
    "id",
    "type",
    "cmd",
    "host",
    "timeout",
    "config_filename",
    "workload_config",
    "output_files",
    "max_failed",
    "background_tasks",
    "pre_test",
    "during_test",
    "post_test",
    "skip_validate",
    "allow_stopped_servers",
];

pub(super) struct Entry {
    /// Its place in the configuration.
    pub(super) path: String,
    pub(super) id: String,
    pub(super) format: Format,
    pub(super) host: Arc<dyn Host>,
}

impl Entry {
    /// Reads every entry and refuses invalid ones, before the first test runs.
    pub(super) fn read_all(run: &TaskRun) -> Result<Vec<Self>> {
        let paths = run.config.items("test_control.run")?;
        if paths.is_empty() {
            return Err(run
                .config
                .refuse("test_control.run", "there are no tests to run"));
        }
        let entries = paths.into_iter().zip(run.config.run_ids()?);
        entries
            .map(|(path, id)| Self::read(run, path, id))
            .collect()
    }

    fn read(run: &TaskRun, path: String, id: String) -> Result<Self> {
        let config = &run.config;
        let format = reports::format_of(config, &path)?;
        reports::max_failed(config, &path)?;
        config.refuse_misspellings(&path, &KEYS)?;
        if !config.keys(&path)?.iter().any(|key| key == "cmd") {
            return Err(config.refuse(&path, "a `run` entry needs a `cmd`"));
        }
        for hook in ["pre_test", "during_test", "post_test"] {
            hooks::check(run, &format!("{path}.{hook}"))?;
        }
        let entry = Self {
            host: host(run, &format!("{path}.host"))?,
            path,
            id,
            format,
        };
        background::schedule(run, &entry.levels(run))?;
        Ok(entry)
    }

    pub(super) fn levels(&self, run: &TaskRun) -> Levels {
        super::task_levels(run).and(&self.path)
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.path)
    }

    /// A shipped script may call it without the entry saying so.
    pub(super) fn may_use_perflane(&self, run: &TaskRun) -> bool {
        let entry = run
            .config
            .find_partial(&self.path)
            .ok()
            .flatten()
            .unwrap_or_default();
        !run.options.files.is_empty() || entry.to_yaml().contains("perflane ")
    }

    pub(super) fn command(&self, run: &TaskRun) -> Result<Command> {
        let config = &run.config;
        let script: String = config.read(&self.key("cmd"))?;
        let mut command = run
            .command_on(&*self.host, script)
            .env("PERFLANE_TEST", &self.id);
        command.pty = true;
        let silence = config.read_opt("test_control.timeouts.no_output_ms")?;
        command.silence = silence
            .filter(|limit| *limit > 0)
            .map(Duration::from_millis);
        if let Some(limit) = config.read_opt::<String>(&self.key("timeout"))? {
            let limit = perflane_formats::duration::parse(&limit);
            command.timeout =
                Some(limit.map_err(|cause| config.refuse(&self.key("timeout"), cause))?);
        }
        Ok(command)
    }

    /// Copies `output_files` into `reports` under their base names. Missing ones are passed over.
    pub(super) async fn fetch_outputs(&self, run: &TaskRun, reports: &Path) -> Result<()> {
        let mut files: Vec<String> = run
            .config
            .read_opt(&self.key("output_files"))?
            .unwrap_or_default();
        if self.format.name() == "genny" {
            files.insert(0, GENNY_RESULTS.to_owned());
        }
        for file in &files {
            if let Some(name) = Path::new(file).file_name() {
                run.cancellable(self.host.download(file, &reports.join(name)))
                    .await?;
            }
        }
        Ok(())
    }
}

fn host(run: &TaskRun, path: &str) -> Result<Arc<dyn Host>> {
    let Some(name) = run.config.read_opt::<String>(path)? else {
        return Ok(run.client().clone());
    };
    let hosts = || {
        run.hosts
            .all()
            .iter()
            .map(|machine| &machine.host)
            .chain([&run.localhost])
    };
    hosts()
        .find(|host| host.name() == name)
        .cloned()
        .ok_or_else(|| {
            let names: Vec<_> = hosts().map(|host| host.name()).collect();
            run.config.refuse(
                path,
                format!(
                    "the cluster has no host `{name}`{}",
                    did_you_mean(&name, &names)
                ),
            )
        })
}
