//! Finds the revisions that made a noisy benchmark worse.
//!
//! [`next_step`] turns the runs so far into the next revisions to run, or a conclusion. It keeps no
//! state, so a search can be resumed from its runs alone.
//!
//! Each call weighs explanations of the runs by Bayes' rule: no change, up to four steps, a change
//! of spread, and a gradual slope. The ends are run until they probably differ. After that, each
//! run goes to the revision that best tells the explanations apart.

mod axis;
mod choose;
mod conclude;
mod decide;
mod ends;
mod explanation;
mod noise;
mod posterior;
mod prior;
mod record;
mod segments;
mod slope;

use posterior::Posterior;
use record::Record;

/// In runs. Most searches need far fewer; the rest is for noise nearly as large as the change.
pub const DEFAULT_BUDGET: usize = 120;
const DEFAULT_THRESHOLD: f64 = 0.05;

/// What is fixed before the first run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Search {
    /// How many there are, both ends included: at least 2. Index 0 is good and the last is bad.
    pub revisions: usize,
    pub higher_is_better: bool,
    /// The most runs, including those that failed and those in flight.
    pub budget: usize,
    /// The smallest relative change that matters. It decides when the ends are alike, and which
    /// further steps are culprits. A smaller but clear difference between the ends is bisected.
    pub threshold: f64,
    pub history: Option<History>,
}

impl Search {
    pub fn new(revisions: usize, higher_is_better: bool) -> Self {
        Self {
            revisions,
            higher_is_better,
            budget: DEFAULT_BUDGET,
            threshold: DEFAULT_THRESHOLD,
            history: None,
        }
    }
}

/// The trend's points at the level before the change and at the level after it, oldest first.
/// They save runs if the runs agree with them, and never suffice for a verdict.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    pub before: Vec<f64>,
    pub after: Vec<f64>,
}

impl History {
    pub fn new(before: Vec<f64>, after: Vec<f64>) -> Self {
        Self { before, after }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// One that is not finite counts as [`Outcome::Failed`].
    Value(f64),
    /// It ran and gave no value. It gets one more try, or more once failures are seen to be flaky.
    Failed,
    /// The revision is never run again.
    Unbuildable,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    pub revision: usize,
    pub outcome: Outcome,
}

impl Run {
    pub fn new(revision: usize, outcome: Outcome) -> Self {
        Self { revision, outcome }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// At least one revision and at most one for each free worker. A revision may be repeated.
    Run(Vec<usize>),
    /// Only when something is running or no worker is free.
    Wait,
    /// May come while runs are in flight, which the caller then cancels.
    Done(Conclusion),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conclusion {
    pub verdict: Verdict,
    pub reason: Reason,
    /// Only when [`Verdict::Found`], oldest first.
    pub culprits: Vec<Culprit>,
    /// Only when [`Verdict::Range`], oldest first.
    pub ranges: Vec<Suspects>,
    /// The change from the good end to the bad end: -10 when 100 became 90, whichever is better.
    /// None if fewer than two revisions have values, or the good end's is zero.
    pub percent: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    Found,
    Range,
    NotReproduced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Found.
    Located,
    /// Range: the runs are used up.
    Budget,
    /// Range: the suspects cannot be measured.
    Unusable,
    /// Range: the change is spread over many revisions, and no few of them account for it.
    Gradual,
    /// Not reproduced: the ends have no difference that matters.
    EndsAlike,
    /// Not reproduced: the budget ended before the ends could be told apart.
    EndsUnclear,
    /// Not reproduced: the bad end is the better one.
    BadIsBetter,
    /// Not reproduced: the ends have the same level and clearly different spreads.
    SpreadOnly,
    /// Not reproduced: an end cannot be measured, and the revisions that can show no loss.
    EndsUnusable,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Culprit {
    /// The first revision at the new level.
    pub revision: usize,
    /// Its own step, signed as [`Conclusion::percent`]. A step from zero counts as 100.
    pub percent: f64,
    pub probability: f64,
}

/// The candidates for being one culprit, `first` and `last` included.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Suspects {
    pub first: usize,
    pub last: usize,
    /// As [`Culprit::percent`].
    pub percent: f64,
}

/// What to do after the `finished` runs, which are in the order in which they ended, while the
/// revisions of `running` are in flight. Revisions outside the search are ignored in both.
pub fn next_step(
    search: &Search,
    finished: &[Run],
    running: &[usize],
    free_workers: usize,
) -> Step {
    decide::step(&Record::new(search, finished, running), free_workers)
}

/// The narrowest range that holds the largest culprit with a probability of about 95%. None until
/// the runs show that the ends differ.
pub fn suspects(search: &Search, finished: &[Run]) -> Option<Suspects> {
    const PROBABILITY: f64 = 0.95;
    let record = Record::new(search, finished, &[]);
    conclude::main_suspects(&record, &once_ends_differ(&record)?, PROBABILITY)
}

/// For each revision, the probability that it is a culprit. With several culprits they add up to
/// more than 1. None until the runs show that the ends differ.
pub fn chances(search: &Search, finished: &[Run]) -> Option<Vec<f64>> {
    let record = Record::new(search, finished, &[]);
    Some(conclude::chances(&record, &once_ends_differ(&record)?))
}

fn once_ends_differ(record: &Record) -> Option<Posterior> {
    if !ends::are_measured(record) {
        return None;
    }
    let runs_alone = Posterior::of_runs(record);
    if runs_alone.worse() < decide::PROBABLY_WORSE {
        return None;
    }
    Some(Posterior::with_history(record).unwrap_or(runs_alone))
}
