//! The services of `service_setup`, which are known only by their commands.

mod directory;
mod instance;
mod logs;
mod placement;
mod shipping;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all, try_join_all};
use perflane_formats::yaml::Node;
use tokio::sync::Mutex;

use self::directory::ServiceDir;
use self::instance::Instance;
use self::logs::Progress;
use crate::base::error::{Blame, Result};
use crate::base::stage::SERVICE_SETUP as MODULE;
use crate::config::Config;
use crate::config::service_setup::{self, KEYS, ServiceSpec, Settings, variable_prefix};
use crate::host::Host;
use crate::runtime::service::{Fault, Restart, Service};
use crate::runtime::task_run::{GRACE, TaskRun};
use crate::runtime::{hooks, network_delays};

#[derive(Default)]
pub(super) struct Declared {
    /// A restart holds it, so that no check finds a service down on purpose.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    logs: Progress,
    /// Found before a restart, and not yet reported.
    pending: Vec<Fault>,
    /// The instances that the last check found down, which would not react to `stop`.
    down: HashSet<String>,
    /// Whether the logs were collected after the last test.
    collected: bool,
    /// Whether a test runs that needs the services to stay up.
    watched: bool,
    restarts: u32,
}

/// The instances, if `service_setup` started them.
fn deployed(run: &TaskRun) -> Result<Vec<Instance>> {
    match run.config.len("service_setup.out.services")? {
        0 => Ok(Vec::new()),
        _ => Instance::read_all(run),
    }
}

/// The instances of each service. Those of one service start and stop together.
fn by_service(instances: &[Instance]) -> impl DoubleEndedIterator<Item = &[Instance]> {
    instances.chunk_by(|a, b| a.spec.id == b.spec.id)
}

