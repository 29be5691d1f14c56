//! The measurements of excluded builds, which a graph shows beside the points that count.

use std::collections::HashSet;

use perflane_fleet::trends::{DetailedMeasurement, SeriesName};
use perflane_scheduler::BuildId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rules::history::{History, is_excluded};
use super::rules::points::revision_of;
use super::rules::revision::same_revision;
use crate::views::time;

/// What an excluded build measured.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ExcludedBuild {
    pub build: String,
    /// Written as that of the point, if other builds of the revision still make one.
    pub revision: String,
    /// How many points come before its revision.
    pub position: usize,
    pub time: String,
    /// The median of its runs. None if its unit cannot be converted to that of the series.
    pub value: Option<f64>,
}

/// The excluded builds are in commit order.
pub(super) fn history_and_excluded(
    name: &SeriesName,
    log: Vec<DetailedMeasurement>,
    excluded: &HashSet<BuildId>,
) -> (History, Vec<ExcludedBuild>) {
    let taken_out = Vec::from_iter(log.iter().filter(|m| is_excluded(m, excluded)).cloned());
    let (history, gaps) = History::with_gaps(name, log, excluded);
    let points = history.points.iter().map(|point| &point.revision).zip(0..);
    let gaps = gaps.iter().map(|(revision, index)| (revision, *index));
    let mut places = Vec::from_iter(gaps.chain(points));
    places.sort_by_key(|(_, position)| *position);
    let view = |measurement: DetailedMeasurement| {
        let own = revision_of(&measurement.record);
        let rank = places.iter().position(|p| same_revision(p.0, own))?;
        let (build, at) = (measurement.record.source.clone(), measurement.record.at);
        let fitted = history.convention.fit(vec![measurement]).measurements.pop();
        let view = ExcludedBuild {
            build,
            revision: places[rank].0.clone(),
            position: places[rank].1,
            time: time(at),
            value: fitted.and_then(|fitted| perflane_stats::median(&fitted.values)),
        };
        Some((rank, view))
    };
    let mut ranked = Vec::from_iter(taken_out.into_iter().filter_map(view));
    ranked.sort_by_key(|(rank, _)| *rank);
    (history, ranked.into_iter().map(|(_, view)| view).collect())
}
