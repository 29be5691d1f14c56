//! A worker's claim on one job, and every write that it makes under that claim.
//!
//! Each write is guarded by the job's record. When one is refused or its reply is lost, the record
//! is read again. It shows whether the write was applied, must be repeated, or is no longer
//! allowed. So these calls retry through an outage, and a unit gets exactly one result.

use std::time::Duration;

use perflane_scheduler::Timestamp;

use crate::base::{Backoff, Error, Seen, Token, encode, now, retry_store};
use crate::ops::{Fleet, Presence, StoreEvent, Update};
use crate::ports::queue::Ticket;
use crate::ports::store::Write;
use crate::records::{
    Activity, Archive, Detailed, Holder, Job, JobState, JournalEntry, LiveLog, PairedTest,
    Progress, SavedPairs, Setback, TestDetail, UnitResult, keys,
};

pub struct Claim {
    pub(super) fleet: Fleet,
    job: Seen<Job>,
    token: Token,
    /// False once the job is done, handed back or revoked.
    held: bool,
    /// Attempts at the current unit that no longer count against its limit.
    forgiven: u32,
}

impl Presence {
    /// Claims the ticket's job and its first unit. None if the job no longer has the ticket's
    /// release.
    pub async fn claim(&self, ticket: &Ticket) -> Result<Option<Claim>, Error> {
        self.claim_with(ticket, None).await
    }

    /// Like [`Presence::claim`]. `record` is what the job's record is expected to be. As it guards
    /// the write, a wrong one only costs a try.
    pub async fn claim_with(
        &self,
        ticket: &Ticket,
        record: Option<&str>,
    ) -> Result<Option<Claim>, Error> {
        let token = Token::random();
        let expected = record.and_then(|text| Seen::<Job>::decode("", text.to_owned()).ok());
        let expected = expected.filter(|job| job.ticket().as_ref() == Some(ticket));
        let job = retry_store(|| self.try_claim(ticket, &token, expected.clone())).await?;
        Ok(job.map(|job| Claim {
            fleet: self.fleet.clone(),
            job,
            token,
            held: true,
            forgiven: 0,
        }))
    }

    async fn try_claim(
        &self,
        ticket: &Ticket,
        token: &Token,
        mut expected: Option<Seen<Job>>,
    ) -> Result<Option<Seen<Job>>, Error> {
        let mut record = self.record.lock().await;
        let mut busy = record.clone();
        busy.activity = Activity::Busy(ticket.job.clone());
        loop {
            let was_read = expected.is_none();
            if was_read {
                expected = self.fleet.job(&ticket.job).await?;
            }
            let Some(job) = expected.take() else {
                break;
            };
            match &job.state {
                JobState::Claimed(holder) if holder.token == *token => {
                    // The worker may have stored its record as idle since the reply was lost.
                    let mut update = Update::default();
                    self.lock.guard(&mut update.write);
                    update.put_worker(&busy, &self.abilities);
                    self.fleet.commit(update).await?;
                    *record = busy;
                    return Ok(Some(job));
                }
                JobState::Released(release) if *release == ticket.release => {}
                _ => break,
            }
            let mut new = Job::clone(&job);
            new.attempts += 1;
            new.state = JobState::Claimed(Holder {
                worker: busy.id.clone(),
                token: token.clone(),
                writes: 0,
                since: now(),
                setting_up: true,
            });
            let mut update = Update::default();
            self.lock.guard(&mut update.write);
            update.put_worker(&busy, &self.abilities);
            let new = update.put_job(Some(&job), new);
            if self.fleet.commit(update).await? {
                *record = busy;
                return Ok(Some(new));
            }
            // A claim whose reply was lost must still be found, even if the lock has lapsed since.
            if was_read && !self.lock.is_held(&self.fleet).await? {
                break;
            }
        }
        Ok(None)
    }
}

