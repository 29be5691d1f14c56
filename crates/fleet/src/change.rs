//! Writes that announce themselves, and the readers of those announcements.

use std::time::Duration;

use perflane_scheduler::{JobId, WorkerId};
use serde::{Deserialize, Serialize};

use crate::keys::{self, Part};
use crate::records::{Build, Detailed, Job, JournalEntry, TestDetail, UnitResult, Worker};
use crate::store::{Follower, Write};
use crate::stored::{decode, encode};
use crate::{Error, Fleet, Seen, persist};

/// A leader that falls further behind than this rebuilds its state from the records.
const CHANGES_KEPT: u64 = 20_000;
const CHANGES_AT_ONCE: usize = 2_000;
const NOTICES_KEPT: u64 = 100;
const NOTICE_PATIENCE: Duration = Duration::from_secs(120);

/// What a write did, appended to the change log by that same write.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Lanes,
    Build(Box<Seen<Build>>),
    Job(Seen<Job>),
    JobGone(JobId),
    Ran {
        job: JobId,
        position: u32,
        took: Duration,
    },
    SetUp {
        job: JobId,
        took: Duration,
    },
    Worker(Worker),
    WorkerGone(WorkerId),
}

/// A [`Write`] that keeps records, their indexes and the change log in step.
#[derive(Clone, Debug, Default)]
pub struct Update {
    pub write: Write,
    changes: Vec<Change>,
}

impl Update {
    pub(crate) fn announce(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// Makes every worker read again what it may be waiting for: lanes, a cancel, a drain.
    pub(crate) fn alert_workers(&mut self) {
        self.write.append(keys::NOTICES, "", Some(NOTICES_KEPT));
    }

    pub(crate) fn put_build(&mut self, old: Option<&Seen<Build>>, new: Build) -> Seen<Build> {
        let (key, member) = (keys::build(&new.id), new.index_member());
        let new = Seen::new(new);
        self.write.guard(&key, old.map(Seen::text));
        self.write.put(key, new.text());
        if old.is_none() {
            self.write.insert(keys::BUILDS, &member);
            self.write.insert(keys::OPEN_BUILDS, &member);
        }
        if new.ended.is_some() {
            self.write.remove(keys::OPEN_BUILDS, member);
        }
        self.announce(Change::Build(Box::new(new.clone())));
        new
    }

    pub(crate) fn put_job(&mut self, old: Option<&Seen<Job>>, new: Job) -> Seen<Job> {
        let key = keys::job(&new.id);
        let new = Seen::new(new);
        self.write.guard(&key, old.map(Seen::text));
        self.write.put(key, new.text());
        if old.is_none() {
            let index = keys::part(&new.id.build, Part::Jobs);
            self.write.insert(index, new.id.start.to_string());
        }
        self.announce(Change::Job(new.clone()));
        new
    }

    pub(crate) fn delete_job(&mut self, job: &Seen<Job>) {
        let (key, index) = (keys::job(&job.id), keys::part(&job.id.build, Part::Jobs));
        self.write.guard(&key, Some(job.text())).delete(key);
        self.write.remove(index, job.id.start.to_string());
        self.announce(Change::JobGone(job.id.clone()));
    }

    pub(crate) fn journal(&mut self, job: &JobId, entry: &JournalEntry) {
        let journal = keys::part(&job.build, Part::Journal);
        self.write.append(journal, encode(entry), None);
    }

    /// The detail goes inside the result, as a journal entry may have only one key.
    pub(crate) fn journal_result(
        &mut self,
        job: &JobId,
        result: UnitResult,
        detail: &[TestDetail],
    ) {
        #[derive(Serialize)]
        struct Entry {
            result: Detailed<UnitResult, Vec<TestDetail>>,
        }
        let result = Detailed::new(result, detail.to_vec());
        let journal = keys::part(&job.build, Part::Journal);
        self.write.append(journal, encode(&Entry { result }), None);
    }

    pub(crate) fn put_worker(&mut self, worker: &Worker) {
        self.write.put(keys::worker(&worker.id), encode(worker));
        self.write.insert(keys::WORKERS, &worker.id.0);
        self.announce(Change::Worker(worker.clone()));
    }

    pub(crate) fn delete_worker(&mut self, id: &WorkerId) {
        self.write.delete(keys::worker(id)).delete(keys::drain(id));
        self.write.delete(keys::worker_lock(id));
        self.write.remove(keys::WORKERS, &id.0);
        self.announce(Change::WorkerGone(id.clone()));
    }
}

impl Fleet {
    /// Applies `update` if its guards hold. Tells whether they did.
    pub async fn commit(&self, mut update: Update) -> Result<bool, Error> {
        if !update.changes.is_empty() {
            let changes = encode(&update.changes);
            let keep = Some(CHANGES_KEPT);
            update.write.append(keys::CHANGES, changes, keep);
        }
        Ok(self.store().write(&update.write).await?)
    }

    /// Every change from now on.
    pub async fn changes(&self) -> Result<ChangeFeed, Error> {
        Ok(ChangeFeed {
            read: self.store().last_entry(keys::CHANGES).await?,
            follower: self.store().follow(keys::CHANGES),
        })
    }

    pub async fn notices(&self) -> Result<Notices, Error> {
        Ok(Notices {
            read: self.store().last_entry(keys::NOTICES).await?,
            follower: self.store().follow(keys::NOTICES),
            fleet: self.clone(),
        })
    }
}

pub struct ChangeFeed {
    follower: Box<dyn Follower>,
    read: u64,
}

impl ChangeFeed {
    /// All changes not yet read, waiting up to `patience` for the first.
    pub async fn next(&mut self, mut patience: Duration) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        loop {
            let entries = self.follower.wait(self.read, CHANGES_AT_ONCE, patience);
            let entries = entries.await?;
            for entry in &entries {
                if entry.number != self.read + 1 {
                    return Err(Error::Outrun);
                }
                self.read = entry.number;
                changes.extend(decode::<Vec<Change>>(keys::CHANGES, &entry.value)?);
            }
            if entries.len() < CHANGES_AT_ONCE {
                return Ok(changes);
            }
            patience = Duration::ZERO;
        }
    }
}

/// Tells a worker when to look at the store again. A notice has no content that could be missed.
pub struct Notices {
    fleet: Fleet,
    follower: Box<dyn Follower>,
    read: u64,
}

impl Notices {
    /// Returns after a notice, and after an outage, in which anything may have happened.
    pub async fn next(&mut self) {
        loop {
            let entries = self.follower.wait(self.read, 1_000, NOTICE_PATIENCE).await;
            let newest = match entries {
                Ok(entries) => entries.last().map(|entry| entry.number),
                Err(_) => {
                    crate::Backoff::default().pause().await;
                    let store = self.fleet.store();
                    let last = || async { Ok(store.last_entry(keys::NOTICES).await?) };
                    persist(last).await.ok()
                }
            };
            if let Some(newest) = newest {
                self.read = newest;
                return;
            }
        }
    }
}
