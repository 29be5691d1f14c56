//! What holds for every search, whatever its runs give.

use perflane_stats::bisect::{
    Conclusion, History, Outcome, Reason, Run, Search, Step, Verdict, next_step, suspects,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::world::*;

const ODD: [f64; 8] = [
    0.0,
    -1.0,
    1e-300,
    5e-324,
    f64::MAX,
    f64::MIN,
    f64::NAN,
    f64::INFINITY,
];

fn check(search: &Search, conclusion: &Conclusion) {
    let is = |verdict| conclusion.verdict == verdict;
    assert_eq!(is(Verdict::Found), !conclusion.culprits.is_empty());
    assert_eq!(is(Verdict::Found), conclusion.reason == Reason::Located);
    assert_eq!(is(Verdict::Range), !conclusion.ranges.is_empty());
    assert!(blamed(conclusion).is_sorted() && conclusion.percent.is_none_or(f64::is_finite));
    for one in &conclusion.culprits {
        assert!((1..search.revisions).contains(&one.revision) && one.percent.is_finite());
        assert!((0.9..=1.0).contains(&one.probability));
    }
    for one in &conclusion.ranges {
        assert!(0 < one.first && one.first <= one.last && one.last < search.revisions);
        assert!(one.percent.is_finite());
    }
}

/// Runs end in any order, and some fail or give absurd values.
fn unruly(seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let revisions = *[0, 1, 2, 3, 7, 64, 5_000].choose(random).unwrap();
    let mut search = Search::new(revisions, random.random_bool(0.8));
    search.budget = random.random_range(0..50);
    search.threshold = *[0.05, 0.05, 0.0, -1.0, f64::NAN].choose(random).unwrap();
    let before = vec![100.0, 101.0, *ODD.choose(random).unwrap()];
    search.history = Some(History::new(before, vec![90.0])).filter(|_| random.random());
    let steps = [0.9, 0.8, 1.1].map(|factor| (random.random_range(0..=revisions * 2), factor));
    let spread = *[0.0, 0.01, 0.05].choose(random).unwrap();
    let mishaps = *[0.0, 0.05, 0.3].choose(random).unwrap();
    let workers = random.random_range(1..6);
    let (mut finished, mut running) = (Vec::<Run>::new(), Vec::new());
    loop {
        let free = workers - running.len();
        let step = next_step(&search, &finished, &running, free);
        if random.random_bool(0.1) {
            assert_eq!(step, next_step(&search, &finished, &running, free));
            let range = suspects(&search, &finished);
            assert!(range.is_none_or(|one| one.first <= one.last && one.last < revisions));
        }
        match step {
            Step::Done(conclusion) => return check(&search, &conclusion),
            Step::Run(chosen) => {
                assert!((1..=free).contains(&chosen.len()));
                for revision in chosen {
                    let unbuildable = Run::new(revision, Outcome::Unbuildable);
                    assert!(revision < revisions && !finished.contains(&unbuildable));
                    running.push(revision);
                }
            }
            _ => assert!(!running.is_empty()),
        }
        assert!(finished.len() + running.len() <= search.budget);
        let at = running.swap_remove(random.random_range(0..running.len()));
        let odd = Outcome::Value(*ODD.choose(random).unwrap());
        let outcome = match random.random_bool(mishaps) {
            true => [Outcome::Failed, Outcome::Unbuildable, odd][random.random_range(0..3)],
            false => Outcome::Value(value(&steps, spread, at, random)),
        };
        finished.push(Run::new(at, outcome));
    }
}

#[test]
fn every_search_ends_within_its_budget_with_a_well_formed_conclusion() {
    (0..400).for_each(unruly);
}

#[test]
fn the_ends_run_first_and_runs_in_flight_count() {
    assert_eq!(next_step(&search(), &[], &[], 2), Step::Run(vec![0, 63]));
    assert_eq!(next_step(&search(), &[], &[0], 1), Step::Run(vec![63]));
    assert_eq!(next_step(&search(), &[], &[], 0), Step::Wait);
    let ends = [(0, 100.0), (63, 50.0)].repeat(5).into_iter();
    let ends = ends.map(|(at, value)| Run::new(at, Outcome::Value(value)));
    let step = next_step(&search(), &ends.collect::<Vec<_>>(), &[32], 1);
    let is_quarter = |at: usize| (10..22).contains(&(at % 32));
    assert!(
        matches!(&step, Step::Run(r) if is_quarter(r[0])),
        "{step:?}"
    );
}

#[test]
fn a_history_alone_finds_nothing() {
    for budget in 0..4 {
        let mut search = told(1.0, 0.9, 5, 0.01);
        search.budget = budget;
        assert_reason(&stepped(&search, &[(20, 0.9)], 0.01), Reason::EndsUnclear);
    }
}

#[test]
fn revisions_outside_the_search_are_ignored() {
    let stray = [Run::new(64, Outcome::Value(1.0))];
    let step = next_step(&search(), &stray, &[usize::MAX], 2);
    assert_eq!(step, next_step(&search(), &[], &[], 2));
}

#[test]
fn the_suspects_narrow_to_the_culprit() {
    let runs = &stepped(&search(), &[(20, 0.9)], 0.01)[0].runs;
    let after = |count| suspects(&search(), &runs[..count]).map(|one| (one.first, one.last));
    assert_eq!(after(2), None);
    assert_eq!((0..runs.len()).find_map(after), Some((1, 63)));
    assert_eq!(after(runs.len()), Some((20, 20)));
    let alike = &stepped(&search(), &[], 0.01)[0].runs;
    assert_eq!(suspects(&search(), alike), None);
}
