//! What `status` shows of the scheduler.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::{BuildId, LaneName, Timestamp};

/// The state of the fleet, with reasons and forecasts. Shares are fractions from 0 to 1, and
/// "recent" figures fade with a time constant of one hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub builds: Vec<BuildOverview>,
    pub lanes: Vec<LaneOverview>,
    pub pool: PoolOverview,
    /// Why released jobs do not reach workers. The scheduler cannot know; its caller fills it in.
    #[serde(default)]
    pub undelivered: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildOverview {
    pub id: BuildId,
    pub lane: LaneName,
    /// Its place among the unfinished builds of its lane, from 1.
    pub position: u32,
    pub running_jobs: u32,
    pub waiting_jobs: u32,
    /// Why some or all of it is not running.
    pub waits: Option<Wait>,
    /// When it should finish; `None` while nothing will run it.
    pub finishes_at: Option<Timestamp>,
}

/// What holds a build back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wait {
    Cancelled,
    Paused,
    /// The lane is serial, and this earlier build has not finished.
    Serial {
        build: BuildId,
    },
    /// This earlier build still has jobs to hand out.
    Behind {
        build: BuildId,
    },
    LaneFull {
        max_workers: u32,
    },
    NoWorker,
    Hosts {
        needed: u32,
        max_hosts: u32,
    },
    WorkersBusy,
    /// A worker is free for it and is about to take it.
    Starting,
    /// A cause that only the scheduler's caller knows.
    Other {
        cause: String,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => write!(f, "it is being cancelled"),
            Self::Paused => write!(f, "its lane is paused"),
            Self::Serial { build } => write!(f, "its lane is serial, and {build} has not finished"),
            Self::Behind { build } => write!(f, "{build} is ahead of it and has jobs to hand out"),
            Self::LaneFull { max_workers } => {
                write!(f, "its lane is at max_workers ({max_workers})")
            }
            Self::NoWorker => write!(f, "no worker serves its lane"),
            Self::Hosts { needed, max_hosts } if needed > max_hosts => {
                write!(
                    f,
                    "it needs {needed} hosts, more than max_hosts ({max_hosts})"
                )
            }
            Self::Hosts { needed, max_hosts } => {
                write!(
                    f,
                    "it needs {needed} hosts, and max_hosts ({max_hosts}) leaves too few"
                )
            }
            Self::WorkersBusy => write!(f, "every worker that serves its lane is busy"),
            Self::Starting => write!(f, "a worker is about to take it"),
            Self::Other { cause } => f.write_str(cause),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneOverview {
    pub name: LaneName,
    pub weight: f64,
    pub paused: bool,
    /// It is no longer in the lanes file, and is finishing its builds.
    pub draining: bool,
    /// Builds that no worker has started.
    pub queued_builds: u32,
    pub running_builds: u32,
    pub waiting_jobs: u32,
    pub running_jobs: u32,
    /// The part of the pool that is its due now, given what every lane asks for.
    pub entitled_share: f64,
    /// Its part of the recent busy time of all workers.
    pub recent_share: f64,
    /// The part of its recent worker time that went into set-up.
    pub setup_share: f64,
    /// For how long it has had no running job.
    pub idle_s: f64,
    /// From acceptance to the first claim, over its last 100 builds.
    pub wait_median_s: Option<f64>,
    pub wait_p95_s: Option<f64>,
    /// How long its oldest queued build has waited so far.
    pub oldest_wait_s: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolOverview {
    pub workers: u32,
    pub idle: u32,
    pub busy: u32,
    pub draining: u32,
    pub permanent: u32,
    /// The cluster hosts that released and running jobs need.
    pub hosts: u32,
    /// The part of recent worker time that was spent on jobs.
    pub utilisation: f64,
}

/// The smallest of the sorted values that `fraction` of them do not exceed.
pub(crate) fn percentile(sorted: &[f64], fraction: f64) -> Option<f64> {
    let rank = (sorted.len() as f64 * fraction).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied()
}
