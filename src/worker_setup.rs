//! Creates the workers of this process: that of `perflane worker`, or several beside a dispatcher.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use perflane_dispatcher::intake::Checked;
use perflane_dsi::Context;
use perflane_fleet::queue::Queue;
use perflane_fleet::records::Abilities;
use perflane_fleet::{Fleet, records};
use perflane_formats::yaml::{self, RepeatedKeys};
use perflane_scheduler::{Labels, LaneName};
use perflane_worker::{Error, Signals, StageRunner, Worker};
use tokio::task::JoinSet;

use crate::failure::Failure;
use crate::settings::Settings;

/// The flags that configure a worker.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct WorkerOptions {
    /// Existing machines on which to run every task that does not ask for local hosts
    #[arg(long, value_name = "FILE")]
    pub(crate) hosts: Option<PathBuf>,
    /// The content of runtime_secret.yml for every task
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// A label for the `requires` of tasks, besides os and arch; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<Labels>,
    /// No other worker is going to come, so it takes the tasks that ask for EC2 and says why they
    /// fail.
    #[arg(skip)]
    is_alone: bool,
}

fn label(text: &str) -> Result<Labels, String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    if [Abilities::AWS, Abilities::EC2].contains(&key) {
        return Err(format!(
            "`{key}` follows from how perflane was built, and cannot be given"
        ));
    }
    let mut label = Labels::NONE;
    label.set(key, value).map_err(|bad| bad.to_string())?;
    Ok(label)
}

#[derive(Clone)]
pub(crate) struct WorkerSetup {
    pub(crate) settings: Settings,
    pub(crate) worker_options: WorkerOptions,
    pub(crate) fleet: Fleet,
    pub(crate) queue: Arc<dyn Queue>,
}

impl WorkerOptions {
    /// The arguments that pass these options to a worker process.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = OsString> {
        let files = [("--hosts", &self.hosts), ("--secrets", &self.secrets)].into_iter();
        let files = files.filter_map(|(flag, file)| Some([flag.into(), file.clone()?.into()]));
        let labels = self.label.iter().map(|l| format!("--label={l}").into());
        files.flatten().chain(labels)
    }

    /// For the workers of a command that waits for them alone.
    pub(crate) fn alone(&self) -> Self {
        Self {
            is_alone: true,
            ..self.clone()
        }
    }

    /// Those of its workers, besides `os` and `arch`.
    pub(crate) fn labels(&self) -> Labels {
        let has_aws = perflane_aws::available().is_ok();
        let own = Abilities::for_ec2(has_aws, self.hosts.is_some() || self.is_alone);
        self.label.iter().fold(own, Labels::with)
    }

    /// Refuses a build that workers with these options would leave waiting.
    pub(crate) fn check_labels(&self, build: &Checked) -> Result<(), Failure> {
        let own = Abilities::here(&self.alone().labels()).labels;
        match build.requirements().find(|(_, labels)| !own.covers(labels)) {
            Some((task, requires)) => Err(Failure::bad_input(format!(
                "task `{task}` requires {}, and this machine has {own}; give --label, or submit \
                 the build to a fleet",
                own.lacks(requires)
            ))),
            None => Ok(()),
        }
    }

    /// Finds a broken file now, rather than in the first job of each build.
    pub(crate) fn check(&self, workers: usize, settings: &Settings) -> Result<(), Failure> {
        if workers > 1 && self.hosts.is_some() {
            return Err(Failure::bad_input(
                "the machines of --hosts can serve only one worker",
            ));
        }
        let all = self.label.iter().fold(Labels::NONE, Labels::with);
        if let Some(lost) = self.label.iter().find(|label| !all.covers(label)) {
            let cause = format!("--label {lost} is followed by another value; a key has only one");
            return Err(Failure::bad_input(cause));
        }
        if let Some(file) = &self.secrets {
            yaml::read(file, RepeatedKeys::LastWins)?;
        }
        let mut context = Context::new("", settings.state(), settings.library()?);
        context.hosts_file.clone_from(&self.hosts);
        Ok(perflane_dsi::check_hosts_file(&context)?)
    }
}

impl WorkerSetup {
    pub(crate) async fn worker(
        &self,
        only: Option<Vec<LaneName>>,
        permanent: bool,
        signals: Signals,
    ) -> Result<Worker, Failure> {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let record = records::Worker::new(&host.to_string_lossy(), only, permanent);
        let (state, library) = (self.settings.make_state()?, self.settings.library()?);
        let mut context = Context::new(record.id.as_str(), state.join("cache"), library);
        context.hosts_file.clone_from(&self.worker_options.hosts);
        context
            .secrets_file
            .clone_from(&self.worker_options.secrets);
        context.cloud = crate::cloud::provider(self.settings.namespace(), Some(&self.fleet));
        let (artifacts, work) = (
            self.settings.artifacts(&self.fleet).await?,
            state.join("work"),
        );
        let runner = StageRunner::new(self.fleet.clone(), artifacts, context, &work).await;
        let runner = runner.map_err(|cause| Failure::file(&work, cause))?;
        Ok(Worker {
            fleet: self.fleet.clone(),
            queue: Arc::clone(&self.queue),
            record,
            runner: Box::new(runner.with_labels(self.worker_options.labels())),
            signals,
        })
    }

    /// Starts `count` permanent workers and returns once they have joined, so that the first
    /// build is split for all of them.
    pub(crate) async fn start(
        &self,
        count: usize,
        signals: &Signals,
    ) -> Result<JoinSet<()>, Failure> {
        let (mut tasks, mut absent) = (JoinSet::new(), Vec::new());
        for _ in 0..count {
            let worker = self.worker(None, true, signals.child()).await?;
            absent.push(worker.record.id.clone());
            tasks.spawn(self.clone().keep_running(worker, signals.clone()));
        }
        while !absent.is_empty() && tasks.try_join_next().is_none() {
            tokio::time::sleep(Duration::from_millis(2)).await;
            absent = self.fleet.lapsed(absent).await?;
        }
        Ok(tasks)
    }

    /// These workers share one machine, so one that takes itself out is replaced on that machine.
    async fn keep_running(self, mut worker: Worker, signals: Signals) {
        loop {
            let failure = match worker.run().await {
                Ok(_) => return,
                Err(Error::Unfit) => match self.worker(None, true, signals.child()).await {
                    Ok(successor) => {
                        worker = successor;
                        continue;
                    }
                    Err(failure) => failure,
                },
                Err(error) => error.into(),
            };
            return tracing::error!("a worker has stopped: {failure}");
        }
    }
}
