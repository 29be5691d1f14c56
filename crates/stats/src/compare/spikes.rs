//! Whether a spike could explain a difference.
//!
//! A short history seldom holds a metric's own worst spike, but the metrics of a table ran on the
//! same machines. Those that have spiked that far only a few times show how often a metric does
//! so without warning, as in the Good-Turing estimate of the chance of something unseen.

use super::RISK;
use super::gap::Gap;
use super::noise::Noise;

/// A spike could explain a difference this many times its size, as the next may be larger.
const REACH: f64 = 2.0;
/// A metric with more spikes than this is known for them, and says little about quiet ones.
const FEW: usize = 3;
/// Two spikes move the median of three runs, and there are this many ways to pick the two.
const PAIRS: f64 = 3.0;
/// In a table of fewer metrics than this, the spikes of one are not held against the others.
const LARGE_TABLE: usize = 10;

/// `table` has the noise of every metric, that of `gap` included.
pub(super) fn explain(gap: &Gap, table: &[&Noise]) -> bool {
    // Only a history can show that a spike does not last for a whole build.
    let own = match gap.is_repeated && gap.has_history {
        true => &gap.noise.double_spikes,
        false => &gap.noise.spikes,
    };
    let is_likely = || unforeseen(gap, table) * table.len() as f64 > RISK;
    own.iter().any(|spike| reaches(gap, *spike)) || !gap.noise.is_steady() && is_likely()
}

fn reaches(gap: &Gap, spike: f64) -> bool {
    REACH * spike.abs() >= gap.size.abs()
}

/// The chance that a metric which has never spiked as far as `gap` does so now.
fn unforeseen(gap: &Gap, table: &[&Noise]) -> f64 {
    // Another build may itself have spiked the opposite way, but a level has not.
    let fits = |s: &&f64| reaches(gap, **s) && (!gap.is_to_level || **s * gap.size > 0.0);
    let count = |spikes: &[f64]| spikes.iter().filter(fits).count();
    let spiked = table.iter().filter(|noise| count(&noise.spikes) > 0);
    if table.len() < LARGE_TABLE && spiked.count() < 2 {
        return 0.0;
    }
    let values = table.iter().map(|noise| noise.count).sum::<usize>() as f64;
    let share = |spikes: usize| spikes as f64 / values;
    let counts = table.iter().map(|noise| count(&noise.spikes));
    if !gap.is_repeated {
        return share(counts.filter(|count| (1..=FEW).contains(count)).count());
    }
    // Few runs seldom show two spikes in a row, but two can always meet by chance.
    let doubled = table.iter().filter(|noise| count(&noise.double_spikes) > 0);
    share(doubled.count()).max(PAIRS * share(counts.sum()).powi(2))
}
