//! Checks after a test that the servers run, their collections are valid and the replicas match.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use mongodb::bson::{Bson, Document, Timestamp, doc};

use super::admin::{Admin, documents, retry};
use super::server::Server;
use super::topology::Topology;
use super::{deployed, limit};
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::runtime::task_run::{TaskRun, write_file};

const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const PRIMARY: i32 = 1;
const SECONDARY: i32 = 2;

/// Names each server that has stopped or no longer answers, with the end of its log.
pub(crate) async fn stopped_servers(run: &TaskRun) -> Result<Vec<String>> {
    let Some(topology) = deployed(run)? else {
        return Ok(Vec::new());
    };
    let checks = topology.servers().into_iter().map(|server| async move {
        let fault = if !(server.has_process(run).await? || server.listens(run).await?) {
            "is no longer running".to_owned()
        } else if !run.cancellable(answers(server)).await? {
            format!("is running, but did not answer within {ANSWER_LIMIT:?}")
        } else {
            return Ok(None);
        };
        Ok::<_, Error>(Some(format!(
            "{server} {fault}{}",
            server.log_excerpt(run).await
        )))
    });
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

/// The kernel accepts connections for a frozen server too, so only a reply shows that it works.
async fn answers(server: &Server) -> Result<bool> {
    let admin = Admin::anonymous(server).await?;
    let reply = tokio::time::timeout(ANSWER_LIMIT, admin.hello()).await;
    Ok(matches!(reply, Ok(Ok(_))))
}

/// Writes a file per check and server under `db-correctness`, whose last line is 0 if it passed.
pub(crate) async fn validate(run: &TaskRun, reports: &Path) -> Result<()> {
    let Some(topology) = deployed(run)? else {
        return Ok(());
    };
    let topology = &topology;
    let mut checks = Vec::new();
    for kind in ["standalone", "primaries"] {
        for path in run
            .config
            .items(&format!("mongodb_setup.validate.{kind}"))?
        {
            let endpoint: String = run.config.read(&path)?;
            let server = at(topology, &endpoint).ok_or_else(|| {
                run.config
                    .refuse(&path, format!("{endpoint} is not a server of the topology"))
            })?;
            checks.push(async move {
                let file = |check: &str| reports.join("db-correctness").join(check).join(&endpoint);
                let collections = run.cancellable(validate_collections(run, server)).await;
                record(&file("validate-indexes-and-collections"), collections)?;
                if kind == "primaries" {
                    let hashes = run
                        .cancellable(compare_members(run, topology, server))
                        .await;
                    record(&file("db-hash-check"), hashes)?;
                }
                Ok::<_, Error>(())
            });
        }
    }
    try_join_all(checks).await.map(drop)
}

fn at<'a>(topology: &'a Topology, endpoint: &str) -> Option<&'a Server> {
    let mut servers = topology.servers().into_iter();
    servers.find(|server| server.endpoint() == endpoint || server.address == endpoint)
}

fn record(file: &Path, outcome: Result<String>) -> Result<()> {
    match outcome {
        Ok(findings) => write_file(file, format!("{findings}0\n")),
        Err(error) if error.blame() == Blame::Test => write_file(file, format!("{error}\n1\n")),
        Err(error) => Err(error),
    }
}

/// Not `local`, whose oplog is huge and differs between members.
async fn databases(admin: &Admin) -> Result<Vec<String>> {
    let reply = admin
        .command(doc! {"listDatabases": 1, "nameOnly": true})
        .await?;
    let names = documents(&reply, "databases").filter_map(|database| database.get_str("name").ok());
    Ok(names
        .filter(|name| *name != "local")
        .map(str::to_owned)
        .collect())
}

async fn validate_collections(run: &TaskRun, server: &Server) -> Result<String> {
    let admin = Admin::logged_in(run, server).await?;
    let mut findings = String::new();
    for database in databases(&admin).await? {
        let handle = admin.client.database(&database);
        let names = handle
            .list_collection_names()
            .filter(doc! {"type": "collection"})
            .await;
        for name in names.or_blame(
            Blame::Test,
            format!("cannot list the collections of {database}"),
        )? {
            // Even root may not validate most of the server's own collections.
            let internal =
                name.starts_with("system.") || matches!(database.as_str(), "admin" | "config");
            if internal && !name.starts_with("system.buckets.") {
                continue;
            }
            let reply = admin
                .command_on(&database, doc! {"validate": &name, "full": true})
                .await?;
            if reply.get_bool("valid") != Ok(true) {
                let errors = reply.get("errors").unwrap_or(&Bson::Null);
                return Err(Error::test(format!(
                    "{database}.{name} on {server} is not valid: {errors}"
                )));
            }
            let _ = writeln!(findings, "{database}.{name} is valid");
        }
    }
    Ok(findings)
}

/// Compares the hashes of every collection on the members of `server`'s set, once they caught up.
async fn compare_members(run: &TaskRun, topology: &Topology, server: &Server) -> Result<String> {
    let admin = Admin::logged_in(run, server).await?;
    let status = admin.command(doc! {"replSetGetStatus": 1}).await?;
    let newest = documents(&status, "members").filter_map(applied).max();
    let members = documents(&status, "members")
        .filter_map(|member| at(topology, member.get_str("name").ok()?))
        .filter(|member| !member.member_is("arbiterOnly") && !member.is_delayed());
    let mut hashes = Vec::new();
    for member in members.collect::<Vec<_>>() {
        // Each member is asked directly, because the others learn its state only from heartbeats.
        let own = Admin::logged_in(run, member).await?;
        retry(run, limit(run, "catch_up_ms")?, || async {
            let status = own.command(doc! {"replSetGetStatus": 1}).await?;
            let itself =
                documents(&status, "members").find(|entry| entry.get_bool("self") == Ok(true));
            let readable = matches!(status.get_i32("myState"), Ok(PRIMARY | SECONDARY));
            if readable && itself.and_then(applied) >= newest {
                return Ok(());
            }
            Err(Error::test(format!("{member} has not caught up")))
        })
        .await?;
        hashes.push((member, hash_collections(&own).await?));
    }
    for pair in hashes.windows(2) {
        let ((one, ours), (other, theirs)) = (&pair[0], &pair[1]);
        if let Some(name) = ours
            .keys()
            .chain(theirs.keys())
            .find(|name| ours.get(name) != theirs.get(name))
        {
            return Err(Error::test(format!(
                "{name} differs between {one} and {other}"
            )));
        }
    }
    Ok(format!("{} members hold the same data\n", hashes.len()))
}

/// The last operation that a member of `replSetGetStatus` has applied.
fn applied(member: &Document) -> Option<Timestamp> {
    member.get_document("optime").ok()?.get_timestamp("ts").ok()
}

async fn hash_collections(admin: &Admin) -> Result<Document> {
    let mut hashes = Document::new();
    // The server writes to `config` and `admin` by itself, at any moment.
    for database in databases(admin)
        .await?
        .iter()
        .filter(|name| !matches!(name.as_str(), "admin" | "config"))
    {
        let reply = admin.command_on(database, doc! {"dbHash": 1}).await?;
        for (name, hash) in reply.get_document("collections").into_iter().flatten() {
            hashes.insert(format!("{database}.{name}"), hash);
        }
    }
    Ok(hashes)
}
