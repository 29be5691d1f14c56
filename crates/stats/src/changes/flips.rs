//! Drops the steps between two levels that a series flips between anyway.
//!
//! Machines of two kinds, or a busy neighbour, put unchanged software now on one level and now on
//! the other. There a step must change the share of points on each level by more than chance
//! would: a G test, corrected for the length of the stays as in a two-state Markov chain.

use std::ops::Range;

use super::SHORTEST;
use crate::robust::{Level, OUTLYING};

/// Flips are looked for among this many points on each side of a step.
const CONTEXT: usize = 200;
/// A series flips if it has this many stays on either level that are too brief to be steps.
const BRIEF_STAYS: usize = 3;
/// A point within this many standard deviations of a level does not count for the other.
const AMBIGUOUS: f64 = 2.0;
/// The least G statistic of a step in a series that flips.
const CONVINCING: f64 = 30.0;

/// The points near a step that are clearly on one of its levels, and whether that is the new one.
struct Sides(Vec<(usize, bool)>);

impl Sides {
    fn of(points: &[f64], edge: usize, levels: [Level; 2]) -> Self {
        let side = |index: usize| {
            let [old, new] = levels.map(|level| (points[index] - level.mean).abs() / level.spread);
            let is_clear = old.min(new) <= OUTLYING && old.max(new) > AMBIGUOUS;
            is_clear.then_some((index, new < old))
        };
        let context = edge.saturating_sub(CONTEXT)..points.len().min(edge + CONTEXT);
        Self(context.filter_map(side).collect())
    }

    fn within(&self, range: Range<usize>) -> &[(usize, bool)] {
        let rank = |bound: usize| self.0.partition_point(|(index, _)| *index < bound);
        &self.0[rank(range.start)..rank(range.end)]
    }

    fn flips(&self) -> bool {
        let stays = self.0.chunk_by(|a, b| a.1 == b.1);
        stays.filter(|stay| stay.len() < SHORTEST).count() >= BRIEF_STAYS
    }

    /// How many points outside of `stay` tell as much as one independent point would, going by
    /// how much more seldom they flip.
    fn persistence(&self, stay: Range<usize>) -> f64 {
        let (mut expected, mut seen) = (0.0, 0);
        for part in [0..stay.start, stay.end..usize::MAX].map(|range| self.within(range)) {
            let [old, new] = counts(part);
            expected += 2.0 * old * new / (old + new).max(1.0);
            seen += part.windows(2).filter(|two| two[0].1 != two[1].1).count();
        }
        (2.0 * expected / seen.max(1) as f64 - 1.0).max(1.0)
    }

    /// The corrected G statistic of a step at `edge`, between its neighbours `start` and `end`.
    fn strength(&self, [start, edge, end]: [usize; 3]) -> f64 {
        let deviance = |range| deviance(self.within(range));
        let gain = deviance(start..end) - deviance(start..edge) - deviance(edge..end);
        gain / self.persistence(std::cmp::min_by_key(start..edge, edge..end, Range::len))
    }
}

/// The number of points on the old level and on the new.
fn counts(sides: &[(usize, bool)]) -> [f64; 2] {
    let new = sides.iter().filter(|(_, is_new)| *is_new).count();
    [(sides.len() - new) as f64, new as f64]
}

/// Minus twice the log likelihood of points that choose their level with one fixed chance.
fn deviance(sides: &[(usize, bool)]) -> f64 {
    let seen = counts(sides).into_iter().filter(|count| *count > 0.0);
    seen.map(|count| -2.0 * count * (count / sides.len() as f64).ln())
        .sum()
}

/// The numbers of the inner edges that are more than flips.
pub(super) fn lasting(points: &[f64], edges: &[usize]) -> impl Iterator<Item = usize> {
    let level = |edges: &[usize]| Level::of(&points[edges[0]..edges[1]], 1.0);
    let levels: Vec<_> = edges.windows(2).map(level).collect();
    let sides = |(pair, edge): (&[Level], &usize)| Sides::of(points, *edge, [pair[0], pair[1]]);
    let sides = levels.windows(2).zip(&edges[1..]).map(sides);
    let flipping: Vec<_> = sides.map(|sides| sides.flips().then_some(sides)).collect();
    let strength = |steps: &[usize]| match &flipping[steps[1] - 1] {
        Some(sides) => sides.strength([0, 1, 2].map(|rank| edges[steps[rank]])),
        None => f64::INFINITY,
    };
    let mut kept: Vec<_> = (0..edges.len()).collect();
    let mut strengths: Vec<_> = kept.windows(3).map(strength).collect();
    while let Some(weakest) = weakest(&strengths) {
        kept.remove(weakest + 1);
        strengths.remove(weakest);
        for beside in weakest.saturating_sub(1)..strengths.len().min(weakest + 1) {
            strengths[beside] = strength(&kept[beside..]);
        }
    }
    kept.into_iter().skip(1).take(strengths.len())
}

/// The rank of the weakest step, unless all are convincing.
fn weakest(strengths: &[f64]) -> Option<usize> {
    let weak = (0..strengths.len()).filter(|rank| strengths[*rank] < CONVINCING);
    weak.min_by(|a, b| strengths[*a].total_cmp(&strengths[*b]))
}
