//! Running a plain task's commands: on the workload client of a cluster, or on the worker itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_formats::results::Reader;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Blame, Error, Result};
use crate::base::outcome::Observed;
use crate::config::options::TaskOptions;
use crate::config::redact::Redactor;
use crate::host::process::{Family, FamilyId};
use crate::host::transcript::Transcript;
use crate::host::{Command, Ending, Host, Output, quote};
use crate::lifecycle::archive;
use crate::lifecycle::cluster::Cluster;
use crate::lifecycle::plain_test::{PlainTests, Verdict};
use crate::lifecycle::steps::{Lifecycle, Step};
use crate::provider::context::{Context, Profiler, absolute, sweep};
use crate::provider::local::this_machine;
use crate::runtime::observe::{Machines, Observer};

/// A place to run many commands. End it with [`Shell::finish`].
pub struct Shell {
    host: Arc<dyn Host>,
    env: Vec<(String, String)>,
    redactor: Arc<Redactor>,
    cluster: Option<PlainTests>,
    /// The processes of a shell on the worker.
    family: Option<Arc<Family>>,
    profiler: Option<Profiler>,
}

/// How one command went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    pub ending: Ending,
    pub duration: Duration,
    /// The last lines of its output, without secrets.
    pub tail: String,
    /// What the services did wrong during a test. Any of these fails it, and the shell should
    /// then be replaced.
    pub service_faults: Vec<String>,
    /// Why the test's `during_test` hooks fail it.
    pub hook_failures: Vec<String>,
    pub warnings: Vec<String>,
    /// Empty unless it was a test's command.
    pub observed: Observed,
}

impl Cluster {
    /// Starts the services of `work_dir` and gives the workload client the shipped files.
    /// Commands find the services through variables.
    pub async fn deploy(
        &mut self,
        context: &Context,
        work_dir: &Path,
        options: &TaskOptions,
    ) -> Result<Shell> {
        // A plain task's timeout is for each of its commands.
        let limit = options.timeout;
        let options = &TaskOptions {
            timeout: None,
            ..options.clone()
        };
        let task = Lifecycle::new(context, work_dir, options, true);
        let mut task = task.on(self).with_hook_timeout(limit);
        task.advance(|step| (Step::ResetHosts..Step::Tests).contains(&step))
            .await;
        let begun = async { PlainTests::begin(task.checked_run().await?).await };
        let tests = match begun.await {
            Ok(tests) => tests,
            Err(error) => {
                task.advance(|step| (Step::Diagnose..=Step::Stop).contains(&step))
                    .await;
                return Err(error);
            }
        };
        let run = &tests.run;
        Ok(Shell {
            host: run.client().clone(),
            env: run.command_on(&**run.client(), "").env,
            redactor: run.redactor.clone(),
            cluster: Some(tests),
            family: None,
            profiler: context.profiler.clone(),
        })
    }
}

impl Shell {
    /// Commands run in `dir` on this machine. What they leave running ends with the shell.
    pub fn on_worker(context: &Context, dir: &Path, options: &TaskOptions) -> Result<Self> {
        let family = Family::guarded(FamilyId::random(), &context.family_records(), &[])?;
        let family = Arc::new(family);
        let cache = context.cache();
        tokio::spawn(async move { sweep(&cache).await });
        Ok(Self {
            host: this_machine(context, "worker", &absolute(dir), family.clone())?,
            env: options.env.clone(),
            redactor: Arc::new(archive::redactor_for_secrets(
                context,
                context.secrets_file.as_deref(),
            )?),
            cluster: None,
            family: Some(family),
            profiler: context.profiler.clone(),
        })
    }

