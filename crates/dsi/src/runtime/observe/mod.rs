//! Watches the hosts while a test's command runs: telemetry always, and a profile if one is wanted.
//!
//! Nothing here fails a test. What could not be observed becomes a warning.

mod counters;
mod processes;
mod profile;
mod source;
mod telemetry;

use std::sync::Arc;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use self::profile::Profiling;
use self::telemetry::Recording;
use super::task_run::TaskRun;
use crate::base::outcome::Observed;
use crate::host::{Command, Host};
use crate::provider::context::Profiler;

/// The name of the machine that perflane runs on, which all local hosts share.
const THIS_MACHINE: &str = "worker";

/// Where a test runs.
pub(crate) struct Machines {
    /// One host for each machine.
    hosts: Vec<Arc<dyn Host>>,
    /// The task's processes carry marks of these families.
    families: Vec<u64>,
    may_have_servers: bool,
}

impl Machines {
    pub(crate) fn of_worker(host: &Arc<dyn Host>) -> Self {
        Self {
            hosts: vec![host.clone()],
            families: Vec::from_iter(host.family()),
            may_have_servers: false,
        }
    }

    pub(crate) fn of_cluster(run: &TaskRun, client: &Arc<dyn Host>) -> Self {
        let all = || run.hosts.distinct().into_iter().chain([client]);
        let mut hosts: Vec<Arc<dyn Host>> = Vec::new();
        for host in all() {
            let is_same = |other: &Arc<dyn Host>| match (host.is_local(), other.is_local()) {
                (false, false) => run.address_of(&**host) == run.address_of(&**other),
                (one, other) => one == other,
            };
            if !hosts.iter().any(is_same) {
                hosts.push(host.clone());
            }
        }
        let families = all().chain([&run.localhost]).filter_map(|h| h.family());
        Self {
            hosts,
            families: families.collect(),
            may_have_servers: true,
        }
    }
}

fn name_of(host: &dyn Host) -> &str {
    match host.is_local() {
        true => THIS_MACHINE,
        false => host.name(),
    }
}

pub(crate) struct Observer {
    recordings: Vec<Recording>,
    profiling: Option<Profiling>,
}

impl Observer {
    /// Comes just before `client` runs `command`, which it may change so as to start the profiler.
    pub(crate) async fn begin(
        machines: Machines,
        profiler: Option<&Profiler>,
        client: &Arc<dyn Host>,
        command: &mut Command,
        cancel: &CancellationToken,
    ) -> Self {
        let profiling = match profiler {
            Some(profiler) => {
                Some(Profiling::begin(&machines, profiler, client, command, cancel).await)
            }
            None => None,
        };
        let begin = |host| Recording::begin(host, &machines.families, cancel);
        Self {
            recordings: join_all(machines.hosts.iter().map(begin)).await,
            profiling,
        }
    }

    /// Samples until the command is `over`. Gives what it saw, and warnings.
    pub(crate) async fn watch(
        self,
        over: &CancellationToken,
        cancel: &CancellationToken,
    ) -> (Observed, Vec<String>) {
        let (mut observed, mut warnings) = (Observed::default(), Vec::new());
        let recordings = self.recordings.into_iter();
        for host in join_all(recordings.map(|one| one.follow(over, cancel))).await {
            match host {
                Ok(host) => observed.telemetry.hosts.extend(host),
                Err(error) => warnings.push(error.to_string()),
            }
        }
        over.cancelled().await;
        if let Some(profiling) = self.profiling {
            observed.profile = profiling.end(&mut warnings, cancel).await;
        }
        if cancel.is_cancelled() {
            warnings.clear();
        }
        (observed, warnings)
    }
}
