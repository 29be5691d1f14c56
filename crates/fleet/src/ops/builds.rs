//! Storing builds, finding them and reading their parts.

use perflane_scheduler::{BuildId, JobId, Timestamp};
use serde::de::DeserializeOwned;

use crate::base::{Error, Seen, decode, encode, now};
use crate::files::lanes::LanesInForce;
use crate::files::notify::Target;
use crate::ops::{Fleet, StoreEvent, Update};
use crate::ports::store::Page;
use crate::records::keys::{self, CHUNK, Part};
use crate::records::{
    Build, BuildDetail, Detailed, Holder, Inputs, Job, LiveLog, PlannedUnit, Progress, Unit,
};

const CHUNKS_IN_PAGE: u32 = 32;

impl Build {
    pub fn unit_pages(&self) -> u32 {
        self.units.div_ceil(CHUNK * CHUNKS_IN_PAGE)
    }
}

/// A build with all its parts, ready to be stored.
pub struct NewBuild {
    pub build: Build,
    pub inputs: Inputs,
    /// For each task, its pinned library files, in a form that the stages define.
    pub pinned: Vec<Option<serde_json::Value>>,
    pub units: Vec<Unit>,
    pub callbacks: Vec<Target>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Accepted {
    New,
    /// This build was already stored under the same idempotency key.
    Before(BuildId),
    /// Nothing was stored: the build must be checked against the new lanes.
    LanesChanged,
}

pub struct BuildPage {
    pub builds: Vec<Seen<Build>>,
    /// The cursor of the next page.
    pub next: Option<String>,
}

/// A position in the plan, and the progress that a worker last reported for it.
pub(super) type Report = (u32, Detailed<Progress, Vec<LiveLog>>);

/// A unit that a worker holds.
pub struct Running {
    pub planned: PlannedUnit,
    pub holder: Holder,
    pub attempts: u32,
    pub progress: Progress,
}

impl Update {
    pub(crate) fn put_submission(&mut self, id: &BuildId, idempotency_key: Option<&str>) {
        if let Some(key) = idempotency_key.map(keys::submission) {
            self.write.guard(&key, None).put(&key, &id.0);
            self.write.put(keys::part(id, Part::Submission), key);
        }
    }
}

impl Fleet {
    /// Stores a build in one write, provided that `lanes` still lists its lane.
    pub async fn accept(
        &self,
        new: &NewBuild,
        lanes: &Seen<LanesInForce>,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, Error> {
        self.accept_detailed(new, &BuildDetail::default(), lanes, idempotency_key)
            .await
    }

    /// Like [`Fleet::accept`], with the build's base, its needs and the way its results are read.
    pub async fn accept_detailed(
        &self,
        new: &NewBuild,
        detail: &BuildDetail,
        lanes: &Seen<LanesInForce>,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, Error> {
        if !detail.all_needs().is_empty() {
            self.raise_format().await?;
        }
        let id = &new.build.id;
        let mut update = Update::default();
        update.uses_raised_format = !detail.base.is_empty();
        update.put_build(None, new.build.clone());
        let write = &mut update.write;
        let inputs = Detailed::new(&new.inputs, detail.clone());
        write.put(keys::part(id, Part::Inputs), encode(&inputs));
        for (task, pinned) in (0..).zip(&new.pinned) {
            if let Some(pinned) = pinned {
                write.put(keys::part(id, Part::Pinned(task)), encode(pinned));
            }
        }
        for (chunk, units) in (0..).zip(new.units.chunks(CHUNK as usize)) {
            write.put(keys::part(id, Part::Units(chunk)), encode(units));
        }
        if !new.callbacks.is_empty() {
            write.put(keys::part(id, Part::Callbacks), encode(&new.callbacks));
        }
        let recent = self.copy_of_build((new, detail), &update, idempotency_key);
        update.write.guard(keys::LANES, Some(lanes.text()));
        update.put_submission(id, idempotency_key);
        let outcome = self.commit(update).await;
        if let Some(recent) = recent {
            recent.keep(&outcome);
        }
        if outcome? {
            return Ok(Accepted::New);
        }
        let before = match idempotency_key {
            Some(key) => self.submitted(key).await?,
            None => None,
        };
        Ok(before.map_or(Accepted::LanesChanged, Accepted::Before))
    }

    /// The build that was stored under an idempotency key.
    pub async fn submitted(&self, idempotency_key: &str) -> Result<Option<BuildId>, Error> {
        let id = self.text(&keys::submission(idempotency_key)).await?;
        Ok(id.map(BuildId))
    }

    /// Marks a build as cancelled, unless it has ended. Workers then stop its units, and the leader
    /// removes its jobs.
    pub async fn cancel(&self, id: &BuildId, reason: &str) -> Result<Option<Seen<Build>>, Error> {
        loop {
            let old = self.build(id).await?;
            let open = |build: &&Seen<Build>| build.ended.is_none() && build.cancelled.is_none();
            let Some(build) = old.as_ref().filter(open) else {
                return Ok(old);
            };
            let mut new = Build::clone(build);
            new.cancelled = Some(reason.to_owned());
            let mut update = Update::default();
            let new = update.put_build(Some(build), new);
            update.alert_workers();
            if self.commit(update).await? {
                return Ok(Some(new));
            }
        }
    }

    /// Moves a build to the front of its lane. False if it has ended or is cancelled.
    pub async fn promote(&self, id: &BuildId) -> Result<bool, Error> {
        let is_open = |build: &Seen<Build>| build.ended.is_none() && build.cancelled.is_none();
        while let Some(build) = self.build(id).await?.filter(is_open) {
            let mut update = Update::default();
            update.write.guard(keys::build(id), Some(build.text()));
            update
                .write
                .put(keys::part(id, Part::Promoted), encode(&now()));
            // A record that is announced unchanged makes the leader look for its promotion.
            update.announce(StoreEvent::Build(Box::new(build)));
            if self.commit(update).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn promoted_at(&self, id: &BuildId) -> Result<Option<Timestamp>, Error> {
        self.readable(&keys::part(id, Part::Promoted)).await
    }

    pub async fn build(&self, id: &BuildId) -> Result<Option<Seen<Build>>, Error> {
        self.get(&keys::build(id)).await
    }

    /// Newest first. `beyond` is the `next` of the page before.
    pub async fn builds(&self, beyond: Option<&str>, limit: usize) -> Result<BuildPage, Error> {
        let page = Page {
            beyond,
            limit: limit + 1,
            descending: true,
        };
        let mut members = self.store().members(keys::BUILDS, page).await?;
        let more = members.len() > limit;
        members.truncate(limit);
        Ok(BuildPage {
            builds: self.indexed_builds(&members).await?,
            next: members.pop().filter(|_| more),
        })
    }

    /// Like [`Fleet::builds`], for those that are `wanted`. It gives up after many builds, so a
    /// page that is not full may still have a `next`.
    pub async fn find_builds(
        &self,
        beyond: Option<&str>,
        limit: usize,
        wanted: impl Fn(&Build) -> bool,
    ) -> Result<BuildPage, Error> {
        const READS: usize = 10;
        const BUILDS_PER_READ: usize = 500;
        let (mut builds, mut next) = (Vec::new(), beyond.map(str::to_owned));
        for _ in 0..READS {
            let page = self.builds(next.as_deref(), BUILDS_PER_READ).await?;
            builds.extend(page.builds.into_iter().filter(|build| wanted(build)));
            next = page.next;
            if builds.len() > limit {
                builds.truncate(limit);
                next = builds.last().map(|build| build.index_member());
            }
            if builds.len() == limit || next.is_none() {
                break;
            }
        }
        Ok(BuildPage { builds, next })
    }

    /// Up to `limit` of the builds that were accepted before `build`, newest first.
    pub async fn builds_before(
        &self,
        build: &Build,
        limit: usize,
    ) -> Result<Vec<Seen<Build>>, Error> {
        Ok(self
            .builds(Some(&build.index_member()), limit)
            .await?
            .builds)
    }

    /// Oldest first.
    pub async fn open_builds(&self) -> Result<Vec<Seen<Build>>, Error> {
        let members = self.store().members(keys::OPEN_BUILDS, Page::ALL).await?;
        self.indexed_builds(&members).await
    }

    /// One whose record cannot be read has a stand-in.
    pub(crate) async fn indexed_builds(
        &self,
        members: &[String],
    ) -> Result<Vec<Seen<Build>>, Error> {
        let listed: Vec<_> = members.iter().filter_map(|m| Build::listed_as(m)).collect();
        let keys: Vec<_> = listed.iter().map(|(_, id)| keys::build(id)).collect();
        let mut builds = Vec::with_capacity(keys.len());
        for ((at, id), found) in listed.iter().zip(self.get_checked(&keys).await?) {
            match found {
                Ok(build) => builds.extend(build),
                Err(damage) => builds.push(self.show_stand_in(id, *at, &damage).await?),
            }
        }
        Ok(builds)
    }

    pub async fn inputs(&self, id: &BuildId) -> Result<Inputs, Error> {
        self.require(keys::part(id, Part::Inputs)).await
    }

    pub async fn detailed_inputs(
        &self,
        id: &BuildId,
    ) -> Result<Detailed<Inputs, BuildDetail>, Error> {
        self.require(keys::part(id, Part::Inputs)).await
    }

    pub async fn pinned<T: DeserializeOwned>(&self, id: &BuildId, task: u32) -> Result<T, Error> {
        self.require(keys::part(id, Part::Pinned(task))).await
    }

    pub async fn units(&self, build: &Build) -> Result<Vec<Unit>, Error> {
        let mut units = Vec::with_capacity(build.units as usize);
        for page in 0..build.unit_pages() {
            // A list that was read has room for four names, and most hold one. A copy has none to
            // spare, and leaves no gaps in memory as shrinking would.
            units.extend_from_slice(&self.unit_page(build, page).await?);
        }
        Ok(units)
    }

    /// One of the [`Build::unit_pages`], which hold a build's units in their order.
    pub async fn unit_page(&self, build: &Build, page: u32) -> Result<Vec<Unit>, Error> {
        let key = |chunk| keys::part(&build.id, Part::Units(chunk));
        let chunks = page * CHUNKS_IN_PAGE..build.units.div_ceil(CHUNK);
        let keys: Vec<_> = chunks.take(CHUNKS_IN_PAGE as usize).map(key).collect();
        let mut units = Vec::new();
        for (text, key) in self.store().read(&keys).await?.into_iter().zip(keys) {
            match text {
                Some(text) => units.extend(decode::<Vec<Unit>>(&key, &text)?),
                None => return Err(Error::Missing { key }),
            }
        }
        Ok(units)
    }

    /// None too if it cannot be read.
    pub async fn unit(&self, id: &BuildId, number: u32) -> Result<Option<Unit>, Error> {
        let key = keys::part(id, Part::Units(number / CHUNK));
        let chunk = self.readable::<Vec<Unit>>(&key).await?;
        Ok(chunk.and_then(|units| units.into_iter().nth((number % CHUNK) as usize)))
    }

    /// The units of the plan at `position` and at some of those that follow; never none.
    pub async fn plan_from(&self, id: &BuildId, position: u32) -> Result<Vec<PlannedUnit>, Error> {
        let key = keys::part(id, Part::Plan(position / CHUNK));
        let units: Vec<PlannedUnit> = self.require(key.clone()).await?;
        let units: Vec<_> = units
            .into_iter()
            .skip((position % CHUNK) as usize)
            .collect();
        if units.is_empty() {
            return Err(Error::Missing { key });
        }
        Ok(units)
    }

    /// The jobs of a build that are not yet done.
    pub async fn jobs(&self, id: &BuildId) -> Result<Vec<Seen<Job>>, Error> {
        let index = keys::part(id, Part::Jobs);
        let starts = self.store().members(&index, Page::ALL).await?;
        let keys: Vec<_> = starts
            .iter()
            .flat_map(|s| keys::listed_job(id, s))
            .collect();
        Ok(self
            .get_readable(&keys)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// None too if it cannot be read. The leader then makes it anew.
    pub async fn job(&self, id: &JobId) -> Result<Option<Seen<Job>>, Error> {
        Ok(self.get_readable(&[keys::job(id)]).await?.remove(0))
    }

    /// The units of a build that workers hold at this moment.
    pub async fn running(&self, id: &BuildId) -> Result<Vec<Running>, Error> {
        let running = self.running_with_logs(id).await?;
        Ok(running.into_iter().map(|(running, _)| running).collect())
    }

    /// Like [`Fleet::running`], with the logs that each worker can send.
    pub async fn running_with_logs(
        &self,
        id: &BuildId,
    ) -> Result<Vec<(Running, Vec<LiveLog>)>, Error> {
        let mut jobs = self.jobs(id).await?;
        jobs.retain(|job| job.has_units() && job.holder().is_some());
        jobs.sort_by_key(|job| job.next);
        let keys: Vec<_> = jobs.iter().map(|job| keys::progress(&job.id)).collect();
        let reports = self.get_readable::<Report>(&keys).await?;
        let mut chunks: Vec<_> = jobs.iter().map(|job| job.next / CHUNK).collect();
        chunks.dedup();
        let keys: Vec<_> = chunks
            .iter()
            .map(|&c| keys::part(id, Part::Plan(c)))
            .collect();
        let plan = self.get_readable::<Vec<PlannedUnit>>(&keys).await?;
        // The plan may be missing: it is deleted if the build ends between these reads.
        let running = |(job, report): (&Seen<Job>, Option<Seen<Report>>)| {
            let chunk = plan[chunks.binary_search(&(job.next / CHUNK)).ok()?].as_ref()?;
            let report = report.map(Seen::into_record).filter(|r| r.0 == job.next);
            let (progress, logs) = report
                .map(|(_, r)| (r.record, r.detail))
                .unwrap_or_default();
            let running = Running {
                planned: chunk.get((job.next % CHUNK) as usize)?.clone(),
                holder: job.holder()?.clone(),
                attempts: job.attempts,
                progress,
            };
            Some((running, logs))
        };
        Ok(jobs.iter().zip(reports).filter_map(running).collect())
    }
}
