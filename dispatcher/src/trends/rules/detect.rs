//! Detects the changes of a series, and brings the stored ones up to date.

use perflane_fleet::trends::{ChangeDetail, ChangePoint, Series, Step, Triage, TriageState};
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::{DetectedChange, relative};

use super::machines;
use super::points::{Point, values};
use super::recognise::Line;

const RECENT: usize = 40;
/// A change is undone once less than this part of it is left.
const LEFT_OVER: f64 = 0.25;
/// Smaller steps are sought only for a metric whose threshold is below this.
const USUAL_FLOOR: f64 = 0.02;

/// Updates the head of a series from its `points`, and gives what else is known of its changes.
/// `gaps` are its excluded revisions.
pub(crate) fn refresh(
    series: &mut Series,
    points: &[Point],
    gaps: &[(String, usize)],
    threshold: Option<Share>,
    build: Option<&BuildId>,
) -> Vec<ChangeDetail> {
    let (values, line) = (values(points), Line { points, gaps });
    let found = detect(&values, threshold);
    let known = line.recognise(&series.changes, &found);
    for change in &mut series.changes {
        // What a person has judged is not taken from them while the points still show it.
        let is_marked = change.triage.state != TriageState::Open || change.triage.ticket.is_some();
        let step = &change.step;
        let stays = is_marked && reaches(threshold, step.before, step.after);
        change.withdrawn |= !(stays && line.still_shows(step, &found));
    }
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
    let standing = series
        .changes
        .iter()
        .enumerate()
        .filter(|(_, c)| !c.withdrawn);
    standing
        .filter_map(|(number, change)| detail(number, &change.step, line))
        .collect()
}

fn detect(values: &[f64], threshold: Option<Share>) -> Vec<DetectedChange> {
    let floor = threshold
        .map(Share::fraction)
        .filter(|own| *own < USUAL_FLOOR);
    let mut found = match floor {
        Some(floor) => perflane_stats::changes_of_at_least(values, floor),
        None => perflane_stats::changes(values),
    };
    found.retain(|change| reaches(threshold, change.before, change.after));
    found
}

/// Whether a difference reaches the `threshold` of `metrics:`. True without a threshold.
fn reaches(threshold: Option<Share>, before: f64, after: f64) -> bool {
    let size = relative(before, after);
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

/// None if there is nothing to tell.
fn detail(number: usize, step: &Step, line: Line<'_>) -> Option<ChangeDetail> {
    let (good, bad) = (
        line.index_of(&step.last_before)?,
        line.index_of(&step.first_after)?,
    );
    let orders = line.points[good].order.zip(line.points[bad].order);
    let span = orders.map_or(0, |(good, bad)| bad.abs_diff(good));
    let mut detail = ChangeDetail::default();
    detail.number = number;
    detail.skipped = span.saturating_sub(bad.abs_diff(good) as u64);
    detail.machine_change = machines::change_within(line.points, good + 1, bad);
    (detail.skipped > 0 || detail.machine_change.is_some()).then_some(detail)
}
