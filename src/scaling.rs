//! The scaling providers that a dispatcher can use, and `process`: workers on this machine.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use perflane_dispatcher::Launchers;
use perflane_fleet::Token;
use perflane_fleet::instances::{LaunchError, Launcher, Survey};
use perflane_fleet::lanes::{Scaling, ScalingKind};
use perflane_scheduler::Labels;
use perflane_worker::Signals;
use tokio::process::{Child, Command};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::worker_setup::WorkerSetup;

const SURVEY_EVERY: Duration = Duration::from_secs(10);
/// A worker that has retired exits by itself.
const EXIT_WITHIN: Duration = Duration::from_secs(10);

/// Workers that this dispatcher starts: processes, or tasks if the state is embedded.
#[derive(Clone)]
pub(crate) struct LocalWorkers {
    worker_setup: WorkerSetup,
    signals: Signals,
    roll: Arc<Roll>,
    tasks: TaskTracker,
}

#[derive(Default)]
struct Roll {
    /// How to stop each worker. None for one that has ended since the last survey.
    workers: Mutex<BTreeMap<String, Option<CancellationToken>>>,
    ended: Notify,
}

impl Roll {
    fn workers(&self) -> MutexGuard<'_, BTreeMap<String, Option<CancellationToken>>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LocalWorkers {
    pub(crate) fn new(worker_setup: WorkerSetup, signals: Signals) -> Self {
        Self {
            worker_setup,
            signals,
            roll: Arc::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn launchers(&self) -> Launchers {
        let local: Arc<dyn Launcher> = Arc::new(self.clone());
        Arc::new(
            move |scaling: &Scaling| match (scaling.provider, &scaling.group) {
                (ScalingKind::Asg, Some(group)) => Ok(perflane_aws::worker_group(group)?),
                _ => Ok(Arc::clone(&local)),
            },
        )
    }

    /// Returns when every worker has left. The signals must have told them to.
    pub(crate) async fn ended(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn enrol(&self, name: String, stop: CancellationToken, life: impl Future + Send + 'static) {
        self.roll.workers().insert(name.clone(), Some(stop));
        let roll = Arc::clone(&self.roll);
        self.tasks.spawn(async move {
            life.await;
            roll.workers().insert(name, None);
            roll.ended.notify_one();
        });
    }

    fn start_process(&self, name: String) -> Result<(), LaunchError> {
        // The second leads to the running program even after an upgrade has replaced its file.
        let program = std::env::current_exe().ok().filter(|path| path.exists());
        let mut command = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
        command.args(["worker", "--machine", &name]);
        command.args(self.worker_setup.worker_options.arguments());
        command.envs(self.worker_setup.settings.environment());
        // In its own process group it gets Ctrl-C only once, forwarded by this process.
        let child = command.stdin(Stdio::null()).process_group(0).spawn()?;
        let stop = CancellationToken::new();
        let life = watch(child, self.signals.clone(), stop.clone());
        self.enrol(name, stop, life);
        Ok(())
    }

    async fn start_task(&self, name: String) -> Result<(), LaunchError> {
        let worker = self
            .worker_setup
            .worker(None, false, self.signals.child())
            .await;
        let mut worker = worker.map_err(|failure| failure.to_string())?;
        worker.record.machine = Some(name.clone());
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        self.enrol(name, stop, async move {
            if let Some(Err(error)) = stopped.run_until_cancelled(worker.run()).await {
                tracing::error!("a worker has stopped: {error}");
            }
        });
        Ok(())
    }
}

/// Passes the dispatcher's signals on to a worker process until it ends.
async fn watch(mut child: Child, signals: Signals, stop: CancellationToken) {
    let pid = child.id().map(|id| Pid::from_raw(id.cast_signed()));
    let send = |signal| pid.map(|pid| kill(pid, signal));
    let relay = async {
        signals.stopping().await;
        send(Signal::SIGTERM);
        signals.aborted().await;
        send(Signal::SIGINT);
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = child.wait() => return,
        () = relay => {}
        () = stop.cancelled() => {}
    }
    if timeout(EXIT_WITHIN, child.wait()).await.is_err() {
        let _ = child.kill().await;
    }
}

#[async_trait]
impl Launcher for LocalWorkers {
    async fn survey(&self) -> Result<Survey, LaunchError> {
        let mut survey = Survey {
            room: self.tasks.is_closed().then_some(0),
            ..Survey::default()
        };
        self.roll.workers().retain(|name, stop| {
            match stop {
                Some(_) => survey.running.push(name.clone()),
                None => survey.ended.push(name.clone()),
            }
            stop.is_some()
        });
        Ok(survey)
    }

    async fn start(&self, count: u32) -> Result<(), LaunchError> {
        if self.tasks.is_closed() {
            return Err("the dispatcher is stopping".into());
        }
        for _ in 0..count {
            let name = format!("local-{}", &Token::random().as_str()[..12]);
            match self.worker_setup.fleet.store().is_shared() {
                true => self.start_process(name)?,
                false => self.start_task(name).await?,
            }
        }
        Ok(())
    }

    async fn stop(&self, machine: &str) -> Result<(), LaunchError> {
        if let Some(Some(stop)) = self.roll.workers().get(machine) {
            stop.cancel();
        }
        Ok(())
    }

    fn labels(&self) -> Option<Labels> {
        Some(self.worker_setup.worker_options.labels())
    }

    async fn stale(&self) {
        let _ = timeout(SURVEY_EVERY, self.roll.ended.notified()).await;
    }
}
