//! The settings that a caller gives a task, and the progress that the task reports.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_formats::metric::MetricRules;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::base::outcome::TestResult;
use crate::base::stage::Stage;
use crate::config::library::Library;
use crate::config::{Config, Files};
use crate::host::process::Family;
use crate::provider::Provider;

/// The settings of whoever runs the stages. Clones are cheap, so each unit can have its own
/// `cancel` and `progress`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The worker or the person, for the tags of a cluster.
    pub owner: String,
    /// Holds binaries, local hosts, and the records that [`sweep`] reads. Workers may share it.
    pub cache_dir: PathBuf,
    pub library: Library,
    /// Lies over the work directory's `runtime_secret.yml`.
    pub secrets_file: Option<PathBuf>,
    /// The only keys of `secrets_file` that the task gets. None is all.
    pub allowed_secrets: Option<Vec<String>>,
    /// Machines of the worker's own, used for every task that does not insist on local hosts.
    pub hosts_file: Option<PathBuf>,
    pub cancel: CancellationToken,
    pub progress: Arc<dyn Fn(Event) + Send + Sync>,
    /// The `ec2` provider, in a binary that has it.
    pub cloud: Option<Arc<dyn Provider>>,
    /// The layers of `metrics:` that apply to the results of the task's tests.
    pub metric_rules: Vec<MetricRules>,
    /// With one, every test is profiled.
    pub profiler: Option<Profiler>,
}

/// What takes the CPU profile of a test.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profiler {
    Perf,
    /// A script that samples `$PERFLANE_PID` until SIGINT, and writes folded stacks to
    /// `$PERFLANE_PROFILE`.
    Command(String),
}

/// Progress of a task.
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "a Box would change a released type"
)]
pub enum Event {
    StageStarted(Stage),
    StageEnded {
        stage: Stage,
        elapsed: Duration,
        ok: bool,
    },
    /// `log` is relative to the work directory, and grows while the test runs.
    TestStarted {
        id: String,
        log: PathBuf,
    },
    TestEnded(TestResult),
}

impl Context {
    pub fn new(owner: impl Into<String>, cache_dir: impl Into<PathBuf>, library: Library) -> Self {
        Self {
            owner: owner.into(),
            cache_dir: cache_dir.into(),
            library,
            secrets_file: None,
            allowed_secrets: None,
            hosts_file: None,
            cancel: CancellationToken::new(),
            progress: Arc::new(|_| {}),
            cloud: None,
            metric_rules: Vec::new(),
            profiler: None,
        }
    }

    /// The configuration of a work directory, as it stands now.
    pub fn config(&self, work_dir: &Path) -> Result<Config> {
        let (dir, allowed) = (absolute(work_dir), self.allowed_secrets.as_deref());
        let files = Files::read(&dir, &self.library, self.secrets_file.as_deref(), allowed)?;
        Ok(Config::from_files(&dir, files)?)
    }

    pub(crate) fn cache(&self) -> PathBuf {
        absolute(&self.cache_dir)
    }

    pub(crate) fn family_records(&self) -> PathBuf {
        self.cache().join(FAMILIES)
    }

    pub(crate) fn with_cancel(&self, cancel: CancellationToken) -> Self {
        Self {
            cancel,
            ..self.clone()
        }
    }

    /// Runs `work` as `stage`, and reports its start and its end.
    pub(crate) async fn stage<T>(
        &self,
        stage: Stage,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.stage_named(stage, stage.name(), work).await
    }

    /// The same, with `name` in front of its error.
    pub(crate) async fn stage_named<T>(
        &self,
        stage: Stage,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.cancel.is_cancelled() {
            return Err(crate::base::error::Error::cancelled());
        }
        (self.progress)(Event::StageStarted(stage));
        let started = Instant::now();
        let outcome = Box::pin(work).await;
        (self.progress)(Event::StageEnded {
            stage,
            elapsed: started.elapsed(),
            ok: outcome.is_ok(),
        });
        outcome.map_err(|error| error.within(name))
    }
}

const FAMILIES: &str = "families";

/// Ends the processes, and deletes the local hosts, of owners that died without cleaning up.
pub async fn sweep(cache_dir: &Path) {
    Family::sweep(&cache_dir.join(FAMILIES)).await;
}

/// Commands run in other directories, so they are only ever given absolute paths.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}
