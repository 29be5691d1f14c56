//! Everything that a stage works with.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use perflane_formats::yaml::Node;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::base::error::{Blame, Error, ErrorKind, OrBlame, Result};
use crate::config::Config;
use crate::config::instances::CLIENTS;
use crate::config::options::TaskOptions;
use crate::config::redact::Redactor;
use crate::host::{Command, Host};
use crate::provider::context::Context;
use crate::runtime::cluster_hosts::{ClusterHosts, is_localhost};
use crate::runtime::service::Services;

/// How long hooks and the fetching of evidence may go on after a cancellation or a timeout.
pub(crate) const GRACE: Duration = Duration::from_secs(30);

/// One work directory on one cluster. Clones are cheap.
#[derive(Clone)]
pub(crate) struct TaskRun {
    pub(crate) context: Context,
    pub(crate) config: Config,
    pub(crate) options: Arc<TaskOptions>,
    pub(crate) hosts: Arc<ClusterHosts>,
    /// Those that this task has.
    pub(crate) services: Services,
    /// The machine that runs the stages, with the work directory as its home.
    pub(crate) localhost: Arc<dyn Host>,
    pub(crate) redactor: Arc<Redactor>,
    /// Cancelled along with the run, if that is for lack of time.
    pub(crate) expired: CancellationToken,
    /// For each command of a hook, where no timeout covers the whole task.
    pub(crate) hook_timeout: Option<Duration>,
}

impl TaskRun {
    pub(crate) fn dir(&self) -> &Path {
        self.config.dir()
    }

    pub(crate) fn cancel(&self) -> &CancellationToken {
        &self.context.cancel
    }

    /// The same run, with its configuration read again.
    pub(crate) fn reloaded(&self) -> Result<Self> {
        Ok(Self {
            config: self.context.config(self.dir())?,
            ..self.clone()
        })
    }

    /// Sets one key of `<module>.out`, and returns the run that sees it.
    pub(crate) fn save_out(&self, module: &str, key: &str, value: Node) -> Result<Self> {
        let mut out = self
            .config
            .find(&format!("{module}.out"))?
            .unwrap_or_else(Node::empty_map);
        out.insert(key, value);
        Ok(Self {
            config: self.config.write_out(module, &out)?,
            ..self.clone()
        })
    }

    /// The name of the reports directory within the work directory.
    pub(crate) fn reports_name(&self) -> String {
        let name = self.config.read_opt("test_control.reports_dir_basename");
        name.ok().flatten().unwrap_or_else(|| "reports".to_owned())
    }

    pub(crate) fn reports(&self) -> PathBuf {
        self.dir().join(self.reports_name())
    }

