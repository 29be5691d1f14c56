//! Decides whether the runs suffice for a conclusion, and if not, what kind of run is needed.

use std::cell::OnceCell;

use super::explanation::Shape;
use super::posterior::Posterior;
use super::record::Record;
use super::{Conclusion, Reason, Step, choose, conclude, ends};

/// The revisions between the ends are run while the bad end is worse with this probability.
pub(super) const PROBABLY_WORSE: f64 = 0.9;
/// A verdict that the ends differ needs this probability from the runs alone.
const SURELY_DIFFERENT: f64 = 0.99;
/// A range blames no revision, so this suffices for one when the runs are used up.
const WORSE_FOR_RANGE: f64 = 0.95;
/// So many of the last runs go to the ends if the runs alone do not yet show that they differ.
const LAST_RUNS: usize = 4;
/// The culprits, taken together, need this probability.
pub(super) const LOCATED: f64 = 0.99;
/// They also need this one without the history, which may be wrong.
const LOCATED_BY_RUNS: f64 = 0.7;
/// The revisions on both sides of a culprit have at least this many values.
const NEIGHBOUR_VALUES: usize = 2;
/// And this many if there are several culprits and no noise is seen: rounded values can tie by
/// chance, and then look like a further step.
const TIED_VALUES: usize = 4;
/// The ends are alike when a loss that matters has less than this probability, and each has so
/// many values.
const MISSED: f64 = 0.004;
const ALIKE_VALUES: usize = 5;
/// While a smaller difference or another spread has this probability, the ends get more runs.
const POSSIBLE: f64 = 0.25;
/// The probability at which the spread is said to differ.
const SPREAD_DIFFERS: f64 = 0.9;

enum Need<'a> {
    Nothing(Conclusion),
    Ends,
    /// One run of each of these revisions.
    Revisions(Vec<usize>),
    /// The most informative runs; given cuts, only in the gaps before them.
    Information(&'a Posterior, Option<Vec<usize>>),
}

pub(super) fn step(record: &Record, free_workers: usize) -> Step {
    let count = free_workers.min(record.runs_left);
    let posteriors = ends::are_measured(record).then(|| Posteriors::new(record));
    let runs = match posteriors.as_ref().map_or(Need::Ends, Posteriors::need) {
        Need::Nothing(conclusion) => return Step::Done(conclusion),
        Need::Ends => ends::runs(record, count.max(1)),
        Need::Revisions(mut revisions) => {
            revisions.retain(|revision| !record.running.contains(revision));
            revisions
        }
        Need::Information(posterior, cuts) => {
            choose::informative(record, posterior, cuts.as_deref(), count.max(1))
        }
    };
    let can_go_on = !runs.is_empty() && record.runs_left > 0;
    if can_go_on && count > 0 {
        Step::Run(runs.into_iter().take(count).collect())
    } else if can_go_on || !record.running.is_empty() {
        Step::Wait
    } else if let Some(posteriors) = posteriors {
        Step::Done(posteriors.last_word())
    } else {
        Step::Done(conclude::not_reproduced(record, unclear(record)))
    }
}

/// Why the ends could not be compared.
fn unclear(record: &Record) -> Reason {
    let last = record.search.revisions.saturating_sub(1);
    let is_lost = |end| !record.can_run(end);
    match last == 0 || is_lost(0) || is_lost(last) {
        true => Reason::EndsUnusable,
        false => Reason::EndsUnclear,
    }
}

struct Posteriors<'a> {
    record: &'a Record<'a>,
    with_history: Option<Posterior>,
    of_runs: OnceCell<Posterior>,
}

impl<'a> Posteriors<'a> {
    fn new(record: &'a Record) -> Self {
        Self {
            record,
            with_history: Posterior::with_history(record),
            of_runs: OnceCell::new(),
        }
    }

    fn of_runs(&self) -> &Posterior {
        self.of_runs.get_or_init(|| Posterior::of_runs(self.record))
    }

    fn informed(&self) -> &Posterior {
        self.with_history.as_ref().unwrap_or_else(|| self.of_runs())
    }