impl Claim {
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Part of the name of each artifact, so that attempts do not overwrite each other's.
    pub fn token(&self) -> &Token {
        &self.token
    }

    pub fn is_held(&self) -> bool {
        self.held
    }

    /// Rereads the job, which may have been cut or revoked. Tells whether the claim is still held.
    pub async fn refresh(&mut self) -> Result<bool, Error> {
        if self.held {
            let job = retry_store(|| self.fleet.job(&self.job.id)).await?;
            self.adopt(job);
        }
        Ok(self.held)
    }

    /// A job that has gone back to an earlier unit has lost results in a failover. The claim is
    /// then given up, and the leader takes the job back.
    fn adopt(&mut self, job: Option<Seen<Job>>) {
        let job = job.filter(|job| job.next >= self.job.next);
        match job.filter(|job| job.holder().is_some_and(|h| h.token == self.token)) {
            Some(job) => self.job = job,
            None => self.held = false,
        }
    }

    /// Shows what the current unit is doing. False if the job has changed meanwhile.
    pub async fn report(&self, progress: &Progress) -> Result<bool, Error> {
        self.report_with_logs(progress, &[]).await
    }

    /// Like [`Claim::report`], with the logs that readers may ask for.
    pub async fn report_with_logs(
        &self,
        progress: &Progress,
        logs: &[LiveLog],
    ) -> Result<bool, Error> {
        let progress = Detailed::new(progress, logs);
        let (id, mut write) = (&self.job.id, Write::default());
        write.guard(keys::job(id), Some(self.job.text()));
        write.put(keys::progress(id), encode(&(self.job.next, progress)));
        Ok(self.fleet.store().write(&write).await?)
    }

    /// Ends the set-up. `cold` is when it began and what it took, unless the worker was warm.
    pub async fn set_up(
        &mut self,
        task: u32,
        cold: Option<(Timestamp, Duration)>,
    ) -> Result<(), Error> {
        self.write(|job, update| {
            if let Some(((started_at, took), holder)) = cold.zip(job.holder()) {
                let entry = JournalEntry::SetUp {
                    task,
                    worker: holder.worker.clone(),
                    started_at,
                    took,
                };
                update.journal(&job.id, &entry);
                let job = job.id.clone();
                update.announce(StoreEvent::SetUp { job, took });
            }
        })
        .await
    }

    /// Records the result of the current unit and, in the same write, claims the next. The job
    /// stays claimed after its last unit, until [`Claim::end`].
    pub async fn record(&mut self, result: &UnitResult) -> Result<(), Error> {
        self.record_detailed(result, &[]).await
    }

    /// Like [`Claim::record`], with a detail for each of the result's tests.
    pub async fn record_detailed(
        &mut self,
        result: &UnitResult,
        detail: &[TestDetail],
    ) -> Result<(), Error> {
        let forgiven = std::mem::take(&mut self.forgiven);
        self.write(|job, update| {
            job.attempts += forgiven;
            job.record(result, detail, update);
            job.attempts = 1;
        })
        .await
    }

    /// The pairs that earlier attempts at the current unit finished, for each of its tests.
    pub async fn saved_pairs(&mut self) -> Result<Option<Vec<PairedTest>>, Error> {
        let key = keys::pairs(&self.job.id);
        let saved = retry_store(|| self.fleet.readable::<SavedPairs>(&key)).await?;
        let saved = saved.filter(|saved| saved.position == self.job.next);
        self.forgiven = saved.as_ref().map_or(0, |saved| saved.forgiven);
        Ok(saved.map(|saved| saved.tests))
    }

    /// Keeps the current unit's finished pairs for whoever goes on with it. The unit has made
    /// progress, so it gets all of its attempts anew.
    pub async fn save_pairs(&mut self, tests: &[PairedTest]) -> Result<(), Error> {
        self.forgiven += self.job.attempts.saturating_sub(1);
        let saved = encode(&SavedPairs {
            position: self.job.next,
            forgiven: self.forgiven,
            tests: tests.to_vec(),
        });
        self.write_within_step(|job, update| {
            job.attempts = 1;
            update.write.put(keys::pairs(&job.id), &saved);
        })
        .await
    }

