//! The probabilities of the explanations of the runs.

use std::collections::{BTreeMap, BTreeSet};

use super::explanation::{Explanation, Shape};
use super::noise::{self, Noise, normal};
use super::prior::Prior;
use super::record::Record;
use super::segments::{Fit, Level, Segments, log_sum};
use super::slope;

/// The prior weight of each number of steps.
const STEPS: [f64; 5] = [0.4, 0.5, 0.08, 0.015, 0.003];
/// The chance that a further step directly follows another, as related commits land together.
const ADJACENT: f64 = 0.03;
/// The chance that the noise changes with the level.
const OWN_NOISE: f64 = 0.05;
/// The prior weight of a change of spread alone.
const SPREAD_ONLY: f64 = 0.03;
/// Skewed noise has no one centre, so its level may move by this part of a change of its spread.
const CENTRE_ERROR: f64 = 0.2;
/// So many of the best sets of cuts of each size are extended by one more cut.
const BEAM: usize = 4;
/// No more cuts are added once the last one has lowered the log weight this far below the best.
const HOPELESS: f64 = 3.0;
/// Less probable explanations are dropped.
const NEGLIGIBLE: f64 = 1e-6;

pub(super) struct Posterior {
    /// Most probable first.
    pub(super) explanations: Vec<Explanation>,
}

/// All of these need a record with at least two measured revisions.
impl Posterior {
    pub(super) fn of_runs(record: &Record) -> Self {
        let noises = noise::candidates(record);
        Self::new(record, &noises, &Prior::without_history(&noises))
    }

    /// None if the search has no usable history.
    pub(super) fn with_history(record: &Record) -> Option<Self> {
        record.search.history.as_ref()?;
        let noises = noise::candidates(record);
        let prior = Prior::with_history(record, &noises)?;
        Some(Self::new(record, &noises, &prior))
    }

    fn new(record: &Record, noises: &[Noise], prior: &Prior) -> Self {
        let groups: Vec<_> = record.measured.iter().map(|one| &one.scores[..]).collect();
        let model = Model {
            record,
            prior,
            segments: Segments::new(&groups, noises),
        };
        let mut all = model.steps();
        let single = all.iter().filter(|one| one.cuts.len() == 1);
        if let Some(best) = single.max_by(|a, b| a.weight.total_cmp(&b.weight)) {
            let gap = record.gap(best.cuts[0]);
            let centre = gap.start.midpoint(gap.end);
            all.extend(slope::explanations(record, noises, prior, centre));
        }
        all.retain(|one| one.weight.is_finite());
        let (_, total) = log_sum(all.iter().map(|one| one.weight));
        for one in &mut all {
            one.weight = (one.weight - total).exp();
        }
        all.retain(|one| one.weight > NEGLIGIBLE);
        all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Self { explanations: all }
    }

    fn expect(&self, chance: impl Fn(&Explanation) -> f64) -> f64 {
        let all = self.explanations.iter();
        all.map(|one| one.weight * chance(one)).sum()
    }

    pub(super) fn probability(&self, holds: impl Fn(&Explanation) -> bool) -> f64 {
        self.expect(|one| f64::from(holds(one))).min(1.0)
    }

    /// The probability that the bad end is worse than the good end.
    pub(super) fn worse(&self) -> f64 {
        self.expect(|one| one.chances(0.0).0)
    }

    pub(super) fn better(&self) -> f64 {
        self.expect(|one| one.chances(0.0).1)
    }

    /// The probability that the bad end is worse by more than `threshold`.
    pub(super) fn worse_by(&self, threshold: f64) -> f64 {
        self.expect(|one| one.chances(threshold).0)
    }

