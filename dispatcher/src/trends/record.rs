//! Carries the metrics of ended builds into the history.
//!
//! The write that ends a build marks it as due. Adding a measurement twice does nothing, and one
//! write removes the mark and queues the notification, so anyone may do this work, and be killed
//! at any point of it.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::future::try_join_all;
use perflane_fleet::records::{Build, JournalEntry, TestStatus};
use perflane_fleet::trends::{Due, Measurement, Series, SeriesName};
use perflane_fleet::{Error, Fleet, Update};
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::announce::announce;
use super::points::points;
use super::views::ChangeView;
use super::{SERIES_AT_ONCE, calculate, detect};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// The runs of each metric of a build.
pub(super) type Measured = BTreeMap<SeriesName, (Better, Vec<f64>)>;

/// New measurements for one series.
#[derive(Clone)]
pub(super) struct Addition {
    pub(super) name: SeriesName,
    pub(super) better: Better,
    pub(super) measurements: Vec<Measurement>,
}

/// Records builds as they end, in a task of its own, until the handle is dropped.
pub(crate) fn keep_recording(fleet: Fleet) -> AbortOnDropHandle<Infallible> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            if let Err(error) = record_due(&fleet).await {
                tracing::warn!("metrics wait to be recorded: {error}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }))
}

/// Returns once the metrics of every build that had ended are in the history.
pub async fn record_due(fleet: &Fleet) -> Result<(), Error> {
    // Not needed for safety: it saves the tasks of one process from doing the same work.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    for due in fleet.trends_due().await? {
        match record(fleet, &due).await {
            // Trying again would not help, and the builds behind it must not wait.
            Err(error @ (Error::Missing { .. } | Error::Unreadable { .. })) => {
                tracing::error!("build {} is not in the trends: {error}", due.build);
                let mut update = Update::default();
                update.settle_trends(&due);
                fleet.commit(update).await?;
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn record(fleet: &Fleet, due: &Due) -> Result<(), Error> {
    let mut update = Update::default();
    update.settle_trends(due);
    if let Some(build) = fleet.build(&due.build).await? {
        let (origin, blank) = (&build.origin, blank_measurement(&build));
        let addition = |(name, (better, values))| Addition {
            name,
            better,
            measurements: vec![Measurement {
                values,
                ..blank.clone()
            }],
        };
        let measured = measured(fleet, &build).await?;
        let additions: Vec<_> = measured.into_iter().map(addition).collect();
        let (series, _) = add(fleet, &additions, Some(&build.id)).await?;
        if !series.is_empty() {
            update.note_place(&origin.project, origin.branch.as_deref(), &blank);
        }
        let news = series.iter().flat_map(|s| new_regressions(s, &build.id));
        let news: Vec<_> = news.collect();
        announce(fleet, &build, &news, &mut update).await?;
    }
    fleet.commit(update).await.map(drop)
}

fn blank_measurement(build: &Build) -> Measurement {
    Measurement {
        source: build.id.to_string(),
        build: Some(build.id.clone()),
        revision: build.origin.revision.clone(),
        order: build.origin.order,
        tag: build.origin.tag.clone(),
        at: build.accepted_at,
        values: Vec::new(),
    }
}

fn new_regressions(series: &Series, build: &BuildId) -> impl Iterator<Item = ChangeView> {
    let changes = series.changes.iter().enumerate();
    let own = changes.filter(move |(_, c)| c.found_by.as_ref() == Some(build) && !c.withdrawn);
    let views = own.map(|(number, _)| ChangeView::new(series, number));
    views.filter(ChangeView::is_open_regression)
}

/// What the tests that passed have measured. One that failed may have done only part of its work.
pub(super) async fn measured(fleet: &Fleet, build: &Build) -> Result<Measured, Error> {
    let (inputs, journal) =
        futures::try_join!(fleet.inputs(&build.id), fleet.whole_journal(&build.id))?;
    let mut measured = Measured::new();
    for result in journal.iter().filter_map(JournalEntry::result) {
        let task = &inputs.tasks[result.task as usize];
        let passed = result.tests.iter();
        for test in passed.filter(|test| test.status == TestStatus::Passed) {
            for metric in test.metrics.iter().filter(|m| m.value.is_finite()) {
                let name = SeriesName {
                    project: build.origin.project.clone(),
                    branch: build.origin.branch.clone(),
                    variant: task.variant.clone(),
                    task: task.name.clone(),
                    test: test.name.clone(),
                    metric: metric.name.clone(),
                    threads: metric.threads,
                };
                let runs = measured.entry(name).or_insert((metric.better, Vec::new()));
                runs.1.push(metric.value);
            }
        }
    }
    Ok(measured)
}

/// Adds what is not there yet. Gives each series as it then is, and how many measurements were new.
pub(super) async fn add(
    fleet: &Fleet,
    additions: &[Addition],
    build: Option<&BuildId>,
) -> Result<(Vec<Series>, usize), Error> {
    let (mut all, mut count) = (Vec::new(), 0);
    for additions in additions.chunks(SERIES_AT_ONCE) {
        loop {
            let (update, series, new) = prepare(fleet, additions, build.cloned()).await?;
            if new == 0 || fleet.commit(update).await? {
                all.extend(series);
                count += new;
                break;
            }
        }
    }
    Ok((all, count))
}

async fn prepare(
    fleet: &Fleet,
    additions: &[Addition],
    build: Option<BuildId>,
) -> Result<(Update, Vec<Series>, usize), Error> {
    let ids: Vec<_> = additions.iter().map(|a| a.name.id()).collect();
    // Heads first: if a log then has more than its head knows of, the write fails.
    let heads = fleet.series(&ids).await?;
    let logs = try_join_all(ids.iter().map(|id| fleet.measurements(id))).await?;
    let additions = additions.to_vec();
    let extend_all = move || {
        let (mut update, mut all, mut count) = (Update::default(), Vec::new(), 0);
        for ((addition, head), mut log) in additions.into_iter().zip(heads).zip(logs) {
            let mut sources: HashSet<_> = log.iter().map(|m| m.source.clone()).collect();
            let mut added = addition.measurements;
            added.retain(|measurement| sources.insert(measurement.source.clone()));
            log.extend(added.iter().cloned());
            let changes = head.as_ref().map(|head| head.changes.clone());
            let mut series = Series {
                name: addition.name,
                better: addition.better,
                measurements: log.len(),
                points: 0,
                recent: Vec::new(),
                changes: changes.unwrap_or_default(),
            };
            detect::refresh(&mut series, &points(log), build.as_ref());
            if !added.is_empty() {
                update.put_series(head.as_ref(), &series, &added);
            }
            count += added.len();
            all.push(series);
        }
        (update, all, count)
    };
    Ok(calculate(extend_all).await)
}
