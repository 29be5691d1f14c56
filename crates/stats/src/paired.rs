//! Decides after each pair of runs whether a patch differs from its base, or another pair is needed.
//!
//! Each look is a t test of the pairs' log ratios, trimmed as by Tukey and McLaughlin (1963). The
//! risk is divided among the looks by Lan and DeMets' (1983) spending function of Pocock's type,
//! which gives Jennison and Turnbull's (1989) repeated confidence intervals, and among the metrics
//! by Bonferroni's rule.

use std::f64::consts::E;

use crate::compare::{Doubt, Shift};
use crate::robust::{Scale, mean, relative};
use crate::student::{critical, two_sided};

/// The chance that any unchanged metric is said to have moved in a given direction, and that a
/// metric which moved by its threshold is said to be unchanged.
const RISK: f64 = 0.05;
const FIRST_LOOK: usize = 3;
/// With fewer pairs, trimming costs more in degrees of freedom than it saves.
const FIRST_TRIMMED_LOOK: usize = 8;
/// One pair in this many is trimmed from each end.
const TRIMMED: usize = 5;
/// A change matters if its estimate is this part of the threshold, and also within [`NEAR`]
/// standard errors of it. Demanding the whole would miss half of the changes of exactly that size.
const MOST_OF: f64 = 0.75;
const NEAR: f64 = 2.0;
/// A change of exactly the threshold reaches it, whatever floating point makes of it.
const ROUNDING: f64 = 1e-9;

/// The pairs of one metric so far. All values are finite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pairs {
    /// The base's value and the patch's, in the order in which the pairs ran.
    pub values: Vec<(f64, f64)>,
    /// The smallest change that matters, as a part of the base.
    pub threshold: f64,
}

impl Pairs {
    pub fn new(values: Vec<(f64, f64)>, threshold: f64) -> Self {
        Self { values, threshold }
    }
}

/// What is fixed before the first pair.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PairedDesign {
    pub most_pairs: usize,
    /// How many tests share the table, and so its risk. Each is run and judged by itself.
    pub tests: usize,
}

impl PairedDesign {
    pub fn new(most_pairs: usize, tests: usize) -> Self {
        Self { most_pairs, tests }
    }

