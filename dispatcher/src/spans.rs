//! The periods in which workers set up clusters or ran tests, read from the builds' journals.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use perflane_fleet::Fleet;
use perflane_fleet::records::{Build, JournalEntry, TestStatus};
use perflane_scheduler::{BuildId, Timestamp, WorkerId};
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use crate::error::Error;

const ENTRIES_AT_ONCE: usize = 1_000;
/// Spans of one kind with a shorter gap between them are joined.
const SHORTEST_GAP: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Span {
    kind: SpanKind,
    pub(crate) start_s: f64,
    pub(crate) end_s: f64,
    build: String,
    lane: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SpanKind {
    Setup,
    Tests,
    /// Tests that did not pass.
    Failed,
}

pub(crate) fn seconds(at: Timestamp) -> f64 {
    at.since(Timestamp::default()).as_secs_f64()
}

impl Span {
    pub(crate) fn new(build: &Build, kind: SpanKind, start: Timestamp, took: Duration) -> Self {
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
pub(crate) struct SpanCache(pub(crate) Arc<Mutex<HashMap<BuildId, BuildSpans>>>);

#[derive(Default)]
pub(crate) struct BuildSpans {
    through: u64,
    is_whole: bool,
    pub(crate) spans: HashMap<WorkerId, Vec<Span>>,
}

impl BuildSpans {
    pub(crate) async fn catch_up(&mut self, fleet: &Fleet, build: &Build) -> Result<(), Error> {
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
                let is_failure = |status| matches!(status, TestStatus::Failed | TestStatus::Error);
                let kind = match result.tests.iter().any(|test| is_failure(test.status)) {
                    true => SpanKind::Failed,
                    false => SpanKind::Tests,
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
                if last.kind == span.kind
                    && span.start_s - last.end_s < SHORTEST_GAP.as_secs_f64() =>
            {
                last.end_s = span.end_s;
            }
            _ => spans.push(span),
        }
    }
}
