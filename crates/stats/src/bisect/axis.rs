//! Turns values into scores: higher is better, and differences are relative.

use crate::robust::Scale;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    scale: Scale,
    /// -1 if all values are negative, so that their magnitudes have logarithms.
    sign: f64,
    /// -1 if lower is better.
    direction: f64,
}

impl Axis {
    pub(super) fn of(values: &[f64], higher_is_better: bool) -> Self {
        let is_negative = values.iter().all(|value| *value < 0.0);
        let sign = if is_negative { -1.0 } else { 1.0 };
        let signed: Vec<_> = values.iter().map(|value| sign * value).collect();
        Self {
            scale: Scale::of(&signed),
            sign,
            direction: if higher_is_better { 1.0 } else { -1.0 },
        }
    }

    /// Leaves out values that have no score, such as a trend's whose sign is not that of the runs.
    pub(super) fn scores(self, values: &[f64]) -> Vec<f64> {
        let score = |value: &f64| self.direction * self.sign * self.scale.apply(self.sign * value);
        let scores = values.iter().filter(|value| value.is_finite()).map(score);
        scores.filter(|score| score.is_finite()).collect()
    }
}
