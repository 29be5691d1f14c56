//! What each worker has been doing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use perflane_fleet::records::Build;
use perflane_fleet::{Seen, now};
use perflane_scheduler::WorkerId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::spans::{Span, SpanKind, seconds};

/// How many of the newest builds are looked at, besides the open ones.
const MOST_BUILDS: usize = 500;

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
            let cached = cache.entry(build.id.clone()).or_default();
            cached.catch_up(fleet, build).await?;
            for (worker, spans) in &cached.spans {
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
