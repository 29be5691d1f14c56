//! What the stages ask of a server, whichever it is.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all, select_all, try_join_all};
use perflane_formats::telemetry::Counter;
use perflane_formats::yaml::Node;

use super::task_run::TaskRun;
use crate::base::error::Result;
use crate::config::{Config, ConfigError};
use crate::host::{Command, Host};
use crate::reports::{Deployment, Window};

/// The servers that one module of the configuration describes. One value serves all the tasks of
/// a cluster, one after another.
///
/// Apart from [`Service::start`], no method touches a server that `start` did not start.
#[async_trait]
pub(crate) trait Service: Send + Sync {
    /// The module that holds its settings and hooks.
    fn module(&self) -> &'static str;

    /// Whether the task has this service.
    fn is_wanted(&self, config: &Config) -> bool;

    /// The variables by which a command on `host` finds it.
    fn env(&self, run: &TaskRun, host: &dyn Host) -> Vec<(String, String)>;

    /// The hosts of the server that has this id, for the hook target `on_<id>`.
    fn hosts_of(&self, run: &TaskRun, id: &str) -> Vec<Arc<dyn Host>>;

    /// Installs and starts the servers. A failure leaves its evidence and no running server.
    async fn start(&self, run: &TaskRun) -> Result<()>;

    /// `earlier` restarts the services that start before this one, and must be awaited. A service
    /// that may use them does so while it is stopped.
    async fn restart(
        &self,
        run: &TaskRun,
        restart: &Restart<'_>,
        earlier: BoxFuture<'_, Result<()>>,
    ) -> Result<()>;

    /// What is wrong with the servers after a test.
    async fn faults(&self, run: &TaskRun) -> Result<Vec<Fault>>;

    /// Copies the servers' logs and core files into folders of `target`.
    async fn collect(&self, run: &TaskRun, target: &Path) -> Result<()>;

    async fn stop(&self, run: &TaskRun) -> Result<()>;

    /// Completes when a server goes down during a test.
    async fn watch(&self, _: &TaskRun) -> Vec<Fault> {
        std::future::pending().await
    }

    /// Whether all services are restarted between tests without a hook that says so.
    /// `prepared` tells that a plain task's `setup` has run, which may have stored data in them.
    fn restarts_between_tests(&self, _: &TaskRun, _prepared: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whether the module's hooks around each test also run around the tests of a plain task.
    fn has_hooks_in_plain_tests(&self) -> bool {
        true
    }

    /// Checks the servers' data after a test, and writes what it finds into `reports`.
    async fn validate(&self, _: &TaskRun, _reports: &Path) -> Result<()> {
        Ok(())
    }

    /// The entries that it adds to hooks.
    fn hook_extensions(&self) -> Option<&dyn HookExtensions> {
        None
    }

    /// Removes what this process made for it outside the cluster's hosts.
    async fn release(&self) -> Result<()> {
        Ok(())
    }

    /// Removes what an earlier command made for it outside the hosts, and recorded in `config`.
    async fn release_recorded(&self, _: &Config) -> Result<()> {
        Ok(())
    }

    /// Adds what the results of a test depend on.
    fn describe(&self, _: &Config, _: &mut Deployment) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The version of each server that [`Service::start`] recorded, by the server's name.
    fn versions(&self, config: &Config) -> BTreeMap<String, String>;

    /// What each server counted during `window`, from the files that [`Service::collect`] put into
    /// `reports`. It blocks.
    fn counters(&self, _reports: &Path, _: Window) -> BTreeMap<String, BTreeMap<String, Counter>> {
        BTreeMap::new()
    }
}

/// Hook entries that only one service understands.
#[async_trait]
pub(crate) trait HookExtensions: Send + Sync {
    /// The keys of entries that have no host as their target.
    fn actions(&self) -> &'static [&'static str];

    /// Runs one of [`Self::actions`]. What it fetches goes under `reports/<prefix>`.
    async fn act(&self, run: &TaskRun, action: &str, request: &Node, prefix: &str) -> Result<()>;

    /// The names of commands that it runs on a host.
    fn commands(&self) -> &'static [&'static str];

    /// The shell command for one of [`Self::commands`].
    async fn command(&self, run: &TaskRun, host: &dyn Host, request: &Node) -> Result<Command>;

    /// Whether it makes this `source` of `upload_repo_files` itself if the library lacks it.
    fn supplies(&self, source: &str) -> bool;
}

/// What a restart is to do.
pub(crate) struct Restart<'a> {
    /// Whether data and logs go back to how they were at the first start.
    pub(crate) reset: bool,
    /// The ids of the servers, or none for all of them.
    pub(crate) only: &'a [String],
    /// The folder of the reports for logs that the reset would lose.
    pub(crate) prefix: &'a str,
}

/// Something wrong with a server, which fails the test.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) message: String,
    /// The server has stopped or does not answer, which `allow_stopped_servers` permits.
    pub(crate) is_down: bool,
}

impl Fault {
    pub(crate) fn down(message: String) -> Self {
        Self {
            message,
            is_down: true,
        }
    }

    pub(crate) fn logged(message: String) -> Self {
        Self {
            message,
            is_down: false,
        }
    }
}

/// Services in the order in which they start. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Services(Arc<[Arc<dyn Service>]>);

impl Services {
    pub(crate) fn new(services: impl IntoIterator<Item = Arc<dyn Service>>) -> Self {
        Self(services.into_iter().collect())
    }

    /// Those that the task has.
    pub(crate) fn wanted(&self, config: &Config) -> Self {
        let wanted = self.0.iter().filter(|service| service.is_wanted(config));
        Self::new(wanted.cloned())
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<dyn Service>> {
        self.0.iter()
    }

    pub(crate) fn modules(&self) -> impl DoubleEndedIterator<Item = &'static str> {
        self.iter().map(|service| service.module())
    }

    pub(crate) fn hook_extensions(&self) -> impl Iterator<Item = &dyn HookExtensions> {
        self.iter().filter_map(|service| service.hook_extensions())
    }

    pub(crate) async fn restart(&self, run: &TaskRun, restart: &Restart<'_>) -> Result<()> {
        let mut all: BoxFuture<'_, Result<()>> = Box::pin(async { Ok(()) });
        for service in self.iter() {
            all = service.restart(run, restart, all);
        }
        all.await
    }

    pub(crate) async fn faults(&self, run: &TaskRun) -> Result<Vec<Fault>> {
        let faults = try_join_all(self.iter().map(|service| service.faults(run))).await?;
        Ok(faults.concat())
    }

    pub(crate) async fn watch(&self, run: &TaskRun) -> Vec<Fault> {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.iter().map(|service| service.watch(run)))
            .await
            .0
    }

    /// A failure of one service does not keep the others from being collected.
    pub(crate) async fn collect(&self, run: &TaskRun, target: &Path) -> Result<()> {
        let collected = join_all(self.iter().map(|service| service.collect(run, target)));
        collected.await.into_iter().collect()
    }

    pub(crate) async fn release(&self) -> Result<()> {
        let released = join_all(self.iter().map(|service| service.release()));
        released.await.into_iter().collect()
    }

    pub(crate) async fn release_recorded(&self, config: &Config) -> Result<()> {
        let released = join_all(self.iter().map(|service| service.release_recorded(config)));
        released.await.into_iter().collect()
    }

    pub(crate) fn describe(&self, config: &Config) -> Result<Deployment, ConfigError> {
        let mut deployment = Deployment::default();
        for service in self.iter() {
            service.describe(config, &mut deployment)?;
        }
        Ok(deployment)
    }
}
