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
    /// Whether `metrics:` or the format gave the direction, so that the name has no say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub better_stated: bool,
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

impl From<Metric> for Measured {
    fn from(metric: Metric) -> Self {
        Self::new(metric, MetricDetail::default())
    }
}
