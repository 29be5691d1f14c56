//! From measurements as they arrived to one point per revision, in commit order.

use std::collections::HashMap;

use perflane_fleet::records::Machine;
use perflane_fleet::trends::Measurement;
use perflane_scheduler::Timestamp;

use super::revision::{SHORT, same_revision};

/// All runs of a series at one revision.
pub(crate) struct Point {
    /// For a build without a revision, its id.
    pub(crate) revision: String,
    pub(crate) order: Option<i64>,
    /// When it was first submitted.
    pub(crate) at: Timestamp,
    /// The median of `values`.
    pub(crate) value: f64,
    pub(crate) values: Vec<f64>,
    pub(crate) builds: Vec<String>,
    pub(crate) tags: Vec<String>,
    /// Empty until [`super::machines::Machines::label`] fills it.
    pub(crate) machines: Vec<Machine>,
}

/// Sorted by `order`. A revision without one comes after all that were submitted before it.
pub(crate) fn points(mut measurements: Vec<Measurement>) -> Vec<Point> {
    measurements.sort_by_key(|measurement| measurement.at);
    let mut points: Vec<Point> = Vec::new();
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for measurement in measurements {
        let revision = measurement.revision.unwrap_or(measurement.source);
        // Every way of writing a commit's hash begins with the same digits.
        let start = revision
            .get(..SHORT)
            .filter(|start| start.bytes().all(|b| b.is_ascii_hexdigit()));
        let alike = places
            .entry(start.unwrap_or(&revision).to_lowercase())
            .or_default();
        let known = alike
            .iter()
            .find(|place| same_revision(&points[**place].revision, &revision));
        let place = known.copied().unwrap_or(points.len());
        if place == points.len() {
            alike.push(place);
            points.push(Point::new(revision, measurement.at));
        }
        let point = &mut points[place];
        point.order = point.order.or(measurement.order);
        point.values.extend(measurement.values);
        point.builds.extend(measurement.build.map(|build| build.0));
        let tag = measurement.tag.filter(|tag| !point.tags.contains(tag));
        point.tags.extend(tag);
    }
    let mut highest = None;
    let ranked = |mut point: Point| {
        highest = highest.max(point.order);
        point.value = perflane_stats::median(&point.values).unwrap_or_default();
        (point.order.or(highest), point)
    };
    let mut ranked: Vec<_> = points.into_iter().map(ranked).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, point)| point).collect()
}

impl Point {
    fn new(revision: String, at: Timestamp) -> Self {
        Self {
            revision,
            order: None,
            value: 0.0,
            values: Vec::new(),
            builds: Vec::new(),
            tags: Vec::new(),
            machines: Vec::new(),
            at,
        }
    }
}

pub(crate) fn values(points: &[Point]) -> Vec<f64> {
    points.iter().map(|point| point.value).collect()
}

/// The runs of the points that bear `tag`.
pub(crate) fn tagged(points: &[Point], tag: &str) -> Vec<f64> {
    let bearing = points.iter().filter(|p| p.tags.iter().any(|t| t == tag));
    bearing.flat_map(|point| point.values.clone()).collect()
}
