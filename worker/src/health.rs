//! Telling a broken worker from a broken build.
//!
//! A bad build fails on every worker, and must not make them all leave. So a worker is unfit only
//! when another worker has run a unit that failed on this one.

use std::collections::VecDeque;
use std::time::Duration;

use perflane_fleet::records::{Activity, Features, JobState, JournalEntry, Worker};
use perflane_fleet::{Error, Fleet};
use perflane_scheduler::{BuildId, JobId, WorkerId};
use tokio::time::{sleep, timeout};

const FAILURES_IN_A_ROW: usize = 3;
const POLL_EVERY: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(60);

/// The units at which infrastructure has failed since this worker last ran one.
#[derive(Default)]
pub(crate) struct Health {
    failed: VecDeque<(BuildId, u32)>,
}

impl Health {
    pub(crate) fn note_failure(&mut self, job: &JobId, unit: u32) {
        self.failed.push_front((job.build.clone(), unit));
        self.failed.truncate(FAILURES_IN_A_ROW);
    }

    pub(crate) async fn is_unfit(&self, fleet: &Fleet) -> Result<bool, Error> {
        if self.failed.len() < FAILURES_IN_A_ROW {
            return Ok(false);
        }
        for (build, unit) in &self.failed {
            let journal = fleet.whole_journal(build).await?;
            let results = journal.iter().filter_map(JournalEntry::result);
            let mut tests = results.filter(|r| r.unit == *unit).flat_map(|r| &r.tests);
            if tests.any(|test| test.status.ran()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits while another worker could take `job`, so that its next attempt runs on that worker.
    pub(crate) async fn rest(fleet: &Fleet, me: &WorkerId, job: &JobId, needs: &Features) {
        let could_take = async || {
            let Some(job) = fleet.job(job).await? else {
                return Ok(false);
            };
            let able = |other: &Worker| {
                other.id != *me
                    && matches!(other.activity, Activity::Idle | Activity::Busy(_))
                    && other.only.as_ref().is_none_or(|o| o.contains(&job.lane))
            };
            if matches!(job.state, JobState::Claimed(_)) {
                return Ok(false);
            }
            let others = fleet.workers().await?.into_iter().filter(able);
            let others: Vec<_> = others.map(|other| other.id).collect();
            let features = fleet.worker_features(&others).await?;
            Ok::<_, Error>(features.iter().any(|theirs| theirs.covers(needs)))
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
