//! perflane's way of sharing a pool, and the older ways that it is compared with.
//!
//! A baseline is the same scheduler with cuts switched off, told of other lanes or other workers.
//! So it has the same history, set-up costs and instant hand-over as perflane.

use std::cmp::Reverse;
use std::time::Duration;

use serde::Serialize;

use super::scenario::{BadScenario, Scenario, bad, worker_name};
use crate::history::{BLIND_GUESS, mean_known};
use crate::ids::{BuildId, LaneName};
use crate::scheduler::Scheduler;
use crate::settings::{Admission, Lane};
use crate::split::{Group, Plan, Room, plan};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    #[default]
    Perflane,
    /// Each lane has workers of its own, by weight.
    Pools,
    /// One build at a time has the whole pool.
    PoolLock,
    /// Jobs take any free worker, in the order that their builds arrived.
    Fifo,
    /// Lanes take turns as in perflane, but jobs stay as they were split.
    Static,
}

const ONE_LINE: &str = "all";

impl Policy {
    pub const ALL: [Policy; 5] = [
        Self::Perflane,
        Self::Pools,
        Self::PoolLock,
        Self::Fifo,
        Self::Static,
    ];

    /// Its name on the command line and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Perflane => "perflane",
            Self::Pools => "pools",
            Self::PoolLock => "pool-lock",
            Self::Fifo => "fifo",
            Self::Static => "static",
        }
    }

    /// The admission of the one line that all builds stand in, if lanes mean nothing.
    fn one_line(self) -> Option<Admission> {
        match self {
            Self::PoolLock => Some(Admission::Serial),
            Self::Fifo => Some(Admission::Overlap),
            Self::Perflane | Self::Pools | Self::Static => None,
        }
    }

    /// The lanes that the scheduler is told of.
    pub(super) fn lanes(self, lanes: &[Lane]) -> Vec<Lane> {
        let line = self.one_line().map(|admission| Lane {
            admission,
            ..Lane::new(ONE_LINE)
        });
        match line {
            Some(line) => lanes
                .iter()
                .filter(|lane| lane.paused)
                .cloned()
                .chain([line])
                .collect(),
            None => lanes.to_vec(),
        }
    }

    /// The lane in which the scheduler is told that a build of `lane` stands.
    pub(super) fn queue(self, lane: &Lane) -> LaneName {
        match self.one_line() {
            Some(_) if !lane.paused => ONE_LINE.into(),
            _ => lane.name.clone(),
        }
    }

    /// The lanes that each of the first workers serves.
    pub(super) fn only(
        self,
        scenario: &Scenario,
    ) -> Result<Vec<Option<Vec<LaneName>>>, BadScenario> {
        if self == Self::Pools {
            return separate_pools(scenario);
        }
        let only = |index| {
            scenario
                .only
                .get(&worker_name(index))
                .filter(|_| self.one_line().is_none())
        };
        Ok((0..scenario.workers as usize)
            .map(|index| only(index).cloned())
            .collect())
    }

    /// Whether the owners of a lane's builds take turns.
    pub(super) fn knows_owners(self) -> bool {
        matches!(self, Self::Perflane | Self::Static)
    }

    /// The baselines split as test splitters do: a test without history counts as the mean, and
    /// there is one job for each idle worker. On a busy pool they weigh set-up time as perflane does.
    pub(super) fn split(self, scheduler: &Scheduler, id: &BuildId, mut groups: Vec<Group>) -> Plan {
        let Some((lane, build)) = scheduler.locate(id).filter(|_| self != Self::Perflane) else {
            return scheduler.split(id, &groups);
        };
        let estimates = groups.iter().flat_map(|group| &group.units).map(|u| u.1);
        let mean = Duration::from_secs_f64(mean_known(estimates).unwrap_or(BLIND_GUESS));
        for unit in groups.iter_mut().flat_map(|group| &mut group.units) {
            unit.1.get_or_insert(mean);
        }
        let rooms = build
            .requires
            .iter()
            .map(|labels| scheduler.room(lane, labels));
        let rooms = rooms.map(|room| Room {
            at_least: room.idle,
            max_job: Duration::MAX,
            ..room
        });
        let rooms: Vec<_> = rooms.collect();
        plan(&groups, &rooms, |group| {
            build.requirement_of(&group.cluster)
        })
    }
}

/// Gives each lane that has builds one worker, and the others by weight.
fn separate_pools(scenario: &Scenario) -> Result<Vec<Option<Vec<LaneName>>>, BadScenario> {
    let used = |lane: &&Lane| !lane.paused && scenario.builds.iter().any(|b| b.lane == lane.name);
    let mut pools: Vec<(&Lane, u32)> = scenario.lanes.iter().filter(used).map(|l| (l, 0)).collect();
    if (scenario.workers as usize) < pools.len() || scenario.scaling.is_some() {
        let cause = format!(
            "separate pools need a fixed pool, with a worker for each of the {} lanes in use",
            pools.len()
        );
        return Err(bad(&[&"workers"], cause));
    }
    let next = |_| {
        let full = |lane: &Lane, size| lane.max_workers.is_some_and(|most| size >= most);
        let (lane, size) = pools.iter_mut().max_by_key(|(lane, size)| {
            let claim = lane.weight / (f64::from(*size) + 0.5);
            (*size == 0, Reverse(full(lane, *size)), claim.to_bits())
        })?;
        *size += 1;
        Some(vec![lane.name.clone()])
    };
    Ok((0..scenario.workers).map(next).collect())
}
