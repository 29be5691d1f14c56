//! The scheduler's state, which `observe` changes and the other modules read.

use std::collections::HashMap;

use crate::build::Build;
use crate::ids::{BuildId, LaneName, Timestamp};
use crate::labels::Labels;
use crate::lane::{LaneState, Rank};
use crate::pool::Pool;
use crate::settings::{Lane, Preference, Sizing};
use crate::split::{Group, Plan, Room, plan};

/// Decides what runs where and when, from the events that it has observed.
#[derive(Clone, Debug, Default)]
pub struct Scheduler {
    /// A lane keeps its index permanently, even when it is no longer listed.
    pub(crate) lanes: Vec<LaneState>,
    /// Each build's lane, and its rank there.
    pub(crate) builds: HashMap<BuildId, (usize, Rank)>,
    pub(crate) pool: Pool,
    pub(crate) sizing: Sizing,
    /// The labels of the workers by which the pool grows.
    pub(crate) new_labels: Labels,
    pub(crate) preference: Preference,
    /// The cluster hosts of the running jobs.
    pub(crate) hosts: u64,
    /// The time up to which the lanes' lag and recent use are counted.
    pub(crate) clock: Timestamp,
    /// The worker seconds that were available, with exponential decay.
    pub(crate) recent_capacity: f64,
    pub(crate) turns: u64,
    /// For the simulator's baselines, whose jobs stay as they were planned.
    pub(crate) never_cut: bool,
}

impl Scheduler {
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn locate(&self, id: &BuildId) -> Option<(&LaneState, &Build)> {
        let &(lane, rank) = self.builds.get(id)?;
        let lane = &self.lanes[lane];
        Some((lane, lane.build(&(rank, id.clone()))?))
    }

    /// How many workers with these labels the pool may grow to.
    pub(crate) fn most_started_with(&self, requires: &Labels) -> usize {
        usize::from(self.new_labels.covers(requires)) * self.sizing.max_workers as usize
    }

    pub(crate) fn lane_names(&self) -> impl Iterator<Item = &LaneName> + Clone {
        self.lanes.iter().map(|lane| &lane.settings.name)
    }

    /// The workers for which units of this lane that require these labels can be planned.
    pub(crate) fn room(&self, lane: &LaneState, requires: &Labels) -> Room {
        let serving = self.pool.serving(lane.queue_for(requires));
        let promised: usize = self.lanes.iter().map(|lane| lane.jobs.released).sum();
        let pool = (serving.live.max(self.most_started_with(requires)))
            .min(lane.cap())
            .max(1);
        Room {
            idle: serving.idle.saturating_sub(promised).min(pool),
            pool,
            max_job: lane.settings.max_job,
            at_least: 1,
        }
    }

    /// Plans a build for the pool as it is now. Changes nothing.
    pub fn split(&self, build: &BuildId, groups: &[Group]) -> Plan {
        let Some((lane, build)) = self.locate(build) else {
            let alone = Room {
                idle: 1,
                pool: 1,
                max_job: Lane::new("").max_job,
                at_least: 1,
            };
            return plan(groups, &[alone], |_| 0);
        };
        let rooms: Vec<_> = build.requires.iter().map(|r| self.room(lane, r)).collect();
        plan(groups, &rooms, |group| build.requirement_of(&group.cluster))
    }

    /// Whether `max_hosts` has room for `needed` hosts beside `used` ones.
    pub(crate) fn hosts_fit(&self, used: u64, needed: u32) -> bool {
        let fits = |most: u32| used + u64::from(needed) <= u64::from(most);
        needed == 0 || self.sizing.max_hosts.is_none_or(fits)
    }

    /// The cluster hosts of the running and the released jobs.
    pub(crate) fn hosts_promised(&self) -> u64 {
        let builds = self.lanes.iter().flat_map(|lane| lane.planned.values());
        let released = builds.flat_map(|b| b.released.values().map(|span| b.setup(span).hosts));
        self.hosts + released.map(u64::from).sum::<u64>()
    }
}