    /// The most probable set of culprits, as cuts, and its probability.
    pub(super) fn culprits(&self, threshold: f64) -> Option<(Vec<usize>, f64)> {
        let mut sets = BTreeMap::<Vec<usize>, f64>::new();
        for one in &self.explanations {
            let cuts = one.culprit_cuts(threshold);
            if !cuts.is_empty() && !one.is_gradual(threshold) {
                *sets.entry(cuts).or_default() += one.weight;
            }
        }
        sets.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

struct Model<'a> {
    record: &'a Record<'a>,
    prior: &'a Prior,
    segments: Segments,
}

impl Model<'_> {
    /// The explanations by steps or a change of spread, found by a beam search over sets of cuts.
    fn steps(&self) -> Vec<Explanation> {
        let mut all = self.explain(&[]);
        let mut beam = vec![Vec::new()];
        let mut best = all[0].weight;
        for count in 1..STEPS.len() {
            let mut sets = BTreeSet::new();
            for cuts in &beam {
                for cut in 1..self.record.measured.len() {
                    if let Err(at) = cuts.binary_search(&cut) {
                        sets.insert([&cuts[..at], &[cut], &cuts[at..]].concat());
                    }
                }
            }
            let mut weighed = Vec::new();
            for cuts in sets {
                let explanations = self.explain(&cuts);
                weighed.push((explanations[0].weight, cuts));
                all.extend(explanations);
            }
            weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
            let top = weighed.first().map_or(f64::NEG_INFINITY, |one| one.0);
            // A drop and its recovery only fit as a pair, so three cuts are always tried.
            if count >= 3 && top < best - HOPELESS {
                break;
            }
            best = best.max(top);
            beam = weighed.into_iter().take(BEAM).map(|one| one.1).collect();
        }
        all
    }

    /// The explanations with these cuts. The first has the same noise throughout.
    fn explain(&self, cuts: &[usize]) -> Vec<Explanation> {
        let starts = [0].into_iter().chain(cuts.iter().copied());
        let ends = cuts.iter().copied().chain([self.record.measured.len()]);
        let fits = |(start, end)| self.segments.fits(start, end);
        let segments: Vec<_> = starts.zip(ends).map(fits).collect();
        let place = self.place(cuts);
        let steps = |levels: Vec<Level>, evidence: f64, chance: f64| Explanation {
            shape: Shape::Steps,
            cuts: cuts.to_vec(),
            weight: (STEPS[cuts.len()] * place * chance).ln()
                + evidence
                + self.prior.of_levels(&levels),
            levels,
        };
        let (noise, evidence) = self.weigh_noises(&segments);
        let levels = segments.iter().map(|fits| fits[noise].level).collect();
        let mut all = vec![steps(levels, evidence, 1.0)];
        if let [old, new] = segments[..] {
            let [(old, old_evidence), (new, new_evidence)] = [old, new].map(|fits| {
                // A second level on one side only could pass off any step as noise.
                let single = |(fit, prior): (&Fit, &f64)| match fit.level.shortfall == 0.0 {
                    true => prior + fit.evidence,
                    false => f64::NEG_INFINITY,
                };
                let (noise, evidence) = log_sum(fits.iter().zip(&self.prior.noises).map(single));
                (fits[noise].level, evidence)
            });
            let evidence = old_evidence + new_evidence;
            let centre_error = CENTRE_ERROR * (old.spread - new.spread);
            let variance = old.variance + new.variance + centre_error.powi(2);
            let same_level = normal(old.mean - new.mean, variance);
            let precise = if old.variance < new.variance {
                old
            } else {
                new
            };
            all.push(steps(vec![old, new], evidence, OWN_NOISE));
            all.push(Explanation {
                shape: Shape::Spread,
                cuts: Vec::new(),
                levels: vec![precise],
                weight: (SPREAD_ONLY * place * same_level).ln()
                    + evidence
                    + self.prior.of_levels(&[precise]),
            });
        }
        all
    }

    /// The most probable noise for segments that share it, and their evidence over all noises.
    fn weigh_noises(&self, segments: &[&[Fit]]) -> (usize, f64) {
        let mut weights = self.prior.noises.clone();
        for fits in segments {
            for (weight, fit) in weights.iter_mut().zip(*fits) {
                *weight += fit.evidence;
            }
        }
        log_sum(weights.iter().copied())
    }

    /// The chance that so many steps fall in the gaps before these cuts.
    fn place(&self, cuts: &[usize]) -> f64 {
        let chance = |(index, cut): (usize, &usize)| {
            let revisions = self.record.gap(*cut).len() + 1;
            let anywhere = (index + 1) as f64 * revisions as f64 / self.record.span() as f64;
            let follows = index > 0 && cuts[index - 1] + 1 == *cut;
            match follows {
                true => anywhere + ADJACENT / (self.record.gap(cut - 1).len() + 1) as f64,
                false => anywhere,
            }
        };
        cuts.iter().enumerate().map(chance).product()
    }
}
