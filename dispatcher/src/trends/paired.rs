//! The comparison of a paired build: its patch against the base that ran beside it.

use perflane_fleet::records::{Build, PairedMetric, Pairing};
use perflane_fleet::trends::SeriesName;
use perflane_stats::{Doubt, PairedJudgement, Shift};

use super::compare::is_of_task;
use super::comparison::{Comparison, ComparisonRow, MissingMetric, PairedSamples};
use super::measured::{BuildMetrics, PairedResult};
use super::settle::Rerun;

/// With only the metrics of `task`, if one is given.
pub(super) fn compare(
    build: &Build,
    ours: &BuildMetrics,
    pairing: &Pairing,
    task: Option<&str>,
) -> Comparison {
    let mut comparison = Comparison::new(build, describe_base(ours, pairing));
    comparison.notes.clone_from(&pairing.warnings);
    comparison.max_pairs = Some(pairing.max_pairs);
    let is_wanted = |test: &&PairedResult| task.is_none_or(|task| is_of_task(&test.name, task));
    for test in ours.paired.iter().filter(is_wanted) {
        let judgements = test.pairs.decide(pairing).judgements;
        for (metric, judged) in test.pairs.metrics.iter().zip(judgements) {
            let name = SeriesName {
                metric: metric.name.clone(),
                threads: metric.threads,
                ..test.name.clone()
            };
            let lacking = test.fault.clone().or_else(|| why_missing(metric));
            let has_row = test.fault.is_none() && (lacking.is_none() || judged.pairs > 0);
            if has_row {
                comparison
                    .metrics
                    .push(row(name.clone(), metric, &judged, pairing));
            }
            let missing = lacking.map(|reason| MissingMetric::new(name, reason));
            comparison.missing.extend(missing);
        }
    }
    comparison.metrics.sort_by_key(|row| row.verdict);
    comparison.settle = Rerun::new(build, ours).with_more_pairs(pairing, &comparison.metrics);
    comparison
}

fn describe_base(ours: &BuildMetrics, pairing: &Pairing) -> String {
    let mut parts = Vec::from_iter(pairing.revision.clone());
    if ours.is_another_binary(pairing.binary.as_ref()) {
        parts.push("another binary".to_owned());
    }
    parts.extend(
        pairing
            .set
            .iter()
            .map(|(key, value)| format!("{key}={value}")),
    );
    match parts.is_empty() {
        true => "itself, in pairs".to_owned(),
        false => format!("{}, in pairs", parts.join(" and ")),
    }
}

/// A metric that the base too reports only now and then, such as a count of errors, is not missed.
fn why_missing(metric: &PairedMetric) -> Option<String> {
    let (pairs, reported) = (metric.patch.len(), metric.patch.iter().flatten().count());
    let is_due = metric.base.iter().all(Option::is_some);
    metric.mismatch.clone().or(match reported {
        _ if !is_due || reported == pairs => None,
        0 => Some("the base reported it, and the patch did not".to_owned()),
        _ => Some(format!(
            "the patch reported it in only {reported} of {pairs} pairs"
        )),
    })
}

fn row(
    name: SeriesName,
    metric: &PairedMetric,
    judged: &PairedJudgement,
    pairing: &Pairing,
) -> ComparisonRow {
    let alone = |side: &[Option<f64>]| {
        perflane_stats::median(&side.iter().flatten().copied().collect::<Vec<_>>())
    };
    let mut row = ComparisonRow::new(name, metric.better, metric.unit.clone(), judged.shift);
    match judged.pairs {
        0 => (row.baseline, row.value) = (alone(&metric.base), alone(&metric.patch)),
        _ => row.set_levels(judged.baseline, judged.candidate),
    }
    row.set_certainty(judged.interval, judged.noise, judged.p_value);
    row.threshold_percent = Some(metric.threshold.unwrap_or(pairing.threshold).percent());
    row.pairs = Some(judged.pairs);
    row.samples = Some(PairedSamples {
        base: metric.base.clone(),
        patch: metric.patch.clone(),
    });
    let reason = match judged.shift {
        Shift::Inconclusive(Doubt::NoiseUnknown) => "too few pairs to measure the noise",
        Shift::Inconclusive(Doubt::Missing) if row.baseline.is_some() => {
            "no pair has it on both sides"
        }
        _ => return row,
    };
    row.reason = Some(reason.to_owned());
    row
}
