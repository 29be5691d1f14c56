//! Chooses the runs of the two ends, and of the revisions that stand in for unusable ends.

use super::record::Record;

/// Each end has this many values before anything is concluded or any other revision is run.
const LEAST_VALUES: usize = 2;
/// An end may have this many runs in flight, or as many as it has values.
const AT_ONCE: usize = 4;

/// The revision that serves as the good end or as the bad end, other than `taken`. The distance
/// from the end doubles with each unusable revision, so that a long stretch of them costs few runs.
/// Past the middle, the distance from the other end halves.
fn serving(record: &Record, is_good: bool, taken: Option<usize>) -> Option<usize> {
    let last = record.search.revisions.checked_sub(1)?;
    let inwards = |depth: usize| if is_good { depth } else { last - depth };
    let is_free = |revision: &usize| Some(*revision) != taken;
    let doubling = (0..usize::BITS).map(|power| 1 << power);
    let depths = [0].into_iter().chain(doubling);
    let halving = (2..usize::BITS).map(|power| last - (last >> power));
    let depths = depths.take_while(|depth| *depth <= last / 2).chain(halving);
    let is_usable = |revision: &usize| is_free(revision) && record.can_run(*revision);
    let fresh = depths.map(inwards).find(is_usable);
    let measured = record.measured.iter().map(|one| one.revision);
    let outermost = measured.filter(is_free).chain(fresh);
    let outermost = outermost.min_by_key(|revision| inwards(*revision));
    outermost.or_else(|| (0..=last).map(inwards).find(is_usable))
}

/// None if fewer than two revisions are usable.
fn both(record: &Record) -> Option<[usize; 2]> {
    let good = serving(record, true, None)?;
    Some([good, serving(record, false, Some(good))?])
}

/// Whether each end has `count` values, or has some and can get no more.
pub(super) fn have_values(record: &Record, count: usize) -> bool {
    let has_enough = |end: &usize| record.value_count(*end) >= count || !record.can_run(*end);
    both(record).is_some_and(|ends| ends.iter().all(has_enough))
}

pub(super) fn are_measured(record: &Record) -> bool {
    have_values(record, LEAST_VALUES)
}

/// Up to `count` runs of the ends, first of the one that has fewer.
pub(super) fn runs(record: &Record, count: usize) -> Vec<usize> {
    let mut planned = record.running.clone();
    while planned.len() < record.running.len() + count {
        let in_flight = |end: usize| planned.iter().filter(|other| **other == end).count();
        let has_room = |end: &usize| {
            record.may_add(*end, &planned)
                && in_flight(*end) < record.value_count(*end).max(AT_ONCE)
        };
        let ends = both(record).into_iter().flatten();
        let ends = ends.filter(|end| record.can_run(*end));
        let fewer = ends.min_by_key(|end| record.value_count(*end) + in_flight(*end));
        let Some(end) = fewer.filter(has_room) else {
            break;
        };
        planned.push(end);
    }
    planned.split_off(record.running.len())
}

/// Revisions outside the measured ones that may yet be usable: on each side, the one halfway to the
/// nearest unusable revision.
pub(super) fn further_out(record: &Record) -> Vec<usize> {
    let first = record.measured[0].revision;
    let last = first + record.span();
    let is_unusable = |revision: &usize| !record.can_run(*revision);
    let older = record.tried_in(0..first).filter(is_unusable).last();
    let newer = record.tried_in(last + 1..usize::MAX).find(is_unusable);
    let bounds = [older.zip(Some(first)), Some(last).zip(newer)];
    let open = bounds.into_iter().flatten().filter(|(a, b)| b - a > 1);
    open.map(|(a, b)| a.midpoint(b)).collect()
}
