//! Clusters in MongoDB Atlas: creating them, fetching their logs and deleting them.

mod api;
#[cfg(test)]
pub(crate) mod fake;
pub(crate) mod spec;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use mongodb::bson::doc;
use mongodb::options::ClientOptions;
use perflane_formats::yaml::Node;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use self::api::{Api, Description};
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::config::Config;
use crate::runtime::task_run::TaskRun;

const WANTED: &str = "mongodb_setup.atlas.clusters";
const MADE: &str = "mongodb_setup.out.atlas.clusters";
const FIND_PRIMARY: Duration = Duration::from_secs(10);

/// The clusters that this process has yet to delete, which outlast their work directory.
#[derive(Default)]
pub(crate) struct Clusters(Mutex<Vec<(Arc<Api>, String)>>);

/// One entry of `mongodb_setup.out.atlas.clusters`, under DSI's names.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Made {
    name: String,
    /// In seconds of Unix time.
    created: i64,
    #[serde(rename = "stateName")]
    state: String,
    #[serde(rename = "clusterType")]
    kind: String,
    #[serde(rename = "mongoDBVersion")]
    version: String,
    #[serde(rename = "mongoURI")]
    uri: String,
    #[serde(rename = "mongoURIWithOptions")]
    uri_with_options: String,
    #[serde(rename = "srvAddress")]
    srv_address: String,
    hosts: String,
    mongodb_url: String,
    hostname: String,
    port: u16,
}

/// Creates the clusters that the files ask for, if any, and returns the run that sees them.
pub(crate) async fn create(run: &TaskRun, clusters: &Clusters) -> Result<TaskRun> {
    let entries: Vec<Node> = run.config.read_opt(WANTED)?.unwrap_or_default();
    if entries.is_empty() {
        return Ok(run.clone());
    }
    let custom = "mongodb_setup.atlas.custom_build";
    if run.config.has(custom)? {
        return Err(run
            .config
            .refuse(custom, "Atlas's public API runs released versions only"));
    }
    if run.config.len(MADE)? > 0 {
        let advice =
            "these clusters exist already; run `perflane dsi infrastructure_teardown` first";
        return Err(run.config.refuse(MADE, advice));
    }
    let api = Arc::new(Api::new(&run.config)?);
    let mut planned = Vec::new();
    for entry in &entries {
        let name = format!("perflane-{:012x}", rand::random::<u64>() >> 16);
        planned.push((spec::body(entry, &name, &run.context.owner)?, name));
    }

    // The names are saved before the clusters are requested, so that teardown finds them all.
    let created = jiff::Timestamp::now().as_second();
    let named = |name: &String| Made {
        name: name.clone(),
        created,
        ..Made::default()
    };
    save(
        run,
        &planned
            .iter()
            .map(|(_, name)| named(name))
            .collect::<Vec<_>>(),
    )?;
    let undeleted = planned.iter().map(|(_, name)| (api.clone(), name.clone()));
    clusters.0.lock().await.extend(undeleted);
    for (body, name) in &planned {
        tracing::info!("creating the Atlas cluster {name}");
        run.cancellable(api.create(body)).await?;
    }
    let waits = planned.iter().map(|(_, name)| async {
        let description = await_idle(run, &api, name)
            .await
            .map_err(|error| error.within(name.as_str()))?;
        named(name).described(description).await
    });
    save(run, &run.cancellable(try_join_all(waits)).await?)
}

fn save(run: &TaskRun, clusters: &[Made]) -> Result<TaskRun> {
    let out = Node::map([("clusters", Node::from_serialize(clusters)?)]);
    run.save_out("mongodb_setup", "atlas", out)
}

async fn await_idle(run: &TaskRun, api: &Api, name: &str) -> Result<Description> {
    let time = |key| {
        run.config
            .read(&format!("mongodb_setup.timeouts.{key}"))
            .map(Duration::from_millis)
    };
    let (limit, pause) = (time("atlas_ms")?, time("atlas_poll_ms")?);
    let mut last = "Atlas has not answered".to_owned();
    let poll = async {
        loop {
            match api.describe(name).await {
                Ok(Some(now)) if now.state_name == "IDLE" => return Ok(now),
                Ok(Some(now)) if now.state_name == "DELETING" => {
                    return Err(Error::infrastructure("somebody is deleting it"));
                }
                Ok(Some(now)) => last = format!("it is {}", now.state_name),
                Ok(None) => last = "Atlas does not list it".to_owned(),
                Err(error) if error.blame() == Blame::Infrastructure => last = error.to_string(),
                Err(error) => return Err(error),
            }
            tokio::time::sleep(pause).await;
        }
    };
    let outcome = tokio::time::timeout(limit, poll).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::infrastructure(format!(
            "not ready after {limit:.0?}: {last}"
        )))
    })
}

