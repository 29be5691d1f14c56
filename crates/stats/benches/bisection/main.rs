//! How often a bisection is right on the noise of cloud machines, and how many runs it takes:
//! `PERFLANE_CORPUS=... cargo bench -p perflane-stats --bench bisection`.
//!
//! After `--`, `tuning` leaves out the held-out series, a number sets the trials
//! of each series, and any other word keeps only the rows whose names contain it.

#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "../detection/real.rs"]
mod real;
mod rivals;
mod scenario;
mod trial;

use std::error::Error;
use std::path::Path;

use scenario::{Change, Ending, PLAIN, Rule, Scenario, Trial, percentile, share};

const TRIALS_OF_EACH_SERIES: usize = 20;

fn scenarios() -> Vec<(&'static str, Scenario)> {
    let of = |change| Scenario { change, ..PLAIN };
    let by = |rule, scenario| Scenario { rule, ..scenario };
    let told = |factor, scenario| Scenario {
        history: Some(factor),
        ..scenario
    };
    let (unchanged, mut parallel, mut broken) = (of(Change::Drops(0)), PLAIN, PLAIN);
    parallel.workers = 4;
    broken.unbuildable = 0.1;
    vec![
        ("one drop, no history", PLAIN),
        ("one drop, history", told(1.0, PLAIN)),
        ("one drop, Pinpoint's rule", by(Rule::Pinpoint, PLAIN)),
        ("one drop, asv's rule", by(Rule::Asv, PLAIN)),
        ("no drop, no history", unchanged),
        ("no drop, false history", told(1.0, unchanged)),
        ("no drop, Pinpoint's rule", by(Rule::Pinpoint, unchanged)),
        ("4 workers", parallel),
        ("two culprits", of(Change::Drops(2))),
        ("10% unbuildable", broken),
        ("variance only", of(Change::Spread)),
        ("drop and variance", of(Change::DropAndSpread)),
        ("slope", of(Change::Slope)),
        ("history 30% too high", told(1.3, PLAIN)),
        ("history 5% too high", told(1.05, PLAIN)),
    ]
}

fn row(name: &str, series: &str, trials: &[Trial]) {
    use Ending::{Incomplete, Innocent, NotReproduced, Range, Right, WrongRange};
    let shares = [
        Right,
        Innocent,
        Incomplete,
        Range,
        WrongRange,
        NotReproduced,
    ]
    .map(|ending| format!("{:.1}%", 100.0 * share(trials, ending)));
    let counts = [
        percentile(trials, 50, |trial| trial.runs),
        percentile(trials, 90, |trial| trial.runs),
        percentile(trials, 50, |trial| trial.rounds),
        percentile(trials, 50, |trial| trial.builds),
    ];
    let (shares, counts) = (
        shares.join(" | "),
        counts.map(|n| n.to_string()).join(" | "),
    );
    println!(
        "| {name} | {series} | {} | {shares} | {counts} |",
        trials.len()
    );
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    let mut take = |word: &str| words.extract_if(.., |one| one == word).count() > 0;
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !take("--bench") {
        return Ok(());
    }
    let is_tuning = take("tuning");
    let each = words.iter().find_map(|word| word.parse().ok());
    let each = each.unwrap_or(TRIALS_OF_EACH_SERIES).max(1);
    words.retain(|word| word.parse::<usize>().is_err());
    let Some(root) = std::env::var_os("PERFLANE_CORPUS").filter(|root| !root.is_empty()) else {
        eprintln!("Bisection is left out: PERFLANE_CORPUS is not set");
        return Ok(());
    };
    let [tuning, held_out] = scenario::halves(&Path::new(&root).join("noise"))?;
    print!(
        "| scenario | series | trials | right | innocent | culprit missed | range | wrong range "
    );
    println!("| not reproduced | median runs | 90th percentile | median rounds | median builds |");
    for (name, scenario) in scenarios() {
        if !words.is_empty() && !words.iter().any(|word| name.contains(word)) {
            continue;
        }
        let tuned = scenario.trials(&tuning, each);
        row(name, "tuning", &tuned);
        if !is_tuning {
            let held = scenario.trials(&held_out, each);
            row(name, "held out", &held);
            row(name, "all", &[tuned, held].concat());
        }
    }
    Ok(())
}
