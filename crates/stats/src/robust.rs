//! Levels and spreads that a few wild values do not move.

/// A value more standard deviations than this from its level is an outlier.
pub(crate) const OUTLYING: f64 = 3.0;
/// The median of the magnitude of a standard normal variable.
const NORMAL_MEDIAN: f64 = 0.6745;
/// Its root mean square, once the outlying tail is cut off.
const NORMAL_CUT_RMS: f64 = 0.9866;

/// None of no values.
pub fn median(values: &[f64]) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    Some(ranked(values, last / 2).midpoint(ranked(values, values.len() / 2)))
}

/// How far `after` is from `before`, as a part of `before`. None if that is zero.
pub fn relative(before: f64, after: f64) -> Option<f64> {
    Some((after - before) / before.abs()).filter(|part| part.is_finite())
}

/// The value that `rank` others come before.
pub(crate) fn ranked(values: &[f64], rank: usize) -> f64 {
    *values
        .to_vec()
        .select_nth_unstable_by(rank, f64::total_cmp)
        .1
}

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let add = |(sum, count), value| (sum + value, count + 1.0);
    let (sum, count) = values.into_iter().fold((0.0, 0.0), add);
    sum / count
}

/// The standard deviation behind the magnitudes of some deviations.
pub(crate) fn spread(magnitudes: &[f64]) -> f64 {
    let Some(middle) = median(magnitudes) else {
        return 0.0;
    };
    // The median is safe but wasteful, so it only chooses the values to be averaged.
    (0..2).fold(middle / NORMAL_MEDIAN, |spread, _| {
        let usual = magnitudes.iter().filter(|m| **m <= OUTLYING * spread);
        mean(usual.map(|m| m * m)).sqrt() / NORMAL_CUT_RMS
    })
}

/// A stretch of values without its outliers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub(crate) mean: f64,
    pub(crate) spread: f64,
    pub(crate) count: usize,
}

impl Level {
    /// Of at least one value, whose spread is taken to be `least_spread` or more.
    pub(crate) fn of(values: &[f64], least_spread: f64) -> Self {
        let middle = ranked(values, values.len() / 2);
        let distances: Vec<_> = values.iter().map(|v| (v - middle).abs()).collect();
        let spread = spread(&distances).max(least_spread);
        let is_usual = |value: &f64| (value - middle).abs() <= OUTLYING * spread;
        let usual = || values.iter().copied().filter(is_usual);
        Self {
            mean: mean(usual()),
            spread,
            count: usual().count(),
        }
    }
}

/// Turns values into numbers whose differences are relative, as a benchmark's noise is.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Logarithm,
    /// For values that are not all positive: parts of this typical magnitude.
    PartsOf(f64),
}

impl Scale {
    pub(crate) fn of(values: &[f64]) -> Self {
        if values.iter().all(|value| *value > 0.0) {
            return Self::Logarithm;
        }
        let magnitudes = values.iter().map(|value| value.abs());
        let magnitudes: Vec<_> = magnitudes.filter(|m| *m > 0.0).collect();
        Self::PartsOf(median(&magnitudes).unwrap_or(1.0))
    }

    pub(crate) fn apply(self, value: f64) -> f64 {
        /// Keeps squares finite.
        const FARTHEST: f64 = 1e12;
        match self {
            Self::Logarithm => value.ln(),
            Self::PartsOf(typical) => (value / typical).clamp(-FARTHEST, FARTHEST),
        }
    }

    /// A difference of two such numbers, as a fraction of the value that it starts from.
    pub(crate) fn fraction(self, difference: f64) -> f64 {
        match self {
            Self::Logarithm => difference.exp_m1(),
            Self::PartsOf(_) => difference,
        }
    }

    /// The value whose number is `difference` more than that of `value`.
    pub(crate) fn moved(self, value: f64, difference: f64) -> f64 {
        match self {
            Self::Logarithm => value * difference.exp(),
            Self::PartsOf(typical) => value + difference * typical,
        }
    }

    /// A difference on the scale as a fraction of `baseline`, or of the usual magnitude if that is
    /// zero.
    pub(crate) fn fraction_of(self, baseline: f64, difference: f64) -> f64 {
        match self {
            Self::PartsOf(usual) if baseline != 0.0 => difference * usual / baseline.abs(),
            scale => scale.fraction(difference),
        }
    }

    pub(crate) fn apply_all(self, values: &[f64]) -> Vec<f64> {
        values.iter().map(|value| self.apply(*value)).collect()
    }
}
