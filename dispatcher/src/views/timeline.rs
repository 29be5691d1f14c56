//! What each worker has been doing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use perflane_fleet::records::{Build, JournalEntry};
use perflane_fleet::{Fleet, Seen, now};
use perflane_scheduler::{BuildId, Timestamp, WorkerId};
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use crate::{Dispatcher, Error};

/// How many of the newest builds are looked at, besides the open ones.
const MOST_BUILDS: usize = 500;
const ENTRIES_AT_ONCE: usize = 1_000;
/// Like spans with less than this between them are one.
const SEAM: Duration = Duration::from_millis(500);

/// Times are in seconds since the epoch.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Timeline {
    from_s: f64,
    to_s: f64,
    workers: Vec<WorkerTimeline>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
struct WorkerTimeline {
    id: String,
    /// When it joined the fleet; none if it has left.
    joined_s: Option<f64>,
    /// Between them it was idle.
    spans: Vec<Span>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
struct Span {
    kind: SpanKind,
    start_s: f64,
    end_s: f64,
    build: String,
    lane: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum SpanKind {
    Setup,
    Tests,
    /// Tests that did not pass.
    Failed,
}

fn seconds(at: Timestamp) -> f64 {
    at.since(Timestamp::default()).as_secs_f64()
}

impl Span {
    fn new(build: &Build, kind: SpanKind, start: Timestamp, took: Duration) -> Self {
        Self {
            kind,
            start_s: seconds(start),
            end_s: seconds(start + took),
            build: build.id.to_string(),
            lane: build.lane.to_string(),
        }
    }
}

/// The spans in the journals of recent builds, kept so that each entry is read once.
#[derive(Clone, Default)]
pub(crate) struct SpanCache(Arc<Mutex<HashMap<BuildId, Digest>>>);

#[derive(Default)]
struct Digest {
    through: u64,
    is_whole: bool,
    spans: HashMap<WorkerId, Vec<Span>>,
}

impl Digest {
    async fn catch_up(&mut self, fleet: &Fleet, build: &Build) -> Result<(), Error> {
        while !self.is_whole {
            let entries = fleet.journal(&build.id, self.through, ENTRIES_AT_ONCE);
            let entries = entries.await?;
            for (number, entry) in &entries {
                self.through = *number;
                self.add(build, entry);
            }
            if entries.len() < ENTRIES_AT_ONCE {
                self.is_whole = build.ended.is_some();
                break;
            }
        }
        Ok(())
    }

    fn add(&mut self, build: &Build, entry: &JournalEntry) {
        let (worker, span) = match entry {
            JournalEntry::SetUp {
                worker,
                started_at,
                took,
                ..
            } => (
                worker,
                Span::new(build, SpanKind::Setup, *started_at, *took),
            ),
            JournalEntry::Result(result) if !result.took.is_zero() => {
                let kind = match result.tests.iter().all(|test| test.status.is_green()) {
                    true => SpanKind::Tests,
                    false => SpanKind::Failed,
                };
                (
                    &result.worker,
                    Span::new(build, kind, result.started_at, result.took),
                )
            }
            _ => return,
        };
        let spans = self.spans.entry(worker.clone()).or_default();
        match spans.last_mut() {
            Some(last)
                if last.kind == span.kind && span.start_s - last.end_s < SEAM.as_secs_f64() =>
            {
                last.end_s = span.end_s;
            }
            _ => spans.push(span),
        }
    }
}

impl Dispatcher {
    pub(crate) async fn timeline(&self, period: Duration) -> Result<Timeline, Error> {
        let fleet = &self.fleet;
        let mut cache = self.spans.0.lock().await;
        let (workers, open, newest) = futures::try_join!(
            fleet.workers(),
            fleet.open_builds(),
            fleet.builds(None, MOST_BUILDS),
        )?;
        let by_id = |build: Seen<Build>| (build.id.clone(), build.into_record());
        let builds: HashMap<_, _> = newest.builds.into_iter().chain(open).map(by_id).collect();
        cache.retain(|id, _| builds.contains_key(id));
        let (to, mut rows) = (now(), BTreeMap::<WorkerId, WorkerTimeline>::new());
        let from_s = seconds(to) - period.as_secs_f64();
        let is_shown =
            |b: &&Build| b.planned_at.is_some() && b.ended.is_none_or(|e| seconds(e.at) > from_s);
        let shown: Vec<_> = builds.values().filter(is_shown).collect();
        for build in shown {
            let digest = cache.entry(build.id.clone()).or_default();
            digest.catch_up(fleet, build).await?;
            for (worker, spans) in &digest.spans {
                for span in spans.iter().filter(|span| span.end_s > from_s) {
                    rows.entry(worker.clone())
                        .or_default()
                        .spans
                        .push(span.clone());
                }
            }
            if build.ended.is_none() {
                for holder in fleet
                    .jobs(&build.id)
                    .await?
                    .iter()
                    .filter_map(|j| j.holder())
                {
                    let kind = if holder.setting_up {
                        SpanKind::Setup
                    } else {
                        SpanKind::Tests
                    };
                    let span = Span::new(build, kind, holder.since, to.since(holder.since));
                    rows.entry(holder.worker.clone())
                        .or_default()
                        .spans
                        .push(span);
                }
            }
        }
        for worker in workers {
            rows.entry(worker.id).or_default().joined_s = Some(seconds(worker.started_at));
        }
        let named = |(id, mut row): (WorkerId, WorkerTimeline)| {
            row.spans.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
            WorkerTimeline { id: id.0, ..row }
        };
        Ok(Timeline {
            from_s,
            to_s: seconds(to),
            workers: rows.into_iter().map(named).collect(),
        })
    }
}
