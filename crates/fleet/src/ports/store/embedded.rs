//! The store of one machine: a redb file that one process has open.

use std::collections::HashMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction,
};
use tokio::sync::watch;

use super::{Entry, Follower, Kind, Page, Step, Store, StoreError, Write};

const KEYS: TableDefinition<&str, &str> = TableDefinition::new("keys");
const INDEXES: TableDefinition<(&str, &str), ()> = TableDefinition::new("indexes");
const LOGS: TableDefinition<(&str, u64), &str> = TableDefinition::new("logs");

const CACHE_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct EmbeddedStore(Arc<Inner>);

/// Expiring keys stay in memory: they are locks, and their holders are all in this process.
type Expiring = HashMap<String, (String, Instant)>;

struct Inner {
    path: PathBuf,
    database: Database,
    /// Held through each write, so that the file and the map change atomically.
    expiring: Mutex<Expiring>,
    written: watch::Sender<()>,
}

impl EmbeddedStore {
    /// Opens or creates the file at `path`.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let path = path.to_owned();
        let database = match create(&path) {
            Ok(database) => database,
            Err(redb::Error::DatabaseAlreadyOpen) => return Err(StoreError::InUse { path }),
            Err(source) => return Err(StoreError::Embedded { path, source }),
        };
        Ok(Self(Arc::new(Inner {
            path,
            database,
            expiring: Mutex::default(),
            written: watch::Sender::new(()),
        })))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Inner) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let inner = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || work(&inner))
            .await
            .unwrap_or_else(|stopped| Err(std::io::Error::other(stopped).into()))
            .map_err(|source| StoreError::Embedded {
                path: self.0.path.clone(),
                source,
            })
    }
}

fn create(path: &Path) -> Result<Database, redb::Error> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory).map_err(DatabaseError::from)?;
    }
    let database = Database::builder()
        .set_cache_size(CACHE_BYTES)
        .create(path)?;
    // A file that has tables may be of a newer format, which must stay as it is.
    if database.begin_read()?.list_tables()?.next().is_some() {
        return Ok(database);
    }
    let transaction = database.begin_write()?;
    transaction.open_table(KEYS)?;
    transaction.open_table(INDEXES)?;
    transaction.open_table(LOGS)?;
    transaction.commit()?;
    Ok(database)
}

impl Inner {
    fn expiring(&self) -> MutexGuard<'_, Expiring> {
        self.expiring.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read<'k>(
        &self,
        expiring: &Expiring,
        keys: impl Iterator<Item = &'k String>,
    ) -> Result<Vec<Option<String>>, redb::Error> {
        let table = self.database.begin_read()?.open_table(KEYS)?;
        let now = Instant::now();
        keys.map(|key| match expiring.get(key) {
            Some((value, until)) => Ok((now < *until).then(|| value.clone())),
            None => Ok(table.get(key.as_str())?.map(|v| v.value().to_owned())),
        })
        .collect()
    }

    fn write(&self, write: &Write) -> Result<bool, redb::Error> {
        let mut expiring = self.expiring();
        let found = self.read(&expiring, write.guards.iter().map(|(key, _)| key))?;
        if !found.iter().eq(write.guards.iter().map(|(_, value)| value)) {
            return Ok(false);
        }
        let in_memory = |(_, step): &(String, Step)| matches!(step, Step::PutExpiring(..));
        if !write.steps.iter().all(in_memory) {
            let transaction = self.database.begin_write()?;
            apply(&transaction, &write.steps)?;
            transaction.commit()?;
            self.written.send_replace(());
        }
        let now = Instant::now();
        expiring.retain(|_, (_, until)| now < *until);
        for (key, step) in &write.steps {
            match step {
                Step::PutExpiring(value, ttl) => {
                    expiring.insert(key.clone(), (value.clone(), now + *ttl))
                }
                Step::Delete => expiring.remove(key),
                _ => None,
            };
        }
        Ok(true)
    }
}

fn apply(transaction: &WriteTransaction, steps: &[(String, Step)]) -> Result<(), redb::Error> {
    let mut keys = transaction.open_table(KEYS)?;
    let mut indexes = transaction.open_table(INDEXES)?;
    let mut logs = transaction.open_table(LOGS)?;
    for (key, step) in steps {
        let key = key.as_str();
        match step {
            Step::Put(value) => drop(keys.insert(key, value.as_str())?),
            Step::PutExpiring(..) => {}
            Step::Delete => drop(keys.remove(key)?),
            Step::Insert(member) => drop(indexes.insert((key, member.as_str()), ())?),
            Step::Remove(member) => drop(indexes.remove((key, member.as_str()))?),
            Step::Append { value, keep } => {
                let number = last_entry(&logs, key)? + 1;
                logs.insert((key, number), value.as_str())?;
                if let Some(outdated) = keep.and_then(|keep| number.checked_sub(keep)) {
                    logs.remove((key, outdated))?;
                }
            }
            Step::DeleteLog => logs.retain_in((key, 0)..=(key, u64::MAX), |_, _| false)?,
        }
    }
    Ok(())
}

