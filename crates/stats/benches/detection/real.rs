//! Runs of unchanged software on Azure, and how often they are taken for changed.
//!
//! The data is from Freischuetz, Kanellis, Kroth and Venkataraman, "TUNA", EuroSys 2025
//! (Azure/AzurePublicDataset, CC BY 4.0).

use std::error::Error;
use std::path::Path;

use perflane_stats::{Sample, Shift, compare};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub(crate) const FILES: [&str; 2] = ["fresh-vm", "same-vm"];
const WINDOW: usize = 200;
/// A planted drop counts as found within this many points.
const NEAR: usize = 5;
const METRICS: usize = 50;
/// The runs between two builds that are compared.
const APART: usize = 50;

/// The series at even lines were used to choose the methods and their constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Tuning,
    HeldOut,
    All,
}

pub(crate) fn read(folder: &Path, file: &str, part: Part) -> Result<Vec<Vec<f64>>, Box<dyn Error>> {
    let text = std::fs::read_to_string(folder.join(format!("{file}.jsonl")))?;
    let (first, stride) = match part {
        Part::Tuning => (0, 2),
        Part::HeldOut => (1, 2),
        Part::All => (0, 1),
    };
    let values = |line| {
        let mut series: serde_json::Value = serde_json::from_str(line)?;
        Ok(serde_json::from_value(series["values"].take())?)
    };
    text.lines()
        .skip(first)
        .step_by(stride)
        .map(values)
        .collect()
}

/// The same stretches in three forms.
pub(crate) struct Windows {
    pub(crate) unchanged: Vec<Vec<f64>>,
    pub(crate) shuffled: Vec<Vec<f64>>,
    /// With the second half 10% lower.
    pub(crate) dropped: Vec<Vec<f64>>,
}

impl Windows {
    /// Each window is shuffled `shuffles` times.
    pub(crate) fn of(series: &[Vec<f64>], shuffles: usize) -> Self {
        let windows = series.iter().flat_map(|values| values.chunks_exact(WINDOW));
        let unchanged: Vec<_> = windows.map(<[f64]>::to_vec).collect();
        let random = &mut StdRng::seed_from_u64(1);
        let mut shuffled = vec![unchanged.clone(); shuffles].concat();
        shuffled
            .iter_mut()
            .for_each(|window| window.shuffle(random));
        let mut dropped = unchanged.clone();
        let halves = dropped
            .iter_mut()
            .flat_map(|window| &mut window[WINDOW / 2..]);
        halves.for_each(|value| *value *= 0.9);
        Self {
            unchanged,
            shuffled,
            dropped,
        }
    }
}

/// Steps per 1,000 points, given those of each window.
pub(crate) fn alarms(found: &[Vec<usize>]) -> f64 {
    let count: usize = found.iter().map(Vec::len).sum();
    1000.0 * count as f64 / (found.len() * WINDOW) as f64
}

/// The part of the windows that have a step at their middle.
pub(crate) fn recall(found: &[Vec<usize>]) -> f64 {
    let is_found = |steps: &&Vec<usize>| steps.iter().any(|s| s.abs_diff(WINDOW / 2) <= NEAR);
    found.iter().filter(is_found).count() as f64 / found.len() as f64
}

/// What a build is compared with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub(crate) history: usize,
    /// Runs of the candidate, and of a baseline build; none of those to compare with mainline.
    pub(crate) runs: (usize, usize),
}

impl Setting {
    /// The history, the baseline and the candidate, in that order from `start`.
    fn sample(self, values: &[f64], start: usize) -> Sample {
        let (history, rest) = values[start..].split_at(self.history);
        let (baseline, rest) = rest.split_at(self.runs.1);
        let rest = &rest[if baseline.is_empty() { 0 } else { APART }..];
        Sample {
            candidate: rest[..self.runs.0].to_vec(),
            baseline: baseline.to_vec(),
            history: history.to_vec(),
        }
    }

    /// Takes the series in turn, each at a time of its own, or all at one time if `together`.
    fn table(self, series: &[Vec<f64>], together: bool, seed: u64) -> Vec<Sample> {
        let random = &mut StdRng::seed_from_u64(seed);
        let length = self.history + self.runs.0 + self.runs.1 + APART;
        let mut start = 0;
        let sample = |metric: usize| {
            let values = &series[(metric + seed as usize) % series.len()];
            if !together || metric.is_multiple_of(series.len()) {
                start = random.random_range(0..=values.len() - length);
            }
            self.sample(values, start)
        };
        (0..METRICS).map(sample).collect()
    }

    /// The part of `count` unchanged tables in which any metric is slower.
    pub(crate) fn false_alarms(self, series: &[Vec<f64>], together: bool, count: u64) -> f64 {
        let is_slower = |seed: &u64| {
            let judged = compare(&self.table(series, together, *seed));
            judged.iter().any(|j| j.shift == Shift::Down)
        };
        (0..count).filter(is_slower).count() as f64 / count as f64
    }

    /// The parts of `count` tables in which one metric that fell by `drop` is slower, and unchanged.
    pub(crate) fn verdicts(self, series: &[Vec<f64>], drop: f64, count: u64) -> [f64; 2] {
        let verdict = |seed| {
            let mut table = self.table(series, false, seed);
            let runs = table[0].candidate.iter_mut();
            runs.for_each(|run| *run *= 1.0 - drop);
            compare(&table)[0].shift
        };
        let verdicts: Vec<_> = (0..count).map(verdict).collect();
        let times = |shift| verdicts.iter().filter(|it| **it == shift).count();
        [Shift::Down, Shift::Unchanged].map(|shift| times(shift) as f64 / count as f64)
    }
}
