//! One account of how the level changes along the revisions.

use super::prior::positive_chance;
use super::segments::Level;

/// A further step is a culprit if its estimate is this part of the threshold. Demanding the whole
/// would miss half of the steps of exactly that size.
const MOST_OF: f64 = 0.75;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// The level changes at each cut. Without cuts, nothing changes.
    Steps,
    /// Only the spread changes.
    Spread,
    /// The level moves evenly between two revisions.
    Slope { from: usize, to: usize },
}

#[derive(Clone)]
pub(super) struct Explanation {
    pub(super) shape: Shape,
    /// For each step, the index of the first measured revision at the new level. Ascending.
    pub(super) cuts: Vec<usize>,
    /// One more than there are cuts; for a slope, those of its two ends.
    pub(super) levels: Vec<Level>,
    /// A logarithm while the posterior is being built, and then a probability.
    pub(super) weight: f64,
}

impl Explanation {
    pub(super) fn ends(&self) -> (Level, Level) {
        (self.levels[0], self.levels[self.levels.len() - 1])
    }

    /// How much worse the last level is than the first.
    pub(super) fn loss(&self) -> f64 {
        let (first, last) = self.ends();
        first.mean - last.mean
    }

    /// The chances that the last level is worse than the first by more than `margin`, and better.
    pub(super) fn chances(&self, margin: f64) -> (f64, f64) {
        if self.levels.len() == 1 {
            return (0.0, 0.0);
        }
        let (first, last) = self.ends();
        let chance = |size: f64| positive_chance(size - margin, first.variance + last.variance);
        (chance(self.loss()), chance(-self.loss()))
    }

    pub(super) fn loss_of(&self, step: usize) -> f64 {
        self.levels[step].mean - self.levels[step + 1].mean
    }

    /// The step that loses most. None unless the last level is worse than the first.
    pub(super) fn main_step(&self) -> Option<usize> {
        let steps = (0..self.cuts.len()).filter(|_| self.loss() > 0.0);
        steps.max_by(|a, b| self.loss_of(*a).total_cmp(&self.loss_of(*b)))
    }

    /// A further step that is small beside the noise could not be ruled out within any budget.
    fn least_that_matters(&self, threshold: f64) -> f64 {
        threshold.max(self.levels[0].spread)
    }

    /// The main step and the others that lose enough to matter, oldest first.
    pub(super) fn culprit_steps(&self, threshold: f64) -> Vec<usize> {
        let Some(main) = self.main_step() else {
            return Vec::new();
        };
        let least = MOST_OF * self.least_that_matters(threshold);
        let matters = |step: &usize| *step == main || self.loss_of(*step) > least;
        (0..self.cuts.len()).filter(matters).collect()
    }

    pub(super) fn culprit_cuts(&self, threshold: f64) -> Vec<usize> {
        let steps = self.culprit_steps(threshold).into_iter();
        steps.map(|step| self.cuts[step]).collect()
    }

    /// Whether the level gets worse, and the culprits leave much of that unexplained.
    pub(super) fn is_gradual(&self, threshold: f64) -> bool {
        let steps = self.culprit_steps(threshold).into_iter();
        let explained: f64 = steps.map(|step| self.loss_of(step)).sum();
        let allowed = self.least_that_matters(threshold).min(1.5 * explained);
        self.loss() > 0.0 && self.loss() - explained > allowed + 1e-12
    }
}
