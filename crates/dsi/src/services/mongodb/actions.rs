//! What hooks can ask of the database, with no shell.

use std::time::Duration;

use futures::future::try_join_all;
use mongodb::bson::{Bson, Document, doc};
use perflane_formats::yaml::Node;
use serde::Deserialize;

use super::admin::{Admin, documents, retry, to_document};
use super::deployment::hosts_of;
use super::server::{Clean, Role, Server};
use super::start::{Starter, await_member, member_document};
use super::topology::Topology;
use super::{MODULE, deployed, limit};
use crate::base::error::{Error, Result};
use crate::runtime::task_run::TaskRun;
use crate::runtime::{hooks, service};

/// An initial sync has no limit of its own. The task's timeout applies.
const SYNC_LIMIT: Duration = Duration::from_secs(365 * 86_400);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restart {
    clean_db_dir: bool,
    clean_logs: bool,
    nodes: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DatabaseCommand {
    command: Node,
    database: Option<String>,
    node: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AddMember {
    node: String,
}

fn named<'a>(topology: &'a Topology, id: &str, request: &Node) -> Result<Vec<&'a Server>> {
    let servers = topology.named(id);
    if servers.is_empty() {
        return Err(request
            .error(format!(
                "nothing in mongodb_setup.topology has the id `{id}`"
            ))
            .into());
    }
    Ok(servers)
}

/// `restart_mongodb`.
pub(crate) async fn restart(run: &TaskRun, request: &Node) -> Result<()> {
    let restart: Restart = request.to()?;
    let ids = restart.nodes.unwrap_or_default();
    if restart.clean_db_dir && !ids.is_empty() {
        return Err(request
            .error("`nodes` cannot be combined with `clean_db_dir: true`")
            .into());
    }
    let clean = Clean {
        logs: restart.clean_logs,
        data: restart.clean_db_dir,
    };
    restart_nodes(run, &ids, clean, request).await
}

/// MongoDB's part of `restart_services`.
pub(super) async fn restart_as_service(
    run: &TaskRun,
    restart: &service::Restart<'_>,
) -> Result<()> {
    let mut ids = restart.only.to_vec();
    ids.retain(|id| !hosts_of(run, id).is_empty());
    if ids.is_empty() && !restart.only.is_empty() {
        return Ok(());
    }
    if restart.reset && !ids.is_empty() {
        let cause = "restart_services cannot reset single nodes of mongodb_setup.topology";
        return Err(Error::input(cause));
    }
    let clean = Clean {
        logs: restart.reset,
        data: restart.reset,
    };
    restart_nodes(run, &ids, clean, &Node::null()).await
}

/// Restarts all servers if `ids` is empty. `request` is where errors point.
async fn restart_nodes(run: &TaskRun, ids: &[String], clean: Clean, request: &Node) -> Result<()> {
    let Some(topology) = deployed(run)? else {
        tracing::info!("not restarting the database, since mongodb_setup did not start it");
        return Ok(());
    };
    let mut servers = topology.servers();
    let mut only = None;
    if !ids.is_empty() {
        let chosen = ids
            .iter()
            .map(|id| named(&topology, id, request))
            .collect::<Result<Vec<_>>>()?;
        let endpoints: Vec<_> = chosen.into_iter().flatten().map(Server::endpoint).collect();
        servers.retain(|server| endpoints.contains(&server.endpoint()));
        only = Some(endpoints);
    }
    hooks::run_cluster_hook(run, MODULE, "pre_cluster_restart").await?;
    try_join_all(servers.iter().map(|server| async move {
        // A server that a test started again is found only by asking it to stop.
        if clean.logs && clean.data && server.has_process(run).await? {
            server.kill(run).await
        } else {
            server.stop(run).await
        }
    }))
    .await?;
    let starter = Starter {
        run,
        clean: Some(clean),
        only,
    };
    starter.start_all(&topology.deployments).await?;
    hooks::run_cluster_hook(run, MODULE, "post_cluster_restart").await
}

