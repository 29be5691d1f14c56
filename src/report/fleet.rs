//! The fleet for a person to read: lanes, workers and builds.

use perflane_dispatcher::views::{BuildSummary, FleetView, WorkerView};
use perflane_scheduler::LaneOverview;

use super::build::{counts, outlook};
use super::table::{or_blank, table};
use crate::console::{one_line, seconds};

const MOST_WORKERS_LISTED: usize = 50;

pub(crate) fn describe(fleet: &FleetView, all: bool) -> String {
    let lanes = match fleet.scheduling {
        true => lanes(&fleet.lanes),
        false => "No dispatcher is scheduling.".to_owned(),
    };
    let builds = match fleet.builds.is_empty() {
        true => "No builds yet. Try: perflane submit quickstart".to_owned(),
        false => builds(&fleet.builds),
    };
    let taken_out = fleet.taken_out.iter().map(|worker| {
        let (id, host, at, cause) = (&worker.id, &worker.host, &worker.at, &worker.cause);
        let line = format!("taken out: worker {id} on {host}, at {at}. It alone failed {cause}");
        format!("\n{}", one_line(&line))
    });
    let workers = workers(fleet, all) + &taken_out.collect::<String>();
    [lanes, workers, builds].join("\n\n")
}

fn percent(share: f64) -> String {
    // The sum of no numbers is -0.
    format!("{:.0}%", share.abs() * 100.0)
}

fn lanes(lanes: &[LaneOverview]) -> String {
    let row = |lane: &LaneOverview| {
        let state = match (lane.draining, lane.paused) {
            (true, _) => "draining",
            (false, true) => "paused",
            (false, false) => "",
        };
        [
            lane.name.to_string(),
            state.to_owned(),
            lane.weight.to_string(),
            lane.queued_builds.to_string(),
            lane.running_jobs.to_string(),
            percent(lane.entitled_share),
            percent(lane.recent_share),
            percent(lane.setup_share),
            seconds(lane.idle_s),
            or_blank(lane.wait_median_s, seconds),
            or_blank(lane.wait_p95_s, seconds),
        ]
    };
    let headings = [
        "LANE",
        "STATE",
        "WEIGHT>",
        "QUEUED>",
        "WORKERS>",
        "DUE>",
        "SHARE>",
        "SET-UP>",
        "IDLE>",
        "WAIT>",
        "WAIT 95%>",
    ];
    table(headings, &lanes.iter().map(row).collect::<Vec<_>>())
}

fn workers(fleet: &FleetView, all: bool) -> String {
    let workers = &fleet.workers;
    if workers.is_empty() {
        return "No workers.".to_owned();
    }
    let idle = workers.iter().filter(|w| w.state == "idle").count();
    let (count, busy) = (workers.len(), percent(fleet.pool.utilisation));
    let summary = format!("{count} worker(s), {idle} idle; {busy} busy of late");
    if count > MOST_WORKERS_LISTED && !all {
        return format!("{summary}; --all lists them");
    }
    let row = |worker: &WorkerView| {
        [
            worker.id.clone(),
            worker.state.clone(),
            worker.build.clone().unwrap_or_default(),
            or_blank(worker.only.as_ref(), |lanes| lanes.join(",")),
            worker.pid.to_string(),
            worker.labels.to_string(),
        ]
    };
    let rows: Vec<_> = workers.iter().map(row).collect();
    let table = table(
        ["WORKER", "STATE", "BUILD", "ONLY", "PID>", "LABELS"],
        &rows,
    );
    format!("{table}\n{summary}")
}

fn builds(builds: &[BuildSummary]) -> String {
    let row = |build: &BuildSummary| {
        [
            build.id.clone(),
            build.lane.clone(),
            or_blank(build.position, |position| position.to_string()),
            build.origin.project.clone(),
            or_blank(build.origin.revision.as_ref(), |r| {
                r.chars().take(12).collect()
            }),
            build.status.to_string(),
            or_blank(build.duration_s, seconds),
            counts(build),
            outlook(build).unwrap_or_default(),
        ]
    };
    let headings = [
        "BUILD", "LANE", "PLACE>", "PROJECT", "REVISION", "STATUS", "TIME>", "TESTS", "NOTE",
    ];
    table(headings, &builds.iter().map(row).collect::<Vec<_>>())
}
