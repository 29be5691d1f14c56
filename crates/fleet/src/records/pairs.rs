//! What the pairs of one test have measured.

use std::collections::HashMap;

use perflane_formats::metric::{Measured, Share, unit};
use perflane_formats::perf::Better;
use perflane_stats::{PairedDecision, PairedDesign, Pairs, compare_paired};
use serde::{Deserialize, Serialize};

use super::{Pairing, Side};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PairedTest {
    /// How many pairs have run.
    pub pairs: usize,
    pub metrics: Vec<PairedMetric>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairedMetric {
    pub name: String,
    pub threads: u32,
    pub better: Better,
    pub unit: Option<String>,
    /// From `metrics:`.
    pub threshold: Option<Share>,
    /// One for each pair, absent where that side did not report it.
    pub base: Vec<Option<f64>>,
    pub patch: Vec<Option<f64>>,
    /// Why some of its values could not be set beside the others.
    pub mismatch: Option<String>,
}

impl PairedTest {
    /// Adds one pair, whose two runs were on the same hosts.
    pub fn add(&mut self, base: &[Measured], patch: &[Measured]) {
        let keys = self.metrics.iter().map(|m| (m.name.clone(), m.threads));
        let mut places: HashMap<_, _> = keys.zip(0..).collect();
        for metric in &mut self.metrics {
            metric.base.push(None);
            metric.patch.push(None);
        }
        self.pairs += 1;
        // The patch comes first, so that its unit and direction are the metric's.
        for (side, all) in [(Side::Patch, patch), (Side::Base, base)] {
            for one in all.iter().filter(|one| one.metric.value.is_finite()) {
                let key = (one.metric.name.clone(), one.metric.threads);
                let place = *places.entry(key).or_insert_with(|| {
                    self.metrics.push(PairedMetric::like(one, self.pairs));
                    self.metrics.len() - 1
                });
                self.metrics[place].set_last(side, one);
            }
        }
    }

    /// The worker stops by this decision, and a comparison reports it.
    pub fn decide(&self, pairing: &Pairing) -> PairedDecision {
        let pairs = |metric: &PairedMetric| {
            let threshold = metric.threshold.unwrap_or(pairing.threshold);
            Pairs::new(metric.whole_pairs(), threshold.fraction())
        };
        let metrics: Vec<_> = self.metrics.iter().map(pairs).collect();
        let design = PairedDesign::new(pairing.max_pairs as usize, pairing.tests as usize);
        compare_paired(&metrics, self.pairs, design)
    }
}

impl PairedMetric {
    fn like(one: &Measured, pairs: usize) -> Self {
        Self {
            name: one.metric.name.clone(),
            threads: one.metric.threads,
            better: one.metric.better,
            unit: one.detail.unit.clone(),
            threshold: one.detail.threshold,
            base: vec![None; pairs],
            patch: vec![None; pairs],
            mismatch: None,
        }
    }

    fn set_last(&mut self, side: Side, one: &Measured) {
        // A zero does not show whether its script negates a cost, so it has no say in the direction.
        let mut known = self.base.iter().chain(&self.patch).flatten();
        if one.metric.value != 0.0 && known.all(|value| *value == 0.0) {
            self.better = one.metric.better;
        }
        let value = match self.fit(one) {
            Ok(value) => Some(value),
            Err(how) => {
                self.mismatch = Some(format!("a run of the {side} reported it {how}"));
                None
            }
        };
        let values = match side {
            Side::Base => &mut self.base,
            Side::Patch => &mut self.patch,
        };
        if let Some(last) = values.last_mut() {
            *last = value;
        }
    }

    /// Its value in this metric's unit, or else how it differs.
    fn fit(&self, one: &Measured) -> Result<f64, String> {
        if one.metric.better != self.better && one.metric.value != 0.0 {
            return Err("with the opposite direction".to_owned());
        }
        match (&one.detail.unit, &self.unit) {
            (Some(from), Some(to)) => unit::convert(one.metric.value, from, to)
                .ok_or_else(|| format!("in {from}, which cannot be converted to {to}")),
            _ => Ok(one.metric.value),
        }
    }

    /// The base's value and the patch's, from each pair that has both.
    fn whole_pairs(&self) -> Vec<(f64, f64)> {
        let pairs = self.base.iter().zip(&self.patch);
        pairs.filter_map(|(base, patch)| base.zip(*patch)).collect()
    }
}

/// The finished pairs of the unit that a job is at. They outlast the worker that ran them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedPairs {
    pub(crate) position: u32,
    /// Attempts at the unit that no longer count against its limit.
    pub(crate) forgiven: u32,
    /// One for each of the unit's tests.
    pub(crate) tests: Vec<PairedTest>,
}

#[cfg(test)]
mod tests {
    use perflane_formats::metric::MetricDetail;
    use perflane_formats::perf::Metric;

    use super::*;

    fn measured(name: &str, value: f64, unit: &str, better: Better) -> Measured {
        let mut detail = MetricDetail::default();
        detail.unit = Some(unit.to_owned());
        let (name, threads) = (name.to_owned(), 1);
        Measured::new(
            Metric {
                name,
                threads,
                value,
                better,
            },
            detail,
        )
    }

    #[test]
    fn values_are_paired_only_within_a_pair_and_in_one_unit() {
        let wait = |value, unit| [measured("wait", value, unit, Better::Lower)];
        let mut test = PairedTest::default();
        test.add(&wait(2.0, "s"), &wait(1900.0, "ms"));
        test.add(&wait(3.0, "s"), &[]);
        test.add(&[], &wait(4.0, "s"));
        assert_eq!(test.metrics[0].whole_pairs(), [(2000.0, 1900.0)]);
        assert_eq!(test.metrics[0].mismatch, None);

        for other in [
            wait(5.0, "ops/s"),
            [measured("wait", -5.0, "ms", Better::Higher)],
        ] {
            let mut test = test.clone();
            test.add(&other, &wait(5.0, "ms"));
            assert_eq!(test.metrics[0].whole_pairs().len(), 1);
            assert!(test.metrics[0].mismatch.is_some());
        }
    }
}