#[async_trait]
impl Service for Declared {
    fn module(&self) -> &'static str {
        MODULE
    }

    fn is_wanted(&self, config: &Config) -> bool {
        config.has_service_setup()
    }

    fn env(&self, run: &TaskRun, host: &dyn Host) -> Vec<(String, String)> {
        let binary = shipping::remote_binary(run, host);
        let mut env = Vec::from_iter(binary.map(|path| (shipping::BINARY.to_owned(), path)));
        // `start` reports a mistake in the hosts.
        for (id, hosts) in placement::all(run).unwrap_or_default() {
            let addresses: Vec<_> = hosts.iter().map(|host| run.address_of(&**host)).collect();
            let prefix = variable_prefix(&id);
            env.push((format!("{prefix}_HOST"), addresses[0].to_owned()));
            env.push((format!("{prefix}_HOSTS"), addresses.join(" ")));
        }
        env
    }

    fn hosts_of(&self, run: &TaskRun, id: &str) -> Vec<Arc<dyn Host>> {
        let mut placed = placement::all(run).unwrap_or_default().into_iter();
        let hosts = placed.find(|(name, _)| name == id).map(|(_, hosts)| hosts);
        let dir = |host| Arc::new(ServiceDir::new(host, id, None)) as Arc<dyn Host>;
        hosts.into_iter().flatten().map(dir).collect()
    }

    fn versions(&self, config: &Config) -> BTreeMap<String, String> {
        let started = config.find("service_setup.out.services").ok().flatten();
        let version = |one: &Node| Some((one.get("id")?.text()?, one.get("version")?.text()?));
        started
            .iter()
            .flat_map(Node::items)
            .filter_map(version)
            .collect()
    }

    async fn start(&self, run: &TaskRun) -> Result<()> {
        let run = &run.save_out(MODULE, "services", Node::null())?;
        service_setup::check(&run.config)?;
        let instances = &Instance::read_all(run)?;
        hooks::check_module(run, MODULE, &KEYS)?;
        network_delays::clear(run).await?;
        *self.state.lock().await = State::default();
        // The stage may be run again by hand.
        try_join_all(instances.iter().map(|instance| instance.kill(run))).await?;
        shipping::ship(run).await?;

        let started = deploy(run, instances).await;
        if started.is_err() {
            self.clean_up_failed_start(run, instances).await;
        }
        started
    }

    async fn restart(
        &self,
        run: &TaskRun,
        restart: &Restart<'_>,
        earlier: BoxFuture<'_, Result<()>>,
    ) -> Result<()> {
        let mut instances = deployed(run)?;
        instances.retain(|one| restart.only.is_empty() || restart.only.contains(&one.spec.id));
        if instances.is_empty() {
            return earlier.await;
        }
        hooks::run_cluster_hook(run, MODULE, "pre_cluster_restart").await?;
        let mut state = self.state.lock().await;
        state.stop_for_restart(run, &instances, restart).await?;
        earlier.await?;
        start_again(run, &instances, restart.reset).await?;
        drop(state);
        hooks::run_cluster_hook(run, MODULE, "post_cluster_restart").await
    }

    async fn faults(&self, run: &TaskRun) -> Result<Vec<Fault>> {
        let (instances, mut state) = (deployed(run)?, self.state.lock().await);
        (state.collected, state.watched) = (false, false);
        let mut faults = state.outages(run, &instances).await?;
        faults.extend(state.logged(run, &instances).await?);
        Ok(faults)
    }

    async fn watch(&self, run: &TaskRun) -> Vec<Fault> {
        let mut state = self.state.lock().await;
        (state.collected, state.watched) = (false, true);
        drop(state);
        let every = Settings::read(&run.config).map(|settings| settings.check_every);
        let (Ok(Some(every)), Ok(instances)) = (every, deployed(run)) else {
            return std::future::pending().await;
        };
        loop {
            tokio::time::sleep(every).await;
            let mut state = self.state.lock().await;
            match state.outages(run, &instances).await {
                Ok(faults) if faults.is_empty() => {}
                Ok(mut faults) => {
                    state.watched = false;
                    faults.extend(state.logged(run, &instances).await.unwrap_or_default());
                    return faults;
                }
                // The check after the test reports a host that stays out of reach.
                Err(error) => tracing::debug!("{}", run.redact_error(error)),
            }
        }
    }

    fn restarts_between_tests(&self, run: &TaskRun, prepared: bool) -> Result<bool> {
        if let Some(wanted) = Settings::read(&run.config)?.restart_between_tests {
            return Ok(wanted);
        }
        if prepared {
            let specs = ServiceSpec::read_all(&run.config)?;
            // The servers of another module have no `reset`, and would lose their data.
            let is_alone = run.services.modules().all(|module| module == MODULE);
            return Ok(is_alone && specs.iter().all(|spec| spec.reset.is_some()));
        }
        Ok(!run.config.has("test_control.between_tests")?)
    }

    async fn collect(&self, run: &TaskRun, target: &Path) -> Result<()> {
        let (instances, mut state) = (deployed(run)?, self.state.lock().await);
        state.collected = true;
        state.collect(run, &instances, target).await
    }

    async fn stop(&self, run: &TaskRun) -> Result<()> {
        let instances = deployed(run)?;
        if instances.is_empty() {
            return Ok(());
        }
        let before = hooks::run_cluster_hook(run, MODULE, "pre_cluster_stop").await;
        let stopped = self.state.lock().await.stop(run, &instances).await;
        stopped?;
        before.and(hooks::run_cluster_hook(run, MODULE, "post_cluster_stop").await)
    }
}

/// Installs and starts the services, and records them in `service_setup.out.yml`.
async fn deploy(run: &TaskRun, instances: &[Instance]) -> Result<()> {
    // Two package managers on one host would fail on each other's lock.
    for service in by_service(instances) {
        try_join_all(service.iter().map(|instance| instance.install(run))).await?;
    }
    hooks::run(run, "service_setup.pre_cluster_start", "pre_cluster_start").await?;
    let mut records = Vec::new();
    for service in by_service(instances) {
        let starts = service.iter().map(|instance| async move {
            instance
                .call(run, "note_installed", Blame::Infrastructure)
                .await?;
            instance.init(run).await?;
            instance.refuse_other_server(run).await?;
            start(run, instance).await?;
            let mut record = Node::map([
                ("id", instance.spec.id.as_str()),
                ("host", instance.dir.name()),
                ("address", run.address_of(&instance.dir)),
            ]);
            if let Some(version) = instance.version(run).await? {
                record.insert("version", run.redact(&version));
            }
            Result::<Node>::Ok(record)
        });
        records.extend(try_join_all(starts).await?);
    }
    let run = &run.save_out(MODULE, "services", Node::list(records))?;
    hooks::run(
        run,
        "service_setup.post_cluster_start",
        "post_cluster_start",
    )
    .await
}