    /// A path on this machine, as a configuration file gives it.
    pub(crate) fn local_path(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.dir().join(path),
        }
    }

    /// Where tests run: the first workload client, or this machine if the cluster has none.
    pub(crate) fn client(&self) -> &Arc<dyn Host> {
        self.hosts
            .group(CLIENTS)
            .next()
            .map_or(&self.localhost, |machine| &machine.host)
    }

    /// The host at `address`; the one in `group`, if a machine serves in several.
    pub(crate) fn host_at(&self, address: &str, group: &str) -> Option<Arc<dyn Host>> {
        let mut candidates = self.hosts.group(group).chain(self.hosts.all());
        let found = candidates.find(|machine| {
            machine.address.public_ip == address || machine.address.private_ip == address
        });
        let fallback = is_localhost(address).then_some(&self.localhost);
        found.map(|machine| &machine.host).or(fallback).cloned()
    }

    /// The address by which the rest of the cluster knows `host`.
    pub(crate) fn address_of(&self, host: &dyn Host) -> &str {
        let machine = self
            .hosts
            .all()
            .iter()
            .find(|machine| machine.host.name() == host.name());
        machine.map_or("127.0.0.1", |machine| &machine.address.private_ip)
    }

    /// A command with the task's environment.
    pub(crate) fn command(&self, script: impl Into<String>) -> Command {
        Command {
            env: self.options.env.clone(),
            ..Command::new(script)
        }
    }

    /// A user's command, which is also told where it and the services run.
    pub(crate) fn command_on(&self, host: &dyn Host, script: impl Into<String>) -> Command {
        let mut command = self
            .command(script)
            .env("PERFLANE_HOST", host.name())
            .env("PERFLANE_HOST_IP", self.address_of(host));
        for service in self.services.iter() {
            command.env.extend(service.env(self, host));
        }
        command
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.redactor.text(text)
    }

    pub(crate) fn redact_error(&self, error: Error) -> Error {
        error.reworded(|message| self.redact(message))
    }

    /// Drops `work` if the run is cancelled.
    pub(crate) async fn cancellable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let finished = self.cancel().run_until_cancelled(work).await;
        finished.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Whether two hosts are one directory on one machine.
    pub(crate) fn same_home(&self, a: &dyn Host, b: &dyn Host) -> bool {
        self.address_of(a) == self.address_of(b) && a.home() == b.home()
    }

    /// Gives `host` the files that the build ships.
    pub(crate) async fn upload_files(&self, host: &dyn Host) -> Result<()> {
        for file in &self.options.files {
            let source = self.dir().join(file);
            if !source.exists() {
                return Err(Error::input(format!(
                    "the shipped file {} is missing",
                    source.display()
                )));
            }
            self.cancellable(host.upload(&source, &file.to_string_lossy()))
                .await?;
        }
        Ok(())
    }

    /// The same run, cancelled by `cancel` instead.
    pub(crate) fn with_cancel(&self, cancel: CancellationToken) -> Self {
        Self {
            context: self.context.with_cancel(cancel),
            ..self.clone()
        }
    }

    pub(crate) async fn end_processes(&self) -> Result<()> {
        self.localhost.end_processes().await?;
        self.hosts.end_processes().await
    }

    /// The same run, cancelled after `limit` as well.
    pub(crate) fn with_timeout(&self, limit: Option<Duration>) -> (Self, AbortOnDropHandle<()>) {
        let (cancel, expired) = (self.cancel().child_token(), CancellationToken::new());
        let run = Self {
            context: self.context.with_cancel(cancel.clone()),
            expired: expired.clone(),
            ..self.clone()
        };
        let timer = tokio::spawn(async move {
            if let Some(limit) = limit
                && cancel
                    .run_until_cancelled(tokio::time::sleep(limit))
                    .await
                    .is_some()
            {
                expired.cancel();
                cancel.cancel();
            }
        });
        (run, AbortOnDropHandle::new(timer))
    }

    /// Turns a cancellation that the timeout caused into a failure of the task.
    pub(crate) fn as_timeout(&self, error: Error) -> Error {
        match self.options.timeout {
            Some(limit) if error.blame() == Blame::Cancelled && self.expired.is_cancelled() => {
                Error::test(format!(
                    "the task timed out after {}",
                    perflane_formats::duration::format(limit)
                ))
                .with_kind(ErrorKind::TaskTimeout)
            }
            _ => error,
        }
    }

    /// The same run for clearing up: it is cancelled only `limit` after this one is.
    pub(crate) fn with_grace(&self, limit: Duration) -> (Self, AbortOnDropHandle<()>) {
        let (earlier, later) = (self.cancel().clone(), CancellationToken::new());
        let run = self.with_cancel(later.clone());
        let timer = tokio::spawn(async move {
            earlier.cancelled().await;
            tokio::time::sleep(limit).await;
            later.cancel();
        });
        (run, AbortOnDropHandle::new(timer))
    }
}

pub(crate) fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(crate::config::write_file(path, contents.as_ref())?)
}

/// Keeps long file work off the threads that renew a worker's lock.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .or_infrastructure("a background step failed")?
}
