//! Carries the metrics of ended builds into the history.
//!
//! The write that ends a build marks it as due. Adding a measurement twice does nothing, and one
//! write removes the mark and queues the notification, so anyone may do this work, and be killed
//! at any point of it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::try_join_all;
use perflane_fleet::trends::{DetailedMeasurement, Due, Series, SeriesDetail, SeriesName};
use perflane_fleet::{Error, Fleet, Update};
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::announce::announce;
use super::bisecting::bisect_automatically;
use super::measured::{BuildMetrics, blank_measurement};
use super::rules::detect;
use super::rules::history::History;
use super::views::ChangeView;
use super::{SERIES_AT_ONCE, calculate};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// New measurements for one series.
#[derive(Clone)]
pub(super) struct Addition {
    pub(super) name: SeriesName,
    pub(super) measurements: Vec<DetailedMeasurement>,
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
        let addition = |(name, runs)| Addition {
            name,
            measurements: vec![runs],
        };
        let measured = BuildMetrics::read(fleet, &build).await?.measured;
        let additions: Vec<_> = measured.into_iter().map(addition).collect();
        let (series, _) = add(fleet, &origin.project, &additions, Some(&build.id)).await?;
        if !series.is_empty() {
            update.note_place(&origin.project, origin.branch.as_deref(), &blank);
        }
        let news = series
            .iter()
            .flat_map(|(s, detail)| new_regressions(s, detail, &build.id));
        let mut news: Vec<_> = news.collect();
        bisect_automatically(fleet, &build, &mut news, &mut update).await?;
        announce(fleet, &build, &news, &mut update).await?;
    }
    fleet.commit(update).await.map(drop)
}

fn new_regressions(
    series: &Series,
    detail: &SeriesDetail,
    build: &BuildId,
) -> impl Iterator<Item = ChangeView> {
    let changes = series.changes.iter().enumerate();
    let own = changes.filter(move |(_, c)| c.found_by.as_ref() == Some(build) && !c.withdrawn);
    let views = own.map(|(number, _)| ChangeView::new(series, detail, number));
    views.filter(ChangeView::is_open_regression)
}

/// Adds what is not there yet. Gives each series as it then is, and how many measurements were new.
///
/// An addition without measurements only works its series' points and changes out again.
pub(super) async fn add(
    fleet: &Fleet,
    project: &str,
    additions: &[Addition],
    build: Option<&BuildId>,
) -> Result<(Vec<(Series, SeriesDetail)>, usize), Error> {
    let (mut all, mut count) = (Vec::new(), 0);
    for additions in additions.chunks(SERIES_AT_ONCE) {
        let only_refreshes = additions.iter().any(|a| a.measurements.is_empty());
        loop {
            let (update, series, new) = prepare(fleet, project, additions, build.cloned()).await?;
            if (new == 0 && !only_refreshes) || fleet.commit(update).await? {
                all.extend(series);
                count += new;
                break;
            }
        }
    }
    Ok((all, count))
}

/// The source of an import covers its directions and units, which format version 1 read otherwise.
fn was_imported_by_version_1(new: &DetailedMeasurement, log: &[DetailedMeasurement]) -> bool {
    let is_it = |old: &DetailedMeasurement| {
        let (was, is) = (&old.record, &new.record);
        old.detail.better.is_none()
            && was.build.is_none()
            && (&was.revision, was.order, &was.tag, &was.values)
                == (&is.revision, is.order, &is.tag, &is.values)
    };
    new.record.build.is_none() && log.iter().any(is_it)
}

async fn prepare(
    fleet: &Fleet,
    project: &str,
    additions: &[Addition],
    build: Option<BuildId>,
) -> Result<(Update, Vec<(Series, SeriesDetail)>, usize), Error> {
    let ids: Vec<_> = additions.iter().map(|a| a.name.id()).collect();
    // Heads first: if a log or the exclusions then have more than a head knows of, the write fails.
    let heads = fleet.series(&ids).await?;
    let logs = try_join_all(ids.iter().map(|id| fleet.detailed_measurements(id))).await?;
    let excluded = fleet.excluded_builds(project).await?;
    let additions = additions.to_vec();
    let extend_all = move || {
        let (mut update, mut all, mut count) = (Update::default(), Vec::new(), 0);
        for ((addition, head), mut log) in additions.into_iter().zip(heads).zip(logs) {
            let mut sources: HashSet<_> = log.iter().map(|m| m.record.source.clone()).collect();
            let only_refreshes = addition.measurements.is_empty();
            let mut added = addition.measurements;
            added.retain(|new| {
                sources.insert(new.record.source.clone()) && !was_imported_by_version_1(new, &log)
            });
            log.extend(added.iter().cloned());
            let measurements = log.len();
            let (mut history, gaps) = History::with_gaps(&addition.name, log, &excluded);
            let better = history
                .convention
                .better
                .or(head.as_ref().map(|head| head.better));
            let changes = head.as_ref().map(|head| head.changes.clone());
            let mut series = Series {
                name: addition.name,
                better: better.unwrap_or(Better::Higher),
                measurements,
                points: 0,
                recent: Vec::new(),
                changes: changes.unwrap_or_default(),
            };
            let threshold = history.convention.threshold;
            history.detail.changes = detect::refresh(
                &mut series,
                &history.points,
                &gaps,
                threshold,
                build.as_ref(),
            );
            if only_refreshes || !added.is_empty() {
                update.put_detailed_series(head.as_ref(), &series, &history.detail, &added);
            }
            count += added.len();
            all.push((series, history.detail));
        }
        (update, all, count)
    };
    Ok(calculate(extend_all).await)
}