impl Made {
    async fn described(self, description: Description) -> Result<Self> {
        let uri = description.connection_strings.standard;
        let Some(url) = uri.strip_prefix("mongodb://") else {
            return Err(Error::infrastructure(format!(
                "Atlas gave {} no connection string",
                self.name
            )));
        };
        let hosts = url.split(['/', '?']).next().unwrap_or(url);
        let first = hosts.split(',').next().unwrap_or(hosts);
        let primary = primary(&uri).await.unwrap_or_else(|cause| {
            tracing::warn!(
                "cannot ask {} for its primary, so `hostname` is {first}: {}",
                self.name,
                cause.kind
            );
            None
        });
        let (hostname, port) = host_and_port(primary.as_deref().unwrap_or(first));
        Ok(Self {
            state: description.state_name,
            kind: description.cluster_type,
            version: description.version,
            srv_address: description.connection_strings.standard_srv,
            uri: format!("mongodb://{hosts}"),
            hosts: hosts.to_owned(),
            mongodb_url: url.to_owned(),
            hostname: hostname.to_owned(),
            port,
            uri_with_options: uri,
            ..self
        })
    }
}

fn host_and_port(address: &str) -> (&str, u16) {
    let split = address.rsplit_once(':');
    split
        .and_then(|(host, port)| Some((host, port.parse().ok()?)))
        .unwrap_or((address, 27017))
}

/// A sharded cluster names none.
async fn primary(uri: &str) -> mongodb::error::Result<Option<String>> {
    let mut options = ClientOptions::parse(uri).await?;
    // The string names where users are kept, and this command needs no user.
    options.credential = None;
    options.server_selection_timeout.get_or_insert(FIND_PRIMARY);
    let admin = mongodb::Client::with_options(options)?.database("admin");
    let reply = admin.run_command(doc! {"isMaster": 1}).await?;
    Ok(reply.get_str("primary").ok().map(str::to_owned))
}

/// The `on_atlas` entry of a hook.
pub(crate) async fn hook(run: &TaskRun, request: &Node, prefix: &str) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        retrieve_logs: bool,
    }
    let clusters: Vec<Made> = run.config.read_opt(MADE)?.unwrap_or_default();
    if !request.to::<Request>()?.retrieve_logs || clusters.is_empty() {
        return Ok(());
    }
    let api = Api::new(&run.config)?;
    for cluster in &clusters {
        let directory = run.reports().join(prefix).join(&cluster.name);
        run.cancellable(retrieve_logs(&api, cluster, &directory))
            .await?;
    }
    Ok(())
}

async fn retrieve_logs(api: &Api, cluster: &Made, directory: &Path) -> Result<()> {
    let logs: &[_] = if cluster.kind == "REPLICASET" {
        &["mongodb"]
    } else {
        &["mongodb", "mongos"]
    };
    for (host, _) in cluster
        .hosts
        .split(',')
        .filter(|host| !host.is_empty())
        .map(host_and_port)
    {
        for log in logs {
            let doing = format!("cannot fetch the {log} log of {host}");
            let response = api.log(host, log, cluster.created).await;
            match response.map_err(|error| error.within(&doing))? {
                Some(response) => {
                    let file = directory.join(format!("{host}-{log}.log.gz"));
                    download(response, directory, &file)
                        .await
                        .or_infrastructure(doing)?;
                }
                None => tracing::warn!("{doing}: Atlas has none"),
            }
        }
    }
    Ok(())
}

async fn download(
    mut response: reqwest::Response,
    directory: &Path,
    file: &Path,
) -> std::io::Result<()> {
    tokio::fs::create_dir_all(directory).await?;
    let mut file = tokio::fs::File::create(file).await?;
    while let Some(chunk) = response.chunk().await.map_err(std::io::Error::other)? {
        file.write_all(&chunk).await?;
    }
    file.flush().await
}

impl Clusters {
    /// Deletes the clusters that this process created. The next call retries those that fail.
    pub(crate) async fn delete(&self) -> Result<()> {
        let mut undeleted = self.0.lock().await;
        let outcomes = join_all(undeleted.iter().map(|(api, name)| delete(api, name))).await;
        let mut failed = outcomes.iter().map(Result::is_err);
        undeleted.retain(|_| failed.next().unwrap_or(true));
        outcomes.into_iter().collect()
    }
}

/// Deletes the clusters that an earlier command recorded in a work directory, and then that record.
pub(crate) async fn delete_recorded(config: &Config) -> Result<()> {
    let clusters: Vec<Made> = config.read_opt(MADE)?.unwrap_or_default();
    if clusters.is_empty() {
        return Ok(());
    }
    let api = Api::new(config)?;
    let outcomes = join_all(clusters.iter().map(|cluster| delete(&api, &cluster.name))).await;
    outcomes.into_iter().collect::<Result<()>>()?;
    let mut out = config.get("mongodb_setup.out")?;
    out.remove("atlas");
    Ok(config.write_out("mongodb_setup", &out).map(drop)?)
}

async fn delete(api: &Api, name: &str) -> Result<()> {
    tracing::info!("deleting the Atlas cluster {name}");
    api.delete(name)
        .await
        .or_infrastructure(format!("the Atlas cluster {name} may still be running"))
}
