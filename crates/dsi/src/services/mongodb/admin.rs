//! Talking to one server through the driver, by way of a tunnel to its host.

use std::time::Duration;

use mongodb::Client;
use mongodb::bson::{Bson, Document, doc};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, Credential, ServerAddress, Tls};
use perflane_formats::yaml::{Node, Value};
use tokio::time::Instant;

use super::server::Server;
use super::tls;
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::host::Tunnel;
use crate::runtime::task_run::TaskRun;

/// A server that has started answers well within this, even on a busy machine.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The user that perflane creates and logs in as.
pub(crate) struct Login {
    pub(crate) username: String,
    pub(crate) password: String,
}

impl Login {
    pub(crate) fn read(run: &TaskRun) -> Result<Option<Self>> {
        if !run.config.flag("mongodb_setup.authentication.enabled")? {
            return Ok(None);
        }
        let part = |name| -> Result<Option<String>> {
            let value = run
                .config
                .read_opt::<String>(&format!("mongodb_setup.authentication.{name}"))?;
            Ok(value.filter(|value| !value.is_empty()))
        };
        let parts = part("username")?.zip(part("password")?);
        Ok(parts.map(|(username, password)| Self { username, password }))
    }
}

pub(super) struct Admin {
    pub(super) client: Client,
    name: String,
    _tunnel: Option<Tunnel>,
}

impl Admin {
    /// Logs in where access is enforced.
    pub(super) async fn logged_in(run: &TaskRun, server: &Server) -> Result<Self> {
        // Arbiters and detached nodes hold no users.
        let has_users = !server.member_is("arbiterOnly") && !server.detached;
        let login = Login::read(run)?.filter(|_| server.enforces_access());
        let admin = Self::open(server, login).await?;
        if !has_users && admin.command(doc! {"ping": 1}).await.is_err() {
            return Self::anonymous(server).await;
        }
        Ok(admin)
    }

    pub(super) async fn anonymous(server: &Server) -> Result<Self> {
        Self::open(server, None).await
    }

    async fn open(server: &Server, login: Option<Login>) -> Result<Self> {
        let tunnel = server
            .host
            .forward(server.admin_address(), server.port)
            .await?;
        let mut options = ClientOptions::default();
        options.hosts = vec![ServerAddress::Tcp {
            host: tunnel.address.clone(),
            port: Some(tunnel.port),
        }];
        options.direct_connection = Some(true);
        options.server_selection_timeout = Some(CONNECT_LIMIT);
        options.app_name = Some("perflane".into());
        options.credential = login.map(|login| {
            let credential = Credential::builder().source("admin".to_owned());
            credential
                .username(login.username)
                .password(login.password)
                .build()
        });
        // The driver reads the key file when the client is made, so it need not last longer.
        let scratch = tempfile::tempdir().or_infrastructure("cannot make a temporary directory")?;
        options.tls = tls::client_options(server, scratch.path())
            .await?
            .map(Tls::Enabled);
        Ok(Self {
            client: Client::with_options(options)
                .or_blame(Blame::Input, format!("cannot connect to {server}"))?,
            name: server.to_string(),
            _tunnel: Some(tunnel),
        })
    }

    /// Connects from this machine to a database that perflane did not deploy.
    pub(super) async fn at_url(url: &str) -> Result<Self> {
        let client = Client::with_uri_str(url).await;
        Ok(Self {
            client: client.or_blame(Blame::Input, "cannot use mongodb_setup.meta.mongodb_url")?,
            name: "the database".into(),
            _tunnel: None,
        })
    }

    pub(super) async fn command(&self, command: Document) -> Result<Document> {
        self.command_on("admin", command).await
    }

    pub(super) async fn command_on(&self, database: &str, command: Document) -> Result<Document> {
        let verb = command.keys().next().cloned().unwrap_or_default();
        let failed = |cause: &dyn std::fmt::Display| {
            Error::test(format!("{verb} failed on {}: {cause}", self.name))
        };
        let reply = self.client.database(database).run_command(command).await;
        let reply = reply.map_err(|error| failed(&error.kind))?;
        // These errors come in a reply that has `ok: 1`.
        match ["writeErrors", "writeConcernError"]
            .iter()
            .find_map(|key| reply.get(key))
        {
            Some(problem) => Err(failed(problem)),
            None => Ok(reply),
        }
    }

    /// The server's view of its own role. Every version accepts this name of the command.
    pub(super) async fn hello(&self) -> Result<Document> {
        self.command(doc! {"isMaster": 1}).await
    }

    pub(super) async fn is_primary(&self) -> Result<bool> {
        Ok(self.hello().await?.get_bool("ismaster") == Ok(true))
    }

    /// A server that shuts down closes the connection in place of a reply.
    pub(super) async fn shut_down(&self, command: Document) -> Result<()> {
        match self.client.database("admin").run_command(command).await {
            Err(error) if !matches!(*error.kind, ErrorKind::Io(_)) => Err(Error::test(error)),
            _ => Ok(()),
        }
    }
}

/// Repeats `attempt` until it succeeds. After `limit`, its last error says what was awaited.
pub(super) async fn retry<T, F>(
    run: &TaskRun,
    limit: Duration,
    attempt: impl Fn() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    run.cancellable(async {
        let mut last = Error::test("no answer");
        while let Ok(outcome) = tokio::time::timeout_at(deadline, attempt()).await {
            match outcome {
                Err(error) if error.blame() == Blame::Test => last = error,
                other => return other,
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            if Instant::now() >= deadline {
                break;
            }
        }
        Err(last.within(format!("gave up after {limit:.0?}")))
    })
    .await
}

pub(super) fn to_document(map: &Node) -> Document {
    map.entries()
        .map(|(key, value)| (key.to_owned(), to_bson(value)))
        .collect()
}

fn to_bson(node: &Node) -> Bson {
    match node.value() {
        Value::Null => Bson::Null,
        Value::Bool(value) => Bson::Boolean(*value),
        Value::Int(value) => i32::try_from(*value).map_or(Bson::Int64(*value), Bson::Int32),
        Value::Float(value) => Bson::Double(*value),
        Value::Str(text) => Bson::String(text.to_string()),
        Value::List(items) => items.iter().map(to_bson).collect(),
        Value::Map(_) => Bson::Document(to_document(node)),
    }
}

/// The documents of a list in a reply.
pub(super) fn documents<'a>(
    reply: &'a Document,
    key: &str,
) -> impl Iterator<Item = &'a Document> + use<'a> {
    reply
        .get_array(key)
        .into_iter()
        .flatten()
        .filter_map(Bson::as_document)
}