fn last_entry(
    logs: &impl ReadableTable<(&'static str, u64), &'static str>,
    log: &str,
) -> Result<u64, redb::Error> {
    let newest = logs.range((log, 0)..=(log, u64::MAX))?.next_back();
    Ok(newest.transpose()?.map_or(0, |(key, _)| key.value().1))
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn read(&self, keys: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        let keys = keys.to_vec();
        self.blocking(move |inner| inner.read(&inner.expiring(), keys.iter()))
            .await
    }

    async fn write(&self, write: &Write) -> Result<bool, StoreError> {
        let write = write.clone();
        self.blocking(move |inner| inner.write(&write)).await
    }

    async fn members(&self, index: &str, page: Page<'_>) -> Result<Vec<String>, StoreError> {
        let (index, beyond) = (index.to_owned(), page.beyond.map(str::to_owned));
        let (limit, descending) = (page.limit, page.descending);
        self.blocking(move |inner| {
            let table = inner.database.begin_read()?.open_table(INDEXES)?;
            let following_index = format!("{index}\0");
            let first = Bound::Included((index.as_str(), ""));
            let last = Bound::Excluded((following_index.as_str(), ""));
            let beyond = beyond.as_deref();
            let beyond = beyond.map(|member| Bound::Excluded((index.as_str(), member)));
            let rows: Box<dyn Iterator<Item = _>> = if descending {
                Box::new(table.range((first, beyond.unwrap_or(last)))?.rev())
            } else {
                Box::new(table.range((beyond.unwrap_or(first), last))?)
            };
            rows.take(limit)
                .map(|row| Ok(row?.0.value().1.to_owned()))
                .collect()
        })
        .await
    }

    async fn entries(&self, log: &str, after: u64, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let log = log.to_owned();
        self.blocking(move |inner| {
            let table = inner.database.begin_read()?.open_table(LOGS)?;
            let log = log.as_str();
            let rows = table.range((log, after.saturating_add(1))..=(log, u64::MAX))?;
            rows.take(limit)
                .map(|row| {
                    let (key, value) = row?;
                    let (number, value) = (key.value().1, value.value().to_owned());
                    Ok(Entry { number, value })
                })
                .collect()
        })
        .await
    }

    async fn last_entry(&self, log: &str) -> Result<u64, StoreError> {
        let log = log.to_owned();
        self.blocking(move |inner| {
            last_entry(&inner.database.begin_read()?.open_table(LOGS)?, &log)
        })
        .await
    }

    async fn names(&self, kind: Kind) -> Result<Vec<String>, StoreError> {
        self.blocking(move |inner| {
            let (transaction, mut names) = (inner.database.begin_read()?, Vec::<String>::new());
            let mut note = |name: &str| {
                if names.last().is_none_or(|last| last != name) {
                    names.push(name.to_owned());
                }
            };
            match kind {
                Kind::Key => {
                    for row in transaction.open_table(KEYS)?.iter()? {
                        note(row?.0.value());
                    }
                }
                Kind::Index => {
                    for row in transaction.open_table(INDEXES)?.iter()? {
                        note(row?.0.value().0);
                    }
                }
                Kind::Log => {
                    for row in transaction.open_table(LOGS)?.iter()? {
                        note(row?.0.value().0);
                    }
                }
            }
            Ok(names)
        })
        .await
    }

    fn follow(&self, log: &str) -> Box<dyn Follower> {
        Box::new(EmbeddedFollower {
            store: self.clone(),
            log: log.to_owned(),
        })
    }

    fn is_shared(&self) -> bool {
        false
    }
}

struct EmbeddedFollower {
    store: EmbeddedStore,
    log: String,
}

#[async_trait]
impl Follower for EmbeddedFollower {
    async fn wait(
        &mut self,
        after: u64,
        limit: usize,
        timeout: Duration,
    ) -> Result<Vec<Entry>, StoreError> {
        let deadline = tokio::time::Instant::now() + timeout;
        // Subscribed before the first read, so that no write falls between the two.
        let mut written = self.store.0.written.subscribe();
        loop {
            let entries = self.store.entries(&self.log, after, limit).await?;
            if !entries.is_empty() || tokio::time::Instant::now() >= deadline {
                return Ok(entries);
            }
            let _ = tokio::time::timeout_at(deadline, written.changed()).await;
        }
    }
}
