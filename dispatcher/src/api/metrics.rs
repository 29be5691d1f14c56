//! `/metrics`, in Prometheus's text format. All comes from the store, so every dispatcher of a
//! fleet gives the same answer.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use perflane_fleet::{LaneTotals, ScalingTotals};
use perflane_scheduler::{LaneName, LaneOverview};

use crate::views::FleetView;
use crate::{Dispatcher, Error};

type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[rustfmt::skip]
const OF_LANES: &[Figure<LaneOverview>] = &[
    ("lane_weight", "The lane's weight", |l| Some(l.weight)),
    ("lane_paused", "Whether the lane is paused", |l| Some(l.paused.into())),
    ("lane_queued_builds", "Builds that no worker has started", |l| Some(l.queued_builds.into())),
    ("lane_running_builds", "Builds under way", |l| Some(l.running_builds.into())),
    ("lane_waiting_jobs", "Jobs that wait for a worker", |l| Some(l.waiting_jobs.into())),
    ("lane_running_jobs", "Jobs that a worker holds", |l| Some(l.running_jobs.into())),
    ("lane_entitled_share_ratio", "The part of the pool that is its due", |l| Some(l.entitled_share)),
    ("lane_recent_share_ratio", "Its part of recent worker time", |l| Some(l.recent_share)),
    ("lane_wait_median_seconds", "Median wait of its last 100 builds", |l| l.wait_median_s),
    ("lane_wait_p95_seconds", "95th-percentile wait of its last 100 builds", |l| l.wait_p95_s),
    ("lane_oldest_wait_seconds", "Age of its oldest queued build", |l| l.oldest_wait_s.or(Some(0.0))),
];

#[rustfmt::skip]
const OF_TOTALS: &[Figure<LaneTotals>] = &[
    ("retries_total", "Attempts that infrastructure spoiled", |t| Some(t.retries as f64)),
    ("setup_seconds_total", "Worker time spent on set-up", |t| Some(t.setup_s)),
    ("test_seconds_total", "Worker time spent on tests", |t| Some(t.test_s)),
];

#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.text += &format!("# HELP perflane_{name} {help}.\n# TYPE perflane_{name} {kind}\n");
        self.family = name;
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Into<f64>) {
        let label = |(name, value): &(&str, &str)| {
            let value = value.replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", value.replace('\n', r"\n"))
        };
        let labels = match labels.iter().map(label).collect::<Vec<_>>().join(",") {
            none if none.is_empty() => none,
            labels => format!("{{{labels}}}"),
        };
        self.text += &format!("perflane_{}{labels} {}\n", self.family, value.into());
    }

    fn by_lane<T>(&mut self, figures: &[Figure<T>], lanes: &[(&LaneName, &T)]) {
        for (name, help, figure) in figures {
            self.family(name, help);
            for (lane, of) in lanes {
                if let Some(value) = figure(of) {
                    self.sample(&[("lane", lane.as_str())], value);
                }
            }
        }
    }

    fn fleet(&mut self, fleet: &FleetView) {
        self.family("scheduling", "Whether a dispatcher leads")
            .sample(&[], fleet.scheduling);
        let lanes: Vec<_> = fleet.lanes.iter().map(|lane| (&lane.name, lane)).collect();
        self.by_lane(OF_LANES, &lanes);
        self.family("workers", "Workers in the fleet");
        for state in ["idle", "busy", "resting", "draining"] {
            let count = fleet.workers.iter().filter(|w| w.state == state).count();
            self.sample(&[("state", state)], count as f64);
        }
        self.family("hosts", "Cluster hosts that jobs need")
            .sample(&[], fleet.pool.hosts);
        self.family(
            "utilisation_ratio",
            "The part of recent worker time spent on jobs",
        )
        .sample(&[], fleet.pool.utilisation);
    }

    /// Every counter starts at zero, as a rate misses the first rise of one that appears later.
    fn totals(&mut self, totals: &BTreeMap<LaneName, LaneTotals>) {
        self.by_lane(OF_TOTALS, &Vec::from_iter(totals));
        let statuses = ["passed", "failed", "error", "cancelled", "skipped"];
        self.family("builds_total", "Builds that have ended");
        for (lane, totals) in totals {
            self.by_status(lane, &statuses[..4], &totals.builds);
        }
        self.family("tests_total", "Tests that have a result");
        for (lane, totals) in totals {
            self.by_status(lane, &statuses, &totals.tests);
        }
    }

    fn by_status(&mut self, lane: &LaneName, statuses: &[&str], counts: &BTreeMap<String, u64>) {
        for &status in statuses {
            let count = counts.get(status).copied().unwrap_or(0);
            self.sample(&[("lane", lane.as_str()), ("status", status)], count as f64);
        }
    }

    fn scaling(&mut self, totals: Option<ScalingTotals>, least: u32, most: u32) {
        self.family("scaling_min_workers", "The pool's lower limit")
            .sample(&[], least);
        self.family("scaling_max_workers", "The pool's upper limit")
            .sample(&[], most);
        let Some(totals) = totals else { return };
        self.family("scaling_booting_workers", "Workers on their way")
            .sample(&[], totals.booting);
        self.family(
            "scaling_starts_total",
            "Workers that the provider agreed to start",
        )
        .sample(&[], totals.started as f64);
        self.family(
            "scaling_failures_total",
            "Workers that were refused or never joined",
        )
        .sample(&[], totals.failed as f64);
    }
}

pub(super) async fn scrape(State(dispatcher): State<Dispatcher>) -> Result<Response, Error> {
    let fleet = &dispatcher.fleet;
    let (view, lanes) = futures::try_join!(dispatcher.fleet_view(), dispatcher.lanes())?;
    let (mut totals, scaling) = futures::try_join!(fleet.totals(), fleet.scaling_totals())?;
    for lane in &lanes.settings.lanes {
        totals.entry(lane.name.clone()).or_default();
    }
    let (mut exposition, limits) = (Exposition::default(), &lanes.settings.scaling);
    exposition.fleet(&view);
    exposition.totals(&totals);
    exposition.scaling(scaling, limits.min_workers, limits.max_workers);
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], exposition.text).into_response())
}
