//! Finds the changes of a series afresh, and knows the old ones again.

use perflane_fleet::trends::{ChangePoint, Series, Step, Triage};
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::Change;

use super::points::{Point, values};
use super::revision::same_revision;

/// How many points a change may move beyond its old range and still be the same one.
const DRIFT: usize = 5;
const RECENT: usize = 40;
/// A change is undone once less than this part of it is left.
const LEFT_OVER: f64 = 0.25;

/// Brings the head of a series up to date with its `points`, between which lie excluded `gaps`.
pub(super) fn refresh(
    series: &mut Series,
    points: &[Point],
    gaps: &[(String, usize)],
    threshold: Option<Share>,
    build: Option<&BuildId>,
) {
    let values = values(points);
    let mut found = perflane_stats::changes(&values);
    found.retain(|change| reaches(threshold, change.before, change.after));
    let known = recognise(&series.changes, &found, points, gaps);
    series.changes.iter_mut().for_each(|c| c.withdrawn = true);
    for (which, known) in known.into_iter().enumerate() {
        let step = step(&found[which], &found[which + 1..], points, series.better);
        match known.map(|number| &mut series.changes[number]) {
            Some(known) => (known.step, known.withdrawn) = (step, false),
            None => series.changes.push(ChangePoint {
                step,
                withdrawn: false,
                found_by: build.cloned(),
                triage: Triage::default(),
            }),
        }
    }
    series.points = points.len();
    series.recent = values[values.len().saturating_sub(RECENT)..].to_vec();
}

/// Whether a difference is as large as the smallest that `metrics:` says matters.
pub(super) fn reaches(threshold: Option<Share>, before: f64, after: f64) -> bool {
    let size = perflane_stats::relative(before, after);
    threshold
        .zip(size)
        .is_none_or(|(least, size)| size.abs() >= least.fraction())
}

fn step(change: &Change, later: &[Change], points: &[Point], better: Better) -> Step {
    let (before, after) = (change.before, change.after);
    let undoes = |later: &Change| (later.after - before) / (after - before) < LEFT_OVER;
    Step {
        revision: points[change.index].revision.clone(),
        last_before: points[change.earliest - 1].revision.clone(),
        first_after: points[change.latest].revision.clone(),
        before,
        after,
        regression: (after < before) == (better == Better::Higher),
        undone: later.iter().any(undoes),
    }
}

/// For each change that was `found`, the old one that it is, if any: the nearest of its direction.
fn recognise(
    old: &[ChangePoint],
    found: &[Change],
    points: &[Point],
    gaps: &[(String, usize)],
) -> Vec<Option<usize>> {
    let place = |revision: &str| {
        let gap = || gaps.iter().find(|gap| same_revision(&gap.0, revision));
        let own = points
            .iter()
            .position(|p| same_revision(&p.revision, revision));
        own.or_else(|| Some(gap()?.1))
    };
    let mut pairs = Vec::new();
    for (number, ChangePoint { step, .. }) in old.iter().enumerate() {
        let places = [&step.last_before, &step.revision, &step.first_after].map(|r| place(r));
        let [Some(first), Some(likeliest), Some(last)] = places else {
            continue;
        };
        for (which, change) in found.iter().enumerate() {
            let is_alike = (change.after > change.before) == (step.after > step.before);
            if is_alike && first <= change.latest + DRIFT && change.earliest <= last + DRIFT {
                pairs.push((change.index.abs_diff(likeliest), number, which));
            }
        }
    }
    pairs.sort_unstable();
    let mut known = vec![None; found.len()];
    for (_, number, which) in pairs {
        if known[which].is_none() && !known.contains(&Some(number)) {
            known[which] = Some(number);
        }
    }
    known
}
