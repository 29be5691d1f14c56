//! The difference between a candidate and its baseline, and how sure it is.

use super::noise::Noise;
use super::{NEGLIGIBLE, Sample};
use crate::changes::{SMALLEST, changes_of_at_least};
use crate::robust::{Level, OUTLYING, Scale, median};
use crate::student::{critical, two_sided};

/// The most points that stand for a level, which may have drifted further back.
const LEVEL_POINTS: usize = 10;
/// The median of this many runs is safe from one spike.
const SPIKE_PROOF: usize = 3;
/// Builds that ran at different times are taken to differ by this many standard deviations of
/// their noise, as machines drift more than a stretch of runs shows.
const DRIFT: f64 = 6.0;
/// The most that is allowed for drift, with a history and with nothing but repeats to go by.
const MOST_DRIFT: f64 = 0.025;
const MOST_DRIFT_UNSEEN: f64 = 0.035;
/// With nothing but repeats to go by, a difference must be this many standard deviations, as a
/// machine that is noisy within one build often runs the whole of the next at another speed.
const BEYOND_REPEATS: f64 = 8.0;

/// `history`, cut at its steps. A high threshold does not make smaller steps count as noise.
pub(super) fn levels(history: &[f64], threshold: Option<f64>) -> Vec<&[f64]> {
    let steps = changes_of_at_least(history, threshold.unwrap_or(SMALLEST).min(SMALLEST));
    let inner = steps.iter().map(|change| change.index);
    let edges: Vec<_> = [0]
        .into_iter()
        .chain(inner)
        .chain([history.len()])
        .collect();
    edges
        .windows(2)
        .map(|two| &history[two[0]..two[1]])
        .collect()
}

/// The runs of the other build, or else the last few values of the last level.
pub(super) fn baseline_runs<'a>(sample: &'a Sample, levels: &[&'a [f64]]) -> &'a [f64] {
    match levels.last().filter(|_| sample.baseline.is_empty()) {
        Some(level) => &level[level.len().saturating_sub(LEVEL_POINTS)..],
        None => &sample.baseline,
    }
}

pub(super) struct Gap {
    /// On `scale`, as is the noise.
    pub(super) size: f64,
    /// The value that the candidate is held against.
    pub(super) baseline: f64,
    pub(super) noise: Noise,
    /// Or else the noise is that of the repeats.
    pub(super) has_history: bool,
    /// Whether each side has runs enough to outvote one spike.
    pub(super) is_repeated: bool,
    /// Whether the baseline is a level of the history rather than another build.
    pub(super) is_to_level: bool,
    /// The standard error of `size`.
    error: f64,
    scale: Scale,
}

impl Gap {
    /// None if the noise is unknown. The runs of one build share its hosts and its hour, so
    /// together they count as one value, their median.
    pub(super) fn of(sample: &Sample, levels: &[&[f64]], threshold: Option<f64>) -> Option<Self> {
        let runs = baseline_runs(sample, levels);
        let (candidate, baseline) = (median(&sample.candidate)?, median(runs)?);
        let scale = Scale::of(&[&sample.candidate[..], runs, &sample.history].concat());
        let sides = [&sample.candidate[..], runs].map(|runs| scale.apply_all(runs));
        let levels: Vec<_> = levels.iter().map(|level| scale.apply_all(level)).collect();
        let smallest = threshold.unwrap_or(NEGLIGIBLE).min(NEGLIGIBLE);
        let of_history = Noise::within(&levels, smallest);
        let has_history = of_history.is_some();
        let (noise, most_drift) = match of_history {
            Some(noise) if sample.baseline.is_empty() => (noise, 0.0),
            Some(noise) => (noise, MOST_DRIFT),
            None => (Noise::within(&sides, smallest)?, MOST_DRIFT_UNSEEN),
        };
        let mut gap = Self {
            size: scale.apply(candidate) - scale.apply(baseline),
            baseline,
            error: noise.spread * std::f64::consts::SQRT_2,
            noise,
            has_history,
            is_repeated: sides.iter().all(|side| side.len() >= SPIKE_PROOF),
            is_to_level: sample.baseline.is_empty(),
            scale,
        };
        if gap.is_to_level {
            gap.hold_against_level(candidate, &sides[1], *runs.last()?);
        }
        if !gap.noise.is_steady() {
            gap.error = gap.error.max((DRIFT * gap.noise.spread).min(most_drift));
        }
        Some(gap)
    }

    /// A `last` value that is off its level is a spike, or else a step too new to be seen. The
    /// candidate is not to blame for either, so it is held against whichever is nearer.
    fn hold_against_level(&mut self, candidate: f64, points: &[f64], last: f64) {
        let level = Level::of(points, self.noise.usual);
        let [candidate, last_point] = [candidate, last].map(|value| self.scale.apply(value));
        let (to_level, to_last) = (candidate - level.mean, candidate - last_point);
        let is_off = (last_point - level.mean).abs() > OUTLYING * self.noise.usual;
        if is_off && to_last.abs() < to_level.abs() {
            (self.size, self.baseline) = (to_last, last);
        } else {
            self.size = to_level;
            self.error = self.noise.spread * (1.0 + 1.0 / level.count as f64).sqrt();
        }
    }

    pub(super) fn is_beyond_repeats(&self) -> bool {
        self.has_history || self.size.abs() >= BEYOND_REPEATS * self.noise.spread
    }

    pub(super) fn p_value(&self) -> f64 {
        two_sided(self.size / self.error, self.noise.freedom)
    }

    pub(super) fn fraction(&self, difference: f64) -> f64 {
        self.scale.fraction_of(self.baseline, difference)
    }

    /// The interval, in fractions, that misses the true change with the chance `risk`.
    pub(super) fn bounds(&self, risk: f64) -> (f64, f64) {
        let margin = critical(risk, self.noise.freedom) * self.error;
        (
            self.fraction(self.size - margin),
            self.fraction(self.size + margin),
        )
    }
}