/// `mongodb_command`. Returns the reply as JSON.
pub(crate) async fn send_command(run: &TaskRun, request: &Node) -> Result<String> {
    let DatabaseCommand {
        command,
        database,
        node,
    } = request.to()?;
    // JSON text can hold what a key in these files cannot, such as `$set`.
    let command: Document = match command.as_str() {
        Some(json) => serde_json::from_str(json)
            .map_err(|cause| command.error(format!("not a JSON object: {cause}")))?,
        None => to_document(&command),
    };
    if command.is_empty() {
        return Err(request
            .error("`command` must be a map, or JSON text, with the command's name first")
            .into());
    }
    let topology = deployed(run)?.unwrap_or(Topology {
        deployments: Vec::new(),
    });
    let admin = match (node, topology.deployments.first()) {
        (Some(id), _) => entry_point(run, &named(&topology, &id, request)?).await?,
        (None, Some(first)) => entry_point(run, &first.servers()).await?,
        (None, None) => {
            Admin::at_url(
                &run.config
                    .read::<String>("mongodb_setup.meta.mongodb_url")?,
            )
            .await?
        }
    };
    let reply = run
        .cancellable(admin.command_on(database.as_deref().unwrap_or("admin"), command))
        .await?;
    Ok(Bson::Document(reply).into_relaxed_extjson().to_string())
}

/// The only server, or else the first mongos, or else the primary.
pub(super) async fn entry_point(run: &TaskRun, servers: &[&Server]) -> Result<Admin> {
    let chosen = match servers {
        [only] => Some(only),
        _ => servers.iter().find(|server| server.role == Role::Mongos),
    };
    if let Some(server) = chosen {
        return Admin::logged_in(run, server).await;
    }
    retry(run, limit(run, "election_ms")?, || async {
        let candidates = servers.iter().map(|server| {
            Box::pin(async move {
                match Admin::anonymous(server).await?.is_primary().await? {
                    true => Admin::logged_in(run, server).await,
                    false => Err(Error::test("the replica set has no primary")),
                }
            })
        });
        Ok(futures::future::select_ok(candidates).await?.0)
    })
    .await
}

/// `add_member`: adds a node to the replica set that it was started for, and waits for its sync.
pub(crate) async fn add_member(run: &TaskRun, request: &Node) -> Result<()> {
    let AddMember { node } = request.to()?;
    let topology = Topology::read(run)?;
    let [server] = named(&topology, &node, request)?[..] else {
        return Err(request
            .error(format!("`{node}` is the id of more than one server"))
            .into());
    };
    let name = server.text("replication.replSetName");
    let sets = topology.replica_sets();
    let set = sets.iter().find(|set| Some(&set.name) == name.as_ref());
    let set = set.ok_or_else(|| {
        request.error(format!(
            "`{node}` has no replication.replSetName of a set in the topology"
        ))
    })?;
    let primary = entry_point(run, &set.members().collect::<Vec<_>>()).await?;
    retry(run, limit(run, "election_ms")?, || async {
        let reply = primary.command(doc! {"replSetGetConfig": 1}).await?;
        let mut conf = reply.get_document("config").cloned().unwrap_or_default();
        let mut members: Vec<_> = documents(&conf, "members").cloned().collect();
        if members
            .iter()
            .any(|member| member.get_str("host") == Ok(&server.endpoint()))
        {
            return Ok(());
        }
        let highest = members
            .iter()
            .filter_map(|member| member.get_i32("_id").ok())
            .max();
        members.push(member_document(
            usize::try_from(highest.unwrap_or(0) + 1).unwrap_or(0),
            server,
        ));
        let version = conf.get_i32("version").unwrap_or(0) + 1;
        conf.extend(doc! {"members": members, "version": version});
        primary
            .command(doc! {"replSetReconfig": conf})
            .await
            .map(drop)
    })
    .await?;
    await_member(run, server, SYNC_LIMIT).await
}