    /// The part of the risk that the look after `pairs` pairs may use.
    fn risk_of_look(self, pairs: usize) -> f64 {
        let looks = |pairs: usize| (pairs + 1 - FIRST_LOOK) as f64;
        let spent = |pairs| ((E - 1.0) * looks(pairs) / looks(self.most_pairs)).ln_1p();
        RISK * (spent(pairs) - spent(pairs - 1))
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PairedJudgement {
    pub shift: Shift,
    /// How many pairs the judgement and its figures rest on.
    pub pairs: usize,
    /// Each side's mean over the pairs that are not trimmed; geometric if all values are positive.
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    /// The 90% repeated confidence interval of the change, as parts of the baseline.
    pub interval: Option<(f64, f64)>,
    /// The standard deviation of one value within its pair, as a part of its level.
    pub noise: Option<f64>,
    /// Before the corrections for the numbers of looks and metrics.
    pub p_value: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PairedDecision {
    /// One for each metric, in their order.
    pub judgements: Vec<PairedJudgement>,
    pub wants_another_pair: bool,
}

/// Judges the metrics of one test after `pairs_run` pairs, in each of which a metric may be absent.
pub fn compare_paired(metrics: &[Pairs], pairs_run: usize, design: PairedDesign) -> PairedDecision {
    let measured = metrics.iter().filter(|one| !one.values.is_empty()).count();
    let table = (measured * design.tests).max(1) as f64;
    let look = |pairs| Look::new(pairs, design, table);
    let looks: Vec<_> = (FIRST_LOOK..=pairs_run.min(design.most_pairs))
        .map(look)
        .collect();
    let judgements: Vec<_> = metrics.iter().map(|one| judge(one, &looks)).collect();
    let is_open = |one: &PairedJudgement| one.pairs > 0 && !is_verdict(one.shift);
    PairedDecision {
        wants_another_pair: pairs_run < design.most_pairs && judgements.iter().any(is_open),
        judgements,
    }
}

fn is_verdict(shift: Shift) -> bool {
    !matches!(shift, Shift::Inconclusive(_))
}

/// A metric may get more pairs for the sake of others. Its latest verdict then stands, unless the
/// estimate from all pairs contradicts it.
fn judge(metric: &Pairs, looks: &[Look]) -> PairedJudgement {
    let mut judgement = too_few(&metric.values[..metric.values.len().min(FIRST_LOOK - 1)]);
    for look in looks.iter().filter(|l| l.pairs <= metric.values.len()) {
        let (new, change) = look.judge(metric);
        let stands = match judgement.shift {
            Shift::Up => change >= metric.threshold / 2.0,
            Shift::Down => change <= -metric.threshold / 2.0,
            Shift::Unchanged => change.abs() < metric.threshold,
            Shift::Inconclusive(_) => false,
        };
        if is_verdict(new.shift) || !stands {
            judgement = new;
        }
    }
    judgement
}

fn too_few(pairs: &[(f64, f64)]) -> PairedJudgement {
    let levels = (!pairs.is_empty()).then(|| levels(pairs, scale_of(pairs)));
    PairedJudgement {
        shift: Shift::Inconclusive(levels.map_or(Doubt::Missing, |_| Doubt::NoiseUnknown)),
        pairs: pairs.len(),
        baseline: levels.map(|levels| levels.0),
        candidate: levels.map(|levels| levels.1),
        interval: None,
        noise: None,
        p_value: None,
    }
}

fn all_values(pairs: &[(f64, f64)]) -> Vec<f64> {
    pairs.iter().flat_map(|pair| [pair.0, pair.1]).collect()
}

fn scale_of(pairs: &[(f64, f64)]) -> Scale {
    Scale::of(&all_values(pairs))
}

/// The mean of each side. It is taken from the first value, so that equal values give it exactly.
fn levels(pairs: &[(f64, f64)], scale: Scale) -> (f64, f64) {
    let level = |side: fn(&(f64, f64)) -> f64| {
        let (first, values) = (side(&pairs[0]), pairs.iter().map(side));
        match scale {
            Scale::Logarithm => first * mean(values.map(|v| v.ln() - first.ln())).exp(),
            Scale::PartsOf(_) => first + mean(values.map(|v| v - first)),
        }
    };
    (level(|pair| pair.0), level(|pair| pair.1))
}

/// The test after one number of pairs.
struct Look {
    pairs: usize,
    /// From each end.
    trimmed: usize,
    /// Half the width of the interval, in standard errors.
    reach: f64,
    /// The largest two-sided p-value that counts as a change, in a table of this size.
    significant: f64,
}

impl Look {
    fn new(pairs: usize, design: PairedDesign, table: f64) -> Self {
        let trimmed = match pairs >= FIRST_TRIMMED_LOOK {
            true => pairs / TRIMMED,
            false => 0,
        };
        let both_ways = 2.0 * design.risk_of_look(pairs);
        Self {
            pairs,
            trimmed,
            reach: critical(both_ways, pairs - 2 * trimmed - 1),
            significant: both_ways / table,
        }
    }

    /// Also gives the estimate of the change.
    fn judge(&self, metric: &Pairs) -> (PairedJudgement, f64) {
        let estimate = Estimate::of(&metric.values[..self.pairs], self.trimmed);
        let (middle, cautious) = (estimate.middle, estimate.error.max(estimate.rounding_error));
        let span = |width: f64| (estimate.part(middle - width), estimate.part(middle + width));
        let is_small = |(low, high): (f64, f64)| {
            let size = low.abs().max(high.abs());
            size == 0.0 || size < metric.threshold * (1.0 - ROUNDING)
        };
        let p_value = match middle == 0.0 {
            true => 1.0,
            false => two_sided(middle / cautious, self.pairs - 2 * self.trimmed - 1),
        };
        let change = estimate.part(middle);
        let matters =
            change.abs() >= MOST_OF * metric.threshold && !is_small(span(NEAR * estimate.error));
        let (shift, error) = if is_small(span(self.reach * estimate.error)) {
            (Shift::Unchanged, estimate.error)
        } else if matters && p_value <= self.significant {
            (if middle > 0.0 { Shift::Up } else { Shift::Down }, cautious)
        } else if matters && middle.abs() > self.reach * cautious {
            (Shift::Inconclusive(Doubt::Chance), cautious)
        } else {
            (Shift::Inconclusive(Doubt::Noisy), cautious)
        };
        let (baseline, candidate) = estimate.levels;
        let interval = span(self.reach * error);
        let is_relative = relative(baseline, candidate).is_some() && interval.1.is_finite();
        let judgement = PairedJudgement {
            shift,
            pairs: self.pairs,
            baseline: Some(baseline),
            candidate: Some(candidate),
            interval: is_relative.then_some(interval),
            noise: Some(estimate.error * (self.pairs as f64 / 2.0).sqrt()),
            p_value: Some(p_value),
        };
        (judgement, change)
    }
}

/// The trimmed mean of the pairs' differences, on the scale of their values.
struct Estimate {
    scale: Scale,
    levels: (f64, f64),
    middle: f64,
    /// The standard error of `middle`.
    error: f64,
    /// The same if the closest two values were one step of the tool's rounding apart. Rounded
    /// values can differ alike in a few pairs by chance, which would look like no noise at all.
    rounding_error: f64,
}

impl Estimate {
    fn of(pairs: &[(f64, f64)], trimmed: usize) -> Self {
        let scale = scale_of(pairs);
        let difference = |pair: &(f64, f64)| scale.apply(pair.1) - scale.apply(pair.0);
        let mut sorted = pairs.to_vec();
        sorted.sort_by(|a, b| difference(a).total_cmp(&difference(b)));
        let kept = &sorted[trimmed..sorted.len() - trimmed];
        let (least, most) = (difference(&kept[0]), difference(&kept[kept.len() - 1]));
        let winsorized = || pairs.iter().map(|p| difference(p).clamp(least, most));
        let centre = mean(winsorized());
        let squares: f64 = winsorized().map(|d| (d - centre).powi(2)).sum();
        let count = kept.len() as f64;
        Self {
            scale,
            levels: levels(kept, scale),
            middle: mean(kept.iter().map(difference)),
            error: (squares / (count * (count - 1.0))).sqrt(),
            // Rounding to a step has a variance of a twelfth of its square, on each side.
            rounding_error: smallest_gap(scale.apply_all(&all_values(pairs)))
                / (6.0 * count).sqrt(),
        }
    }

    fn part(&self, difference: f64) -> f64 {
        self.scale.fraction_of(self.levels.0, difference)
    }
}

/// Zero if all values are equal.
fn smallest_gap(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let gaps = values.windows(2).map(|pair| pair[1] - pair[0]);
    gaps.filter(|gap| *gap > 0.0)
        .min_by(f64::total_cmp)
        .unwrap_or_default()
}
