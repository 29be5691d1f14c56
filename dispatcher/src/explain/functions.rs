//! The functions whose share of a profile moved.

use std::collections::{BTreeMap, BTreeSet};

use perflane_formats::profile::Profile;

use super::view::{DifferenceKind, Ranked};

/// Of all samples.
const SMALLEST_SHIFT: f64 = 0.02;
/// In standard errors of sampling.
const CLEAR: f64 = 3.0;
/// Of a function's own samples.
const SMALLEST_GROWTH: f64 = 0.1;

/// The samples in which each function itself was running, by the caller.
struct OwnSamples<'a>(BTreeMap<&'a str, BTreeMap<&'a str, f64>>);

impl<'a> OwnSamples<'a> {
    fn of(profile: &'a Profile) -> Self {
        let mut functions: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (stack, samples) in profile.stacks() {
            let mut frames = stack.rsplit(';');
            let (function, caller) = (frames.next().unwrap_or(stack), frames.next().unwrap_or(""));
            *functions
                .entry(function)
                .or_default()
                .entry(caller)
                .or_default() += samples as f64;
        }
        Self(functions)
    }

    fn count(&self, function: &str) -> f64 {
        self.0
            .get(function)
            .map_or(0.0, |callers| callers.values().sum())
    }

    fn count_below(&self, function: &str, caller: &str) -> f64 {
        let callers = self.0.get(function);
        callers
            .and_then(|callers| callers.get(caller))
            .copied()
            .unwrap_or(0.0)
    }
}

/// Those that grew come first. The others often shrink only because they did.
pub(super) fn moved(theirs: &Profile, ours: &Profile) -> Vec<Ranked> {
    let totals = [theirs, ours].map(|profile| profile.samples().max(1) as f64);
    let sides = [theirs, ours].map(OwnSamples::of);
    let functions = BTreeSet::from_iter(sides.iter().flat_map(|side| side.0.keys().copied()));
    let counts = |function: &str| sides.each_ref().map(|side| side.count(function));
    let place = |function: &str, direction: f64| {
        let shift = |caller: &str| {
            let [before, after] =
                [0, 1].map(|n| sides[n].count_below(function, caller) / totals[n]);
            (after - before) * direction
        };
        let callers = sides
            .iter()
            .flat_map(|side| side.0.get(function))
            .flat_map(|all| all.keys());
        let caller = callers.max_by(|a, b| shift(a).total_cmp(&shift(b)));
        caller
            .filter(|caller| !caller.is_empty())
            .map_or(String::new(), |caller| format!("under {caller}"))
    };
    let mut found = Vec::new();
    for &function in &functions {
        let [before, after] = counts(function);
        let (shares, pooled) = (
            [before / totals[0], after / totals[1]],
            (before + after) / (totals[0] + totals[1]),
        );
        let shift = shares[1] - shares[0];
        if shift.abs() >= clear_shift(pooled, totals) {
            let show = |share: f64| format!("{:.1}% of samples", 100.0 * share);
            let (name, weight) = (
                (function, &*place(function, shift)),
                shift.abs() + f64::from(shift > 0.0),
            );
            found.push(Ranked::of_figures(
                DifferenceKind::Function,
                name,
                shares,
                show,
                weight,
            ));
        }
    }
    // A function that fills the profile cannot gain a larger share of it, only more samples.
    let largest = functions
        .iter()
        .find(|function| counts(function)[1] > totals[1] / 2.0);
    if let Some(&function) = largest.filter(|_| found.is_empty()) {
        let both @ [before, after] = counts(function);
        if after - before >= (SMALLEST_GROWTH * before).max(CLEAR * (before + after).sqrt()) {
            let (name, show) = ((function, &*place(function, 1.0)), |count| {
                format!("{count} samples")
            });
            found.push(Ranked::of_figures(
                DifferenceKind::Function,
                name,
                both,
                show,
                1.0,
            ));
        }
    }
    found
}

/// For profiles in which no function moved: how large a movement their samples could have missed.
pub(super) fn nothing_moved(test: &str, theirs: &Profile, ours: &Profile) -> String {
    let totals = [theirs, ours].map(|profile| profile.samples().max(1) as f64);
    let points = 100.0 * clear_shift(0.5, totals).min(1.0);
    let [theirs, ours] = [theirs, ours].map(Profile::samples);
    format!(
        "no function of {test} moved clearly; {theirs} and {ours} samples can hide a shift of up to {points:.0} points"
    )
}

/// The smallest shift that counts for a function with this share of both profiles.
fn clear_shift(share: f64, totals: [f64; 2]) -> f64 {
    let error = (share * (1.0 - share) * (1.0 / totals[0] + 1.0 / totals[1])).sqrt();
    SMALLEST_SHIFT.max(CLEAR * error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(theirs: &str, ours: &str) -> Vec<String> {
        let [theirs, ours] = [theirs, ours].map(|text| Profile::parse(text, "p").unwrap());
        let mut moved = moved(&theirs, &ours);
        moved.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let name =
            |one: Ranked| format!("{} {}", one.difference.name, one.difference.place.unwrap());
        moved.into_iter().map(name).collect()
    }

    #[test]
    fn a_function_that_grew_comes_first_with_the_caller_that_made_it() {
        assert_eq!(
            named(
                "m;a;copy 300\nm;b;copy 50\nm;sort 650",
                "m;a;copy 300\nm;b;copy 450\nm;sort 650"
            ),
            ["copy under b", "sort under m"]
        );
    }

    #[test]
    fn sampling_noise_is_no_movement_but_more_samples_of_the_only_function_are() {
        assert_eq!(named("m;a 50\nm;b 50", "m;a 60\nm;b 45"), [""; 0]);
        assert_eq!(named("m;a 990\nm;b 10", "m;a 1490\nm;b 10"), ["a under m"]);
    }

    #[test]
    fn few_samples_are_said_to_hide_a_large_shift() {
        let note = |text: &str| {
            let profile = Profile::parse(text, "p").unwrap();
            nothing_moved("t", &profile, &profile)
        };
        assert!(
            note("m;a 200").ends_with("200 and 200 samples can hide a shift of up to 15 points")
        );
        assert!(note("m;a 90000").ends_with("up to 2 points"));
    }
}
