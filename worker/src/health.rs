//! Telling a broken worker from a broken build.
//!
//! Failures alone prove nothing: a bad build fails on every worker, and must not empty the pool.
//! A worker is unfit only when another has run what it could not.

use std::collections::VecDeque;
use std::time::Duration;

use perflane_fleet::records::{Activity, JobState, JournalEntry, Worker};
use perflane_fleet::{Error, Fleet};
use perflane_scheduler::{BuildId, JobId, WorkerId};
use tokio::time::{sleep, timeout};

const FAILURES_IN_A_ROW: usize = 3;
const LOOK_EVERY: Duration = Duration::from_millis(250);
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

    /// Stays away while another worker could take `job`, so that its next attempt is elsewhere.
    pub(crate) async fn rest(fleet: &Fleet, me: &WorkerId, job: &JobId) {
        let could_take = async || {
            let Some(job) = fleet.job(job).await? else {
                return Ok(false);
            };
            let able = |other: &Worker| {
                other.id != *me
                    && matches!(other.activity, Activity::Idle | Activity::Busy(_))
                    && other.only.as_ref().is_none_or(|o| o.contains(&job.lane))
            };
            let open = !matches!(job.state, JobState::Claimed(_));
            Ok::<_, Error>(open && fleet.workers().await?.iter().any(able))
        };
        let wait = async {
            sleep(LOOK_EVERY).await;
            while could_take().await.unwrap_or(true) {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = timeout(LONGEST_REST, wait).await;
    }
}
