//! The points of a series, without excluded builds and in one sign and unit.

use std::collections::HashSet;

use perflane_fleet::trends::{DetailedMeasurement, SeriesDetail, SeriesName};
use perflane_scheduler::BuildId;

use super::convention::Convention;
use super::machines::Machines;
use super::points::{Point, points};
use super::revision::same_revision;

const EXCLUDED_NAMED: usize = 10;

pub(crate) struct History {
    pub(crate) convention: Convention,
    pub(crate) points: Vec<Point>,
    pub(crate) detail: SeriesDetail,
}

impl History {
    pub(crate) fn new(
        name: &SeriesName,
        mut log: Vec<DetailedMeasurement>,
        excluded: &HashSet<BuildId>,
    ) -> Self {
        let taken_out = take_out(&mut log, excluded);
        let convention = Convention::of(&name.metric, &log);
        let machines = Machines::take(&mut log);
        let fitted = convention.fit(log);
        let mut detail = SeriesDetail::default();
        detail.unit.clone_from(&convention.unit);
        if !taken_out.is_empty() {
            let named = &taken_out[..taken_out.len().min(EXCLUDED_NAMED)];
            let more = if named.len() < taken_out.len() {
                ", ..."
            } else {
                ""
            };
            detail.notes.push(format!(
                "{} build(s) are excluded: {}{more}",
                taken_out.len(),
                named.join(", ")
            ));
        }
        if let count @ 1.. = fitted.sign_reversed {
            detail.notes.push(format!(
                "{count} measurement(s) have their sign reversed, to match the first"
            ));
        }
        if let (count @ 1.., Some(unit)) = (fitted.left_out, &convention.unit) {
            detail.notes.push(format!(
                "{count} measurement(s) are left out, as their unit cannot be converted to {unit}"
            ));
        }
        Self {
            convention,
            points: machines.label(points(fitted.measurements)),
            detail,
        }
    }

    /// Also gives each excluded revision, with the index of the point that follows it.
    pub(crate) fn with_gaps(
        name: &SeriesName,
        log: Vec<DetailedMeasurement>,
        excluded: &HashSet<BuildId>,
    ) -> (Self, Vec<(String, usize)>) {
        let whole = log.iter().any(|m| is_excluded(m, excluded));
        let whole = whole.then(|| points(log.iter().map(|m| m.record.clone()).collect()));
        let history = Self::new(name, log, excluded);
        let gaps = whole.map_or_else(Vec::new, |whole| gaps(whole, &history.points));
        (history, gaps)
    }
}

fn gaps(whole: Vec<Point>, counted: &[Point]) -> Vec<(String, usize)> {
    let names: HashSet<_> = counted.iter().map(|point| &point.revision).collect();
    let (mut gaps, mut index) = (Vec::new(), 0);
    for Point { revision, .. } in whole {
        let is_it = |point: &Point| same_revision(&point.revision, &revision);
        match names.contains(&revision) || counted.iter().any(is_it) {
            true => index += 1,
            false => gaps.push((revision, index)),
        }
    }
    gaps
}

fn is_excluded(measurement: &DetailedMeasurement, excluded: &HashSet<BuildId>) -> bool {
    let build = measurement.record.build.as_ref();
    build.is_some_and(|build| excluded.contains(build))
}

/// Removes the measurements of `excluded` builds, and names those builds.
pub(crate) fn take_out(
    log: &mut Vec<DetailedMeasurement>,
    excluded: &HashSet<BuildId>,
) -> Vec<String> {
    log.extract_if(.., |m| is_excluded(m, excluded))
        .map(|m| m.record.source)
        .collect()
}
