//! Keeps a build that has needs from taking the turns of workers that lack them.
//!
//! Its tickets go to a queue that only capable workers read, but the scheduler counts every idle
//! worker of the lane as free for it. So while some workers lack a feature, the build is suspended
//! in the scheduler whenever no capable worker is idle, and the builds behind it go ahead. Nothing
//! is suspended while all workers have every feature.

use std::collections::HashMap;

use perflane_fleet::records::{Activity, Features, Job, JobState};
use perflane_fleet::{Error, Seen};
use perflane_scheduler::{BuildId, BuildOverview, LaneName, Overview, Wait};

use super::mirror::{KnownWorker, Mirror, OpenBuild};

/// How many more jobs each build may release. A build that is not listed has no limit.
#[derive(Default)]
pub(super) struct Allowances(HashMap<BuildId, usize>);

impl Allowances {
    /// Tells whether `job` may be released, and counts it if so.
    pub(super) fn take(&mut self, job: &Seen<Job>) -> bool {
        let Some(left) = self.0.get_mut(&job.id.build) else {
            return true;
        };
        left.checked_sub(1).map(|rest| *left = rest).is_some()
    }
}

impl KnownWorker {
    fn serves(&self, lane: &LaneName) -> bool {
        let only = self.record.only.as_ref();
        self.record.activity != Activity::Draining && only.is_none_or(|only| only.contains(lane))
    }

    fn covers(&self, needs: &Features) -> bool {
        self.features.as_ref().is_some_and(|own| own.covers(needs))
    }
}

impl OpenBuild {
    fn has_needs(&self) -> bool {
        !self.needs.is_empty() && self.record.cancelled.is_none()
    }

    fn unclaimed_jobs(&self) -> usize {
        let unclaimed = self.jobs.values().filter(|job| job.holder().is_none());
        unclaimed.count()
    }

    fn released_jobs(&self) -> usize {
        let is_released = |job: &&Seen<Job>| matches!(job.state, JobState::Released(_));
        self.jobs.values().filter(is_released).count()
    }
}

impl Mirror {
    /// Suspends and resumes the builds that have needs. It comes before each decision.
    pub(super) async fn match_needs(&mut self) -> Result<Allowances, Error> {
        let mut allowances = Allowances::default();
        if !self.builds.values().any(OpenBuild::has_needs) {
            return Ok(allowances);
        }
        self.read_features().await?;
        let is_mixed = (self.workers.values()).any(|w| !w.covers(Features::supported()));
        let mut builds: Vec<_> = self.builds.values().filter(|b| b.has_needs()).collect();
        builds.sort_by_key(|build| build.record.accepted_at);

        // Resuming replays a build, so only as many are resumed as there are workers for.
        let mut reserved: HashMap<(&LaneName, &Features), usize> = HashMap::new();
        let mut changes = Vec::new();
        for build in builds {
            let suspend = if !Features::supported().covers(&build.needs) {
                true
            } else if build.record.planned_at.is_none() {
                // Suspended now, it would lose its place in a serial lane.
                false
            } else if is_mixed && let Some(idle) = self.idle_capable_workers(build) {
                let reserved = reserved.entry((&build.record.lane, &build.needs));
                let reserved = reserved.or_default();
                let free = idle.saturating_sub(*reserved);
                if free > 0 {
                    *reserved += build.unclaimed_jobs();
                    let more = free.saturating_sub(build.released_jobs());
                    allowances.0.insert(build.record.id.clone(), more);
                }
                free == 0
            } else {
                false
            };
            if suspend != build.suspended {
                changes.push((build.record.id.clone(), suspend));
            }
        }
        for (id, suspend) in changes {
            self.set_suspended(&id, suspend);
        }
        Ok(allowances)
    }

    /// The change log does not hold a worker's features, so they are read once, when first needed.
    async fn read_features(&mut self) -> Result<(), Error> {
        let workers = self.workers.values_mut();
        let unread: Vec<_> = workers.filter(|w| w.features.is_none()).collect();
        if !unread.is_empty() {
            let ids: Vec<_> = unread.iter().map(|w| w.record.id.clone()).collect();
            let features = self.lead.fleet().worker_features(&ids).await?;
            for (worker, features) in unread.into_iter().zip(features) {
                worker.features = Some(features);
            }
        }
        Ok(())
    }

    /// None if every worker of the build's lane is capable, as the scheduler's own count is right.
    fn idle_capable_workers(&self, build: &OpenBuild) -> Option<usize> {
        let serving = || (self.workers.values()).filter(|w| w.serves(&build.record.lane));
        let idle = serving().filter(|w| w.record.activity == Activity::Idle);
        let some_lack = serving().any(|worker| !worker.covers(&build.needs));
        some_lack.then(|| idle.filter(|worker| worker.covers(&build.needs)).count())
    }

    /// Replaces what the scheduler says of suspended builds, which it takes to be cancelled.
    pub(super) fn explain_suspended(&self, overview: &mut Overview) {
        let is_suspended = |build: &&OpenBuild| build.suspended && build.has_needs();
        for shown in &mut overview.builds {
            if let Some(build) = self.builds.get(&shown.id).filter(is_suspended) {
                shown.waiting_jobs = build.unclaimed_jobs() as u32;
                shown.waits = (shown.waiting_jobs > 0).then(|| self.why_suspended(build));
            }
        }
        let suspended = self.builds.values().filter(is_suspended);
        for build in suspended.filter(|build| build.record.planned_at.is_none()) {
            let lane = build.record.lane.clone();
            let ahead = overview.builds.iter().filter(|other| other.lane == lane);
            overview.builds.push(BuildOverview {
                id: build.record.id.clone(),
                position: ahead.count() as u32 + 1,
                lane,
                running_jobs: 0,
                waiting_jobs: 0,
                waits: Some(self.why_suspended(build)),
                finishes_at: None,
            });
        }
    }

    fn why_suspended(&self, build: &OpenBuild) -> Wait {
        let (lane, needs) = (&build.record.lane, &build.needs);
        let unknown = needs.unsupported();
        let is_capable = |worker: &KnownWorker| worker.serves(lane) && worker.covers(needs);
        let cause = if !unknown.is_empty() {
            format!("it needs {unknown}, which the leader lacks; upgrade the dispatchers")
        } else if self.workers.values().any(is_capable) {
            format!("it needs {needs}, and every upgraded worker of its lane is busy")
        } else {
            format!("it needs {needs}, which no worker of its lane has; upgrade a worker")
        };
        Wait::Other { cause }
    }
}
