//! A job: a range of its build's plan, and who may work on it.

use perflane_scheduler::{JobId, LaneName, Timestamp, WorkerId};
use serde::{Deserialize, Serialize};

use crate::base::Token;

/// Rewritten for every unit, so it stays small. It is deleted when the job is done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub lane: LaneName,
    /// The position being run, or else the first still to run.
    pub next: u32,
    pub end: u32,
    /// How often the unit at `next` has been started.
    pub attempts: u32,
    pub state: JobState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Waiting,
    Released(Token),
    Claimed(Holder),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub worker: WorkerId,
    pub token: Token,
    /// Counts the holder's writes, so that it can tell whether one without a reply was applied.
    pub writes: u64,
    /// When the set-up, or else the unit at `next`, began.
    pub since: Timestamp,
    pub setting_up: bool,
}

impl Job {
    pub fn holder(&self) -> Option<&Holder> {
        match &self.state {
            JobState::Claimed(holder) => Some(holder),
            _ => None,
        }
    }

    pub fn has_units(&self) -> bool {
        self.next < self.end
    }
}

/// The progress of a running unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub stage: Option<String>,
    pub test: Option<String>,
    /// The end of the output so far.
    pub output: String,
}
