//! The interface between claiming a job and running its units.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use perflane_fleet::Token;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::lanes::Pattern;
use perflane_fleet::records::{
    Abilities, Build, BuildDetail, Inputs, Pairing, PlannedUnit, Side, Task, TaskDetail,
    TestDetail, TestStatus, UnitResult,
};
use perflane_scheduler::{ClusterKey, Labels, WorkerId};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::live_logs::LiveLogs;

/// One unit, with all that is needed to run it.
#[non_exhaustive]
pub struct Assignment<'a> {
    pub worker: &'a WorkerId,
    pub build: &'a Build,
    pub inputs: &'a Inputs,
    /// How the results of the unit's task are read.
    pub detail: &'a TaskDetail,
    pub planned: &'a PlannedUnit,
    pub claim: &'a Token,
    pub timeout: Duration,
    pub reuse_hosts: bool,
    pub cancel: &'a CancellationToken,
    pub glimpse: &'a watch::Sender<UnitProgress>,
    pub(crate) logs: &'a LiveLogs,
    pub(crate) build_detail: &'a BuildDetail,
    /// In a paired build, which sample this is. `build` and `inputs` are then that side's.
    pub(crate) turn: Option<Turn<'a>>,
    /// How often the unit has failed under this claim.
    pub(crate) retry: u32,
}

/// One side's run within a pair.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub(crate) side: Side,
    /// Counts from 1.
    pub(crate) pair: usize,
    pub(crate) is_second: bool,
    pub(crate) pairing: &'a Pairing,
}

impl fmt::Display for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {}, pair {}", self.side, self.pair)
    }
}

/// What a unit is doing at the moment.
#[derive(Clone, Debug, Default)]
pub struct UnitProgress {
    pub stage: Option<String>,
    pub test: Option<String>,
    pub log: Option<PathBuf>,
}

/// The outcome of a unit, or of a set-up that failed.
#[derive(Debug)]
pub struct Outcome {
    pub result: UnitResult,
    /// Infrastructure failed, so another attempt may do better.
    pub spoiled: bool,
}

/// A set-up has failed only because other clusters use what it needs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Shortage {
    pub cause: String,
    /// How long to wait before the next try.
    pub pause: Duration,
}

/// Whether every test passed or was skipped, and no check failed.
pub(crate) fn is_sound(result: &UnitResult) -> bool {
    result.failed_checks.is_empty() && result.tests.iter().all(|test| test.status.is_green())
}

/// Tells whether a test of the task is in quarantine.
pub(crate) fn quarantine_of(task: &TaskDetail) -> impl Fn(&String) -> bool {
    let globs: Vec<Pattern> = task
        .quarantine
        .iter()
        .flat_map(|text| text.parse())
        .collect();
    move |name| task.quarantine.contains(name) || globs.iter().any(|glob| glob.matches(name))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warmth {
    /// It was set up already.
    Warm,
    Cold,
}

#[async_trait]
pub trait Runner: Send + Sync {
    /// The worker's labels besides `os` and `arch`.
    fn labels(&self) -> Labels {
        Abilities::flags(&[Abilities::EC2])
    }

    /// Comes before every unit, and costs nothing if the runner is ready for it.
    async fn set_up(&mut self, unit: &Assignment<'_>) -> Result<Warmth, Box<Outcome>>;

    /// Whether the last [`Runner::set_up`] failed for a reason that is worth waiting out.
    fn take_shortage(&mut self) -> Option<Shortage> {
        None
    }

    /// Returns only once all artifacts that the result names are stored.
    async fn run(&mut self, unit: &Assignment<'_>) -> Outcome;

    /// The units, samples and warnings of the tests that [`Runner::run`] last gave.
    fn take_details(&mut self) -> Vec<TestDetail> {
        Vec::new()
    }

    /// Ends a job, of which `last` is the last unit begun. Gives the archive of what its units
    /// shared, if there is anything to keep.
    async fn collect(&mut self, last: &Assignment<'_>) -> Option<ArtifactPath>;

    /// What the runner could use again, and for how long at most it is worth keeping.
    fn warm(&self) -> Option<(ClusterKey, Duration)>;

    /// Tears down all that is set up.
    async fn cool(&mut self);
}

impl Assignment<'_> {
    pub fn task(&self) -> &Task {
        &self.inputs.tasks[self.planned.unit.task as usize]
    }

    /// A result that gives each test of the unit the same status and message.
    pub fn unjudged(&self, status: TestStatus, message: &str) -> UnitResult {
        UnitResult::unjudged(self.planned, self.worker, status, message)
    }

    /// Each sample of a side replaces the artifacts of the one before.
    pub(crate) fn artifact(&self, name: &str) -> ArtifactPath {
        let name = match self.retry {
            0 => name.to_owned(),
            retry => format!("retry{retry}-{name}"),
        };
        let name = match self.turn {
            Some(turn) => format!("{}-{}-{name}", self.planned.number, turn.side),
            None => format!("{}-{name}", self.planned.number),
        };
        ArtifactPath::of_claim(&self.build.id, self.claim, &name)
    }
}
