//! One metric of an unpaired build, set beside its baseline and its history.

use perflane_fleet::trends::{DetailedMeasurement, SeriesName};
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_stats::{Judgement, Sample};

use super::baseline::Project;
use super::compare::{Reference, on};
use super::comparison::{ComparisonRow, Verdict};
use super::rules::convention::Convention;
use super::rules::machines::{Difference, Machines, difference};
use super::rules::mainline::Mainline;
use super::rules::points::{Point, points, values};
use crate::error::Error;

/// The most points of history that noise is measured on.
const NOISE_POINTS: usize = 200;
/// The most points that stand for mainline's level.
const LEVEL_POINTS: usize = 10;

/// What is known of a metric besides its values.
pub(super) struct Setting {
    better: Better,
    unit: Option<String>,
    pub(super) threshold: Option<Share>,
    has_history: bool,
    /// That of the baseline's newest point.
    pub(super) base_revision: Option<String>,
    pub(super) machines: Option<Difference>,
}

impl Project<'_> {
    /// In the sign and the unit of the build's own `runs`.
    pub(super) async fn sample(
        &self,
        name: &SeriesName,
        runs: &DetailedMeasurement,
        mainline: &Mainline,
        reference: &Reference,
    ) -> Result<(Setting, Sample), Error> {
        let there = on(&mainline.branch, name);
        let log = self.dispatcher.counted(&there, &self.excluded).await?;
        let has_history = !log.is_empty();
        let theirs = match reference {
            Reference::Mainline => Vec::new(),
            Reference::Release(release) => {
                let there = on(&release.branch, name);
                self.dispatcher.counted(&there, &self.excluded).await?
            }
            Reference::Runs(theirs) => theirs.get(name).cloned().into_iter().collect(),
        };
        let others = if theirs.is_empty() { &log } else { &theirs };
        let convention = Convention::of_runs(&name.metric, runs, others);
        let [points, theirs] = [log, theirs].map(|mut log| {
            Machines::take(&mut log).label(points(convention.fit(log).measurements))
        });
        let part = mainline.part(&points);
        let newest = |count: usize| &part[part.len().saturating_sub(count)..];
        let baseline: Vec<&Point> = match reference {
            Reference::Mainline => newest(LEVEL_POINTS).iter().collect(),
            Reference::Release(release) => theirs
                .iter()
                .filter(|p| p.tags.contains(&release.tag))
                .collect(),
            Reference::Runs(_) => theirs.iter().collect(),
        };
        let mut sample = Sample {
            candidate: runs.record.values.clone(),
            ..Sample::default()
        };
        // Mainline must not stand in for a reference that lacks the metric.
        if !baseline.is_empty() {
            sample.history = values(newest(NOISE_POINTS));
        }
        if !matches!(reference, Reference::Mainline) {
            sample.baseline = baseline.iter().flat_map(|p| p.values.clone()).collect();
        }
        let named = baseline
            .last()
            .filter(|point| !point.builds.contains(&point.revision));
        let setting = Setting {
            better: convention.better.unwrap_or(Better::Higher),
            unit: runs.detail.unit.clone(),
            threshold: runs.detail.threshold,
            has_history,
            base_revision: named.map(|point| point.revision.clone()),
            machines: difference(&runs.detail.machines, &baseline),
        };
        Ok((setting, sample))
    }
}

impl Setting {
    pub(super) fn row(self, name: SeriesName, judged: &Judgement) -> ComparisonRow {
        let series = self.has_history.then(|| name.id());
        let mut row = ComparisonRow::new(name, self.better, self.unit, judged.shift);
        row.set_levels(judged.baseline, judged.candidate);
        row.set_certainty(judged.interval, judged.noise, judged.p_value);
        (row.series, row.threshold_percent) = (series, self.threshold.map(Share::percent));
        if self.machines.is_some_and(|other| other.is_of_hardware) {
            row.verdict = Verdict::Inconclusive;
            row.reason = Some("measured on another kind of machine".to_owned());
            row.interval = None;
        }
        row
    }
}
