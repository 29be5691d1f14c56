//! What the scheduler is told, and what it proposes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{BuildId, ClusterKey, JobId, LaneName, Timestamp, WorkerId};
use crate::labels::Labels;
use crate::settings::{Lane, Preference, Sizing};

/// A fact from the store. Repeating an event does no harm.
///
/// A build's events come in the order `Build`, `Planned`, `Job`; one about a build that is not
/// known is ignored. All events of one write are observed before the next `decide`.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A lane that is no longer listed drains its builds.
    Lanes(Vec<Lane>, Sizing),
    Build {
        id: BuildId,
        lane: LaneName,
        /// Builds of a lane start in this order.
        order: u64,
        accepted_at: Timestamp,
        units: u32,
        /// The sum of the estimates that exist.
        work: Duration,
        /// How many units have no estimate.
        unknown: u32,
        longest: Duration,
    },
    Planned {
        build: BuildId,
        positions: Vec<Position>,
        groups: Vec<Cluster>,
    },
    /// Positions `next..end` are left. In a claimed job, `next` is the one being run.
    Job {
        id: JobId,
        next: u32,
        end: u32,
        state: JobState,
    },
    JobGone(JobId),
    Ran {
        build: BuildId,
        position: u32,
        took: Duration,
    },
    /// A worker set up a cluster from nothing.
    SetUp {
        build: BuildId,
        cluster: ClusterKey,
        took: Duration,
    },
    /// Hand out no more of this build.
    BuildCancelled(BuildId),
    BuildGone(BuildId),
    Worker {
        id: WorkerId,
        /// The lanes it serves; `None` is all of them.
        only: Option<Vec<LaneName>>,
        permanent: bool,
        warm: Option<ClusterKey>,
        state: WorkerState,
    },
    WorkerGone(WorkerId),
}

/// A fact for which [`Event`] has no room. One about a build or a worker comes after its first
/// event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Note {
    Labels {
        worker: WorkerId,
        labels: Labels,
    },
    /// What the units of each of the build's clusters require. It comes before `Planned`.
    Requires {
        build: BuildId,
        clusters: BTreeMap<ClusterKey, Labels>,
    },
    /// The owners of a lane's builds take turns. Builds without one count as one owner.
    Owner {
        build: BuildId,
        owner: Option<String>,
    },
    /// The build goes before all of its lane that were not promoted later.
    Promoted {
        build: BuildId,
        at: Timestamp,
    },
    /// The labels of the workers by which the pool grows, and how soon it does.
    Growth {
        labels: Labels,
        preference: Preference,
    },
}

/// One place in a build's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub estimate: Option<Duration>,
    /// An index into the plan's groups.
    pub group: u32,
}

/// What a group of units runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub cluster: ClusterKey,
    pub setup: Option<Duration>,
    pub hosts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Waiting,
    /// In its lane's queue.
    Released,
    Claimed {
        worker: WorkerId,
        /// When the set-up or the current unit began.
        since: Timestamp,
        setting_up: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    Idle,
    Busy,
    /// Takes no more work.
    Draining,
}

/// A proposal. It changes nothing until the events that it causes are observed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// The build is admitted: call `split`, store the plan, and observe `Planned` and the jobs.
    Split(BuildId),
    Release {
        job: JobId,
        lane: LaneName,
    },
    /// Make a released job wait again.
    Withdraw(JobId),
    /// Positions from `at` on become a new, waiting job. Only claimed jobs are cut.
    Cut {
        job: JobId,
        at: u32,
    },
    /// The build is planned and has no job left.
    Finish(BuildId),
}
