//! Detects the changes of a series, and matches them to the stored ones so that triage is kept.

use perflane_fleet::trends::{ChangePoint, Series, Step, Triage};
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::DetectedChange;

use super::points::{Point, values};
use super::revision::same_revision;

/// How many points a change may move beyond its old range and still be the same one.
const DRIFT: usize = 5;
const RECENT: usize = 40;
/// A change is undone once less than this part of it is left.
const LEFT_OVER: f64 = 0.25;

/// Updates the head of a series from its `points`. `gaps` are its excluded revisions.
pub(crate) fn refresh(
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

/// Whether a difference reaches the `threshold` of `metrics:`. True without a threshold.
pub(crate) fn reaches(threshold: Option<Share>, before: f64, after: f64) -> bool {
    let size = perflane_stats::relative(before, after);
    threshold
        .zip(size)
        .is_none_or(|(least, size)| size.abs() >= least.fraction())
}

fn step(
    change: &DetectedChange,
    later: &[DetectedChange],
    points: &[Point],
    better: Better,
) -> Step {
    let (before, after) = (change.before, change.after);
    let undoes = |later: &DetectedChange| (later.after - before) / (after - before) < LEFT_OVER;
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

/// For each change that was `found`, the nearest stored change in the same direction, if any.
fn recognise(
    old: &[ChangePoint],
    found: &[DetectedChange],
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