async fn start_again(run: &TaskRun, instances: &[Instance], reset: bool) -> Result<()> {
    for service in by_service(instances) {
        if reset {
            try_join_all(service.iter().map(|instance| instance.reset(run))).await?;
        }
        try_join_all(service.iter().map(|instance| start(run, instance))).await?;
    }
    Ok(())
}

/// What its logs hold already counts against no test.
async fn start(run: &TaskRun, instance: &Instance) -> Result<()> {
    logs::skip_to_end(run, instance).await?;
    instance.start(run).await
}

impl Declared {
    /// Keeps the logs, and leaves no service running.
    async fn clean_up_failed_start(&self, run: &TaskRun, instances: &[Instance]) {
        let prefix = "upon_error/service_setup";
        if !run.cancel().is_cancelled() {
            hooks::run_regardless(run, "service_setup.upon_error", prefix).await;
        }
        let (run, _timer) = &run.with_grace(GRACE);
        let (target, mut state) = (run.reports().join(prefix), self.state.lock().await);
        if let Err(error) = state.collect(run, instances, &target).await {
            tracing::warn!("{}", run.redact_error(error));
        }
        join_all(instances.iter().map(|instance| instance.kill(run))).await;
    }
}

impl State {
    async fn outages(&mut self, run: &TaskRun, instances: &[Instance]) -> Result<Vec<Fault>> {
        let outages = try_join_all(instances.iter().map(|instance| instance.outage(run))).await?;
        let down = instances.iter().zip(&outages);
        let down = down.filter(|(_, outage)| outage.is_some());
        self.down = down.map(|(instance, _)| instance.name.clone()).collect();
        Ok(outages.into_iter().flatten().map(Fault::down).collect())
    }

    /// The faults that logs and core files show, each once.
    async fn logged(&mut self, run: &TaskRun, instances: &[Instance]) -> Result<Vec<Fault>> {
        for instance in instances {
            let faults = self.logs.new_faults(run, instance).await?;
            self.pending.extend(faults);
        }
        Ok(std::mem::take(&mut self.pending))
    }

    /// A lost host does not keep the others from being collected.
    async fn collect(&mut self, run: &TaskRun, of: &[Instance], target: &Path) -> Result<()> {
        let mut outcome = Ok(());
        for instance in of {
            outcome = outcome.and(self.logs.collect(run, instance, target).await);
        }
        outcome
    }

    async fn stop(&mut self, run: &TaskRun, instances: &[Instance]) -> Result<()> {
        let down = &self.down;
        for service in by_service(instances).rev() {
            try_join_all(service.iter().map(|instance| async move {
                match down.contains(&instance.name) {
                    true => instance.kill(run).await,
                    false => instance.stop(run).await,
                }
            }))
            .await?;
        }
        self.down.clear();
        Ok(())
    }

    /// First keeps the faults and the logs that the restart would hide.
    async fn stop_for_restart(
        &mut self,
        run: &TaskRun,
        instances: &[Instance],
        restart: &Restart<'_>,
    ) -> Result<()> {
        if self.watched {
            let outages = self.outages(run, instances).await?;
            self.pending.extend(outages);
        }
        self.pending = self.logged(run, instances).await?;
        self.restarts += 1;
        if restart.reset && !self.collected {
            let folder = format!("before-restart-{}", self.restarts);
            let target = run.reports().join(restart.prefix).join(folder);
            self.collect(run, instances, &target).await?;
        }
        self.stop(run, instances).await
    }
}