    /// Where its commands run.
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }

    /// Whether it is on the worker, and nothing that its commands started is still running.
    pub async fn has_nothing_running(&self) -> bool {
        match &self.family {
            Some(family) => !family.has_members().await,
            None => false,
        }
    }

    /// Runs a command and writes its output to `log`. A command that fails is not an error.
    pub async fn run(
        &self,
        command: Command,
        log: &Path,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        self.run_reading(command, log, &mut Vec::new(), cancel)
            .await
    }

    /// Like [`Shell::run`]. The `readers` get all of the output, with its secrets.
    pub async fn run_reading(
        &self,
        command: Command,
        log: &Path,
        readers: &mut Vec<Reader>,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        self.run_as(None, command, log, readers, cancel).await
    }

    /// Like [`Shell::run_reading`], for the command of the test `name`. It has the hooks, restarts
    /// and checks of the task's services around it.
    pub async fn run_test(
        &self,
        name: &str,
        command: Command,
        log: &Path,
        readers: &mut Vec<Reader>,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        self.run_as(Some(name), command, log, readers, cancel).await
    }

    /// Notes that the task's `setup` has run, so that no restart deletes what it stored.
    pub fn mark_prepared(&mut self) {
        self.cluster
            .iter_mut()
            .for_each(|tests| tests.prepared = true);
    }

    async fn run_as(
        &self,
        test: Option<&str>,
        mut command: Command,
        log: &Path,
        readers: &mut Vec<Reader>,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        command.env.splice(..0, self.env.iter().cloned());
        let mut transcript = Transcript::create(log, &self.redactor)?;
        transcript.readers = std::mem::take(readers);
        let verdict = match (test, &self.cluster) {
            (Some(name), Some(tests)) => tests.run(name, &command, &mut transcript, cancel).await,
            (Some(_), None) => self.run_observed(command, &mut transcript, cancel).await,
            (None, _) => self.run_timed(&command, &mut transcript, cancel).await,
        };
        let tail = transcript.last_lines();
        *readers = std::mem::take(&mut transcript.readers);
        transcript.finish("")?;
        let verdict = verdict?;
        Ok(Ran {
            ending: verdict.ending,
            duration: verdict.duration,
            tail,
            service_faults: verdict.service_faults,
            hook_failures: verdict.hook_failures,
            warnings: verdict.warnings,
            observed: verdict.observed,
        })
    }

    async fn run_timed(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Verdict> {
        let started = Instant::now();
        let ending = self.host.run(command, output, cancel).await?;
        Ok(Verdict::new(ending, started.elapsed()))
    }

    /// Runs a test's command on the worker.
    async fn run_observed(
        &self,
        mut command: Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Verdict> {
        let (machines, profiler) = (Machines::of_worker(&self.host), self.profiler.as_ref());
        let observer = Observer::begin(machines, profiler, &self.host, &mut command, cancel).await;
        let over = CancellationToken::new();
        let test = async {
            let _over = over.drop_guard_ref();
            self.run_timed(&command, output, cancel).await
        };
        let observe = Box::pin(observer.watch(&over, cancel));
        let (verdict, (observed, warnings)) = tokio::join!(test, observe);
        Ok(Verdict {
            observed,
            warnings: warnings.iter().map(|text| self.redact(text)).collect(),
            ..verdict?
        })
    }

    /// Writes a file where commands run, and returns its absolute path there.
    pub async fn send(&self, name: &str, contents: &[u8]) -> Result<String> {
        self.host.write(name, contents, 0o644).await?;
        Ok(Path::new(self.host.home())
            .join(name)
            .to_string_lossy()
            .into_owned())
    }

    /// Copies a file or a tree from where commands run. Returns whether it exists.
    pub async fn fetch(&self, name: &str, target: &Path) -> Result<bool> {
        self.host.download(name, target).await
    }

    /// Removes a file if it is there, so that a later command's cannot be mistaken for it.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let command = Command::new(format!("rm -f -- {}", quote(name)));
        self.host
            .check(&command, Blame::Infrastructure, &CancellationToken::new())
            .await
            .map(drop)
    }

    /// The files that a path or a glob names where commands run, each with a stamp that changes
    /// whenever the file is written. `**` crosses directories.
    pub async fn stamps(&self, pattern: &str) -> Result<BTreeMap<String, String>> {
        const LIST: &str = r#"shopt -s globstar nullglob
IFS=
if [[ -f $PATTERN ]]; then set -- "$PATTERN"; else set -- $PATTERN; fi
for file; do [[ ! -f $file ]] || printf '%s\0' "$file"; done |
    xargs -0r stat -L --printf '%n\0%i %s %z\0' --"#;
        let (command, mut output) = (Command::new(LIST).env("PATTERN", pattern), Vec::new());
        let ending = self
            .host
            .run(&command, &mut output, &CancellationToken::new())
            .await?;
        let output = String::from_utf8_lossy(&output);
        if ending != Ending::Exited(0) {
            let cause = format!("cannot list `{pattern}`: {}", output.trim());
            return Err(Error::infrastructure(self.redact(&cause)));
        }
        let fields: Vec<_> = output.split('\0').collect();
        let pairs = fields.chunks_exact(2);
        Ok(pairs
            .map(|pair| (pair[0].to_owned(), pair[1].to_owned()))
            .collect())
    }

    /// Names each server of the cluster that has stopped, no longer answers or logged a fault.
    pub async fn stopped_servers(&self) -> Result<Vec<String>> {
        let Some(PlainTests { run, .. }) = &self.cluster else {
            return Ok(Vec::new());
        };
        let faults = run.services.faults(run).await;
        let faults = faults.map_err(|error| run.redact_error(error))?;
        Ok(faults
            .iter()
            .map(|fault| self.redact(&fault.message))
            .collect())
    }

    /// Hides the secrets that this shell knows of in text that a command produced.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text)
    }

    /// Collects the servers' logs and the hosts' diagnostics into the work directory's reports,
    /// and ends every process.
    pub async fn finish(self) -> Result<()> {
        let Some(tests) = &self.cluster else {
            return self.host.end_processes().await;
        };
        let mut task = Lifecycle::resume(&tests.run);
        task.note(tests.end().await);
        task.advance(|step| (Step::Diagnose..=Step::Stop).contains(&step))
            .await;
        task.into_outcome().error.map_or(Ok(()), Err)
    }
}
