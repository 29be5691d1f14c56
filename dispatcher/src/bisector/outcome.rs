//! What the build of one step says about its revision.

use std::collections::BTreeSet;

use perflane_fleet::Fleet;
use perflane_fleet::records::{Build, BuildDetail, BuildStatus, JournalEntry, Machine};
use perflane_fleet::trends::{DetailedMeasurement, SeriesName};
use perflane_formats::did_you_mean;
use perflane_formats::metric::unit;
use perflane_formats::perf::Better;

use crate::bisection::{Bisection, Outcome, Reading, Wanted};
use crate::error::Error;
use crate::trends::BuildMetrics;

const MOST_NAMED: usize = 8;
const LONGEST_CAUSE: usize = 300;

/// The first value settles which test reports the metric, and how it is read. An error means that
/// no revision would do better.
pub(super) async fn read(
    fleet: &Fleet,
    build: &Build,
    index: usize,
    bisection: &mut Bisection,
) -> Result<Outcome, Error> {
    let (measured, wanted) = (
        BuildMetrics::read(fleet, build).await?.measured,
        &bisection.wanted,
    );
    let is_in_scope = |name: &SeriesName| {
        wanted.is_in_task(&name.task, name.variant.as_deref()) && wanted.is_in_test(&name.test)
    };
    let is_it = |name: &SeriesName| {
        name.metric == wanted.metric && wanted.threads.is_none_or(|n| n == name.threads)
    };
    let in_scope = || measured.iter().filter(|(name, _)| is_in_scope(name));
    let found: Vec<_> = in_scope().filter(|(name, _)| is_it(name)).collect();
    match found[..] {
        [(name, runs)] => {
            bisection.wanted = Wanted::exactly(name);
            Ok(value_of(runs, &mut bisection.reading))
        }
        [] if build.status() == BuildStatus::Passed => {
            let cause = not_reported(wanted, in_scope().map(|(name, _)| name));
            // A metric may be missing from old revisions, but not from the one that is bad by it.
            match index + 1 == bisection.revisions && bisection.reading.is_none() {
                true => Err(Error::Request(format!("at {}, {cause}", bisection.bad))),
                false => Ok(Outcome::Failed(cause)),
            }
        }
        [] => failure_of(fleet, build).await,
        _ => {
            let flags = found.iter().take(MOST_NAMED).map(|(name, _)| {
                let Wanted { task, test, .. } = Wanted::exactly(name);
                let (task, test) = (task.unwrap_or_default(), test.unwrap_or_default());
                format!("--task `{task}` --test `{test}` --threads {}", name.threads)
            });
            let (metric, flags) = (&wanted.metric, Vec::from_iter(flags).join("; "));
            Err(Error::Request(format!(
                "`{metric}` is reported {} times; choose one: {flags}",
                found.len()
            )))
        }
    }
}

fn not_reported<'a>(wanted: &Wanted, reported: impl Iterator<Item = &'a SeriesName>) -> String {
    let (metric, reported) = (&wanted.metric, Vec::from_iter(reported));
    let names = BTreeSet::from_iter(reported.iter().map(|name| name.metric.as_str()));
    if let Some(threads) = wanted.threads.filter(|_| names.contains(&**metric)) {
        return format!("no test reported `{metric}` for {threads} thread(s)");
    }
    let hint = did_you_mean(metric, names.iter().copied());
    let listed = Vec::from_iter(names.into_iter().take(MOST_NAMED)).join(", ");
    match listed.is_empty() {
        true => format!("no test reported `{metric}`, nor any other metric"),
        false => format!("no test reported `{metric}`{hint} (there are {listed})"),
    }
}

fn value_of(runs: &DetailedMeasurement, reading: &mut Option<Reading>) -> Outcome {
    let (detail, value) = (&runs.detail, perflane_stats::median(&runs.record.values));
    let better = detail.better.unwrap_or(Better::Higher);
    let reading = reading.get_or_insert_with(|| Reading {
        better,
        unit: detail.unit.clone(),
        threshold: detail.threshold,
    });
    let value = match (&detail.unit, &reading.unit) {
        (Some(from), Some(to)) => value.and_then(|value| unit::convert(value, from, to)),
        (None, None) => value,
        _ => None,
    };
    let hardware = detail.machines.iter().cloned().map(|mut machine| {
        machine.kernel = None;
        machine
    });
    match value.filter(|_| better == reading.better) {
        Some(value) => Outcome::Measured {
            value,
            hardware: Machine::describe_all(&Vec::from_iter(hardware)),
        },
        None => Outcome::Failed("the metric has another unit or direction here".into()),
    }
}

async fn failure_of(fleet: &Fleet, build: &Build) -> Result<Outcome, Error> {
    let journal = fleet.whole_journal(&build.id).await?;
    let results = || journal.iter().filter_map(JournalEntry::result);
    let short = |text: &str| {
        let line = text.lines().next().unwrap_or_default();
        line[..line.floor_char_boundary(LONGEST_CAUSE)].to_owned()
    };
    let checks = || results().flat_map(|result| &result.failed_checks);
    if let Some(check) = checks().find(|check| check.name == BuildDetail::BUILD_CHECK) {
        return Ok(Outcome::Unbuildable(short(&check.evidence)));
    }
    let failed = results().flat_map(|result| &result.tests);
    let failed = failed.filter(|test| !test.status.is_green());
    let cause = (build.cancelled.clone())
        .or_else(|| failed.filter_map(|test| test.message.clone()).next())
        .or_else(|| Some(format!("it failed the check `{}`", checks().next()?.name)))
        .unwrap_or_else(|| format!("its build ended as {}", build.status()));
    Ok(Outcome::Failed(short(&cause)))
}
