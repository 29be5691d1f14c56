//! Telling a broken worker from a broken build.
//!
//! A bad build fails on every worker, and must not make them all leave. So a worker is unfit only
//! when another worker has run a unit that failed on this one.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use perflane_fleet::records::{
    Activity, DetailedEntry, JobQueue, JobState, JournalEntry, PlannedUnit, Setback, UnitResult,
    Worker,
};
use perflane_fleet::{Error, Fleet};
use perflane_scheduler::{BuildId, JobId, WorkerId};
use tokio::time::{sleep, timeout};

const FAILURES_IN_A_ROW: usize = 3;
const POLL_EVERY: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// A worker that has handed a unit back gets it again after its rest, if all others are still busy.
const RESTS_PER_ATTEMPT: usize = 10;

/// A unit that failed for a reason that may lie with the worker.
pub(crate) struct Failure {
    pub(crate) build: BuildId,
    pub(crate) unit: u32,
    pub(crate) task: u32,
    pub(crate) queue: JobQueue,
    pub(crate) cause: String,
    pub(crate) lacked_program: bool,
}

/// The failures since this worker last ran a unit, the latest first.
#[derive(Default)]
pub(crate) struct Health(VecDeque<Failure>);

/// What a build's journal says of one task.
struct Evidence {
    journal: Vec<DetailedEntry>,
    task: u32,
}

impl Evidence {
    async fn read(fleet: &Fleet, build: &BuildId, task: u32) -> Result<Self, Error> {
        let journal = fleet.whole_detailed_journal(build).await?;
        Ok(Self { journal, task })
    }

    /// Each with whether it lacked a program.
    fn results(&self) -> impl Iterator<Item = (&UnitResult, bool)> {
        let results = self.journal.iter().filter_map(|entry| {
            let lacked_program = entry.detail.iter().any(|test| test.lacked_program);
            Some((entry.record.result()?, lacked_program))
        });
        results.filter(|(result, _)| result.task == self.task)
    }

    fn sound_runs(&self) -> impl Iterator<Item = &UnitResult> {
        let ran = |result: &UnitResult| result.tests.iter().any(|test| test.status.ran());
        let sound = self.results().filter(move |(r, lacked)| !lacked && ran(r));
        sound.map(|(result, _)| result)
    }

    fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.journal.iter().filter_map(|entry| match &entry.record {
            JournalEntry::Setback(setback) if setback.task == self.task => Some(setback),
            _ => None,
        })
    }

    /// Whether more workers ran the task than failed at it, leaving `me` out. Otherwise it may need
    /// a program that most workers are not meant to have.
    fn most_others_run_it(&self, me: &WorkerId) -> bool {
        let ran: HashSet<_> = self.sound_runs().map(|result| &result.worker).collect();
        let failed = self.setbacks().map(|setback| &setback.worker);
        let failed: HashSet<_> = failed.filter(|id| *id != me && !ran.contains(id)).collect();
        ran.len() > failed.len()
    }
}

/// The other workers that can take jobs from `queue`.
async fn others(fleet: &Fleet, me: &WorkerId, queue: &JobQueue) -> Result<Vec<Worker>, Error> {
    let mut others = fleet.workers_with_abilities().await?;
    others.retain(|(other, abilities)| {
        other.serves(&queue.lane)
            && abilities.cover(queue)
            && other.id != *me
            && other.activity != Activity::Draining
    });
    Ok(others.into_iter().map(|(other, _)| other).collect())
}

/// What to do with a unit whose command found no program on this worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Advice {
    TryElsewhere,
    /// It has failed on all the workers that it is going to get.
    Record,
    /// So would every other unit of its task.
    RecordAll,
}

/// A unit is tried on up to `attempts` workers.
pub(crate) async fn advise(
    fleet: &Fleet,
    me: &WorkerId,
    (build, planned): (&BuildId, &PlannedUnit),
    queue: &JobQueue,
    attempts: u32,
) -> Result<Advice, Error> {
    // The workers of an embedded store are one process, and find the same programs.
    let others = match fleet.store().is_shared() {
        true => others(fleet, me, queue).await?,
        false => Vec::new(),
    };
    if others.is_empty() {
        return Ok(Advice::RecordAll);
    }
    let evidence = Evidence::read(fleet, build, planned.unit.task).await?;
    let mut results = evidence.results();
    let failed_everywhere = results.any(|(result, lacked)| lacked && result.attempts > 1);
    if failed_everywhere && evidence.sound_runs().next().is_none() {
        return Ok(Advice::RecordAll);
    }
    let setbacks = evidence.setbacks().filter(|s| s.unit == planned.number);
    let tries: Vec<_> = setbacks
        .map(|setback| &setback.worker)
        .chain([me])
        .collect();
    let (tried, attempts) = (HashSet::<_>::from_iter(&tries), attempts as usize);
    let is_worth_it = tried.len() < attempts
        && tries.len() < attempts * RESTS_PER_ATTEMPT
        && others.iter().any(|other| !tried.contains(&&other.id));
    Ok(match is_worth_it {
        true => Advice::TryElsewhere,
        false => Advice::Record,
    })
}

impl Health {
    pub(crate) fn note(&mut self, failure: Failure) {
        self.0.push_front(failure);
        self.0.truncate(FAILURES_IN_A_ROW);
    }

    /// If the worker is unfit, the failure that shows it.
    pub(crate) async fn unfit_by(
        &self,
        fleet: &Fleet,
        me: &WorkerId,
    ) -> Result<Option<&Failure>, Error> {
        if self.0.len() < FAILURES_IN_A_ROW {
            return Ok(None);
        }
        for failure in &self.0 {
            let evidence = Evidence::read(fleet, &failure.build, failure.task).await?;
            let ran_elsewhere = evidence.sound_runs().any(|run| run.unit == failure.unit);
            if ran_elsewhere && (!failure.lacked_program || evidence.most_others_run_it(me)) {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }

    /// Waits while another worker could take `job`, so that its next attempt runs on that worker.
    pub(crate) async fn rest(fleet: &Fleet, me: &WorkerId, job: &JobId, queue: &JobQueue) {
        let could_take = async || {
            let job = fleet.job(job).await?;
            if job.is_none_or(|job| matches!(job.state, JobState::Claimed(_))) {
                return Ok(false);
            }
            let others = others(fleet, me, queue).await?;
            Ok::<_, Error>(others.iter().any(|w| w.activity != Activity::Resting))
        };
        let wait = async {
            sleep(POLL_EVERY).await;
            while could_take().await.unwrap_or(true) {
                sleep(POLL_EVERY).await;
            }
        };
        let _ = timeout(LONGEST_REST, wait).await;
    }
}
