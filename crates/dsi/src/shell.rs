//! Running a plain task's commands: on the workload client of a cluster, or on the worker itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_formats::results::Reader;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::context::{Context, absolute, sweep};
use crate::error::{Blame, Error, Result};
use crate::host::{Command, Ending, Host, quote};
use crate::options::TaskOptions;
use crate::outcome::TaskOutcome;
use crate::process::{Family, FamilyId};
use crate::provider::local::this_machine;
use crate::redact::Redactor;
use crate::run::Run;
use crate::task::{deploy, diagnose, stop_database};
use crate::test_control::{GRACE, run_closing_hooks};
use crate::transcript::Transcript;
use crate::{archive, hooks, mongodb, network_delays, workload_setup};

/// A place to run many commands. End it with [`Shell::finish`].
pub struct Shell {
    host: Arc<dyn Host>,
    env: Vec<(String, String)>,
    redactor: Arc<Redactor>,
    cluster: Option<Run>,
}

/// How one command went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    pub ending: Ending,
    pub duration: Duration,
    /// The last lines of its output, without secrets.
    pub tail: String,
}

impl Cluster {
    /// Starts the database of `work_dir` and gives the workload client the shipped files.
    /// Commands find the database in `$PERFLANE_MONGODB_URL`.
    pub async fn deploy(
        &mut self,
        context: &Context,
        work_dir: &Path,
        options: &TaskOptions,
    ) -> Result<Shell> {
        let run = self.begin(context, work_dir, options).await?;
        let ready = async {
            let run = deploy(&run).await?;
            workload_setup::ship_perflane(&run, &**run.client()).await?;
            network_delays::begin_task(&run).await?;
            hooks::run(&run, "mongodb_setup.pre_task", "pre_task").await?;
            Ok(run)
        };
        let run = match ready.await {
            Ok(run) => run,
            Err(error) => {
                diagnose(&run).await;
                let _ = self.end_processes().await;
                return Err(run.redact_error(error));
            }
        };
        let mut env = run.command_on(&**run.client(), "").env;
        env.extend(run.database_variable());
        Ok(Shell {
            host: run.client().clone(),
            env,
            redactor: run.redactor.clone(),
            cluster: Some(run),
        })
    }
}

impl Shell {
    /// Commands run in `dir` on this machine. What they leave running ends with the shell.
    pub fn on_worker(context: &Context, dir: &Path, options: &TaskOptions) -> Result<Self> {
        let family = Family::guarded(FamilyId::random(), &context.family_records(), &[])?;
        let cache = context.cache();
        tokio::spawn(async move { sweep(&cache).await });
        Ok(Self {
            host: this_machine(context, "worker", &absolute(dir), Arc::new(family))?,
            env: options.env.clone(),
            redactor: Arc::new(archive::redactor_for_secrets(
                context,
                context.secrets_file.as_deref(),
            )?),
            cluster: None,
        })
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
        mut command: Command,
        log: &Path,
        readers: &mut Vec<Reader>,
        cancel: &CancellationToken,
    ) -> Result<Ran> {
        command.env.splice(..0, self.env.iter().cloned());
        let mut transcript = Transcript::create(log, &self.redactor)?;
        transcript.readers = std::mem::take(readers);
        let started = Instant::now();
        let ending = self.host.run(&command, &mut transcript, cancel).await;
        let (duration, tail) = (started.elapsed(), transcript.last_lines());
        *readers = std::mem::take(&mut transcript.readers);
        transcript.finish("")?;
        Ok(Ran {
            ending: ending?,
            duration,
            tail,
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

    /// Names each server of the cluster that has stopped or no longer answers.
    pub async fn stopped_servers(&self) -> Result<Vec<String>> {
        let Some(run) = &self.cluster else {
            return Ok(Vec::new());
        };
        let stopped = mongodb::stopped_servers(run).await;
        let stopped = stopped.map_err(|error| run.redact_error(error))?;
        Ok(stopped.iter().map(|fault| self.redact(fault)).collect())
    }

    /// Hides the secrets that this shell knows of in text that a command produced.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text)
    }

    /// Collects the servers' logs and the hosts' diagnostics into the work directory's reports,
    /// and ends every process.
    pub async fn finish(self) -> Result<()> {
        let Some(run) = &self.cluster else {
            return self.host.end_processes().await;
        };
        let mut outcome = TaskOutcome::default();
        outcome.note(
            run_closing_hooks(run, &["mongodb_setup.post_task".to_owned()], "post_task").await,
        );
        let (patient, _timer) = run.with_grace(GRACE);
        outcome.note(mongodb::fetch_evidence(&patient, &run.reports().join("servers")).await);
        outcome.note(network_delays::clear(&patient).await);
        diagnose(run).await;
        outcome.note(stop_database(run).await);
        outcome.note(run.end_processes().await);
        outcome
            .error
            .map_or(Ok(()), |error| Err(run.redact_error(error)))
    }
}
