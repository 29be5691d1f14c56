//! Puts a stored bisection to the search in `perflane_stats`. It is pure.

use std::collections::BTreeMap;

use perflane_fleet::records::Build;
use perflane_formats::perf::Better;
use perflane_stats::bisect::{self, History, Search, Step};

use super::wording;
use crate::bisection::{Bisection, Conclusion, Outcome, Plan, Run, Suspects};

pub(super) enum Decision {
    /// `runs` may be empty.
    Start {
        runs: Vec<Run>,
        suspects: Option<Suspects>,
    },
    Conclude(Conclusion),
}

/// The kind of machine that most values are from. Others would look like another level.
pub(super) fn usual_hardware(bisection: &Bisection) -> Option<&str> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for run in &bisection.runs {
        if let Some(Outcome::Measured { hardware, .. }) = &run.outcome {
            *counts.entry(hardware).or_default() += 1;
        }
    }
    let most = counts.into_iter().max_by_key(|(_, count)| *count);
    most.map(|(hardware, _)| hardware)
}

fn search_of(bisection: &Bisection, plan: &Plan) -> Search {
    let reading = bisection.reading.as_ref();
    let is_higher_better = reading.is_none_or(|reading| reading.better == Better::Higher);
    let mut search = Search::new(plan.revisions.len(), is_higher_better);
    let threshold = reading.and_then(|r| r.threshold);
    if let Some(threshold) = threshold.or(plan.template.detail.threshold) {
        search.threshold = threshold.fraction();
    }
    let trend = plan.trend.as_ref();
    let trend =
        trend.filter(|t| reading.is_some_and(|r| (r.better, &r.unit) == (t.better, &t.unit)));
    search.history = trend.map(|trend| History::new(trend.before.clone(), trend.after.clone()));
    search
}

/// The search, the runs that count in it, and the revisions that are running.
fn progress(bisection: &Bisection, plan: &Plan) -> (Search, Vec<bisect::Run>, Vec<usize>) {
    let (mut search, usual) = (search_of(bisection, plan), usual_hardware(bisection));
    let (mut finished, mut running) = (Vec::new(), Vec::new());
    let mut budget = bisection.budget + bisection.runs.iter().filter(|r| r.is_shared).count();
    for run in &bisection.runs {
        let outcome = match &run.outcome {
            None => {
                running.push(run.index);
                continue;
            }
            Some(Outcome::Measured { hardware, .. }) if Some(&**hardware) != usual => {
                budget = budget.saturating_sub(1);
                continue;
            }
            Some(Outcome::Measured { value, .. }) => bisect::Outcome::Value(*value),
            Some(Outcome::Failed(_)) => bisect::Outcome::Failed,
            Some(Outcome::Unbuildable(_)) => bisect::Outcome::Unbuildable,
        };
        finished.push(bisect::Run::new(run.index, outcome));
    }
    search.budget = budget;
    (search, finished, running)
}

/// For each revision of the plan.
pub(super) fn chances(bisection: &Bisection, plan: &Plan) -> Option<Vec<f64>> {
    let (search, finished, _) = progress(bisection, plan);
    bisect::chances(&search, &finished)
}

pub(super) fn decide(bisection: &Bisection, plan: &Plan, free_workers: usize) -> Decision {
    let (search, finished, mut running) = progress(bisection, plan);
    let wanted = match bisect::next_step(&search, &finished, &running, free_workers) {
        Step::Done(found) => return Decision::Conclude(wording::conclude(&found, bisection, plan)),
        Step::Run(wanted) => wanted,
        _ => Vec::new(),
    };
    let mut runs = Vec::new();
    for index in wanted {
        // Two first runs of a revision would each build it.
        let is_built = (bisection.runs.iter()).any(|r| r.index == index && r.outcome.is_some());
        if is_built || !running.contains(&index) {
            running.push(index);
            runs.push(Run {
                build: Build::new_id(),
                index,
                revision: plan.revisions[index].revision.clone(),
                is_shared: false,
                outcome: None,
            });
        }
    }
    let suspects = bisect::suspects(&search, &finished);
    let suspects = suspects.map(|range| wording::suspects(&range, plan));
    Decision::Start { runs, suspects }
}
