//! How much the values of one metric differ by chance.

use super::NOTABLE;
use crate::robust::{mean, median, spread};

/// With fewer degrees of freedom the noise is unknown.
const LEAST_FREEDOM: usize = 4;
/// Real noise has heavier tails than the normal distribution, however much of it has been seen.
const MOST_FREEDOM: usize = 10;
/// A value this many standard deviations from its level is a spike.
const SPIKE: f64 = 4.5;
/// Up to one value in this many may be left out of the spread. More are a second level.
const RARE: usize = 10;
/// Fewer values than this mistake noise for spikes more easily.
const MANY: usize = 20;
/// A metric with less noise than this is a count that the machine does not affect.
const STEADY: f64 = 0.0005;

pub(super) struct Noise {
    /// The standard deviation of one value, without rare large spikes.
    pub(super) spread: f64,
    pub(super) freedom: usize,
    /// The standard deviation without any outliers.
    pub(super) usual: f64,
    /// The number of values seen.
    pub(super) count: usize,
    /// How far each spike went, with its sign.
    pub(super) spikes: Vec<f64>,
    /// The same for each two spikes in a row, going by the smaller.
    pub(super) double_spikes: Vec<f64>,
}

impl Noise {
    /// From groups of points that each lie on one level. No spike is less than `smallest`.
    pub(super) fn within(groups: &[Vec<f64>], smallest: f64) -> Option<Self> {
        let groups = groups.iter().filter(|group| group.len() > 1);
        let groups: Vec<_> = groups.map(|group| deviations(group)).collect();
        let distances: Vec<_> = groups.iter().flatten().map(|d| d.abs()).collect();
        let usual = spread(&distances).max(f64::EPSILON);
        let limit = (SPIKE * usual).max(smallest);
        let is_spike = |deviation: &f64| deviation.abs() > limit;
        let trimmed = pooled(&groups, wild_limit(&distances, limit));
        let (spread, freedom) = trimmed.or_else(|| pooled(&groups, f64::INFINITY))?;
        let neighbours = groups.iter().flat_map(|group| group.windows(2));
        let shared = neighbours.map(|two| two[0].clamp(two[1].min(0.0), two[1].max(0.0)));
        Some(Self {
            spread,
            freedom: freedom.min(MOST_FREEDOM),
            usual,
            count: distances.len(),
            spikes: groups.iter().flatten().copied().filter(is_spike).collect(),
            double_spikes: shared.filter(is_spike).collect(),
        })
    }

    pub(super) fn is_steady(&self) -> bool {
        self.spread < STEADY
    }
}

fn deviations(group: &[f64]) -> Vec<f64> {
    let middle = median(group).unwrap_or_default();
    group.iter().map(|point| point - middle).collect()
}

/// The distance beyond which values are left out of the spread. Small spikes stay in, as among
/// few values, or values that mostly repeat, they cannot be told from noise.
fn wild_limit(distances: &[f64], spike: f64) -> f64 {
    let limit = match distances.len() >= MANY {
        true => spike.max(NOTABLE / 2.0),
        false => spike.max(NOTABLE),
    };
    let wild = distances.iter().filter(|distance| **distance > limit);
    match wild.count() <= (distances.len() / RARE).max(1) {
        true => limit,
        false => f64::INFINITY,
    }
}

/// The pooled standard deviation of the deviations up to `limit`, and its degrees of freedom.
fn pooled(groups: &[Vec<f64>], limit: f64) -> Option<(f64, usize)> {
    let (mut squares, mut freedom) = (0.0, 0);
    for group in groups {
        let kept = group.iter().filter(|deviation| deviation.abs() <= limit);
        let centre = mean(kept.clone().copied());
        freedom += kept.clone().count().saturating_sub(1);
        squares += kept.map(|value| (value - centre).powi(2)).sum::<f64>();
    }
    let spread = (squares / freedom as f64).sqrt().max(f64::EPSILON);
    (freedom >= LEAST_FREEDOM).then_some((spread, freedom))
}
