//! Turns findings into a test's metrics, warnings and reasons to fail.

use std::collections::HashSet;

use serde_json::Number;

use super::Findings;
use super::findings::{Values, located};
use crate::metric::{Measured, MetricDetail, MetricRule, MetricRules, Share, direction, unit};
use crate::perf::{Better, Metric};

/// The most samples that a metric keeps. Its value is still worked out from all of them.
pub(super) const MAX_SAMPLES: usize = 1000;
/// Values under one name that differ by more than this factor are unlikely to be one metric.
const FAR_APART: f64 = 3.0;

/// What the user asked of a test's results.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Expectations<'a> {
    /// The layers of `metrics:`, of which the last wins.
    pub rules: &'a [MetricRules],
    /// In place of the format's own limit.
    pub max_failed: Option<Share>,
    /// Whether the test may measure nothing, as a script that only prepares data does.
    pub optional: bool,
    /// The file to name in messages about the results as a whole. Empty names none.
    pub source: &'a str,
}

/// What one test measured, and what stands against it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Results {
    /// Each name and thread count once.
    pub metrics: Vec<Measured>,
    pub warnings: Vec<String>,
    /// Lines that look like results and could not be read.
    pub unreadable: Vec<String>,
    /// Why the results cannot be read. The metrics around the fault are still given.
    pub problems: Vec<String>,
    /// What the benchmark itself reported as having gone wrong.
    pub failures: Vec<String>,
}

impl Results {
    /// Why the test fails, whatever its exit status.
    pub fn objection(&self) -> Option<String> {
        let mut reasons = self.failures.clone();
        if !self.problems.is_empty() {
            reasons.push(format!(
                "its results cannot be read: {}",
                self.problems.join("\n")
            ));
        }
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }

    /// The metrics and their details as two lists of one length.
    pub fn split(&self) -> (Vec<Metric>, Vec<MetricDetail>) {
        let parts = |measured: &Measured| (measured.metric.clone(), measured.detail.clone());
        self.metrics.iter().map(parts).unzip()
    }

    /// Adds what another parser found in the same test. Of two metrics of one name, ours stays.
    pub fn absorb(&mut self, other: Self) {
        let key = |measured: &Measured| (measured.metric.name.clone(), measured.metric.threads);
        let taken: HashSet<_> = self.metrics.iter().map(key).collect();
        for measured in other.metrics {
            if taken.contains(&key(&measured)) {
                let name = &measured.metric.name;
                self.warnings
                    .push(format!("left out a second metric named `{name}`"));
            } else {
                self.metrics.push(measured);
            }
        }
        self.warnings.extend(other.warnings);
        self.unreadable.extend(other.unreadable);
        self.problems.extend(other.problems);
        self.failures.extend(other.failures);
    }

    /// The unreadable lines and the other warnings, as a test's result lists them.
    pub fn all_warnings(&self) -> Vec<String> {
        [&self.unreadable[..], &self.warnings[..]].concat()
    }
}

impl Findings {
    pub fn judge(mut self, expected: Expectations) -> Results {
        let allowed = expected.max_failed.unwrap_or(self.format.max_failed);
        self.judge_operations(allowed, expected.source);
        let nothing = format!("no {} results were found", self.format);
        if !self.metrics.is_empty() {
            for file in &self.empty_files {
                self.warnings.push(|| located(file, 0, &nothing));
            }
        } else if !expected.optional && self.problems.first.is_empty() {
            self.problem(nothing);
        }
        let mut warn = |text| self.warnings.push(|| located(expected.source, 0, text));
        let metrics = self.metrics.into_values().filter_map(|values| {
            let rule = MetricRules::rule_for(expected.rules, &values.label.metric);
            (rule.ignore != Some(true)).then(|| measure(values, rule, &mut warn))?
        });
        Results {
            metrics: metrics.collect(),
            warnings: self.warnings.into_list(),
            unreadable: self.unreadable.into_list(),
            problems: self.problems.into_list(),
            failures: self.failures.into_list(),
        }
    }

    fn judge_operations(&mut self, allowed: Share, source: &str) {
        for (kind, &(tried, failed)) in &self.operations {
            if failed <= 0.0 {
                continue;
            }
            let percent = 100.0 * failed / tried.max(failed);
            let said = format!("{failed} of {tried} {kind} failed ({percent:.2}%)");
            let said = located(source, 0, said);
            if percent > allowed.percent() {
                let message = || format!("{said}; `max_failed` allows {allowed}");
                self.failures.push(message);
            } else {
                self.warnings.push(|| said);
            }
        }
    }
}

fn measure(values: Values, rule: MetricRule, warn: &mut impl FnMut(String)) -> Option<Measured> {
    let Values {
        label,
        count,
        least,
        most,
        ..
    } = &values;
    let name = &label.metric;
    if !values.sum.is_finite() {
        warn(format!(
            "left out `{name}`, whose values are too large to add up"
        ));
        return None;
    }
    // Rounding could otherwise put the mean of equal values beside them.
    let mut value = (values.sum / *count as f64).clamp(*least, *most);
    let (small, large) = (least.abs().min(most.abs()), least.abs().max(most.abs()));
    if large > FAR_APART * small || (*least < 0.0 && *most > 0.0) {
        warn(format!(
            "`{name}` has {count} values from {least} to {most}, too far apart for one metric; \
                 if they measure different things, give each its own name"
        ));
    }
    let mut samples = samples(&values);
    let mut unit = label.unit.clone();
    match (&label.unit, rule.unit) {
        (_, None) => {}
        (None, wanted) => unit = wanted,
        (Some(given), Some(wanted)) => match unit::convert(value, given, &wanted) {
            Some(converted) => {
                value = converted;
                let convert = |sample| unit::convert(sample, given, &wanted);
                samples = samples.into_iter().filter_map(convert).collect();
                unit = Some(wanted);
            }
            None => warn(format!(
                "`{name}` stays in {given}, which cannot be converted to the {wanted} of `metrics:`"
            )),
        },
    }
    if rule.better == Some(Better::Lower) && value < 0.0 {
        warn(format!(
            "`{name}` is negative and `metrics:` says that lower is better; \
                 if the script negates it, say `better: higher`"
        ));
    }
    let stated = rule.better.or(label.better);
    let metric = Metric {
        name: name.clone(),
        threads: label.threads,
        value,
        better: direction(stated, name, unit.as_deref(), value),
    };
    let converted_from = label.unit.clone().filter(|_| label.unit != unit);
    let detail = MetricDetail {
        unit,
        samples,
        threshold: rule.threshold,
        converted_from,
    };
    Some(Measured::new(metric, detail))
}

/// The tool's samples, or else the repeated values, evenly thinned to [`MAX_SAMPLES`].
fn samples(values: &Values) -> Vec<f64> {
    let repeats: Vec<f64>;
    let all = if values.samples.is_empty() && values.count > 1 {
        repeats = values.kept.iter().filter_map(Number::as_f64).collect();
        &repeats
    } else {
        &values.samples
    };
    let kept = all.len().min(MAX_SAMPLES);
    (0..kept).map(|at| all[at * all.len() / kept]).collect()
}
