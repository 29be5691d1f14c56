//! Searches whose runs are drawn from real noise, and the tally of how they end.

use std::error::Error;
use std::path::Path;

use perflane_stats::bisect::{History, Outcome, Search, Verdict};
use perflane_stats::median;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::real::{self, Part};
use crate::{rivals, trial};

const REVISIONS: usize = 64;
const WINDOW: usize = 200;
const DROP: f64 = 0.1;
/// The points of the history before and after the change.
const POINTS: (usize, usize) = (20, 5);

/// The tuning half and the held-out half of the D8s_v5 series on fresh machines. A series is held
/// out if its index has an odd number of set bits, which mixes workloads and regions.
pub(crate) fn halves(folder: &Path) -> Result<[Vec<Vec<f64>>; 2], Box<dyn Error>> {
    let text = std::fs::read_to_string(folder.join("fresh-vm.jsonl"))?;
    let named = text.lines().zip(real::read(folder, "fresh-vm", Part::All)?);
    let mut halves = [Vec::new(), Vec::new()];
    for (index, (_, series)) in named.filter(|one| one.0.contains("D8s_v5")).enumerate() {
        halves[index.count_ones() as usize % 2].push(series);
    }
    Ok(halves)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Perflane,
    Pinpoint,
    Asv,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    /// So many drops of 10%.
    Drops(usize),
    /// From one revision on, the noise is three times as large.
    Spread,
    DropAndSpread,
    /// 10% in all, evenly over the revisions.
    Slope,
}

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) rule: Rule,
    pub(crate) change: Change,
    /// The factor of the levels of a history, which shows one drop whatever the runs do.
    pub(crate) history: Option<f64>,
    pub(crate) workers: usize,
    /// The chance of each revision, ends included.
    pub(crate) unbuildable: f64,
}

pub(crate) const PLAIN: Scenario = Scenario {
    rule: Rule::Perflane,
    change: Change::Drops(1),
    history: None,
    workers: 1,
    unbuildable: 0.0,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// Found, with exactly the true culprits.
    Right,
    /// Found, with a revision that is no culprit.
    Innocent,
    /// Found, with only some of the culprits.
    Incomplete,
    /// Ranges that hold all culprits.
    Range,
    WrongRange,
    NotReproduced,
}

#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) ending: Ending,
    pub(crate) runs: usize,
    pub(crate) rounds: usize,
    pub(crate) builds: usize,
}

pub(crate) fn share(trials: &[Trial], ending: Ending) -> f64 {
    trials.iter().filter(|one| one.ending == ending).count() as f64 / trials.len() as f64
}

pub(crate) fn percentile(trials: &[Trial], percent: usize, of: fn(&Trial) -> usize) -> usize {
    let mut counts: Vec<_> = trials.iter().map(of).collect();
    counts.sort_unstable();
    counts[counts.len() * percent / 100]
}

fn judge(blamed: &[usize], culprits: &[usize]) -> Ending {
    match blamed {
        [] => Ending::NotReproduced,
        _ if blamed == culprits => Ending::Right,
        _ if blamed.iter().all(|one| culprits.contains(one)) => Ending::Incomplete,
        _ => Ending::Innocent,
    }
}

impl Scenario {
    /// `each` trials of each series.
    pub(crate) fn trials(self, series: &[Vec<f64>], each: usize) -> Vec<Trial> {
        let trial = |index: usize| self.trial(&series[index % series.len()], index as u64);
        (0..each * series.len()).map(trial).collect()
    }

    fn trial(self, series: &[f64], seed: u64) -> Trial {
        let random = &mut StdRng::seed_from_u64(seed);
        let window = &series[random.random_range(0..=series.len() - WINDOW)..][..WINDOW];
        let centre = median(window).unwrap();
        let (drops, widens) = match self.change {
            Change::Drops(count) => (count, false),
            Change::Spread => (0, true),
            Change::DropAndSpread => (1, true),
            Change::Slope => (0, false),
        };
        let places = rand::seq::index::sample(random, REVISIONS - 1, drops.max(1));
        let mut places: Vec<_> = places.iter().map(|index| index + 1).collect();
        places.sort_unstable();
        let culprits = &places[..drops];
        let is_broken = [(); REVISIONS].map(|()| random.random_bool(self.unbuildable));
        let mut draw = || window[random.random_range(0..WINDOW)];
        let mut search = Search::new(REVISIONS, true);
        search.history = self.history.map(|factor| {
            let mut points = |count, factor: f64| (0..count).map(|_| draw() * factor).collect();
            let before = points(POINTS.0, factor);
            History::new(before, points(POINTS.1, factor * (1.0 - DROP)))
        });
        let mut run = |revision: usize| {
            let drops = match self.change {
                Change::Slope => revision as f64 / (REVISIONS - 1) as f64,
                _ => culprits.partition_point(|one| *one <= revision) as f64,
            };
            let power = if widens && revision >= places[0] {
                3
            } else {
                1
            };
            centre * (draw() / centre).powi(power) * (1.0 - DROP).powf(drops)
        };
        let (blamed, runs, rounds, builds) = match self.rule {
            Rule::Pinpoint => rivals::pinpoint(REVISIONS, DROP, run),
            Rule::Asv => rivals::asv(REVISIONS, run),
            Rule::Perflane => {
                let outcome = |revision: usize| match is_broken[revision] {
                    true => Outcome::Unbuildable,
                    false => Outcome::Value(run(revision)),
                };
                return summary(&trial::play(&search, self.workers, outcome), culprits);
            }
        };
        Trial {
            ending: judge(&blamed, culprits),
            runs,
            rounds,
            builds,
        }
    }
}

fn summary(played: &trial::Played, culprits: &[usize]) -> Trial {
    let conclusion = &played.conclusion;
    let blamed: Vec<_> = conclusion.culprits.iter().map(|c| c.revision).collect();
    let is_held = |culprit: &usize| {
        let mut ranges = conclusion.ranges.iter();
        ranges.any(|range| (range.first..=range.last).contains(culprit))
    };
    Trial {
        ending: match conclusion.verdict {
            Verdict::Range if culprits.iter().all(is_held) => Ending::Range,
            Verdict::Range => Ending::WrongRange,
            _ => judge(&blamed, culprits),
        },
        runs: played.runs.len(),
        rounds: played.rounds,
        builds: played.builds(),
    }
}
