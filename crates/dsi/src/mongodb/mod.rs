//! The `mongodb_setup` stage, and all else that needs to know the database's topology.

mod actions;
mod admin;
mod binaries;
mod install;
mod process;
mod server;
mod start;
mod tls;
mod topology;
mod validate;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use mongodb::bson::doc;
use perflane_formats::yaml::Node;

pub(crate) use self::actions::{add_member, restart, send_command};
use self::admin::Admin;
pub(crate) use self::admin::Login;
use self::server::Server;
use self::start::Starter;
use self::topology::Topology;
pub(crate) use self::validate::{stopped_servers, validate};
use crate::error::Result;
use crate::host::Host;
use crate::run::Run;
use crate::test_control::GRACE;
use crate::{atlas, hooks, network_delays};

const MODULE: &str = "mongodb_setup";
const KEYS: [&str; 15] = [
    "topology",
    "mongod_config_file",
    "mongos_config_file",
    "configsvr_config_file",
    "rs_conf",
    "mongodb_binary_archive",
    "mongo_dir",
    "journal_dir",
    "clean_db_dir",
    "clean_logs",
    "authentication",
    "shutdown_options",
    "timeouts",
    "validate",
    "network_delays",
];

/// Installs the binaries and starts every deployment of the topology.
pub(crate) async fn set_up(run: &Run) -> Result<()> {
    let run = &run.save_out(MODULE, "servers", Node::null())?;
    let topology = Topology::read(run)?;
    hooks::check_module(run, MODULE, &KEYS)?;
    let login = ["enabled", "enforce", "username", "password"];
    run.config
        .refuse_misspellings("mongodb_setup.authentication", &login)?;
    network_delays::clear(run).await?;
    let servers = topology.servers();
    try_join_all(servers.iter().map(|server| server.kill(run))).await?;
    install::install(run, &servers).await?;
    hooks::run(run, "mongodb_setup.pre_cluster_start", "pre_cluster_start").await?;
    tls::provide_credentials(run, &servers).await?;

    let started = start(run, &topology).await;
    let run = started.as_ref().unwrap_or(run);
    let after = hooks::run(
        run,
        "mongodb_setup.post_cluster_start",
        "post_cluster_start",
    )
    .await;
    if started.is_err() || after.is_err() {
        give_up(run, &servers).await;
    }
    started.and(after)
}

/// Keeps the evidence of a start that did not work out, and leaves no server running.
async fn give_up(run: &Run, servers: &[&Server]) {
    let prefix = "upon_error/mongodb_setup";
    if !run.cancel().is_cancelled() {
        hooks::run_regardless(run, "mongodb_setup.upon_error", prefix).await;
    }
    let (run, _timer) = &run.with_grace(GRACE);
    if let Err(error) = fetch_from(run, servers, &run.reports().join(prefix)).await {
        tracing::warn!("{}", run.redact_error(error));
    }
    join_all(servers.iter().map(|server| server.kill(run))).await;
}

/// Starts the servers, and notes them and their versions in `mongodb_setup.out.yml`.
async fn start(run: &Run, topology: &Topology) -> Result<Run> {
    let starter = Starter {
        run,
        clean: None,
        only: None,
    };
    starter.start_all(&topology.deployments).await?;
    let described = topology.servers().into_iter().map(|server| async move {
        let build = Admin::logged_in(run, server)
            .await?
            .command(doc! {"buildInfo": 1})
            .await;
        let build = build.unwrap_or_default();
        Ok::<_, crate::Error>(Node::map([
            ("host", server.host.name()),
            ("address", &server.endpoint()),
            ("version", build.get_str("version").unwrap_or_default()),
            (
                "git_version",
                build.get_str("gitVersion").unwrap_or_default(),
            ),
        ]))
    });
    let described = run.cancellable(try_join_all(described)).await?;
    atlas::create(&run.save_out(MODULE, "servers", Node::list(described))?).await
}

/// The topology, if `mongodb_setup` started it. Any other database is never stopped or wiped.
fn deployed(run: &Run) -> Result<Option<Topology>> {
    if run.config.items("mongodb_setup.out.servers")?.is_empty() {
        return Ok(None);
    }
    Topology::read(run).map(Some)
}

fn limit(run: &Run, name: &str) -> Result<Duration> {
    Ok(Duration::from_millis(
        run.config.read(&format!("mongodb_setup.timeouts.{name}"))?,
    ))
}

/// The hosts of the node, replica set or cluster that has this id.
pub(crate) fn hosts_of(run: &Run, id: &str) -> Vec<Arc<dyn Host>> {
    let Ok(topology) = Topology::read(run) else {
        return Vec::new();
    };
    let mut hosts: Vec<_> = topology
        .named(id)
        .iter()
        .map(|server| server.host.clone())
        .collect();
    hosts.sort_by(|a, b| a.name().cmp(b.name()));
    hosts.dedup_by(|a, b| a.name() == b.name());
    hosts
}

/// Copies every server's log, FTDC and core files to `<target>/<host>/`.
pub(crate) async fn fetch_evidence(run: &Run, target: &Path) -> Result<()> {
    match deployed(run)? {
        Some(topology) => fetch_from(run, &topology.servers(), target).await,
        None => Ok(()),
    }
}

async fn fetch_from(run: &Run, servers: &[&Server], target: &Path) -> Result<()> {
    let fetches = servers
        .iter()
        .enumerate()
        .map(|(index, server)| async move {
            let mut directory = target.join(server.host.name());
            if servers[..index]
                .iter()
                .any(|other| other.host.name() == server.host.name())
            {
                directory.push(server.port.to_string());
            }
            server.fetch_evidence(run, &directory).await
        });
    // One lost host must not cost the evidence of the others.
    join_all(fetches).await.into_iter().collect()
}

/// Runs the hooks around the end of the database, and ends it.
pub(crate) async fn stop(run: &Run) -> Result<()> {
    let Some(topology) = deployed(run)? else {
        return Ok(());
    };
    let before = hooks::run_cluster_hook(run, "pre_cluster_stop").await;
    // Only a hook could still want the data, and it would want it shut down cleanly.
    let keep_data = hooks::has_cluster_hook(run, "post_cluster_stop")?;
    try_join_all(topology.servers().into_iter().map(|server| async move {
        if keep_data || !server.clean.data {
            server.stop(run).await
        } else {
            server.kill(run).await
        }
    }))
    .await?;
    before.and(hooks::run_cluster_hook(run, "post_cluster_stop").await)
}
