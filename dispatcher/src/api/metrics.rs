//! `/metrics`, in Prometheus's text format. All comes from the store, so every dispatcher of a
//! fleet gives the same answer.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use perflane_fleet::{LaneTotals, ScalingTotals};
use perflane_scheduler::{LaneName, LaneOverview};
use prometheus::{Counter, Gauge, Opts, Registry, TextEncoder};

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::FleetView;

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

type Labels<'a> = &'a [(&'a str, &'a str)];

/// The metrics of one scrape.
#[derive(Default)]
struct Exposition(Registry);

impl Exposition {
    /// A name that ends in `_total` is a counter, and any other a gauge.
    fn add(&self, name: &str, help: &str, labels: Labels<'_>, value: impl Into<f64>) {
        let labels = labels
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        let options = Opts::new(name, format!("{help}."))
            .namespace("perflane")
            .const_labels(labels.collect());
        let registered = if name.ends_with("_total") {
            Counter::with_opts(options).and_then(|counter| {
                counter.inc_by(value.into());
                self.0.register(Box::new(counter))
            })
        } else {
            Gauge::with_opts(options).and_then(|gauge| {
                gauge.set(value.into());
                self.0.register(Box::new(gauge))
            })
        };
        if let Err(error) = registered {
            tracing::error!("the metric {name} is left out: {error}");
        }
    }

    fn of_lane<T>(&self, figures: &[Figure<T>], lane: &LaneName, of: &T) {
        for (name, help, figure) in figures {
            if let Some(value) = figure(of) {
                self.add(name, help, &[("lane", lane.as_str())], value);
            }
        }
    }

    fn fleet(&self, fleet: &FleetView) {
        self.add(
            "scheduling",
            "Whether a dispatcher leads",
            &[],
            fleet.scheduling,
        );
        for lane in &fleet.lanes {
            self.of_lane(OF_LANES, &lane.name, lane);
        }
        for state in ["idle", "busy", "resting", "draining"] {
            let count = fleet.workers.iter().filter(|w| w.state == state).count() as f64;
            self.add(
                "workers",
                "Workers in the fleet",
                &[("state", state)],
                count,
            );
        }
        self.add(
            "hosts",
            "Cluster hosts that jobs need",
            &[],
            fleet.pool.hosts,
        );
        let help = "The part of recent worker time spent on jobs";
        self.add("utilisation_ratio", help, &[], fleet.pool.utilisation);
    }

    /// Every counter starts at zero, as a rate misses the first rise of one that appears later.
    fn totals(&self, lane: &LaneName, totals: &LaneTotals) {
        self.of_lane(OF_TOTALS, lane, totals);
        let by_status = |name, help, statuses: &[&str], counts: &BTreeMap<String, u64>| {
            for &status in statuses {
                let count = counts.get(status).copied().unwrap_or(0) as f64;
                self.add(
                    name,
                    help,
                    &[("lane", lane.as_str()), ("status", status)],
                    count,
                );
            }
        };
        let statuses = ["passed", "failed", "error", "cancelled", "skipped"];
        let help = "Builds that have ended";
        by_status("builds_total", help, &statuses[..4], &totals.builds);
        let help = "Tests that have a result";
        by_status("tests_total", help, &statuses, &totals.tests);
    }

    fn scaling(&self, totals: Option<ScalingTotals>, least: u32, most: u32) {
        self.add("scaling_min_workers", "The pool's lower limit", &[], least);
        self.add("scaling_max_workers", "The pool's upper limit", &[], most);
        let Some(totals) = totals else { return };
        let help = "Workers on their way";
        self.add("scaling_booting_workers", help, &[], totals.booting);
        let help = "Workers that the provider agreed to start";
        self.add("scaling_starts_total", help, &[], totals.started as f64);
        let help = "Workers that were refused or never joined";
        self.add("scaling_failures_total", help, &[], totals.failed as f64);
    }
}

pub(super) async fn scrape(State(dispatcher): State<Dispatcher>) -> Result<Response, Error> {
    let fleet = &dispatcher.fleet;
    let (view, lanes) = futures::try_join!(dispatcher.fleet_view(), dispatcher.lanes())?;
    let (mut totals, scaling) = futures::try_join!(fleet.totals(), fleet.scaling_totals())?;
    for lane in &lanes.settings.lanes {
        totals.entry(lane.name.clone()).or_default();
    }
    let (exposition, limits) = (Exposition::default(), &lanes.settings.scaling);
    exposition.fleet(&view);
    for (lane, totals) in &totals {
        exposition.totals(lane, totals);
    }
    exposition.scaling(scaling, limits.min_workers, limits.max_workers);
    let text = TextEncoder.encode_to_string(&exposition.0.gather());
    let text = text.expect("every gathered metric has a name and a sample");
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], text).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_of_any_name_has_its_counters_at_zero() {
        let exposition = Exposition::default();
        for lane in ["error", "failed", "a\"b\\c\n"] {
            exposition.totals(&lane.into(), &LaneTotals::default());
        }
        let text = TextEncoder
            .encode_to_string(&exposition.0.gather())
            .unwrap();
        assert_eq!(text.matches("} 0\n").count(), 3 * (3 + 4 + 5), "{text}");
        let declarations = text.matches("# TYPE perflane_builds_total counter\n");
        assert_eq!(declarations.count(), 1);
        assert!(text.contains(r#"perflane_retries_total{lane="a\"b\\c\n"} 0"#));
    }
}