    fn need(&self) -> Need<'_> {
        let record = self.record;
        if self.informed().worse() >= PROBABLY_WORSE {
            let is_late = record.runs_left <= LAST_RUNS;
            return match is_late && self.of_runs().worse() < SURELY_DIFFERENT {
                true => Need::Ends,
                false => self.need_to_locate(),
            };
        }
        let further = ends::further_out(record);
        if !further.is_empty() {
            return Need::Revisions(further);
        }
        match self.no_loss(POSSIBLE) {
            Some(reason) => Need::Nothing(conclude::not_reproduced(record, reason)),
            None => Need::Ends,
        }
    }

    /// Why there is nothing to bisect, if that is clear and no finer point has probability `doubt`.
    fn no_loss(&self, doubt: f64) -> Option<Reason> {
        let (record, posterior) = (self.record, self.informed());
        let may_matter = |one: &Posterior| one.worse_by(record.threshold) > MISSED;
        if !ends::have_values(record, ALIKE_VALUES)
            || may_matter(posterior)
            || may_matter(self.of_runs())
        {
            return None;
        }
        let spread = posterior.probability(|one| one.shape == Shape::Spread);
        let reason = if posterior.better() >= SURELY_DIFFERENT {
            Reason::BadIsBetter
        } else if spread >= SPREAD_DIFFERS {
            Reason::SpreadOnly
        } else if spread + posterior.worse() + posterior.better() < doubt {
            Reason::EndsAlike
        } else {
            return None;
        };
        Some(match record.is_whole() {
            true => reason,
            false => Reason::EndsUnusable,
        })
    }

    fn need_to_locate(&self) -> Need<'_> {
        let (record, posterior) = (self.record, self.informed());
        let threshold = record.threshold;
        if posterior.probability(|one| one.is_gradual(threshold)) >= LOCATED {
            return match self.of_runs().worse() >= SURELY_DIFFERENT {
                true => Need::Nothing(conclude::gradual(record, posterior)),
                false => Need::Ends,
            };
        }
        let culprits = posterior.culprits(threshold);
        let Some((cuts, _)) = culprits.filter(|culprits| culprits.1 >= LOCATED) else {
            return Need::Information(posterior, None);
        };
        if cuts.iter().any(|cut| record.is_open(*cut)) {
            return Need::Information(posterior, Some(cuts));
        }
        // A further culprit may lie between an unusable end and the revision that stands in for it.
        let further = ends::further_out(record);
        if !further.is_empty() {
            return Need::Revisions(further);
        }
        let neighbours = cuts.iter().flat_map(|cut| [cut - 1, *cut]);
        let mut thin: Vec<_> = neighbours.map(|at| record.measured[at].revision).collect();
        let needed = match cuts.len() > 1 && !record.has_noise() {
            true => TIED_VALUES,
            false => NEIGHBOUR_VALUES,
        };
        thin.retain(|one| record.value_count(*one) < needed && record.can_run(*one));
        thin.dedup();
        if !thin.is_empty() {
            return Need::Revisions(thin);
        }
        let runs = self.of_runs();
        if runs.worse() < SURELY_DIFFERENT
            || runs.probability(|one| one.culprit_cuts(threshold) == cuts) < LOCATED_BY_RUNS
        {
            return Need::Information(runs, None);
        }
        Need::Nothing(conclude::located(record, posterior, &cuts))
    }

    /// The conclusion when no more runs can be made.
    fn last_word(&self) -> Conclusion {
        let (record, runs) = (self.record, self.of_runs());
        let reason = match record.runs_left {
            0 => Reason::Budget,
            _ => Reason::Unusable,
        };
        let narrowed = (runs.worse() >= WORSE_FOR_RANGE)
            .then(|| conclude::narrowed(record, runs, reason))
            .flatten();
        narrowed.unwrap_or_else(|| {
            let reason = self.no_loss(f64::INFINITY).unwrap_or(unclear(record));
            conclude::not_reproduced(record, reason)
        })
    }
}
