//! The store of a fleet: strings, sorted sets and streams in Redis 7 or later.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use redis::aio::{ConnectionManager, ConnectionManagerConfig, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError, Script, cmd};

use super::{Entry, Follower, Kind, Page, Step, Store, StoreError, Write};
use crate::base::without_password;

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("write.lua")));

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const REPLY_LIMIT: Duration = Duration::from_secs(10);

/// Stream entries as Redis sends them: an id, then the one field's name and value.
type Rows = Vec<(String, (String, String))>;

#[derive(Clone)]
pub struct RedisStore {
    server: Arc<Server>,
    connection: ConnectionManager,
}

struct Server {
    client: Client,
    shown_url: String,
    namespace: String,
}

impl Server {
    fn key(&self, key: &str) -> String {
        format!("{}:{key}", self.namespace)
    }

    fn error(&self, source: RedisError) -> StoreError {
        let url = self.shown_url.clone();
        StoreError::Redis { url, source }
    }
}

impl RedisStore {
    /// Connects now, so that a wrong address shows at once, and again whenever the link breaks.
    pub async fn connect(url: &str, namespace: &str) -> Result<Self, StoreError> {
        let shown_url = without_password(url);
        let client = Client::open(url).map_err(|source| StoreError::BadUrl {
            url: shown_url.clone(),
            source,
        })?;
        let server = Arc::new(Server {
            client,
            shown_url,
            namespace: namespace.to_owned(),
        });
        // Callers retry at their own pace; retries in here would only hide an outage from them.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(CONNECT_LIMIT))
            .set_response_timeout(Some(REPLY_LIMIT));
        let connection = ConnectionManager::new_with_config(server.client.clone(), config)
            .await
            .map_err(|source| server.error(source))?;
        let store = Self { server, connection };
        // A missing password shows only on the first command.
        store.query::<()>(&cmd("PING")).await?;
        Ok(store)
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        let reply = command.query_async(&mut self.connection.clone()).await;
        reply.map_err(|source| self.server.error(source))
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn read(&self, keys: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        let mut values = Vec::with_capacity(keys.len());
        // Redis serves one command at a time, so a huge read would stall every lock renewal.
        for keys in keys.chunks(2_000) {
            let keys: Vec<_> = keys.iter().map(|key| self.server.key(key)).collect();
            values.extend(self.query::<Vec<_>>(cmd("MGET").arg(keys)).await?);
        }
        Ok(values)
    }

    async fn write(&self, write: &Write) -> Result<bool, StoreError> {
        let guards = write.guards.iter().map(|(key, value)| match value {
            Some(value) => (key, ("equal", value.as_str(), 0)),
            None => (key, ("absent", "", 0)),
        });
        let steps = write.steps.iter().map(|(key, step)| (key, arguments(step)));
        let mut script = WRITE.prepare_invoke();
        for (key, arguments) in guards.chain(steps) {
            script.key(self.server.key(key)).arg(arguments);
        }
        let reply = script.invoke_async(&mut self.connection.clone()).await;
        reply.map_err(|source| self.server.error(source))
    }

    async fn members(&self, index: &str, page: Page<'_>) -> Result<Vec<String>, StoreError> {
        let (first, last) = if page.descending {
            ("+", "-")
        } else {
            ("-", "+")
        };
        let first = page.beyond.map_or(first.to_owned(), |m| format!("({m}"));
        let mut range = cmd("ZRANGE");
        range.arg((self.server.key(index), first, last, "BYLEX"));
        range.arg(page.descending.then_some("REV"));
        self.query(range.arg(("LIMIT", 0, page.limit))).await
    }

    async fn entries(&self, log: &str, after: u64, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let first = format!("0-{}", after.saturating_add(1));
        let range = (self.server.key(log), first, "+", "COUNT", limit);
        Ok(entries(self.query(cmd("XRANGE").arg(range)).await?))
    }

    async fn last_entry(&self, log: &str) -> Result<u64, StoreError> {
        let range = (self.server.key(log), "+", "-", "COUNT", 1);
        let newest = entries(self.query(cmd("XREVRANGE").arg(range)).await?);
        Ok(newest.first().map_or(0, |entry| entry.number))
    }

    async fn names(&self, kind: Kind) -> Result<Vec<String>, StoreError> {
        let kind = match kind {
            Kind::Key => "string",
            Kind::Index => "zset",
            Kind::Log => "stream",
        };
        let (prefix, mut names, mut cursor) = (self.server.key(""), BTreeSet::new(), 0u64);
        loop {
            let scan = (
                cursor,
                "MATCH",
                format!("{prefix}*"),
                "COUNT",
                5_000,
                "TYPE",
                kind,
            );
            let (next, found): (u64, Vec<String>) = self.query(cmd("SCAN").arg(scan)).await?;
            names.extend(
                found
                    .iter()
                    .flat_map(|key| key.strip_prefix(&prefix))
                    .map(String::from),
            );
            cursor = next;
            if cursor == 0 {
                return Ok(names.into_iter().collect());
            }
        }
    }

    fn follow(&self, log: &str) -> Box<dyn Follower> {
        Box::new(RedisFollower {
            server: Arc::clone(&self.server),
            log: self.server.key(log),
            connection: None,
        })
    }

    fn is_shared(&self) -> bool {
        true
    }
}

/// The three arguments that `write.lua` takes for a step.
fn arguments(step: &Step) -> (&'static str, &str, u64) {
    match step {
        Step::Put(value) => ("put", value, 0),
        Step::PutExpiring(value, ttl) => ("expiring", value, (ttl.as_millis() as u64).max(1)),
        Step::Delete | Step::DeleteLog => ("delete", "", 0),
        Step::Insert(member) => ("insert", member, 0),
        Step::Remove(member) => ("remove", member, 0),
        Step::Append { value, keep } => match keep {
            Some(keep) => ("capped", value, *keep),
            None => ("append", value, 0),
        },
    }
}

fn entries(rows: Rows) -> Vec<Entry> {
    let entry = |(id, (_, value)): (String, (String, String))| {
        let number = id.strip_prefix("0-")?.parse().ok()?;
        Some(Entry { number, value })
    };
    rows.into_iter().filter_map(entry).collect()
}

/// A blocking read stalls its connection, so each follower has one of its own.
struct RedisFollower {
    server: Arc<Server>,
    log: String,
    connection: Option<MultiplexedConnection>,
}

impl RedisFollower {
    async fn read(&mut self, command: &Cmd, timeout: Duration) -> Result<Rows, RedisError> {
        // Taken out, so that a failed or abandoned read also discards its blocked connection.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let config =
                    AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_LIMIT));
                let client = &self.server.client;
                client
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?
            }
        };
        connection.set_response_timeout(timeout + REPLY_LIMIT);
        let logs: Option<Vec<(String, Rows)>> = command.query_async(&mut connection).await?;
        self.connection = Some(connection);
        let rows = logs.into_iter().flatten().flat_map(|(_, rows)| rows);
        Ok(rows.collect())
    }
}

#[async_trait]
impl Follower for RedisFollower {
    async fn wait(
        &mut self,
        after: u64,
        limit: usize,
        timeout: Duration,
    ) -> Result<Vec<Entry>, StoreError> {
        let mut command = cmd("XREAD");
        command.arg(("COUNT", limit));
        // Redis takes `BLOCK 0` to mean no time limit.
        if let millis @ 1.. = timeout.as_millis() as u64 {
            command.arg(("BLOCK", millis));
        }
        command.arg(("STREAMS", &self.log, format!("0-{after}")));
        match self.read(&command, timeout).await {
            Ok(rows) => Ok(entries(rows)),
            Err(source) => Err(self.server.error(source)),
        }
    }
}
