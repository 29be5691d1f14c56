//! What is known about a metric beside its value: unit, samples, direction and the user's rules.

mod direction;
pub mod number;
mod rules;
mod share;
pub mod unit;

use serde::{Deserialize, Serialize};

pub use self::direction::{direction, implied_direction};
pub use self::rules::{MetricRule, MetricRules};
pub use self::share::Share;
use crate::perf::Metric;

/// The keys that a metric's JSON has beside those of [`Metric`], which is closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MetricDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The single values behind the metric, in its unit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<f64>,
    /// The smallest change that matters, if `metrics:` gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Share>,
    /// The tool's own unit, if `metrics:` asked for another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converted_from: Option<String>,
}

/// A metric with its detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measured {
    #[serde(flatten)]
    pub metric: Metric,
    #[serde(flatten)]
    pub detail: MetricDetail,
}

impl Measured {
    pub fn new(metric: Metric, detail: MetricDetail) -> Self {
        Self { metric, detail }
    }
}

/// Pairs each metric with the detail at its place, or with an empty one.
pub fn with_details<'a>(
    metrics: &'a [Metric],
    details: impl IntoIterator<Item = &'a MetricDetail>,
) -> impl Iterator<Item = Measured> {
    let mut details = details.into_iter().cloned();
    let pair =
        move |metric: &Metric| Measured::new(metric.clone(), details.next().unwrap_or_default());
    metrics.iter().map(pair)
}

impl From<Metric> for Measured {
    fn from(metric: Metric) -> Self {
        Self::new(metric, MetricDetail::default())
    }
}