    /// Infrastructure failed during the current unit. The unit waits again with the rest of the
    /// job, unless this was the last of its `attempts`, in which case `result` is recorded.
    pub async fn fail(&mut self, result: &UnitResult, attempts: u32) -> Result<(), Error> {
        self.write(|job, update| job.fail(result, attempts, update))
            .await
    }

    /// Ends the claim, whether or not the job is done. An unfinished unit is not charged an
    /// attempt.
    pub async fn end(&mut self, archive: Option<&Archive>) -> Result<(), Error> {
        self.write(|job, update| {
            if let Some(archive) = archive {
                update.journal(&job.id, &JournalEntry::Archive(archive.clone()));
            }
            job.attempts = job.attempts.saturating_sub(1);
            job.state = JobState::Waiting;
        })
        .await
    }

    /// Makes a change that ends the set-up or a unit.
    async fn write(&mut self, change: impl Fn(&mut Job, &mut Update)) -> Result<(), Error> {
        self.write_within_step(|job, update| {
            change(job, update);
            if let JobState::Claimed(holder) = &mut job.state {
                holder.since = now();
                holder.setting_up = false;
            }
        })
        .await
    }

    async fn write_within_step(
        &mut self,
        change: impl Fn(&mut Job, &mut Update),
    ) -> Result<(), Error> {
        let writes = |job: &Job| job.holder().map(|holder| holder.writes);
        let mut backoff = Backoff::default();
        while self.held {
            let before = writes(&self.job);
            let (mut job, mut update) = (Job::clone(&self.job), Update::default());
            change(&mut job, &mut update);
            if let JobState::Claimed(holder) = &mut job.state {
                holder.writes += 1;
            }
            let job = update.put_or_delete_job(&self.job, job);
            match self.fleet.commit(update).await {
                Ok(true) => {
                    self.adopt(job);
                    break;
                }
                Ok(false) => {}
                Err(error) => {
                    tracing::warn!("{error}; checking whether the write went through");
                    backoff.pause().await;
                }
            }
            // After a failover the count may also have fallen.
            if self.refresh().await? && writes(&self.job) > before {
                break;
            }
        }
        Ok(())
    }
}

impl Job {
    fn record(&mut self, result: &UnitResult, detail: &[TestDetail], update: &mut Update) {
        let mut result = result.clone();
        result.attempts = self.attempts;
        if result.tests.iter().any(|test| test.status.ran()) {
            update.announce(StoreEvent::Ran {
                job: self.id.clone(),
                position: self.next,
                took: result.took,
            });
        }
        update.journal_result(&self.id, result, detail);
        self.next += 1;
        self.attempts = 0;
    }

    /// Used both by a worker that reports a failure and by the leader when it finds a worker dead.
    pub(crate) fn fail(&mut self, result: &UnitResult, attempts: u32, update: &mut Update) {
        if self.attempts < attempts {
            let took = self.holder().map(|holder| now().since(holder.since));
            let setback = Setback::instead_of(result);
            update.journal_setback(&self.id, setback, took.unwrap_or_default());
        } else {
            self.record(result, &[], update);
        }
        self.state = JobState::Waiting;
    }
}

impl Update {
    /// Stores `new` in place of `old`, or deletes the job if nobody has anything left to do on it.
    pub(crate) fn put_or_delete_job(&mut self, old: &Seen<Job>, new: Job) -> Option<Seen<Job>> {
        if new.holder().is_none() {
            self.write.delete(keys::progress(&new.id));
            if !new.has_units() {
                self.delete_job(old);
                return None;
            }
        }
        Some(self.put_job(Some(old), new))
    }
}
